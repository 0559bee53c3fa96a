package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// original is what the kernel drops, or a Pod can change, when a netdev moves.
type original struct {
	// Mark is the netdev's alias while it is lent. By it we find the netdev again, whatever it is then called.
	Mark  string `json:"mark"`
	Alias string `json:"alias,omitempty"`
	MAC   string `json:"mac,omitempty"`
	// PermanentMAC is the hardware's own, which no Pod can give to another link.
	PermanentMAC string    `json:"permanentMAC,omitempty"`
	MTU          int       `json:"mtu"`
	Up           bool      `json:"up"`
	Addresses    []address `json:"addresses,omitempty"`
	Routes       []route   `json:"routes,omitempty"`
}

type address struct {
	Prefix    netip.Prefix `json:"prefix"`
	Broadcast netip.Addr   `json:"broadcast,omitzero"`
	Label     string       `json:"label,omitempty"`
	Flags     int          `json:"flags,omitempty"`
	Scope     int          `json:"scope,omitempty"`
	// In seconds; a lease must not come back as permanent.
	Valid     int `json:"valid"`
	Preferred int `json:"preferred"`
}

func (h Host) checkMovable(link netlink.Link) error {
	attrs := link.Attrs()
	links, linksErr := netlink.LinkList()
	addresses, addressesErr := netlink.AddrList(link, netlink.FAMILY_ALL)
	routes, routesErr := netlink.RouteList(nil, netlink.FAMILY_ALL)
	everyRoute, tablesErr := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC},
		netlink.RT_FILTER_TABLE)
	var why string
	switch err := errors.Join(linksErr, addressesErr, routesErr, tablesErr); {
	case err != nil:
		return err
	case slices.ContainsFunc(addresses, func(a netlink.Addr) bool {
		return slices.Contains(h.Addresses, toAddr(a.IP))
	}):
		why = "has the node's own address"
	case carriesDefaultRoute(attrs.Index, routes):
		why = "carries the node's default route"
	case slices.ContainsFunc(everyRoute, func(r netlink.Route) bool {
		return slices.ContainsFunc(r.MultiPath, func(hop *netlink.NexthopInfo) bool {
			return hop.LinkIndex == attrs.Index
		})
	}):
		why = "is in a multipath route, which the other netdevs would lose"
	case attrs.MasterIndex != 0:
		why = "is a member of a bond, bridge or VRF"
	case slices.ContainsFunc(links, func(l netlink.Link) bool {
		return l.Attrs().ParentIndex == attrs.Index && l.Attrs().NetNsID < 0 && l.Type() != "veth"
	}):
		why = "has other interfaces of the node on top of it"
	case !slices.Contains([]string{"device", "ipoib", "veth"}, link.Type()):
		why = "is a " + link.Type() + " interface, which the kernel would delete with the Pod"
	default:
		return nil
	}
	return fmt.Errorf("netdev %s %s, so it is not moved; use macvlan or ipvlan, or another adapter", attrs.Name, why)
}

// carriesDefaultRoute looks at the route in use: on some clouds every rail has a default route of a higher metric.
func carriesDefaultRoute(index int, routes []netlink.Route) bool {
	defaults := slices.DeleteFunc(routes, func(r netlink.Route) bool {
		return r.Dst != nil && toPrefix(r.Dst).Bits() > 0
	})
	return slices.ContainsFunc(defaults, func(r netlink.Route) bool {
		return r.LinkIndex == index && !slices.ContainsFunc(defaults, func(other netlink.Route) bool {
			return other.Family == r.Family && other.Priority < r.Priority
		})
	})
}

func describe(link netlink.Link, sandbox Sandbox) (*original, error) {
	attrs := link.Attrs()
	o := &original{
		Mark:  fmt.Sprintf("%s/%s/%s", v1alpha1.DriverName, sandbox.PodUID, attrs.Name),
		Alias: attrs.Alias, MAC: attrs.HardwareAddr.String(), PermanentMAC: attrs.PermHWAddr.String(), MTU: attrs.MTU,
		Up: attrs.Flags&net.FlagUp != 0,
	}
	addresses, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	for _, a := range addresses {
		// The kernel makes this one by itself.
		if prefix := toPrefix(a.IPNet); !prefix.Addr().Is6() || !prefix.Addr().IsLinkLocalUnicast() {
			flags := a.Flags & (unix.IFA_F_NOPREFIXROUTE | unix.IFA_F_NODAD)
			o.Addresses = append(o.Addresses, address{
				prefix, toAddr(a.Broadcast), a.Label, flags, a.Scope, a.ValidLft, a.PreferedLft,
			})
		}
	}
	filter := &netlink.Route{LinkIndex: attrs.Index, Table: unix.RT_TABLE_UNSPEC}
	routes, routesErr := netlink.RouteListFiltered(netlink.FAMILY_ALL, filter,
		netlink.RT_FILTER_OIF|netlink.RT_FILTER_TABLE)
	for _, r := range routes {
		// Routes of the kernel's own come back with their address, unless that says otherwise.
		manual := slices.ContainsFunc(o.Addresses, func(a address) bool {
			return a.Flags&unix.IFA_F_NOPREFIXROUTE != 0 && r.Dst != nil && a.Prefix.Masked() == toPrefix(r.Dst)
		})
		if r.Type == unix.RTN_UNICAST && r.Dst != nil && (r.Protocol != unix.RTPROT_KERNEL || manual) &&
			r.Protocol != unix.RTPROT_RA {
			o.Routes = append(o.Routes, route{
				toPrefix(r.Dst), toAddr(r.Gw), toAddr(r.Src), r.Table, r.Priority, r.MTU, int(r.Protocol),
				r.Flags&int(netlink.FLAG_ONLINK) != 0,
			})
		}
	}
	return o, errors.Join(err, routesErr)
}

