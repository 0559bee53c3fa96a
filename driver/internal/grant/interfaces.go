package grant

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
)

// Interface is what a Pod gets of one adapter's netdev.
type Interface struct {
	Adapter string
	Mode    v1alpha1.NetworkMode
	// IPAM is empty for a netdev that moves with its own addresses.
	IPAM json.RawMessage
}

func (r *Request) addInterfaces(target offer.Target, node string) error {
	if r.network == nil || r.network.Mode == v1alpha1.NetworkNone {
		return nil
	}
	for _, a := range target.Adapters {
		wanted := Interface{Adapter: a.Name, Mode: r.network.Mode, IPAM: r.network.IPAM}
		if i := slices.IndexFunc(r.network.Rails, func(rail v1alpha1.Rail) bool {
			return cmp.Or(rail.Netdev, a.Netdev) == a.Netdev && cmp.Or(rail.Node, node) == node
		}); i >= 0 {
			wanted.IPAM = r.network.Rails[i].IPAM
		}
		if why := wanted.whyNot(a, target.Exclusive); why != "" {
			return fmt.Errorf("network mode %s: adapter %s %s", wanted.Mode, a.IBDev, why)
		}
		r.Interfaces = append(r.Interfaces, wanted)
	}
	return nil
}

func (i Interface) whyNot(a inventory.Adapter, exclusive bool) string {
	switch moves := i.Mode == v1alpha1.NetworkMove; {
	case a.Netdev == "":
		return "has no netdev; use a class without a network"
	case moves && !exclusive:
		return "has other holders; make it exclusive in the DriverConfig, or use macvlan or ipvlan"
	case moves && a.IsSoftware():
		return "is a software device, which the kernel deletes when its netdev moves; use macvlan or ipvlan"
	case !moves && a.LinkType() == v1alpha1.LinkInfiniBand:
		return "is InfiniBand, whose netdev takes no such child; use move, or a class without a network"
	case !moves && i.IPAM == nil:
		return fmt.Sprintf("has the netdev %s, which no entry of network.rails matches on this node; add one, "+
			"or network.ipam", a.Netdev)
	}
	return ""
}

// Interfaces returns one for each adapter that has any: they belong to the Pod, not to a container.
func (g Grant) Interfaces() (all []Interface) {
	for _, r := range g.Requests {
		for _, wanted := range r.Interfaces {
			if !slices.ContainsFunc(all, func(i Interface) bool { return i.Adapter == wanted.Adapter }) {
				all = append(all, wanted)
			}
		}
	}
	return all
}
