package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// Etcd returns the path of etcd, built from hack/tools/etcd.
func (c *Cache) Etcd(ctx context.Context) (string, error) {
	dir, err := c.buildTools(ctx, "etcd")
	// Go names the program after its module, go.etcd.io/etcd/server/v3.
	return filepath.Join(dir, "server"), err
}

// Containerd returns a folder with containerd, its shim and ctr, built from hack/tools/containerd.
func (c *Cache) Containerd(ctx context.Context) (string, error) {
	return c.buildTools(ctx, "containerd", "-tags=no_btrfs,no_devmapper,no_zfs")
}

// SharedPlugin returns the path of the RDMA shared device plugin, built from hack/tools/sharedplugin.
func (c *Cache) SharedPlugin(ctx context.Context) (string, error) {
	dir, err := c.buildTools(ctx, "sharedplugin")
	return filepath.Join(dir, "k8s-rdma-shared-dp"), err
}

// Addons returns the paths of the controllers of LeaderWorkerSet and Kueue, built from hack/tools/addons.
func (c *Cache) Addons(ctx context.Context) (lws, kueue string, err error) {
	dir, err := c.buildTools(ctx, "addons")
	// Go names the first after its folder.
	return filepath.Join(dir, "cmd"), filepath.Join(dir, "kueue"), err
}

// Source downloads a module at the version that a folder of hack/tools pins, and returns where it is.
func (c *Cache) Source(ctx context.Context, pinnedIn, module string) (string, error) {
	out, err := Command(ctx, "go", "-C", c.toolModule(pinnedIn), "mod", "download", "-json", module).Output()
	if err != nil {
		return "", fmt.Errorf("download %s: %w: %s", module, err, out)
	}
	var download struct{ Dir string }
	err = json.Unmarshal(out, &download)
	return download.Dir, err
}

func (c *Cache) toolModule(name string) string {
	return filepath.Join(c.Checkout, "hack", "tools", name)
}

func (c *Cache) buildTools(ctx context.Context, module string, flags ...string) (string, error) {
	source := c.toolModule(module)
	goMod, err := os.ReadFile(filepath.Join(source, "go.mod"))
	if err != nil {
		return "", err
	}
	return c.Entry(ctx, module, append([]string{string(goMod)}, flags...), func(dir string) error {
		return GoBuild(ctx, source, dir, append(flags, "tool")...)
	})
}

// GoBuild builds static programs of the module in source into the folder out.
func GoBuild(ctx context.Context, source, out string, args ...string) error {
	cmd := Command(ctx, "go", append([]string{"build", "-ldflags=-s -w", "-o", out + "/"}, args...)...)
	cmd.Dir = source
	// A rarer garbage collection trades the compiler's memory for time.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOGC=400")
	return Run(cmd)
}
