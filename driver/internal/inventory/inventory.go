// Package inventory finds a node's RDMA adapters in sysfs.
package inventory

import (
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Inventory is what one scan found.
type Inventory struct {
	// Adapters are sorted by name.
	Adapters []Adapter
	Skipped  []Skipped
	// ConnectionManager is the host's one rdma_cm node; nil if rdma_ucm is not loaded.
	ConnectionManager *Node
	// Machine tells one fake machine from another; it is empty for the real one.
	Machine string
	// Doubt is what the scan could not tell about the InfiniBand adapters.
	Doubt string
	// Unshared means that the RDMA subsystem is in exclusive namespace mode: an adapter works in one network namespace only.
	Unshared bool
	// elsewhere holds the nodes of devices that are in another namespace, by ibdev.
	elsewhere map[string]Adapter
}

// Skipped is a kernel device that cannot be offered.
type Skipped struct {
	// Adapter holds what could be read; at least IBDev.
	Adapter Adapter
	Reason  string
}

// The reasons that a profile can reproduce.
const (
	ReasonNoVerbs  = "it has no verbs node; load the ib_uverbs module"
	ReasonNVSwitch = "it manages the board's NVSwitches and carries no user traffic"
)

// Adapter is one kernel RDMA device. The fields with JSON names are stored, to outlast a restart
// of the driver; device numbers never are.
type Adapter struct {
	// Name is the DRA device name, which survives reboots and renames.
	Name     string `json:"name"`
	IBDev    string `json:"ibdev"`
	Netdev   string `json:"netdev,omitempty"`
	Driver   string `json:"driver,omitempty"`
	VendorID string `json:"vendorID,omitempty"`
	DeviceID string `json:"deviceID,omitempty"`
	NodeGUID string `json:"nodeGUID,omitempty"`
	Firmware string `json:"firmware,omitempty"`

	PCIAddress      string `json:"pciAddress,omitempty"`
	PCIeRoot        string `json:"pcieRoot,omitempty"`
	NUMANode        *int64 `json:"numaNode,omitempty"`
	VirtualFunction bool   `json:"virtualFunction,omitempty"`
	Subfunction     string `json:"-"`
	// Software marks a device that borrows its netdev's PCI function, which can have an adapter of its own.
	Software bool `json:"-"`
	Fake     bool `json:"fake,omitempty"`

	Ports []Port `json:"ports"`

	// Pinned marks an adapter that the kernel will not move to another namespace, and Moved one
	// that is in another. The state of its ports cannot be seen, and stands as it last was.
	Pinned bool `json:"-"`
	Moved  bool `json:"-"`
	// Gone marks an adapter that was active earlier in this boot, and is no longer there.
	Gone       bool                               `json:"-"`
	Verbs      Node                               `json:"-"`
	Management map[v1alpha1.ManagementNode][]Node `json:"-"`
}

// Port is a port of an adapter.
type Port struct {
	Number   int               `json:"number"`
	LinkType v1alpha1.LinkType `json:"linkType"`
	Active   bool              `json:"-"`
	// WasActive means at any time since boot, now included.
	WasActive bool `json:"wasActive"`
	// RateMbps is the rate when the port was last seen active, else 0.
	RateMbps int64 `json:"rateMbps"`
}

// Node is a character device in /dev/infiniband.
type Node struct {
	Name         string
	Major, Minor int64
}

// Find returns the adapter with a name, if it is present.
func (inv Inventory) Find(name string) (Adapter, bool) {
	if i := inv.Index(name); i >= 0 && !inv.Adapters[i].Gone {
		return inv.Adapters[i], true
	}
	return Adapter{}, false
}

// Index returns the place of the adapter with a name, present or gone, or -1.
func (inv Inventory) Index(name string) int {
	// slices.IndexFunc would copy each adapter, for each adapter of each claim.
	for i := range inv.Adapters {
		if inv.Adapters[i].Name == name {
			return i
		}
	}
	return -1
}

// Nodes returns the device nodes of all adapters.
func (inv Inventory) Nodes() []Node {
	var nodes []Node
	if inv.ConnectionManager != nil {
		nodes = append(nodes, *inv.ConnectionManager)
	}
	for _, a := range inv.Adapters {
		if !a.Gone {
			nodes = slices.Concat(nodes, []Node{a.Verbs}, a.Management[v1alpha1.ManagementUMAD], a.Management[v1alpha1.ManagementISSM])
		}
	}
	return nodes
}

// IsSoftware tells whether the kernel emulates the adapter on its netdev.
func (a Adapter) IsSoftware() bool {
	return !a.Fake && (a.Software || a.PCIAddress == "" && a.Driver == "")
}

// Active tells whether a port of the adapter's link type can carry traffic.
func (a Adapter) Active() bool {
	linkType := a.LinkType()
	return slices.ContainsFunc(a.Ports, func(p Port) bool { return p.Active && p.LinkType == linkType })
}

// WasActive tells whether a port has been active since boot.
func (a Adapter) WasActive() bool {
	return slices.ContainsFunc(a.Ports, func(p Port) bool { return p.WasActive })
}

// UsedPorts returns the ports that have been active, or all if none has.
func (a Adapter) UsedPorts() []Port {
	if !a.WasActive() {
		return a.Ports
	}
	return slices.DeleteFunc(slices.Clone(a.Ports), func(p Port) bool { return !p.WasActive })
}

// LinkType is that of the first port that has been active, so that it does not move with health.
func (a Adapter) LinkType() v1alpha1.LinkType {
	if ports := a.UsedPorts(); len(ports) > 0 {
		return ports[0].LinkType
	}
	return ""
}

// RateMbps sums the ports that have been active.
func (a Adapter) RateMbps() int64 {
	var sum int64
	for _, p := range a.Ports {
		sum += p.RateMbps
	}
	return sum
}
