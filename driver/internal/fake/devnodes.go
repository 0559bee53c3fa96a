package fake

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// CanMakeNodes tries one in dir. In a user namespace, as under rootless kind, the kernel refuses.
func CanMakeNodes(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// A fake node like any other, so that SyncNodes clears one that a crash has left.
	trial := inventory.Node{Name: ".trial-" + rand.Text(), Major: v1alpha1.FakeMajor}
	defer os.Remove(filepath.Join(dir, trial.Name))
	// Another driver may have cleared it already.
	if err := makeNode(dir, trial); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// SyncNodes makes dir hold an inventory's device nodes, for Pods that mount them. A grant does not
// need them: the runtime makes a container's own. Files that are not fake nodes are never touched.
func SyncNodes(dir string, inv inventory.Inventory) (err error) {
	wanted := map[string]inventory.Node{}
	for _, node := range inv.Nodes() {
		wanted[node.Name] = node
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		var stat unix.Stat_t
		isOurs := unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR &&
			unix.Major(stat.Rdev) == v1alpha1.FakeMajor
		if node, isWanted := wanted[entry.Name()]; isOurs && (!isWanted || int64(unix.Minor(stat.Rdev)) != node.Minor) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	for _, node := range wanted {
		if made := makeNode(dir, node); !errors.Is(made, fs.ErrExist) {
			err = errors.Join(err, made)
		}
	}
	return err
}

func makeNode(dir string, node inventory.Node) error {
	path := filepath.Join(dir, node.Name)
	if err := unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(uint32(node.Major), uint32(node.Minor)))); err != nil {
		return fmt.Errorf("mknod in %s: %w", dir, err)
	}
	return os.Chmod(path, 0o666)
}
