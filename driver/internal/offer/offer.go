// Package offer decides which devices a node publishes, and what each of them stands for.
package offer

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/rails"
)

// Holds names the adapters that prepared claims hold. A change of config never takes
// exclusivity from a holder, nor promises it while others hold the adapter.
type Holds struct {
	Exclusive, Shared sets.Set[string]
}

// Add takes a grant's adapters, and whether it holds each exclusively.
func (h *Holds) Add(adapters map[string]bool) {
	if h.Shared == nil {
		h.Exclusive = sets.New[string]()
		h.Shared = sets.New[string]()
	}
	for adapter, exclusive := range adapters {
		if exclusive {
			h.Exclusive.Insert(adapter)
		} else {
			h.Shared.Insert(adapter)
		}
	}
}

// Offer is what a node has to give.
type Offer struct {
	Adapters []Adapter
	Groups   []Group
	// Resources are served to the kubelet, and are in no slice.
	Resources []Resource
	// Notes say what is not offered and why, and what looks wrong.
	Notes    []Note
	Problems []Problem
	// SchedulingOnly says that claims on fake devices get no device node.
	SchedulingOnly bool
	// Unshared means that an adapter must move into its holder's network namespace.
	Unshared bool
	// Missing are the adapters that are gone, and that no group tells of.
	Missing []inventory.Adapter
	// Excluded names the adapters that the config leaves out.
	Excluded []string
	// Taints makes inactive devices repel new claims, and those named in Evicting their holders too.
	Taints   bool
	Evicting []string

	// becomingExclusive are not published. A claim that has one already is told who still holds it.
	becomingExclusive []Adapter
}

// Adapter is an adapter that can be claimed by itself.
type Adapter struct {
	inventory.Adapter

	RailReason v1alpha1.RailReason
	Exclusive  bool
	MaxHolders int
	Multus     string
	// Resources names the extended resources that hand it out.
	Resources []string
}

// Note is a remark for the administrator.
type Note struct {
	// Subject is such as `adapter "mlx5_0"`.
	Subject string
	Message string
}

func (n Note) String() string { return n.Subject + ": " + n.Message }

// Problem is a fault of the hardware or its set-up that an administrator can mend.
type Problem struct {
	IBDev   string
	Problem v1alpha1.Problem
	// Rail means that the default group waits for it, or would fail with it.
	Rail bool
}

// Build applies the driver's config to an inventory.
func Build(inv inventory.Inventory, cfg config.Driver, holds Holds) Offer {
	o := Offer{Unshared: inv.Unshared}
	if inv.Warning != "" {
		o.Notes = append(o.Notes, Note{"InfiniBand adapters", inv.Warning})
	}
	// The config's rules see the machine's own rails. What they exclude can then change those.
	own := rails.Find(inv)
	verdict := own
	o.Excluded = Excluded(inv, cfg)
	if len(o.Excluded) > 0 {
		verdict = own.Without(inv, o.Excluded)
	}
	var groupable []Adapter
	for _, broken := range slices.Concat(inv.Skipped, inv.Bare) {
		a := Adapter{Adapter: broken.Adapter, RailReason: verdict.Reasons[broken.Adapter.Name]}
		o.withhold(a.Adapter, broken.Reason)
		if broken.Problem != "" && !slices.Contains(o.Excluded, a.Name) {
			o.Problems = append(o.Problems, Problem{a.IBDev, broken.Problem, a.RailReason.IsRail()})
		}
	}
	for _, found := range inv.Adapters {
		adapter, canBeShared := o.add(Adapter{Adapter: found, RailReason: own.Reasons[found.Name]},
			verdict.Reasons[found.Name], cfg, holds)
		if canBeShared {
			groupable = append(groupable, adapter)
		}
	}
	if inv.Unshared && len(inv.Adapters) > 0 {
		o.Notes = append(o.Notes, Note{
			"groups and sharing", "not offered: " + unshared + ", so each adapter has one holder",
		})
	}
	switch {
	case len(cfg.Groups) > 0:
		o.addGroups(o.configuredGroups(cfg.Groups, groupable))
	case !inv.Unshared:
		o.addGroups(o.automaticGroups(groupable, verdict.Rails, inv))
	}
	o.addResources(cfg.Resources, groupable, filter(verdict.Rails, func(rail inventory.Adapter) bool {
		return inv.Index(rail.Name) < 0
	}))
	o.Missing = filter(inv.Adapters, func(a inventory.Adapter) bool {
		isMember := slices.ContainsFunc(o.Groups, func(g Group) bool { return g.has(a.Name) })
		return a.Gone && !isMember && !slices.Contains(o.Excluded, a.Name) && (a.Rail || !a.VirtualFunction)
	})
	return o
}

