package inventory

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func TestTheStampChangesWithWhatAGrantDependsOn(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.InfiniBand(0))
	scanner := NewScanner(tree.Root)
	const state = "class/infiniband/mlx5_0/ports/1/state"
	class := func(name string) string { return filepath.Join(tree.Root, "class", name) }
	for _, step := range []struct {
		name           string
		change         func()
		devices, ports bool
	}{
		{"nothing", func() {}, false, false},
		{"a port fails", func() { tree.Write(state, sysfstree.Down) }, false, true},
		{"a port comes up", func() { tree.Write(state, "4: ACTIVE") }, true, true},
		{"a new adapter", func() { tree.Add(sysfstree.InfiniBand(1)) }, true, true},
		{"a rename", func() { require.NoError(t, os.Rename(class("infiniband/mlx5_1"), class("infiniband/ib1"))) }, true, true},
		{"a node is made again under its name", func() {
			target, err := os.Readlink(class("infiniband_verbs/uverbs0"))
			require.NoError(t, err)
			require.NoError(t, os.Symlink(target, class("again")))
			require.NoError(t, os.Rename(class("again"), class("infiniband_verbs/uverbs0")))
		}, true, true},
		{"ib_umad is unloaded", func() { tree.Remove("class/infiniband_mad") }, true, false},
		{"rdma_cm has another number", func() { tree.Write("class/misc/rdma_cm/dev", "10:58") }, true, false},
		{"the namespace mode", func() { tree.Write("module/ib_core/parameters/netns_mode", "N") }, true, false},
	} {
		_, err := scanner.Scan()
		require.NoError(t, err)
		devices := scanner.DevicesDigest()
		ports := scanner.PortsDigest()
		step.change()
		assert.Equal(t, step.devices, devices != scanner.DevicesDigest(), step.name)
		assert.Equal(t, step.ports, ports != scanner.PortsDigest(), step.name)
	}
}
