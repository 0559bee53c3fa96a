package inventory

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func TestNamesSurviveRenamesAndSwaps(t *testing.T) {
	for _, ibdevs := range [][2]string{{"mlx5_0", "mlx5_1"}, {"mlx5_1", "mlx5_0"}, {"roce_rail0", "ibp26s0"}, {"rdmap0s31", "mlx5_10"}} {
		a := sysfstree.InfiniBand(0)
		b := sysfstree.InfiniBand(1)
		a.IBDev, a.Verbs, b.IBDev, b.Verbs = ibdevs[0], 9, ibdevs[1], 0
		found, present := scan(t, sysfstree.New(t, a, b)).Find("pci-0000-10-00-0")
		require.True(t, present)
		assert.Equal(t, ibdevs[0], found.IBDev)
		assert.Equal(t, Node{"uverbs9", 231, 201}, found.Verbs)
	}
}

func TestABondIsOneAdapterOnTheBondsNetdev(t *testing.T) {
	bond := sysfstree.RoCE(0)
	bond.IBDev, bond.Files = "mlx5_bond_0", map[string]string{"ports/1/gid_attrs/ndevs/0": "bond0"}
	inv := scan(t, sysfstree.New(t, bond))
	require.Len(t, inv.Adapters, 1)
	assert.Equal(t, [2]string{"pci-0000-10-00-0", "bond0"}, [2]string{inv.Adapters[0].Name, inv.Adapters[0].Netdev})
}

func TestTwoPortsOfOneFunctionAreOneAdapter(t *testing.T) {
	a := sysfstree.InfiniBand(0)
	a.Ports = []sysfstree.Port{{Rate: "56 Gb/sec (4X FDR)"}, {Rate: "40 Gb/sec (4X QDR)"}}
	inv := scan(t, sysfstree.New(t, a))
	require.Len(t, inv.Adapters, 1)
	assert.EqualValues(t, 96_000, inv.Adapters[0].RateMbps())
}

func TestEveryFunctionKeepsItsOwnNode(t *testing.T) {
	var adapters []sysfstree.Adapter
	for n := range 128 {
		a := sysfstree.RoCE(n)
		a.VirtualFunction, a.Verbs = true, 127-n
		adapters = append(adapters, a)
	}
	inv := scan(t, sysfstree.New(t, adapters...))
	require.Len(t, inv.Adapters, 128)
	for n, a := range inv.Adapters {
		assert.Equal(t, fmt.Sprintf("mlx5_%d uverbs%d true", n, 127-n), fmt.Sprint(a.IBDev, " ", a.Verbs.Name, " ", a.VirtualFunction))
	}
}

func TestALongPCIDomain(t *testing.T) {
	inv := scan(t, sysfstree.New(t, sysfstree.Adapter{IBDev: "mlx5_0", NUMANode: 1, PCI: "pci0000:00/0000:00:0e.0/pci10000:00/10000:01:00.0"}))
	require.Len(t, inv.Adapters, 1)
	assert.Equal(t, "pci-10000-01-00-0", inv.Adapters[0].Name)
	assert.Equal(t, new(int64(1)), inv.Adapters[0].NUMANode)
}

func TestOneMarkedFunctionWithholdsItsWholeNVSwitchCard(t *testing.T) {
	marked := sysfstree.InfiniBand(0)
	sibling := sysfstree.InfiniBand(1)
	marked.Files = map[string]string{"device/vpd": "SMDL=SW_MNG"}
	sibling.PCI = "pci0000:10/0000:10:00.3"
	inv := scan(t, sysfstree.New(t, marked, sibling, sysfstree.InfiniBand(2)))
	assert.Len(t, inv.Skipped, 2)
	require.Len(t, inv.Adapters, 1)
	assert.Equal(t, "mlx5_2", inv.Adapters[0].IBDev)
}

