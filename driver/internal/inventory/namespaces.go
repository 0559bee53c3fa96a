package inventory

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// readNamespaces finds what matters in exclusive namespace mode. A device that has moved leaves
// class/infiniband, as one that was unplugged does, but its verbs node stays.
func (s *Scanner) readNamespaces(inv *Inventory, nodes nodeIndex) {
	inv.Unshared = s.namespaceMode() == "N"
	if !inv.Unshared {
		return
	}
	inv.elsewhere = map[string]Adapter{}
	for ibdev := range nodes {
		a := Adapter{IBDev: ibdev}
		if _, err := os.Stat(ibsysfs.Open(s.root, ibdev).Path()); err != nil && nodes.attach(&a) == nil {
			inv.elsewhere[ibdev] = a
		}
	}
	// Only a move tells, and one that succeeds resets the host's own contexts. So these are the
	// kinds known to refuse; others are withheld once they have.
	for i, a := range inv.Adapters {
		inv.Adapters[i].Pinned = a.LinkType() == v1alpha1.LinkEFA ||
			a.IsSoftware() && (a.LinkType() == v1alpha1.LinkIWARP || kernelMajor() < 7)
	}
}

func (s *Scanner) namespaceMode() string {
	return ibsysfs.Text(s.root, "module/ib_core/parameters/netns_mode")
}

func kernelMajor() (major int) {
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.", &major)
	}
	return major
}
