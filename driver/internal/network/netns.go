package network

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

var errNamespaceGone = errors.New("the Pod's network namespace is gone")

func (h Host) root() string { return filepath.Join(h.Process, "root") }

func (h Host) openHost() (netns.NsHandle, error) {
	ns, err := netns.GetFromPath(filepath.Join(h.Process, "ns", "net"))
	if err != nil {
		err = fmt.Errorf("open the host's network namespace: %w; the driver needs hostPID and CAP_SYS_PTRACE", err)
	}
	return ns, err
}

func (h Host) openPod(sandbox Sandbox) (netns.NsHandle, error) {
	path := sandbox.NetNS
	// /var/run is an absolute link, which would lead into our own root.
	if rest, found := strings.CutPrefix(path, "/var/run/"); found {
		path = "/run/" + rest
	}
	ns, err := netns.GetFromPath(filepath.Join(h.root(), path))
	if errors.Is(err, fs.ErrNotExist) {
		return ns, errNamespaceGone
	}
	// Between its unmounting and its removal, the path is a plain file.
	var stat unix.Statfs_t
	if err == nil && (unix.Fstatfs(int(ns), &stat) != nil || stat.Type != unix.NSFS_MAGIC) {
		return ns, errors.Join(errNamespaceGone, ns.Close())
	}
	return ns, err
}

// HasEnded tells whether a sandbox had a network namespace of its own, which is gone.
func (h Host) HasEnded(sandbox Sandbox) bool {
	return sandbox.NetNS != "" && errors.Is(h.inPod(sandbox, func() error { return nil }), errNamespaceGone)
}

func (h Host) onHost(work func() error) error {
	ns, err := h.openHost()
	if err != nil {
		return err
	}
	defer ns.Close()
	return within(ns, work)
}

func (h Host) inPod(sandbox Sandbox, work func() error) error {
	ns, err := h.openPod(sandbox)
	if err != nil {
		return err
	}
	defer ns.Close()
	return within(ns, work)
}

// within runs work on a thread of its own in a namespace. A thread that cannot return ends with its goroutine.
func within(ns netns.NsHandle, work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err == nil {
			defer home.Close()
			err = netns.Set(ns)
		}
		if err != nil {
			result <- fmt.Errorf("enter a network namespace: %w; the driver needs CAP_SYS_ADMIN", err)
			return
		}
		err = work()
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}
