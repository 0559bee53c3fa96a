package inventory

import (
	"cmp"
	"slices"
	"strings"
)

// WithHistory adds what earlier scans of this boot knew: which ports have had a link and how fast,
// which adapters have served as rails, and which have gone. Without that, a group would quietly
// shrink when a member fails, and the preferred group would change.
func (inv Inventory) WithHistory(history []Adapter) Inventory {
	adapters := slices.Clone(inv.Adapters)
	for _, earlier := range history {
		i := slices.IndexFunc(adapters, func(a Adapter) bool { return a.Name == earlier.Name })
		nodes, isElsewhere := inv.elsewhere[earlier.IBDev]
		switch {
		case i >= 0:
			adapters[i].Ports, adapters[i].Rail = mergePorts(adapters[i].Ports, earlier.Ports), earlier.Rail
			adapters[i].Degraded = earlier.Degraded
		case isElsewhere:
			earlier.Moved = true
			earlier.Verbs = nodes.Verbs
			earlier.Management = nodes.Management
			earlier.Ports = slices.Clone(earlier.Ports)
			for i := range earlier.Ports {
				earlier.Ports[i].Active = earlier.Ports[i].WasActive
			}
			adapters = append(adapters, earlier)
		// Virtual functions are made and removed on purpose, unless they are rails.
		// But one that is moving to another namespace is nowhere for a moment.
		case (!earlier.VirtualFunction || earlier.Rail || inv.Unshared) && !inv.supersedes(earlier):
			// A history need not have paths. The root then tells whether it was beside a GPU.
			if i := slices.IndexFunc(inv.GPUs, func(gpu GPU) bool {
				return gpu.PCIeRoot == earlier.PCIeRoot
			}); i >= 0 && earlier.PCIeRoot != "" {
				earlier.PCIPath = cmp.Or(earlier.PCIPath, inv.GPUs[i].PCIPath)
			}
			earlier.Gone = true
			adapters = append(adapters, earlier)
		}
	}
	sortByName(adapters)
	inv.Adapters = adapters
	return inv
}

// supersedes tells whether an adapter has vanished without failing: it has become part of a bond
// on its card, or has turned out to manage NVSwitches.
func (inv Inventory) supersedes(earlier Adapter) bool {
	card, _, onPCI := strings.Cut(earlier.PCIAddress, ".")
	isItsBond := func(a Adapter) bool {
		return strings.HasPrefix(a.PCIAddress, card+".") && strings.Contains(a.IBDev, "bond")
	}
	isItself := func(s Skipped) bool { return s.Adapter.PCIAddress == earlier.PCIAddress && s.Reason == ReasonNVSwitch }
	return onPCI && (slices.ContainsFunc(inv.Adapters, isItsBond) || slices.ContainsFunc(inv.Skipped, isItself))
}

// History returns what WithHistory needs after the next scan. It changes only when a port comes up
// for the first time or at another rate, or an adapter's description or degradation changes.
func (inv Inventory) History() []Adapter {
	var history []Adapter
	for _, a := range inv.Adapters {
		if !a.WasCabled() {
			continue
		}
		a.Gone = false
		a.Verbs = Node{}
		a.Management = nil
		a.Subfunction = ""
		a.Ports = slices.Clone(a.Ports)
		a.Pinned, a.Moved, a.Problem = false, false, ""
		a.SlowHop, a.Withheld, a.Cordon, a.Saturated = "", false, nil, nil
		for i := range a.Ports {
			a.Ports[i].Active = false
		}
		history = append(history, a)
	}
	return history
}

func mergePorts(now, earlier []Port) []Port {
	now = slices.Clone(now)
	for i, port := range now {
		j := slices.IndexFunc(earlier, func(p Port) bool {
			return p.Number == port.Number && p.LinkType == port.LinkType
		})
		if j < 0 {
			continue
		}
		if !port.Active {
			now[i] = earlier[j]
		}
		now[i].Cabled, now[i].BestMbps = port.Cabled || earlier[j].Cabled, max(port.BestMbps, earlier[j].BestMbps)
		now[i].AcceptedMbps = earlier[j].AcceptedMbps
	}
	return now
}

func sortByName(adapters []Adapter) {
	slices.SortFunc(adapters, func(a, b Adapter) int { return strings.Compare(a.Name, b.Name) })
}
