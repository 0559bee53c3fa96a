package network

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	firstTable = 1000
	// Ahead of the main table's rule, 32766.
	rulePriority = 1000
)

// addressing is what an interface gets in a Pod.
type addressing struct {
	addresses []netip.Prefix
	routes    []route
}

// route is stored as a part of an original.
type route struct {
	To       netip.Prefix `json:"to"`
	Via      netip.Addr   `json:"via,omitzero"`
	Source   netip.Addr   `json:"source,omitzero"`
	Table    int          `json:"table,omitempty"`
	Metric   int          `json:"metric,omitempty"`
	MTU      int          `json:"mtu,omitempty"`
	Protocol int          `json:"protocol,omitempty"`
	OnLink   bool         `json:"onLink,omitempty"`
}

func toIPNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

func toAddr(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func toPrefix(n *net.IPNet) netip.Prefix {
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(toAddr(n.IP), bits)
}

// add appends, since two rails can lead to one subnet.
func (r route) add(link netlink.Link) error {
	nr := &netlink.Route{
		LinkIndex: link.Attrs().Index, Dst: toIPNet(r.To.Masked()), Gw: r.Via.AsSlice(), Src: r.Source.AsSlice(),
		Table: r.Table, Priority: r.Metric, MTU: r.MTU, Protocol: netlink.RouteProtocol(r.Protocol),
	}
	if !r.Via.IsValid() {
		nr.Scope = netlink.SCOPE_LINK
	}
	if r.OnLink {
		nr.SetFlag(netlink.FLAG_ONLINK)
	}
	if err := netlink.RouteAppend(nr); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add the route to %s: %w", r.To, err)
	}
	return nil
}

// directFirst orders routes so that each gateway is reachable by the time that it is named.
func directFirst(routes []route) []route {
	return slices.SortedStableFunc(slices.Values(routes), func(a, b route) int {
		return a.Via.BitLen() - b.Via.BitLen()
	})
}

// apply gives the rail a table of its own, for whatever is sent from its addresses or bound to it.
// The main table gets its routes too, but for a default one: that stays the Pod's own.
func (a addressing) apply(link netlink.Link, table int) error {
	routes := slices.Clone(a.routes)
	for _, address := range a.addresses {
		// Until duplicate detection ends, an IPv6 address cannot be used.
		if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: toIPNet(address), Flags: unix.IFA_F_NODAD}); err != nil {
			return fmt.Errorf("add %s: %w", address, err)
		}
		routes = append(routes, route{To: address})
		from := netlink.NewRule()
		bound := netlink.NewRule()
		from.Src = toIPNet(netip.PrefixFrom(address.Addr(), address.Addr().BitLen()))
		bound.OifName = link.Attrs().Name
		for _, rule := range []*netlink.Rule{from, bound} {
			rule.Table, rule.Priority, rule.Family = table, rulePriority, netlink.FAMILY_V6
			if address.Addr().Is4() {
				rule.Family = netlink.FAMILY_V4
			}
			if err := netlink.RuleAdd(rule); err != nil && !errors.Is(err, unix.EEXIST) {
				return fmt.Errorf("add a rule for %s: %w", address, err)
			}
		}
	}
	for _, r := range directFirst(routes) {
		r.Table = table
		err := r.add(link)
		// The kernel has made the route to each address's own subnet.
		r.Table = 0
		if err == nil && r.To.Bits() > 0 && !slices.Contains(a.addresses, r.To) {
			err = r.add(link)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func removeRules(table int) error {
	rules, err := netlink.RuleListFiltered(netlink.FAMILY_ALL, &netlink.Rule{Table: table}, netlink.RT_FILTER_TABLE)
	for _, rule := range rules {
		if rule.Priority == rulePriority {
			err = errors.Join(err, netlink.RuleDel(&rule))
		}
	}
	return err
}

// keepARPOnItsRail matters where rails share a subnet: by default any interface answers for any
// address. Our own /proc/sys is read-only; the host's shows the namespace of whoever opens it.
func (h Host) keepARPOnItsRail(name string) (err error) {
	for setting, value := range map[string]string{"arp_ignore": "1", "arp_announce": "2", "rp_filter": "2"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(h.root(), "proc/sys/net/ipv4/conf", name, setting),
			[]byte(value), fs.ModePerm))
	}
	return err
}