// Excluded names the adapters and cards that the config leaves out.
func Excluded(inv inventory.Inventory, cfg config.Driver) (names []string) {
	if !slices.ContainsFunc(cfg.Rules, func(r config.Rule) bool { return r.Exclude }) {
		return nil
	}
	verdict := rails.Find(inv)
	all := slices.Clone(inv.Adapters)
	for _, broken := range slices.Concat(inv.Skipped, inv.Bare) {
		if broken.Problem != "" {
			all = append(all, broken.Adapter)
		}
	}
	for _, a := range all {
		_, excluded, _ := applyRules(Adapter{Adapter: a, RailReason: verdict.Reasons[a.Name]}, cfg.Rules, Holds{})
		if excluded {
			names = append(names, a.Name)
		}
	}
	return names
}

func (o *Offer) add(
	found Adapter, railReason v1alpha1.RailReason, cfg config.Driver, holds Holds,
) (adapter Adapter, canBeShared bool) {
	adapter, _, reason := applyRules(found, cfg.Rules, holds)
	adapter.RailReason = railReason
	if reason == "" && o.Unshared {
		adapter.Exclusive = true
		adapter.MaxHolders = 1
		reason = whyNotMovable(found.Adapter, cfg, holds)
	}
	switch {
	case reason != "":
		o.withhold(found.Adapter, reason)
		if reason == waitsForHolders {
			o.becomingExclusive = append(o.becomingExclusive, adapter)
		}
		return adapter, false
	case found.Gone:
		o.withhold(found.Adapter, "it was there earlier in this boot and is gone; "+
			"its groups count it as down until it returns or is excluded")
	default:
		o.Adapters = append(o.Adapters, adapter)
	}
	o.noteHealth(found.Adapter)
	if found.Problem != "" && railReason != v1alpha1.NoRailSwitch && railReason != v1alpha1.NoRailVirtualFunction {
		o.Problems = append(o.Problems, Problem{found.IBDev, found.Problem, railReason.IsRail()})
		o.Notes = append(o.Notes, Note{fmt.Sprintf("adapter %q", found.IBDev), found.Problem.Advice()})
	}
	return adapter, !adapter.Exclusive
}

// ExpectedRates returns, by adapter, the rates that the config names.
func ExpectedRates(inv inventory.Inventory, cfg config.Driver) map[string]int64 {
	if !slices.ContainsFunc(cfg.Rules, func(r config.Rule) bool { return r.ExpectedMbps > 0 }) {
		return nil
	}
	verdict := rails.Find(inv)
	rates := map[string]int64{}
	for _, a := range inv.Adapters {
		adapter := Adapter{Adapter: a, RailReason: verdict.Reasons[a.Name], MaxHolders: 1}
		i, err := firstRule(adapter, cfg.Rules, func(r config.Rule) bool { return r.ExpectedMbps > 0 })
		if i >= 0 && err == nil {
			rates[a.Name] = cfg.Rules[i].ExpectedMbps
		}
	}
	return rates
}

const waitsForHolders = "it has become exclusive, and waits for its earlier holders to leave"

func applyRules(found Adapter, rules []config.Rule, holds Holds) (adapter Adapter, excluded bool, withheld string) {
	adapter = found
	adapter.MaxHolders = 1
	switch i, err := firstRule(adapter, rules, decidesOffer); {
	case err != nil:
		// The rule may have been meant to exclude it.
		return adapter, false, fmt.Sprintf("adapters[%d].selector fails on it: %v; %s", i, err, guardHint)
	case i >= 0 && rules[i].Exclude:
		return adapter, true, fmt.Sprintf("excluded by adapters[%d] of the DriverConfig", i)
	case i >= 0:
		adapter.Exclusive = rules[i].Exclusive
		adapter.MaxHolders = rules[i].MaxHolders
		adapter.Multus = rules[i].Multus
	}
	switch {
	case holds.Exclusive.Has(found.Name):
		adapter.Exclusive, adapter.MaxHolders = true, 1
	case adapter.Exclusive && holds.Shared.Has(found.Name):
		return adapter, false, waitsForHolders
	}
	return adapter, false, ""
}

