// Package artifact makes what the lab boots: the guests' disk and the container images.
package artifact

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/fabric-dra/fabric-dra/hack/image"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// InstallHostPackages installs, through apt, the programs that the host lacks.
func InstallHostPackages(ctx context.Context, cache *tools.Cache) error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("the lab needs an amd64 host, not %s", runtime.GOARCH)
	}
	// Debian keeps mke2fs off an ordinary user's PATH.
	if err := os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin"); err != nil {
		return err
	}
	missing := missingPackages()
	if len(missing) == 0 {
		return nil
	}
	list := strings.Join(missing, " ")
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("the lab needs what Debian calls %s; install the equivalents", list)
	}
	return cache.Step("installing "+list, func() error {
		if err := aptGet(ctx, "update"); err != nil {
			// One unreachable third-party source is no reason to stop; the install decides.
			fmt.Fprintln(cache.Progress, "lab:", err)
		}
		return aptGet(ctx, append([]string{"install", "--yes", "--no-install-recommends"}, missing...)...)
	})
}

func missingPackages() []string {
	needs := [][2]string{
		{"qemu-system-x86_64", "qemu-system-x86"}, {"mmdebstrap", "mmdebstrap"}, {"mke2fs", "e2fsprogs"},
	}
	if HasLibraries() {
		needs = append(needs, [2]string{"gcc", "gcc"})
	}
	if os.Geteuid() != 0 {
		needs = append(needs, [2]string{"newuidmap", "uidmap"})
	}
	var missing []string
	if _, err := os.Stat("/usr/include/stdio.h"); HasLibraries() && err != nil {
		missing = append(missing, "libc6-dev")
	}
	for _, need := range needs {
		if _, err := exec.LookPath(need[0]); err != nil {
			missing = append(missing, need[1])
		}
	}
	if _, err := os.Stat(image.DebianKeyring); err != nil {
		missing = append(missing, "debian-archive-keyring")
	}
	return missing
}

func aptGet(ctx context.Context, args ...string) error {
	line := append([]string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get"}, args...)
	if os.Geteuid() != 0 {
		line = append([]string{"sudo"}, line...)
	}
	return tools.Run(tools.Command(ctx, line[0], line[1:]...))
}

// AsRoot returns attributes for a process in new namespaces of the given kinds. For an ordinary
// user it adds a user namespace in which that user is root.
func AsRoot(cloneFlags uintptr) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Cloneflags: cloneFlags}
	if os.Geteuid() != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attributes
}
