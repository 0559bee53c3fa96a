package inventory

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/testbed/sysfstree"
)

func TestNamesSurviveRenamesAndSwaps(t *testing.T) {
	for _, ibdevs := range [][2]string{{"mlx5_0", "mlx5_1"}, {"mlx5_1", "mlx5_0"}, {"roce_rail0", "ibp26s0"}, {"rdmap0s31", "mlx5_10"}} {
		a, b := sysfstree.InfiniBand(0), sysfstree.InfiniBand(1)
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
	marked, sibling := sysfstree.InfiniBand(0), sysfstree.InfiniBand(1)
	marked.Files, sibling.PCI = map[string]string{"device/vpd": "SMDL=SW_MNG"}, "pci0000:10/0000:10:00.3"
	inv := scan(t, sysfstree.New(t, marked, sibling, sysfstree.InfiniBand(2)))
	assert.Len(t, inv.Skipped, 2)
	require.Len(t, inv.Adapters, 1)
	assert.Equal(t, "mlx5_2", inv.Adapters[0].IBDev)
}

func TestAnyVendorIsOffered(t *testing.T) {
	for driver, want := range map[string]v1alpha1.LinkType{"bnxt_en": "roce", "ice": "roce", "erdma": "iwarp", "not_made_yet": "roce"} {
		a := sysfstree.RoCE(0)
		if a.Driver, a.Files = driver, map[string]string{"device/vendor": "0xabcd"}; want == v1alpha1.LinkIWARP {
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
