package cluster

import (
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
)

// These addresses exist only in the lab's network namespace.
const (
	routerAddress = "10.200.0.1"
	serviceCIDR   = "10.96.0.0/24"
	// The API server listens on its Service's own address, so Pods reach it before kube-proxy runs.
	apiAddress = "10.96.0.1"
	// Network 0 carries Kubernetes; each further one is a rail with one adapter per node.
	networks = 3
)

// node is a lab node's number, from 1.
type node int

func nodes() []node { return []node{1, 2} }

func (n node) name() string               { return fmt.Sprintf("node-%d", n) }
func (n node) podCIDR() string            { return fmt.Sprintf("10.244.%d.0/24", n) }
func (n node) address(network int) string { return fmt.Sprintf("10.200.%d.%d", network, 10+n) }
func (n node) tap(network int) string     { return fmt.Sprintf("tap%d-%d", n, network) }
func (n node) mac(network int) string     { return fmt.Sprintf("52:54:00:00:%02x:%02x", network, int(n)) }

func buildNetwork() error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	for _, link := range links {
		if link.Attrs().Flags&net.FlagUp != 0 {
			return errors.New("this network namespace is in use; start the lab with `make lab-up`")
		}
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := errors.Join(netlink.LinkSetUp(loopback), addAddress(loopback, apiAddress+"/32")); err != nil {
		return err
	}
	// A bridge for each rail: on a shared one, the wrong interface answers ARP.
	for network := range networks {
		bridge, err := addBridge(network)
		if err != nil {
			return fmt.Errorf("make network %d: %w", network, err)
		}
		if network == 0 {
			if err := errors.Join(addAddress(bridge, routerAddress+"/24"), routePods()); err != nil {
				return err
			}
		}
	}
	return writeFile("/proc/sys/net/ipv4/ip_forward", "1")
}

func addBridge(network int) (netlink.Link, error) {
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: fmt.Sprintf("br%d", network)}}
	if err := errors.Join(netlink.LinkAdd(bridge), netlink.LinkSetUp(bridge)); err != nil {
		return nil, err
	}
	for _, n := range nodes() {
		tap := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: n.tap(network)}, Mode: netlink.TUNTAP_MODE_TAP}
		err := errors.Join(netlink.LinkAdd(tap), netlink.LinkSetMTU(tap, 9000), netlink.LinkSetMaster(tap, bridge),
			netlink.LinkSetUp(tap))
		if err != nil {
			return nil, err
		}
	}
	return bridge, nil
}

func addAddress(link netlink.Link, cidr string) error {
	address, err := netlink.ParseAddr(cidr)
	if err != nil {
		return err
	}
	return netlink.AddrAdd(link, address)
}

func routePods() error {
	for _, n := range nodes() {
		pods, err := netlink.ParseIPNet(n.podCIDR())
		if err != nil {
			return err
		}
		if err := netlink.RouteAdd(&netlink.Route{Dst: pods, Gw: net.ParseIP(n.address(0))}); err != nil {
			return err
		}
	}
	return nil
}
