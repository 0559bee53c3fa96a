package artifact

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fabric-dra/fabric-dra/hack/image"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

//go:embed guest-init.sh
var guestInit string

// Guest is what QEMU needs to boot a node.
type Guest struct {
	Kernel, Initrd, Disk string
}

// BuildGuest returns a Debian system with Soft-RoCE, containerd, the kubelet and kube-proxy.
// With variants, it has a newer kernel, and Debian's older containerd too.
func BuildGuest(ctx context.Context, cache *tools.Cache, variants bool) (Guest, error) {
	packages := []string{
		"initramfs-tools", "kmod", "iproute2", "nftables", "procps", "qemu-guest-agent", "zstd",
		"ibverbs-providers", "ibverbs-utils", "perftest", "containernetworking-plugins", "runc", "crun",
	}
	kernel, suites := []string{"linux-image-amd64"}, []string{"trixie"}
	if variants {
		kernel = []string{"linux-image-amd64/trixie-backports", "linux-base/trixie-backports", "containerd"}
		suites = append(suites, "trixie-backports")
	}
	root, err := image.DebianRoot(ctx, cache, "guest-root", suites, append(kernel, packages...),
		// The default initramfs holds every storage driver, which is slow to unpack under emulation.
		`--setup-hook=mkdir -p "$1/etc/initramfs-tools/conf.d"`,
		`--setup-hook=printf 'MODULES=list\nCOMPRESS=zstd\n' >"$1/etc/initramfs-tools/conf.d/lab"`,
		`--setup-hook=printf 'virtio_pci\nvirtio_blk\ncrc32c_generic\next4\n' >"$1/etc/initramfs-tools/modules"`)
	if err != nil {
		return Guest{}, err
	}
	containerd, err := cache.Containerd(ctx)
	if err != nil {
		return Guest{}, err
	}
	kubelet, err := cache.Program(ctx, "kubelet")
	if err != nil {
		return Guest{}, err
	}
	proxy, err := cache.Program(ctx, "kube-proxy")
	if err != nil {
		return Guest{}, err
	}
	kubeletInfo, err := os.Stat(kubelet)
	if err != nil {
		return Guest{}, err
	}
	inputs := []string{root, containerd, kubelet, fmt.Sprint(kubeletInfo.ModTime().Unix()), guestInit}
	dir, err := cache.Entry(ctx, "guest-disk", inputs, func(dir string) error {
		return writeDisk(ctx, guestIn(dir), root, kubelet, proxy, containerd+"/.")
	})
	return guestIn(dir), err
}

func guestIn(dir string) Guest {
	return Guest{
		Kernel: filepath.Join(dir, "vmlinuz"), Initrd: filepath.Join(dir, "initrd"),
		Disk: filepath.Join(dir, "disk.raw"),
	}
}

func writeDisk(ctx context.Context, guest Guest, rootArchive string, programs ...string) error {
	tree := guest.Disk + ".tree"
	defer os.RemoveAll(tree)
	bin := filepath.Join(tree, "usr/local/bin")
	err := errors.Join(
		os.MkdirAll(bin, 0o755),
		os.WriteFile(filepath.Join(tree, "lab-init"), []byte(guestInit), 0o755))
	if err != nil {
		return err
	}
	return runAsRoot(ctx,
		extract(rootArchive, tree),
		append([]string{"cp", "--recursive", "--dereference", "--target-directory", bin}, programs...),
		[]string{"cp", filepath.Join(tree, "vmlinuz"), guest.Kernel},
		[]string{"cp", filepath.Join(tree, "initrd.img"), guest.Initrd},
		makeDisk(tree, guest.Disk, "8G"))
}

func extract(archive, dir string) []string {
	return []string{"tar", "--extract", "--no-same-owner", "--exclude=./dev/*", "--file", archive, "--directory", dir}
}

func makeDisk(tree, disk, size string) []string {
	return []string{"mke2fs", "-q", "-t", "ext4", "-d", tree, disk, size}
}

// runAsRoot is for the files of a disk, which must belong to root, whoever makes it.
func runAsRoot(ctx context.Context, lines ...[]string) error {
	for _, line := range lines {
		cmd := tools.Command(ctx, line[0], line[1:]...)
		cmd.SysProcAttr = AsRoot(0)
		if err := tools.Run(cmd); err != nil {
			return err
		}
	}
	return nil
}
