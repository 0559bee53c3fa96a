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
