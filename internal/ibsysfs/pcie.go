package ibsysfs

import (
	"fmt"
	"path/filepath"
	"strings"
)

// PCIeLink is a link's width and speed.
type PCIeLink struct {
	Lanes         int64
	Gigatransfers float64
}

// PCIeLinkOf reads the "current" or the "max" link of a PCI function. It is zero where the machine does not say.
func PCIeLinkOf(function, which string) (link PCIeLink) {
	_, err := fmt.Sscanf(Text(function, which+"_link_width")+" "+Text(function, which+"_link_speed"), "%d %f GT/s",
		&link.Lanes, &link.Gigatransfers)
	if err != nil || link.Lanes < 1 || link.Lanes > 32 {
		return PCIeLink{}
	}
	return link
}

// Known tells a link from the zero value.
func (l PCIeLink) Known() bool { return l.Lanes > 0 }

func (l PCIeLink) String() string { return fmt.Sprintf("x%d %g GT/s", l.Lanes, l.Gigatransfers) }

// PCIeMbps is the most that a PCI function's own link can signal, or 0 where the machine does not say.
// It takes "16.0 GT/s PCIe" for 16 Gb/s on each lane.
func PCIeMbps(function string) int64 {
	link := PCIeLinkOf(function, "max")
	return int64(link.Gigatransfers*1000) * link.Lanes
}

// PCIePathMbps is the lowest PCIeMbps between the adapter and host memory. It goes by what each end could
// do, so that a link which has trained lower does not lower what is expected.
func (d Device) PCIePathMbps() (lowest int64) {
	dir, _ := filepath.EvalSymlinks(d.Path("device"))
	for ; strings.Contains(dir, "/pci"); dir = filepath.Dir(dir) {
		if mbps := PCIeMbps(dir); mbps > 0 && (lowest == 0 || mbps < lowest) {
			lowest = mbps
		}
	}
	return lowest
}
