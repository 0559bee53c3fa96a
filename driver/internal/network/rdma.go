package network

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// MoveDevice puts an RDMA device into the Pod's namespace. The kernel refuses some with EOPNOTSUPP.
func (h Host) MoveDevice(sandbox Sandbox, ibdev string) error {
	pod, err := h.openPod(sandbox)
	if err != nil {
		return err
	}
	defer pod.Close()
	return h.onHost(func() error { return moveDevice(ibdev, pod) })
}

// CheckIPoIB guards the netdev of an InfiniBand adapter that is to move: the kernel deletes it, and makes a bare one.
func (h Host) CheckIPoIB(netdev string) error {
	return h.onHost(func() error {
		links, err := netlink.LinkList()
		i := slices.IndexFunc(links, func(l netlink.Link) bool { return l.Attrs().Name == netdev })
		if i < 0 {
			return err
		}
		addresses, err := netlink.AddrList(links[i], netlink.FAMILY_ALL)
		if links[i].Attrs().MasterIndex != 0 || slices.ContainsFunc(addresses, func(a netlink.Addr) bool {
			return a.IP.IsGlobalUnicast()
		}) {
			return fmt.Errorf("moving its adapter would delete %s, which the host uses; exclude the adapter, "+
				"or set the RDMA namespace mode to shared", netdev)
		}
		return err
	})
}

// ReturnDevice brings it back. The kernel does so by itself when the namespace ends.
func (h Host) ReturnDevice(sandbox Sandbox, ibdev string) error {
	host, err := h.openHost()
	if err != nil {
		return err
	}
	defer host.Close()
	err = h.inPod(sandbox, func() error { return moveDevice(ibdev, host) })
	if errors.Is(err, errNamespaceGone) || errors.Is(err, errNoDevice) {
		return nil
	}
	return err
}

var errNoDevice = errors.New("it is not in this network namespace")

func moveDevice(ibdev string, to netns.NsHandle) error {
	devices, err := netlink.RdmaLinkList()
	if i := slices.IndexFunc(devices, func(d *netlink.RdmaLink) bool { return d.Attrs.Name == ibdev }); i >= 0 {
		err = netlink.RdmaLinkSetNsFd(devices[i], uint32(to))
	} else if err == nil {
		err = errNoDevice
	}
	if err != nil {
		return fmt.Errorf("move the RDMA device %s: %w", ibdev, err)
	}
	return nil
}
