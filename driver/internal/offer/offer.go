// Package offer decides which devices a node publishes, and what each of them stands for.
package offer

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// Holds names the adapters that prepared claims hold. A change of config never takes
// exclusivity from a holder, nor promises it while others hold the adapter.
type Holds struct {
	Exclusive, Shared sets.Set[string]
}

// Offer is what a node has to give.
type Offer struct {
	Adapters []Adapter
	Groups   []Group
	// Notes say what is not offered and why, and what looks wrong.
	Notes []Note
	// SchedulingOnly says that claims on fake devices get no device node.
	SchedulingOnly bool
}

// Adapter is an adapter that can be claimed by itself.
type Adapter struct {
	inventory.Adapter

	Exclusive  bool
	MaxHolders int
}

// Note is a remark for the administrator.
type Note struct {
	// Subject is such as `adapter "mlx5_0"`.
	Subject string
	Message string
}

func (n Note) String() string { return n.Subject + ": " + n.Message }

// Build applies the driver's config to an inventory.
func Build(inv inventory.Inventory, cfg config.Driver, holds Holds) Offer {
	var o Offer
	for _, skipped := range inv.Skipped {
		o.withhold(skipped.Adapter, skipped.Reason)
	}
	var groupable []inventory.Adapter
	for _, found := range inv.Adapters {
		adapter, reason := applyRules(found, cfg.Rules, holds)
		if reason != "" {
			o.withhold(found, reason)
			continue
		}
		if !adapter.Exclusive {
			groupable = append(groupable, found)
		}
		if found.Gone {
			o.withhold(found, "it was active earlier in this boot and is gone; its groups count it as down until it returns or is excluded")
		} else {
			o.Adapters = append(o.Adapters, adapter)
		}
	}
	o.addGroups(groupable, cfg.Groups)
	return o
}

func applyRules(found inventory.Adapter, rules []config.Rule, holds Holds) (adapter Adapter, withheld string) {
	adapter = Adapter{Adapter: found, MaxHolders: 1}
	attributes := adapter.attributes()
	for i, rule := range rules {
		matches, err := rule.Selector.Matches(attributes)
		if err != nil {
			// The rule may have been meant to exclude it.
			return adapter, fmt.Sprintf("adapters[%d].selector fails on it: %v; %s", i, err, guardHint)
		}
		if !matches {
			continue
		}
		if rule.Exclude {
			return adapter, fmt.Sprintf("excluded by adapters[%d] of the DriverConfig", i)
		}
		adapter.Exclusive, adapter.MaxHolders = rule.Exclusive, rule.MaxHolders
		break
	}
	switch {
	case holds.Exclusive.Has(found.Name):
		adapter.Exclusive, adapter.MaxHolders = true, 1
	case adapter.Exclusive && holds.Shared.Has(found.Name):
		return adapter, "it has become exclusive, and waits for its earlier holders to leave"
	}
	return adapter, ""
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
	for _, a := range o.Adapters {
		if a.Name == device {
			return Target{Adapters: []inventory.Adapter{a.Adapter}, Exclusive: a.Exclusive}, nil
		}
	}
	for _, g := range o.Groups {
		if g.DeviceName() != device && !g.hasTicket(device) {
			continue
		}
		present := slices.DeleteFunc(slices.Clone(g.Members), func(a inventory.Adapter) bool { return a.Gone })
		if len(present) < g.MinActive {
			return Target{}, fmt.Errorf("group %s needs %d adapters, and the node has %d; bring the others back, or delete the Pod",
				g.Name, g.MinActive, len(present))
		}
		return Target{Adapters: present}, nil
	}
	return Target{}, fmt.Errorf("the node no longer offers device %s (the driver's log says why); "+
		"bring it back, or delete the Pod so that it gets another", device)
}

// ParseConfig reads a DriverConfig, and tries its selectors on the attributes that adapters have.
func ParseConfig(data []byte) (config.Driver, error) {
	complete := Adapter{Adapter: inventory.Adapter{
		IBDev: "mlx5_0", Netdev: "eth0", Driver: "mlx5_core", VendorID: "15b3", DeviceID: "1021", NodeGUID: "0000:0000:0000:0001",
		Firmware: "1.0.0", PCIAddress: "0000:00:00.0", PCIeRoot: "pci0000:00", NUMANode: new(int64(0)),
		Ports: []inventory.Port{{Number: 1, LinkType: "roce", Active: true, WasActive: true}},
	}}
	return config.ParseDriver(data, complete.attributes())
}
