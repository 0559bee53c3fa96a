package inventory

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// slowHop describes the first PCIe link on an adapter's way to the host that runs below what both of its ends can do.
// It returns "" where none does, or the machine does not tell.
func (s *Scanner) slowHop(a Adapter, function string) string {
	if a.Software {
		return ""
	}
	// A virtual function has no link of its own.
	if parent, found := s.functions[a.Parent]; found {
		function = parent.dir
	}
	// A link joins a port and what is below it. The next step up is inside a switch, and is no link.
	for lower := function; ; lower = filepath.Dir(filepath.Dir(lower)) {
		upper := filepath.Dir(lower)
		if !pciAddress.MatchString(filepath.Base(lower)) || !pciAddress.MatchString(filepath.Base(upper)) {
			return ""
		}
		slow, known := s.hops[lower]
		if !known {
			slow = describeHop(upper, lower)
			s.hops[lower] = slow
		}
		if slow != "" {
			return slow
		}
	}
}

func describeHop(upper, lower string) string {
	now := ibsysfs.PCIeLinkOf(lower, "current")
	own := ibsysfs.PCIeLinkOf(lower, "max")
	if !now.Known() || !own.Known() || now.Lanes >= own.Lanes && now.Gigatransfers >= own.Gigatransfers {
		return ""
	}
	// The ends of a real link agree on how it runs. A hypervisor's port says what it likes, and hides the real slot.
	slot := ibsysfs.PCIeLinkOf(upper, "max")
	above := ibsysfs.PCIeLinkOf(upper, "current")
	if !slot.Known() || above != now || isEmulated(upper) {
		return ""
	}
	both := ibsysfs.PCIeLink{
		Lanes: min(own.Lanes, slot.Lanes), Gigatransfers: min(own.Gigatransfers, slot.Gigatransfers),
	}
	if now.Lanes >= both.Lanes && now.Gigatransfers >= both.Gigatransfers {
		return ""
	}
	return fmt.Sprintf("%s, not %s, at %s", now, both, filepath.Base(lower))
}

// isEmulated knows the ports of QEMU, VMware and the large clouds.
func isEmulated(port string) bool {
	vendor := strings.TrimPrefix(ibsysfs.Text(port, "vendor"), "0x")
	device := strings.TrimPrefix(ibsysfs.Text(port, "device"), "0x")
	return slices.Contains([]string{"1b36", "15ad", amazon, "1ae0", "1414"}, vendor) ||
		slices.Contains([]string{"8086:3420", "104c:8233"}, vendor+":"+device)
}
