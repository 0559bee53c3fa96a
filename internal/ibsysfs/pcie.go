package ibsysfs

import (
	"fmt"
	"path/filepath"
	"strings"
)

// PCIeMbps is the most that a PCI function's own link can signal, or 0 where the machine does not say.
// It takes "16.0 GT/s PCIe" for 16 Gb/s on each lane.
func PCIeMbps(function string) int64 {
	var gigatransfers float64
	var lanes int64
	_, _ = fmt.Sscanf(Text(function, "max_link_width")+" "+Text(function, "max_link_speed"), "%d %f GT/s", &lanes, &gigatransfers)
	return int64(gigatransfers*1000) * lanes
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