// decidesOffer is false for a rule that only names a rate, which must not hide a later one.
func decidesOffer(r config.Rule) bool {
	return r.ExpectedMbps == 0 || r.Exclude || r.Exclusive || r.MaxHolders > 1 || r.Multus != ""
}

// firstRule returns the place of the first wanted rule that matches an adapter or fails on it, or -1.
func firstRule(a Adapter, rules []config.Rule, wanted func(config.Rule) bool) (int, error) {
	if len(rules) == 0 {
		return -1, nil
	}
	attributes := a.forSelectors()
	for i, rule := range rules {
		if !wanted(rule) {
			continue
		}
		if matches, err := rule.Selector.Matches(attributes); matches || err != nil {
			return i, err
		}
	}
	return -1, nil
}

const unshared = "the RDMA namespace mode is exclusive (`rdma system show`)"

func whyNotMovable(a inventory.Adapter, cfg config.Driver, holds Holds) string {
	switch {
	case a.Moved && !holds.Exclusive.Has(a.Name):
		return "something else has moved it into another network namespace"
	case a.Pinned:
		return unshared + ", and the kernel cannot move this kind of adapter; set the mode to shared"
	case cfg.WithoutNetwork:
		return unshared +
			", and this driver cannot move adapters; set the mode to shared, or the chart's network.enabled"
	}
	return ""
}

const guardHint = "test attributes that an adapter may lack with has()"

func (o *Offer) withhold(a inventory.Adapter, reason string) {
	o.Notes = append(o.Notes, Note{fmt.Sprintf("adapter %q", a.IBDev), "not offered: " + reason})
}

// Target is what an allocated device stands for.
type Target struct {
	Adapters  []inventory.Adapter
	Exclusive bool
}

// Resolve looks up an allocated device. It takes a group's tickets as well as its shared device,
// since a claim may have been allocated before the cluster's features changed.
func (o Offer) Resolve(device string) (Target, error) {
	for _, adapters := range [][]Adapter{o.Adapters, o.becomingExclusive} {
		for i := range adapters {
			if a := &adapters[i]; a.Name == device {
				return Target{Adapters: []inventory.Adapter{a.Adapter}, Exclusive: a.Exclusive}, nil
			}
		}
	}
	for _, g := range o.Groups {
		if g.DeviceName() != device && !g.hasTicket(device) {
			continue
		}
		present, err := g.present()
		return Target{Adapters: present}, err
	}
	return Target{}, fmt.Errorf("the node no longer offers device %s (the driver's log says why); "+
		"bring it back, or delete the Pod so that it gets another", device)
}

// Members maps each adapter and group to the adapters that it stands for.
func (o Offer) Members() map[string][]string {
	members := map[string][]string{}
	for _, a := range o.Adapters {
		members[a.Name] = []string{a.Name}
	}
	for _, g := range o.Groups {
		for _, a := range g.Members {
			members[g.DeviceName()] = append(members[g.DeviceName()], a.Name)
		}
	}
	return members
}

// MinActive returns how many of the adapters that a holder of a device has must be active.
func (o Offer) MinActive(device string, held int) int {
	for _, g := range o.Groups {
		if g.Lenient && (g.DeviceName() == device || g.hasTicket(device)) {
			return min(g.MinActive, held)
		}
	}
	return held
}

// ParseConfig reads a DriverConfig, and tries its selectors on the attributes that adapters have.
func ParseConfig(data []byte) (config.Driver, error) {
	complete := Adapter{RailReason: v1alpha1.RailBesideGPU, Adapter: inventory.Adapter{
		IBDev: "mlx5_0", Netdev: "eth0", Driver: "mlx5_core", VendorID: "15b3", DeviceID: "1021",
		NodeGUID: "0000:0000:0000:0001",
		Degraded: []inventory.Degradation{{Cause: v1alpha1.CauseRate, Detail: "slow"}}, Withheld: true,
		Firmware: "1.0.0", PCIAddress: "0000:00:00.0", PCIeRoot: "pci0000:00", NUMANode: new(int64(0)),
		Ports: []inventory.Port{{Number: 1, LinkType: "roce", Active: true, WasActive: true, Subnet: inventory.Subnet{
			Prefix: "fe80::/64", ManagerLID: 1,
		}}},
	}}
	return config.ParseDriver(data, complete.attributes())
}
