package offer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// Resource is an extended resource, and the adapters behind it. A node that has none still serves
// it, with no units: a kubelet starts a Pod that asks for a resource which it has never heard of.
type Resource struct {
	Name       string
	Unit       v1alpha1.ResourceUnit
	Count      int
	Management []v1alpha1.ManagementNode
	Group      Group
}

// Unit is what the kubelet counts.
type Unit struct {
	ID       string
	Healthy  bool
	NUMANode *int64
}

// addResources also takes the rails that have no RDMA device.
func (o *Offer) addResources(configured []config.Resource, groupable []Adapter, bare []inventory.Adapter) {
	for _, c := range configured {
		r := Resource{
			Name: c.Name, Unit: c.Unit, Count: c.Count, Management: c.Management, Group: o.groupOf(c, groupable, bare),
		}
		if len(r.Group.Members) == 0 && len(o.Adapters) > 0 {
			o.remarkOn(c,
				"it has no units, since no adapter that can be shared is in its group or matches its selector")
		}
		if lacking := filter(r.Group.Members, r.lacksNodes); len(lacking) > 0 {
			o.remarkOn(c, "unhealthy: %s has no management node of that kind; load ib_umad, or remove management",
				ibdevsOf(lacking))
		}
		for i, a := range o.Adapters {
			if r.Group.has(a.Name) {
				o.Adapters[i].Resources = append(o.Adapters[i].Resources, r.Name)
			}
		}
		o.Resources = append(o.Resources, r)
	}
}

func (o *Offer) groupOf(c config.Resource, groupable []Adapter, bare []inventory.Adapter) Group {
	if c.Selector == nil {
		for _, g := range o.Groups {
			if g.Scope == v1alpha1.ScopeNode && (g.Name == c.Group || c.Group == "" && g.Preferred) {
				return g
			}
		}
		return Group{}
	}
	g := Group{Name: c.Name}
	for _, a := range groupable {
		matches, err := c.Selector.Matches(a.forSelectors())
		if err != nil {
			o.remarkOn(c, "adapter %q is left out, since the selector fails on it: %v; %s", a.IBDev, err, guardHint)
		}
		// A selector such as a vendor's also matches the ports without a cable, which would never let it be healthy.
		if matches && (a.WasActive() || a.RailReason.IsRail()) {
			g.Members = append(g.Members, a.Adapter)
		}
	}
	// A bare card lacks most of what a selector tests. One that takes all the other rails was meant for it too.
	leavesRail := slices.ContainsFunc(groupable, func(a Adapter) bool {
		return a.RailReason.IsRail() && !g.has(a.Name)
	})
	takesRail := slices.ContainsFunc(groupable, func(a Adapter) bool { return a.RailReason.IsRail() && g.has(a.Name) })
	if takesRail && !leavesRail {
		g.Members = append(g.Members, bare...)
	}
	g.MinActive = len(g.Members)
	return g
}

func (o *Offer) remarkOn(c config.Resource, format string, args ...any) {
	o.Notes = append(o.Notes, Note{fmt.Sprintf("extended resource %q", c.Name), fmt.Sprintf(format, args...)})
}

func (r Resource) lacksNodes(a inventory.Adapter) bool {
	return !a.Gone && slices.ContainsFunc(r.Management, func(kind v1alpha1.ManagementNode) bool {
		return len(a.Management[kind]) == 0
	})
}

// Resource returns the one of a name, which has no units if it is not served.
func (o Offer) Resource(name string) Resource {
	for _, r := range o.Resources {
		if r.Name == name {
			return r
		}
	}
	return Resource{Name: name}
}

// Units have the IDs that the usual plugins give them. The kubelet has stored those of running Pods,
// and would otherwise hand their adapters out again, or refuse the Pods when it restarts.
func (r Resource) Units() (units []Unit) {
	members := r.Group.Members
	if r.Unit == v1alpha1.UnitAdapter {
		for _, a := range members {
			units = append(units, Unit{ID: unitID(a), Healthy: a.Available() && !r.lacksNodes(a), NUMANode: a.NUMANode})
		}
		return units
	}
	if len(members) == 0 {
		return nil
	}
	healthy := r.Group.Active() && !slices.ContainsFunc(members, r.lacksNodes)
	for n := range r.Count {
		units = append(units, Unit{ID: strconv.Itoa(n), Healthy: healthy})
	}
	return units
}

// Healthy counts the units that a new Pod can get.
func (r Resource) Healthy() int {
	return len(slices.DeleteFunc(r.Units(), func(u Unit) bool { return !u.Healthy }))
}

// unitID is the EFA plugin's for EFA, whose ibdev tells its PCI address, and the SR-IOV plugin's for other functions.
func unitID(a inventory.Adapter) string {
	switch {
	case a.LinkType() == v1alpha1.LinkEFA:
		return a.IBDev
	case a.Name == "pci-"+inventory.Label(a.PCIAddress):
		return a.PCIAddress
	}
	return a.Name
}

// Resolve returns the adapters that some units stand for, and how many of them must be active.
func (r Resource) Resolve(ids []string) (adapters []inventory.Adapter, minActive int, err error) {
	if len(r.Group.Members) == 0 || len(ids) == 0 {
		return nil, 0, fmt.Errorf("the node has no adapter for %s (the driver's log says why)", r.Name)
	}
	if r.Unit == v1alpha1.UnitGroup {
		adapters, err = r.Group.present()
		return adapters, r.Group.MinActive, err
	}
	for _, id := range ids {
		i := slices.IndexFunc(r.Group.Members, func(a inventory.Adapter) bool { return !a.Gone && unitID(a) == id })
		if i < 0 {
			return nil, 0, fmt.Errorf("the node no longer offers adapter %.70q as %s (the driver's log says why)", id,
				r.Name)
		}
		adapters = append(adapters, r.Group.Members[i])
	}
	return adapters, len(adapters), nil
}

// CheckResources refuses a config that would make one of a node's adapters exclusive, and also hand it out as an
// extended resource. Where that comes about later, the adapter is exclusive, and is not handed out.
func CheckResources(inv inventory.Inventory, cfg config.Driver) error {
	if len(cfg.Resources) == 0 || !cfg.HasExclusiveRule() {
		return nil
	}
	allShared := cfg
	allShared.Rules = slices.Clone(cfg.Rules)
	for i := range allShared.Rules {
		allShared.Rules[i].Exclusive = false
	}
	o := Build(inv, allShared, Holds{})
	for _, a := range o.Adapters {
		rule, _ := firstRule(a, cfg.Rules, decidesOffer)
		if rule < 0 || !cfg.Rules[rule].Exclusive || len(a.Resources) == 0 {
			continue
		}
		resource := slices.IndexFunc(cfg.Resources, func(r config.Resource) bool { return r.Name == a.Resources[0] })
		return fmt.Errorf("adapters[%d] makes %s exclusive, and extendedResources[%d] would hand it out as %s; "+
			"give the resource a selector or a group that leaves it out", rule, a.IBDev, resource,
			strings.Join(a.Resources, " and "))
	}
	return nil
}
