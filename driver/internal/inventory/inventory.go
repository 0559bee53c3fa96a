// Package inventory finds a node's RDMA adapters in sysfs.
package inventory

import (
	"cmp"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Inventory is what one scan found.
type Inventory struct {
	// Adapters are sorted by name.
	Adapters []Adapter
	Skipped  []Skipped
	// Bare are the cards' functions that could have an RDMA device, and have none. Each has its name for an ibdev.
	Bare []Skipped
	// GPUs are sorted by address.
	GPUs []GPU
	// ConnectionManager is the host's one rdma_cm node; nil if rdma_ucm is not loaded.
	ConnectionManager *Node
	// Warning is what the scan could not tell about the InfiniBand adapters.
	Warning string
	// Unshared means that the RDMA subsystem is in exclusive namespace mode: an adapter works in one network namespace
	// only.
	Unshared bool
	// elsewhere holds the nodes of devices that are in another namespace, by ibdev.
	elsewhere map[string]Adapter
	sysfsRoot string
}

// Skipped is a kernel device that cannot be offered.
type Skipped struct {
	// Adapter holds what could be read; at least IBDev.
	Adapter Adapter
	Reason  string
	// Problem is set if the reason is one that an administrator should mend.
	Problem v1alpha1.Problem
}

// ReasonNVSwitch is that of ports which look like any other ConnectX-7.
const ReasonNVSwitch = "it manages the board's NVSwitches and carries no user traffic"

// Adapter is one kernel RDMA device.
type Adapter struct {
	// Name is the DRA device name, which survives reboots and renames.
	Name                      string
	IBDev, Netdev, Driver     string
	VendorID, DeviceID, Board string
	NodeGUID, Firmware        string

	PCIAddress, PCIeRoot string
	// PCIPath leads from the host bridge to the function. With Data Direct, it leads to the card's DMA function
	// instead.
	PCIPath Path
	// DirectRoot is the PCIe root of that DMA function, through which the card reaches its GPU.
	DirectRoot      string
	NUMANode        *int64
	VirtualFunction bool
	Subfunction     string
	// PCIeMbps is about the most that its card's PCIe link can carry; 0 where the machine does not say.
	PCIeMbps int64
	// Parent is the PCI address of the function that a virtual function or subfunction was made from.
	Parent string
	// Software marks a device that borrows its netdev's PCI function, which can have an adapter of its own.
	Software bool
	Fake     bool

	Ports []Port
	// NoGIDTable marks a function that is only the switch for its virtual functions or subfunctions. It is never
	// active.
	NoGIDTable bool
	// Problem is what keeps a port from carrying traffic although it has a link.
	Problem v1alpha1.Problem
	// Rail marks an adapter that has served as one in this boot.
	Rail bool

	// SlowHop describes a link of its PCIe path that has trained too low.
	SlowHop string
	// Degraded, Withheld, Cordon and Saturated are for package health to set. Withheld means for a cause of Degraded.
	Degraded []Degradation
	Withheld bool
	Cordon   *v1alpha1.Cordon
	// Saturated names the error counters that have stopped at their maximum.
	Saturated []string

	// Pinned marks an adapter that the kernel will not move to another namespace, and Moved one
	// that is in another. The state of its ports cannot be seen, and stands as it last was.
	Pinned, Moved bool
	// Gone marks an adapter that was there earlier in this boot, and is no longer.
	Gone       bool
	Verbs      Node
	Management map[v1alpha1.ManagementNode][]Node
}

// Port is a port of an adapter. All but Active is remembered for the rest of the boot.
type Port struct {
	Number   int
	LinkType v1alpha1.LinkType
	Active   bool
	// WasActive means at any time since boot, now included.
	WasActive bool
	// RateMbps is the rate when the port was last seen active, else 0.
	RateMbps int64
	// Cabled means that it has had a link, or has been training one. Only InfiniBand shows the latter.
	Cabled bool
	// BestMbps is the highest rate at which it has had a link, active or not.
	BestMbps int64
	// AcceptedMbps is a lower one that it has kept for so long that it must be meant.
	AcceptedMbps int64
	// Subnet is that of an InfiniBand port when it was last seen active.
	Subnet Subnet
}

// Subnet tells InfiniBand networks apart. Most keep the default prefix, and differ only in their manager's LID.
type Subnet struct {
	Prefix     string
	ManagerLID int64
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
			nodes = slices.Concat(nodes, []Node{a.Verbs}, a.Management[v1alpha1.ManagementUMAD],
				a.Management[v1alpha1.ManagementISSM])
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

// WasLinked tells whether a port has had a link since boot.
func (a Adapter) WasLinked() bool {
	return slices.ContainsFunc(a.Ports, func(p Port) bool { return p.WasActive || p.BestMbps > 0 })
}

// WasCabled is WasLinked, or a port has tried to get one.
func (a Adapter) WasCabled() bool {
	return slices.ContainsFunc(a.Ports, func(p Port) bool { return p.WasActive || p.Cabled })
}

// BestMbps is the highest rate that any port has had a link at.
func (a Adapter) BestMbps() (best int64) {
	for _, p := range a.Ports {
		best = max(best, p.BestMbps, p.RateMbps)
	}
	return best
}

// Subnet is that of the first port that has been active.
func (a Adapter) Subnet() Subnet {
	if ports := a.UsedPorts(); len(ports) > 0 {
		return ports[0].Subnet
	}
	return Subnet{}
}

// Card is the same for all functions of one card, and empty for an adapter that is on none.
func (a Adapter) Card() string {
	if a.Software {
		return ""
	}
	return cardOf(cmp.Or(a.Parent, a.PCIAddress))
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
