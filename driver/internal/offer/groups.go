package offer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// Group is a set of adapters of one link type, or the part of such a set in a smaller scope.
type Group struct {
	Name                  string
	Scope                 v1alpha1.Scope
	Members               []inventory.Adapter
	Default, Preferred    bool
	MaxHolders, MinActive int
	// Lenient means that the config gives a minActive.
	Lenient bool
	Multus  string
}

// DeviceName starts with the scope, so that no group's name can collide with another's parts.
func (g Group) DeviceName() string {
	switch g.Scope {
	case v1alpha1.ScopeNUMANode:
		return "numa-" + numaNodeOf(g.Members[0]) + "-" + g.Name
	case v1alpha1.ScopePCIeRoot:
		return "pcie-" + inventory.Label(strings.TrimPrefix(gpuRootOf(g.Members[0]), "pci")) + "-" + g.Name
	default:
		return "node-" + g.Name
	}
}

func (g Group) ticketName(n int) string { return fmt.Sprintf("ticket-%d-%s", n, g.Name) }

func (g Group) hasTicket(device string) bool {
	var n int
	_, err := fmt.Sscanf(device, "ticket-%d-", &n)
	return err == nil && g.Scope == v1alpha1.ScopeNode && device == g.ticketName(n)
}

func (g Group) has(adapter string) bool {
	return slices.ContainsFunc(g.Members, func(a inventory.Adapter) bool { return a.Name == adapter })
}

// LinkType is that of every member.
func (g Group) LinkType() v1alpha1.LinkType { return g.Members[0].LinkType() }

// Active tells whether enough members take new claims.
func (g Group) Active() bool {
	return len(filter(g.Members, inventory.Adapter.Available)) >= g.MinActive
}

// present returns the members that a new holder gets.
func (g Group) present() ([]inventory.Adapter, error) {
	present := filter(g.Members, func(a inventory.Adapter) bool { return !a.Gone })
	if len(present) < g.MinActive {
		return nil,
			fmt.Errorf("group %s needs %d adapters, and the node has %d; bring the others back, or delete the Pod",
				g.Name, g.MinActive, len(present))
	}
	// Or the holders of a cordoned adapter would never run out.
	if rest := filter(present, func(a inventory.Adapter) bool { return a.Cordon == nil }); len(rest) >= g.MinActive {
		return rest, nil
	}
	return present, nil
}

// RateMbps sums the members' rates as last seen active.
func (g Group) RateMbps() int64 {
	var sum int64
	for _, a := range g.Members {
		sum += a.RateMbps()
	}
	return sum
}

// linkTypes is in the order of preference among equally fast groups.
func linkTypes() []v1alpha1.LinkType {
	return []v1alpha1.LinkType{v1alpha1.LinkInfiniBand, v1alpha1.LinkRoCE, v1alpha1.LinkIWARP, v1alpha1.LinkEFA}
}

func (o *Offer) addGroups(groups []Group) {
	for _, g := range groups {
		asMeant := filter(g.Members, func(a inventory.Adapter) bool { return a.WasActive() && len(a.Degraded) == 0 })
		rates := partition(asMeant, func(a inventory.Adapter) string { return FormatGbps(a.RateMbps()) })
		if len(rates) > 1 {
			o.remark(g.Name, "it mixes adapters of %s Gb/s, and collectives run at the slowest rail's pace; "+
				"configure a group for each rate",
				strings.Join(slices.Sorted(maps.Keys(rates)), " and "))
		}
		o.Groups = append(o.Groups, g)
		if g.Default {
			o.Groups = append(o.Groups, g.parts(v1alpha1.ScopeNUMANode, numaNodeOf)...)
			o.Groups = append(o.Groups, g.parts(v1alpha1.ScopePCIeRoot, gpuRootOf)...)
		}
	}
}

// automaticGroups has a default group for each link type. That of the rails holds them alone, and is preferred.
func (o *Offer) automaticGroups(
	adapters []Adapter, rails []inventory.Adapter, inv inventory.Inventory,
) (groups []Group) {
	add := func(name string, members []inventory.Adapter, isDefault, isPreferred bool) {
		if len(members) > 0 {
			groups = append(groups, Group{
				Name: name, Scope: v1alpha1.ScopeNode, Members: members, Default: isDefault, Preferred: isPreferred,
				MaxHolders: config.DefaultGroupHolders, MinActive: len(members),
			})
		}
	}
	for _, linkType := range linkTypes() {
		areRails := len(rails) > 0 && rails[0].LinkType() == linkType
		var others []inventory.Adapter
		for _, a := range adapters {
			if a.LinkType() == linkType && a.WasActive() && a.RailReason != v1alpha1.NoRailVirtualFunction &&
				(!areRails || !a.RailReason.IsRail()) {
				others = append(others, a.Adapter)
			}
		}
		if !areRails {
			add(string(linkType), others, true, false)
			continue
		}
		// A rail that has no RDMA device is in no list of adapters, and is waited for all the same.
		members := filter(rails, func(rail inventory.Adapter) bool {
			return inv.Index(rail.Name) < 0 || slices.ContainsFunc(adapters, func(a Adapter) bool {
				return a.Name == rail.Name
			})
		})
		if down := filter(members, func(a inventory.Adapter) bool { return !a.Active() }); len(down) > 0 {
			o.remark(string(linkType),
				"inactive: it waits for %s; exclude an adapter that is not meant to be a rail in the DriverConfig",
				ibdevsOf(down))
		}
		add(string(linkType), members, true, true)
		add(string(linkType)+v1alpha1.OtherGroupSuffix, others, false, false)
	}
	return groups
}