func TestAnyVendorIsOffered(t *testing.T) {
	for driver, want := range map[string]v1alpha1.LinkType{"bnxt_en": "roce", "ice": "roce", "erdma": "iwarp", "not_made_yet": "roce"} {
		a := sysfstree.RoCE(0)
		a.Driver, a.Files = driver, map[string]string{"device/vendor": "0xabcd"}
		if want == v1alpha1.LinkIWARP {
			a.NodeType = "4: RNIC"
		}
		inv := scan(t, sysfstree.New(t, a))
		require.Len(t, inv.Adapters, 1, driver)
		assert.Equal(t, want, inv.Adapters[0].LinkType())
	}
}

func TestFilesThatFailToRead(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.InfiniBand(0))
	for _, name := range []string{"fw_ver", "node_guid", "ports/1/rate", "device/numa_node", "device/vendor"} {
		// Like an attribute that gives EINVAL, a folder opens and cannot be read.
		tree.Remove("class/infiniband/mlx5_0/" + name)
		require.NoError(t, os.Mkdir(filepath.Join(tree.Root, "class/infiniband/mlx5_0", name), 0o755))
	}
	inv := scan(t, tree)
	require.Len(t, inv.Adapters, 1)
	assert.True(t, inv.Adapters[0].Active())
	assert.Nil(t, inv.Adapters[0].NUMANode)
}

func TestAnAdapterThatJoinsABondHasNotFailed(t *testing.T) {
	first := sysfstree.RoCE(0)
	second := sysfstree.RoCE(1)
	other := sysfstree.RoCE(2)
	second.PCI = "pci0000:10/0000:10:00.1"
	history := scan(t, sysfstree.New(t, first, second, other)).History()
	first.IBDev = "mlx5_bond_0"
	inv := scan(t, sysfstree.New(t, first)).WithHistory(history)
	require.Len(t, inv.Adapters, 2)
	assert.Equal(t, "mlx5_bond_0", inv.Adapters[0].IBDev)
	assert.True(t, inv.Adapters[1].IBDev == other.IBDev && inv.Adapters[1].Gone)
}

func TestAMovedAdapterIsNotAnUnpluggedOne(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.RoCE(0), sysfstree.RoCE(1), sysfstree.EFA(2))
	tree.Write("module/ib_core/parameters/netns_mode", "N")
	history := scan(t, tree).History()
	tree.Remove("class/infiniband/mlx5_0")
	tree.Unplug(sysfstree.RoCE(1))
	inv := scan(t, tree).WithHistory(history)
	moved, unplugged := inv.Adapters[0], inv.Adapters[1]
	assert.True(t, moved.Moved && moved.Active() && !moved.Gone && !moved.Pinned)
	assert.Equal(t, Node{"uverbs0", 231, 192}, moved.Verbs)
	assert.True(t, unplugged.Gone && !unplugged.Moved)
	assert.True(t, inv.Adapters[2].Pinned)
}

func FuzzSysfsValues(f *testing.F) {
	f.Add("4: ACTIVE", "2.5 Gb/sec (1X SDR)", "231:192", "-1")
	f.Add(": ", "1e99 Gb/sec", "231:-1", "\x00")
	f.Fuzz(func(t *testing.T, state, rate, dev, other string) {
		a := sysfstree.InfiniBand(0)
		a.Files = map[string]string{
			"ports/1/state": state, "ports/1/rate": rate, "device/infiniband_verbs/uverbs0/dev": dev,
			"node_guid": other, "node_type": other, "device/numa_node": other, "device/sfnum": other,
		}
		tree := sysfstree.New(t, a)
		tree.Write("class/infiniband_verbs/uverbs0/dev", dev)
		inv := scan(t, tree)
		require.Equal(t, 1, len(inv.Adapters)+len(inv.Skipped))
		for _, found := range inv.Adapters {
			require.GreaterOrEqual(t, min(found.RateMbps(), found.Verbs.Major, found.Verbs.Minor), int64(0))
		}
	})
}
