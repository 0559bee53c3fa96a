// Package network gives a Pod the netdevs and RDMA devices of its adapters, and takes them back.
package network

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Host is the node.
type Host struct {
	// Process is the folder in /proc of a process with the host's network and root.
	Process string
	// PluginDirs are the host's folders of CNI plugins, and CacheDir is where we keep their results.
	PluginDirs []string
	CacheDir   string
	// Addresses are those by which the cluster knows the node.
	Addresses []netip.Addr
}

// Sandbox is one life of a Pod. It is stored.
type Sandbox struct {
	ID        string `json:"id"`
	PodUID    string `json:"podUID"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// NetNS is the host's path of its network namespace; empty with hostNetwork.
	NetNS string `json:"netns,omitempty"`
}

// Link is an interface of a Pod. It is stored.
type Link struct {
	v1alpha1.Interface

	Mode v1alpha1.NetworkMode `json:"mode"`
	// Parent is the host's name of the adapter's netdev.
	Parent string          `json:"parent"`
	IPAM   json.RawMessage `json:"ipam,omitempty"`
	// Table is the Pod's routing table for this rail.
	Table int `json:"table"`
	// Original is a moved netdev as the host had it.
	Original *original `json:"original,omitempty"`
}

// Check tells whether the host can give a Pod such a link.
func (h Host) Check(link Link) error {
	return h.onHost(func() error {
		_, err := h.parent(link)
		return err
	})
}

func (h Host) parent(link Link) (netlink.Link, error) {
	parent, err := netlink.LinkByName(link.Parent)
	if err != nil {
		return nil, fmt.Errorf("the host has no netdev %s: %w; a fake adapter needs a real one", link.Parent, err)
	}
	if link.Mode == v1alpha1.NetworkMove {
		err = h.checkMovable(parent)
	}
	return parent, err
}

// Plan chooses what Attach will do, and changes nothing. The link must be stored before Attach,
// and no other may be planned for the Pod in between.
func (h Host) Plan(sandbox Sandbox, link Link) (Link, error) {
	err := h.onHost(func() error {
		parent, err := h.parent(link)
		if err == nil && link.Mode == v1alpha1.NetworkMove {
			link.Original, err = describe(parent, sandbox)
		}
		return err
	})
	if err != nil {
		return link, err
	}
	err = h.inPod(sandbox, func() error {
		present, err := netlink.LinkList()
		taken := map[string]bool{}
		for _, l := range present {
			taken[l.Attrs().Name] = true
		}
		if link.Mode == v1alpha1.NetworkMove {
			link.Name = link.Parent
		}
		for n := 0; link.Name == "" || taken[link.Name]; n++ {
			link.Name = fmt.Sprint("fabric", n)
		}
		rules, rulesErr := netlink.RuleList(netlink.FAMILY_ALL)
		for link.Table = firstTable; slices.ContainsFunc(rules, func(r netlink.Rule) bool {
			return r.Table == link.Table
		}); {
			link.Table++
		}
		return errors.Join(err, rulesErr)
	})
	return link, err
}

// Attach returns the link with its addresses. After an error, Detach undoes what was done.
func (h Host) Attach(ctx context.Context, sandbox Sandbox, link Link) (Link, error) {
	if err := h.handOver(sandbox, link); err != nil {
		return link, fmt.Errorf("give the Pod a %s interface of %s: %w", link.Mode, link.Parent, err)
	}
	var a addressing
	if link.Original != nil {
		a = link.Original.inPod()
	}
	if link.IPAM != nil {
		var err error
		if a, err = h.lease(ctx, sandbox, link); err != nil {
			return link, err
		}
	}
	for _, address := range a.addresses {
		link.IPs = append(link.IPs, address.String())
	}
	err := h.inPod(sandbox, func() error {
		inPod, err := netlink.LinkByName(link.Name)
		if err != nil {
			return err
		}
		link.HardwareAddress = inPod.Attrs().HardwareAddr.String()
		return errors.Join(h.keepARPOnItsRail(link.Name), a.apply(inPod, link.Table))
	})
	if err != nil {
		err = fmt.Errorf("address the Pod's interface %s: %w", link.Name, err)
	}
	return link, err
}

// handOver leaves the interface up in the Pod, as DHCP needs it.
func (h Host) handOver(sandbox Sandbox, link Link) error {
	pod, err := h.openPod(sandbox)
	if err != nil {
		return err
	}
	defer pod.Close()
	err = h.onHost(func() error {
		parent, err := netlink.LinkByName(link.Parent)
		if err != nil {
			return err
		}
		child := netlink.NewLinkAttrs()
		child.Name = link.Name
		child.ParentIndex = parent.Attrs().Index
		child.MTU = parent.Attrs().MTU
		child.Namespace = netlink.NsFd(pod)
		switch link.Mode {
		case v1alpha1.NetworkMove:
			return moveOut(parent, link, pod)
		case v1alpha1.NetworkIPVlan:
			return netlink.LinkAdd(&netlink.IPVlan{LinkAttrs: child, Mode: netlink.IPVLAN_MODE_L2})
		default:
			return netlink.LinkAdd(&netlink.Macvlan{LinkAttrs: child, Mode: netlink.MACVLAN_MODE_BRIDGE})
		}
	})
	if err != nil {
		return err
	}
	return within(pod, func() error {
		inPod, err := netlink.LinkByName(link.Name)
		if err != nil {
			return err
		}
		return netlink.LinkSetUp(inPod)
	})
}

// Detach undoes any part of Attach, whether or not the Pod's namespace still exists.
func (h Host) Detach(ctx context.Context, sandbox Sandbox, link Link) error {
	// First, since DHCP returns a lease through the interface.
	leaseErr := h.Release(ctx, sandbox, link)
	host, err := h.openHost()
	if err != nil {
		return err
	}
	defer host.Close()
	err = h.inPod(sandbox, func() error {
		if link.Original != nil {
			return errors.Join(removeRules(link.Table), moveBack(link, host))
		}
		if child, err := netlink.LinkByName(link.Name); err == nil {
			return errors.Join(removeRules(link.Table), netlink.LinkDel(child))
		}
		return nil
	})
	if errors.Is(err, errNamespaceGone) {
		err = nil
	}
	if err == nil && link.Original != nil {
		err = within(host, func() error { return restore(ctx, link) })
	}
	if err != nil {
		err = fmt.Errorf("take %s back from the Pod: %w", link.Name, err)
	}
	return errors.Join(err, leaseErr)
}