func (o *Offer) configuredGroups(configured []config.Group, adapters []Adapter) (groups []Group) {
	for _, c := range configured {
		if g, ok := o.configuredGroup(c, adapters, groups); ok {
			groups = append(groups, g)
		}
	}
	markPreferred(groups)
	return groups
}

func (o *Offer) configuredGroup(c config.Group, adapters []Adapter, earlier []Group) (Group, bool) {
	g := Group{
		Name: c.Name, Scope: v1alpha1.ScopeNode, Default: c.Default, MaxHolders: c.MaxHolders, MinActive: c.MinActive,
		Lenient: c.MinActive > 0, Multus: c.Multus,
	}
	for _, a := range adapters {
		matches, err := c.Selector.Matches(Adapter{Adapter: a.Adapter, RailReason: a.RailReason}.forSelectors())
		if err != nil {
			o.remark(c.Name, "adapter %q is left out, since the selector fails on it: %v; %s", a.IBDev, err, guardHint)
		} else if matches {
			g.Members = append(g.Members, a.Adapter)
		}
	}
	if len(g.Members) == 0 {
		if len(adapters) > 0 {
			o.remark(c.Name, "not offered: its selector matches no adapter that can be shared")
		}
		return g, false
	}
	if types := partition(g.Members, func(a inventory.Adapter) string { return string(a.LinkType()) }); len(types) > 1 {
		o.remark(c.Name,
			"not offered: it mixes %s adapters, which cannot reach each other; test linkType in its selector",
			strings.Join(slices.Sorted(maps.Keys(types)), " and "))
		return g, false
	}
	if g.MinActive == 0 {
		g.MinActive = len(g.Members)
	}
	if g.MinActive > len(g.Members) {
		o.remark(c.Name, "inactive: minActive is %d, and it has %d members", g.MinActive, len(g.Members))
	}
	rival := slices.IndexFunc(earlier, func(e Group) bool { return e.Default && e.LinkType() == g.LinkType() })
	if g.Default && rival >= 0 {
		g.Default = false
		o.remark(c.Name, "not the default: group %s comes first and is the default for %s",
			earlier[rival].Name, g.LinkType())
	}
	return g, true
}

// markPreferred picks the fastest default group that plain verbs can use.
func markPreferred(groups []Group) {
	var best *Group
	for _, linkType := range linkTypes() {
		for i, g := range groups {
			if g.Default && g.LinkType() == linkType && linkType != v1alpha1.LinkEFA &&
				(best == nil || g.RateMbps() > best.RateMbps()) {
				best = &groups[i]
			}
		}
	}
	if best != nil {
		best.Preferred = true
	}
}

// parts splits the group by place. A member whose place is unknown is in no part.
func (g Group) parts(scope v1alpha1.Scope, place func(inventory.Adapter) string) []Group {
	var parts []Group
	members := partition(g.Members, place)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if key != "" {
			part := g
			part.Scope = scope
			part.Members = members[key]
			part.MinActive = min(g.MinActive, len(members[key]))
			parts = append(parts, part)
		}
	}
	return parts
}

func (o *Offer) remark(group, format string, args ...any) {
	o.Notes = append(o.Notes, Note{fmt.Sprintf("group %q", group), fmt.Sprintf(format, args...)})
}

// gpuRootOf is the PCIe root under which a GPU reaches the adapter.
func gpuRootOf(a inventory.Adapter) string { return cmp.Or(a.DirectRoot, a.PCIeRoot) }

func ibdevsOf(adapters []inventory.Adapter) string {
	var names []string
	for _, a := range adapters {
		names = append(names, a.IBDev)
	}
	return strings.Join(names, ",")
}

func numaNodeOf(a inventory.Adapter) string {
	if a.NUMANode == nil {
		return ""
	}
	return strconv.FormatInt(*a.NUMANode, 10)
}

func filter(adapters []inventory.Adapter, keep func(inventory.Adapter) bool) []inventory.Adapter {
	return slices.DeleteFunc(slices.Clone(adapters), func(a inventory.Adapter) bool { return !keep(a) })
}

func partition(adapters []inventory.Adapter, key func(inventory.Adapter) string) map[string][]inventory.Adapter {
	parts := map[string][]inventory.Adapter{}
	for _, a := range adapters {
		parts[key(a)] = append(parts[key(a)], a)
	}
	return parts
}
