package inventory

import (
	"slices"
	"strings"
)

// WithHistory adds what earlier scans of this boot knew: which ports have been active and how
// fast, and which adapters have gone. Without that, a group would quietly shrink when a member
// fails, and the preferred group would change.
func (inv Inventory) WithHistory(history []Adapter) Inventory {
	adapters := slices.Clone(inv.Adapters)
	for _, earlier := range history {
		i := slices.IndexFunc(adapters, func(a Adapter) bool { return a.Name == earlier.Name })
		switch {
		case i >= 0:
			adapters[i].Ports = mergePorts(adapters[i].Ports, earlier.Ports)
		// Virtual functions are made and removed on purpose.
		case !earlier.VirtualFunction:
			earlier.Gone = true
			adapters = append(adapters, earlier)
		}
	}
	sortByName(adapters)
	inv.Adapters = adapters
	return inv
}

// History returns what WithHistory needs after the next scan. It changes only when a port comes up
// for the first time or at another rate, or an adapter's description changes.
func (inv Inventory) History() []Adapter {
	var history []Adapter
	for _, a := range inv.Adapters {
		if !a.WasActive() {
			continue
		}
		a.Gone, a.Verbs, a.Management, a.Subfunction, a.Software, a.Ports = false, Node{}, nil, "", false, slices.Clone(a.Ports)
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
		j := slices.IndexFunc(earlier, func(p Port) bool { return p.Number == port.Number && p.LinkType == port.LinkType })
		if j >= 0 && !port.Active {
			now[i] = earlier[j]
		}
	}
	return now
}

func sortByName(adapters []Adapter) {
	slices.SortFunc(adapters, func(a, b Adapter) int { return strings.Compare(a.Name, b.Name) })
}
