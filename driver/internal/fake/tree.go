package fake

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

const treePrefix = "fabric-sysfs-"

// Tree is a profile's sysfs in a temporary folder.
type Tree struct {
	Root string
	// Machine is the same for trees of one profile, whatever their faults.
	Machine   string
	Inventory inventory.Inventory

	// lock tells other processes that the tree is in use.
	lock *os.File
}

// NewTree renders a profile, and runs the real discovery on it. It also removes the trees that killed processes have
// left.
func NewTree(p Profile, faults Faults) (*Tree, error) {
	removeAbandonedTrees()
	lock, err := makeLockedDir()
	if err != nil {
		return nil, fmt.Errorf("render the profile: %w; set TMPDIR to a writable folder", err)
	}
	encoded, _ := json.Marshal(p.Adapters) // Checked values always encode.
	t := &Tree{Root: lock.Name(), Machine: fmt.Sprintf("fake-%.8x", sha256.Sum256(encoded)), lock: lock}
	err = Render(t.Root, p, faults)
	if err == nil {
		t.Inventory, err = inventory.NewScanner(t.Root).Scan()
	}
	if err != nil {
		t.Remove()
		return nil, fmt.Errorf("render the profile: %w", err)
	}
	return t, nil
}

// Remove does nothing to nil.
func (t *Tree) Remove() {
	if t != nil {
		_ = os.RemoveAll(t.Root)
		_ = t.lock.Close()
	}
}

func makeLockedDir() (*os.File, error) {
	for {
		dir, err := os.MkdirTemp("", treePrefix)
		if err != nil {
			return nil, err
		}
		// Until it is locked, another process can take it for abandoned.
		lock, err := tryLock(dir)
		if !errors.Is(err, os.ErrNotExist) && !errors.Is(err, syscall.EWOULDBLOCK) {
			return lock, err
		}
	}
}

func tryLock(dir string) (*os.File, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		_, err = os.Stat(dir)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func removeAbandonedTrees() {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), treePrefix+"*"))
	for _, dir := range dirs {
		if lock, err := tryLock(dir); err == nil {
			(&Tree{Root: dir, lock: lock}).Remove()
		}
	}
}
