package inventory

import (
	"bytes"
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// WatchEvents calls changed when the kernel adds, removes or renames an RDMA node, until ctx ends.
// Events only hasten a scan: none tells of a port, and they may be lost.
func WatchEvents(ctx context.Context, changed func()) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK,
		unix.NETLINK_KOBJECT_UEVENT)
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fd), "uevents")
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	const fromKernel = 1
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: fromKernel}); err != nil {
		return err
	}
	for event := make([]byte, 8192); ; {
		n, err := socket.Read(event)
		switch {
		case errors.Is(err, unix.ENOBUFS), bytes.Contains(event[:n], []byte("infiniband")):
			changed()
		case err != nil:
			return err
		}
	}
}