func (o *original) inPod() addressing {
	a := addressing{routes: o.Routes}
	for _, address := range o.Addresses {
		a.addresses = append(a.addresses, address.Prefix)
	}
	return a
}

func moveOut(parent netlink.Link, link Link, pod netns.NsHandle) error {
	if err := errors.Join(netlink.LinkSetAlias(parent, link.Original.Mark), netlink.LinkSetDown(parent)); err != nil {
		return err
	}
	if link.Name != link.Parent {
		if err := netlink.LinkSetName(parent, link.Name); err != nil {
			return err
		}
	}
	return netlink.LinkSetNsFd(parent, int(pod))
}

// find also goes by the hardware address, since a Pod with CAP_NET_ADMIN can change the alias.
func (o *original) find() (netlink.Link, error) {
	links, err := netlink.LinkList()
	for _, matches := range []func(*netlink.LinkAttrs) bool{
		func(a *netlink.LinkAttrs) bool { return a.Alias == o.Mark },
		func(*netlink.LinkAttrs) bool { return o.PermanentMAC != "" },
		func(a *netlink.LinkAttrs) bool {
			return o.MAC != "" && a.HardwareAddr.String() == o.MAC && a.ParentIndex == 0
		},
	} {
		if i := slices.IndexFunc(links, func(l netlink.Link) bool {
			return matches(l.Attrs()) && l.Attrs().PermHWAddr.String() == o.PermanentMAC
		}); i >= 0 {
			return links[i], nil
		}
	}
	return nil, err
}

func moveBack(link Link, host netns.NsHandle) error {
	lent, err := link.Original.find()
	if lent == nil {
		return err
	}
	if err := errors.Join(netlink.LinkSetDown(lent), netlink.LinkSetAlias(lent, link.Original.Mark)); err != nil {
		return err
	}
	// If the name is taken on the host, the kernel returns it under another once the namespace ends.
	return netlink.LinkSetNsFd(lent, int(host))
}

// The kernel returns the netdevs of a dead namespace in the background.
const returnTime = 10 * time.Second

func restore(ctx context.Context, link Link) error {
	o := link.Original
	var found netlink.Link
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, returnTime, true,
		func(context.Context) (done bool, err error) {
			found, err = o.find()
			return found != nil, err
		})
	switch {
	case wait.Interrupted(err) && ctx.Err() == nil:
		klog.FromContext(ctx).Info("A netdev that was lent to a Pod is gone, and is not restored",
			"netdev", link.Parent)
		return nil
	case err != nil:
		return err
	case found.Attrs().Alias == o.Alias && found.Attrs().Name == link.Parent:
		return nil // It never left, or is restored.
	}

	err = netlink.LinkSetDown(found)
	if found.Attrs().Name != link.Parent {
		err = errors.Join(err, netlink.LinkSetName(found, link.Parent))
		found.Attrs().Name = link.Parent
	}
	if mac, _ := net.ParseMAC(o.MAC); mac != nil && found.Attrs().HardwareAddr.String() != o.MAC {
		err = errors.Join(err, netlink.LinkSetHardwareAddr(found, mac))
	}
	err = errors.Join(err, netlink.LinkSetMTU(found, o.MTU))
	if o.Up {
		err = errors.Join(err, netlink.LinkSetUp(found))
	}
	if err != nil {
		return err
	}
	// The host may have changed meanwhile, and a Pod must still be able to end.
	if err := o.readdress(found); err != nil {
		klog.FromContext(ctx).Error(err, "A netdev is back without some of its addresses or routes",
			"netdev", link.Parent)
	}
	// Last, so that a crash leaves the work to be done again.
	return netlink.LinkSetAlias(found, o.Alias)
}

func (o *original) readdress(link netlink.Link) (err error) {
	for _, a := range o.Addresses {
		err = errors.Join(err, netlink.AddrReplace(link, &netlink.Addr{
			IPNet: toIPNet(a.Prefix), Broadcast: a.broadcast(), Label: a.Label, Flags: a.Flags, Scope: a.Scope,
			ValidLft: a.Valid, PreferedLft: a.Preferred,
		}))
	}
	for _, r := range directFirst(o.Routes) {
		err = errors.Join(err, r.add(link))
	}
	return err
}

// broadcast spells out "none", for which the netlink package would work one out.
func (a address) broadcast() net.IP {
	if a.Prefix.Addr().Is4() && !a.Broadcast.IsValid() {
		return net.IPv4zero.To4()
	}
	return a.Broadcast.AsSlice()
}
