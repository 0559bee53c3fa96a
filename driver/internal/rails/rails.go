// Package rails finds a machine's compute rails: the adapters that carry traffic between its GPUs and those of other
// nodes. It goes by what the machine is. A link tells a port's rate and subnet, and that it is in use; that a port is
// down never takes it out.
package rails

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// Verdict is what the rule makes of a machine.
type Verdict struct {
	// Rails are of one link type, which is not EFA, and are sorted by name. One that has no RDMA device to offer is
	// Gone.
	Rails []inventory.Adapter
	// Reasons has an entry for each adapter and each rail, by name.
	Reasons map[string]v1alpha1.RailReason
}

// Find applies the rule.
func Find(inv inventory.Inventory) Verdict {
	v := Verdict{Reasons: map[string]v1alpha1.RailReason{}}
	candidates := v.candidates(inv)
	best := bestOf(networks(candidates, inv.GPUs))
	for _, a := range candidates {
		v.Reasons[a.Name] = best.reasonFor(a)
		if v.Reasons[a.Name].IsRail() {
			v.Rails = append(v.Rails, a.Adapter)
		}
	}
	v.keep(inv.Adapters)
	slices.SortFunc(v.Rails, func(a, b inventory.Adapter) int { return cmp.Compare(a.Name, b.Name) })
	return v
}

// Without applies the rule again to a machine that lacks some adapters. That can release ports which were waited
// for because of those. It finds other rails only if none of the first is left.
func (v Verdict) Without(inv inventory.Inventory, excluded []string) Verdict {
	isKept := func(a inventory.Adapter) bool { return !slices.Contains(excluded, a.Name) }
	keptOf := func(all []inventory.Skipped) []inventory.Skipped {
		return filter(all, func(s inventory.Skipped) bool { return isKept(s.Adapter) })
	}
	inv.Adapters = filter(inv.Adapters, isKept)
	inv.Bare = keptOf(inv.Bare)
	inv.Skipped = keptOf(inv.Skipped)
	again := Find(inv)
	left := Verdict{Reasons: maps.Clone(v.Reasons)}
	if !slices.ContainsFunc(v.Rails, isKept) {
		return again
	}
	for _, a := range filter(v.Rails, isKept) {
		if again.Reasons[a.Name] == v1alpha1.NoRailSparePort {
			left.Reasons[a.Name] = v1alpha1.NoRailSparePort
		} else {
			left.Rails = append(left.Rails, a)
		}
	}
	return left
}

// keep lets nothing that happens later in a boot take a rail away, or choose another network.
func (v *Verdict) keep(adapters []inventory.Adapter) {
	served := func(a inventory.Adapter) bool { return a.Rail }
	if slices.ContainsFunc(adapters, served) && !slices.ContainsFunc(v.Rails, served) {
		for _, a := range v.Rails {
			v.Reasons[a.Name] = v1alpha1.NoRailLate
		}
		v.Rails = nil
	}
	for _, a := range adapters {
		if a.Rail && !v.Reasons[a.Name].IsRail() {
			v.Rails = append(v.Rails, a)
			v.Reasons[a.Name] = v1alpha1.RailKept
		}
	}
}

// Settle marks the rails as having served once all are active but the excluded, since a claim can have them from then
// on. Those that stand in for excluded ones are not marked: the config may change back.
func Settle(inv inventory.Inventory, excluded []string) inventory.Inventory {
	v := Find(inv)
	serving := v.Rails
	if len(excluded) > 0 {
		serving = filter(v.Without(inv, excluded).Rails, func(a inventory.Adapter) bool {
			return v.Reasons[a.Name].IsRail()
		})
	}
	if slices.ContainsFunc(serving, func(a inventory.Adapter) bool { return !a.Active() }) {
		return inv
	}
	inv.Adapters = slices.Clone(inv.Adapters)
	for _, a := range serving {
		inv.Adapters[inv.Index(a.Name)].Rail = true
	}
	return inv
}

// port is a function that could be a rail.
type port struct {
	inventory.Adapter

	// isBare means that it has no RDMA device to offer. Only InfiniBand, or its place beside a GPU, can make it a rail.
	isBare bool
	// kind is the PCI ID of its card.
	kind string
}

// candidates puts the first virtual function or subfunction in the place of a function that cannot carry traffic
// itself.
func (v *Verdict) candidates(inv inventory.Inventory) (ports []port) {
	physical, standIn := map[string]inventory.Adapter{}, map[string]string{}
	for _, a := range inv.Adapters {
		if !a.VirtualFunction && !a.Software {
			physical[a.PCIAddress] = a
		}
	}
	for _, a := range inv.Adapters {
		if parent, hasDevice := physical[a.Parent]; a.Parent != "" && (!hasDevice || parent.NoGIDTable) &&
			(standIn[a.Parent] == "" || a.Rail) {
			standIn[a.Parent] = a.Name
		}
	}
	for _, a := range inv.Adapters {
		switch {
		case a.LinkType() == v1alpha1.LinkEFA:
			v.Reasons[a.Name] = v1alpha1.RailEFA
		case a.VirtualFunction && standIn[a.Parent] != a.Name:
			v.Reasons[a.Name] = v1alpha1.NoRailVirtualFunction
		case !a.VirtualFunction && !a.Software && standIn[a.PCIAddress] != "":
			v.Reasons[a.Name] = v1alpha1.NoRailSwitch
		default:
			card := a
			if parent, hasDevice := physical[a.Parent]; a.Parent != "" && hasDevice {
				card = parent
			}
			ports = append(ports, port{Adapter: a, kind: kindOf(card)})
		}
	}
	return append(ports, barePorts(inv)...)
}

// barePorts leaves out a card whose adapter is remembered as gone.
func barePorts(inv inventory.Inventory) (ports []port) {
	for _, broken := range slices.Concat(inv.Bare, inv.Skipped) {
		a := broken.Adapter
		a.Gone = true
		if broken.Problem != "" && !a.VirtualFunction && a.LinkType() != v1alpha1.LinkEFA && inv.Index(a.Name) < 0 {
			a.Ports = []inventory.Port{{Number: 1, LinkType: a.LinkType()}}
			ports = append(ports, port{a, true, kindOf(a)})
		}
	}
	return ports
}

func kindOf(a inventory.Adapter) string {
	if a.IsSoftware() {
		return ""
	}
	return a.VendorID + ":" + a.DeviceID
}
