package inventory

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func scan(t *testing.T, tree sysfstree.Tree) Inventory {
	t.Helper()
	inv, err := NewScanner(tree.Root).Scan()
	require.NoError(t, err)
	return inv
}

func TestScanReadsAnAdapter(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.Adapter{
		IBDev: "mlx5_3", Verbs: 7, PCI: "pci0000:16/0000:16:01.0/0000:1a:00.0", NUMANode: 1, GUID: "0002:c903:00f9:bfa0", Netdev: "ibp26s0",
	})
	tree.Write("class/infiniband_verbs/uverbs7/dev", "509:3")

	assert.Equal(t, Inventory{
		sysfsRoot:         tree.Root,
		ConnectionManager: &Node{"rdma_cm", 10, 121},
		Adapters: []Adapter{{
			Name: "pci-0000-1a-00-0", IBDev: "mlx5_3", Netdev: "ibp26s0", Driver: "mlx5_core", VendorID: "15b3", DeviceID: "1021",
			NodeGUID: "0002:c903:00f9:bfa0", Firmware: "28.41.1000", PCIAddress: "0000:1a:00.0", PCIeRoot: "pci0000:16", NUMANode: new(int64(1)),
			PCIPath: "pci0000:16/0000:16:01.0/0000:1a:00.0",
			Ports: []Port{{
				Number: 1, LinkType: v1alpha1.LinkInfiniBand, Active: true, WasActive: true, RateMbps: 400_000, Cabled: true, BestMbps: 400_000, Subnet: Subnet{Prefix: "fe80::/64"},
			}},
			Verbs:      Node{"uverbs7", 509, 3},
			Management: map[v1alpha1.ManagementNode][]Node{"umad": {{"umad7", 231, 7}}, "issm": {{"issm7", 231, 71}}},
		}},
	}, scan(t, tree))
}

func TestLinkTypesAndNames(t *testing.T) {
	ethernet := []sysfstree.Port{{LinkLayer: "Ethernet", Rate: "2.5 Gb/sec (1X SDR)"}}
	const function = "pci0000:00/0000:00:03.0"
	inv := scan(t, sysfstree.New(t,
		sysfstree.InfiniBand(0), sysfstree.RoCE(1), sysfstree.EFA(2),
		sysfstree.Adapter{IBDev: "irdma0", Verbs: 3, PCI: function, NodeType: "4: RNIC", Ports: ethernet},
		sysfstree.Adapter{IBDev: "siw0", Verbs: 4, PCI: function, NodeType: "4: RNIC", Ports: ethernet, GUID: "5054:00ff:fe00:0001",
			Files: map[string]string{"node_desc": "Software iWARP stack"}},
		sysfstree.Adapter{IBDev: "rxe0", Verbs: 5, Netdev: "Rail_0.100", Ports: ethernet},
		sysfstree.Adapter{IBDev: "mlx4_0", Verbs: 6, PCI: "pci0000:00/0000:00:04.0", Ports: []sysfstree.Port{{State: sysfstree.Down}, ethernet[0]}},
		sysfstree.Adapter{IBDev: "mlx5_9", Verbs: 7, PCI: sysfstree.RoCE(1).PCI + "/mlx5_core.sf.2", Ports: ethernet, Files: map[string]string{"device/sfnum": "88"}},
	))
	type summary struct {
		name     string
		linkType v1alpha1.LinkType
		mbps     int64
	}
	got := map[string]summary{}
	for _, a := range inv.Adapters {
		got[a.IBDev] = summary{a.Name, a.LinkType(), a.RateMbps()}
	}
	assert.Equal(t, map[string]summary{
		"mlx5_0":    {"pci-0000-10-00-0", "infiniband", 400_000},
		"mlx5_1":    {"pci-0000-11-00-0", "roce", 200_000},
		"rdmap18s0": {"pci-0000-12-00-0", "efa", 100_000},
		"irdma0":    {"pci-0000-00-03-0", "iwarp", 2500},
		"siw0":      {"guid-505400fffe000001", "iwarp", 2500},
		"rxe0":      {"net-rail-0-100", "roce", 2500},
		"mlx4_0":    {"pci-0000-00-04-0", "roce", 2500},
		"mlx5_9":    {"pci-0000-11-00-0-sf-88", "roce", 2500},
	}, got)
}

func TestTopologyIsNeverGuessed(t *testing.T) {
	inv := scan(t, sysfstree.New(t, sysfstree.Adapter{IBDev: "mlx5_ib0", NUMANode: -1, PCI: "LNXSYSTM:00/MSFT1000:00/guid/pci0101:00/0101:00:00.0"}))
	require.Len(t, inv.Adapters, 1)
	assert.Equal(t, "pci-0101-00-00-0", inv.Adapters[0].Name)
	assert.Nil(t, inv.Adapters[0].NUMANode)
	assert.Empty(t, inv.Adapters[0].PCIeRoot)
}

func TestABadAdapterIsSkippedAlone(t *testing.T) {
	const device = "class/infiniband/mlx5_1/"
	write := func(name, content string) func(sysfstree.Tree) {
		return func(tree sysfstree.Tree) { tree.Write(name, content) }
	}
	remove := func(name string) func(sysfstree.Tree) { return func(tree sysfstree.Tree) { tree.Remove(name) } }
	for reason, damage := range map[string]func(sysfstree.Tree){
		"ports: no such file":         remove("devices/" + sysfstree.InfiniBand(1).PCI),
		"ports is empty":              remove(device + "ports/1"),
		"link_layer: no such file":    remove(device + "ports/1/link_layer"),
		"state is empty":              write(device+"ports/1/state", ""),
		"does not read like":          write(device+"ports/1/state", "fine"),
		"no verbs node":               remove(device + "device/infiniband_verbs"),
		`"231:-1", not a device`:      write("class/infiniband_verbs/uverbs1/dev", "231:-1"),
		"not InfiniBand, RoCE":        write(device+"ports/1/link_layer", "Unknown"),
		"NVSwitches":                  write(device+"device/vpd", "\x82\x00V0\x0bSMDL=SW_MNG\x00"),
		"no PCI address, GUID or net": remove(device + "device"),
	} {
		tree := sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1))
		damage(tree)
		inv := scan(t, tree)
		require.Len(t, inv.Skipped, 1, reason)
		assert.Equal(t, "mlx5_1", inv.Skipped[0].Adapter.IBDev)
		assert.Contains(t, inv.Skipped[0].Reason, reason)
		require.Len(t, inv.Adapters, 1, reason)
	}
}

func TestOptionalFilesMayBeBroken(t *testing.T) {
	a := sysfstree.InfiniBand(0)
	a.Files = map[string]string{"fw_ver": "\x1b[2J", "ports/1/rate": "fast"}
	inv := scan(t, sysfstree.New(t, a))
	require.Len(t, inv.Adapters, 1)
	assert.True(t, inv.Adapters[0].Active())
	assert.Empty(t, inv.Adapters[0].Firmware)
	assert.Zero(t, inv.Adapters[0].RateMbps())
}

func TestNoAdapterIsNoErrorButAWrongRootIs(t *testing.T) {
	assert.Empty(t, scan(t, sysfstree.New(t)).Adapters)
	_, err := NewScanner(t.TempDir()).Scan()
	assert.ErrorContains(t, err, "name the folder that holds class/")
}

func TestHistoryRemembersWhatWasActive(t *testing.T) {
	function := sysfstree.InfiniBand(2)
	uncabled := sysfstree.InfiniBand(3)
	function.VirtualFunction, uncabled.Ports = true, []sysfstree.Port{{State: sysfstree.Down}}
	tree := sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1), function, uncabled)
	history := scan(t, tree).History()

	tree.Write("class/infiniband/mlx5_0/ports/1/state", sysfstree.Down)
	tree.Write("class/infiniband/mlx5_0/ports/1/rate", "10 Gb/sec (4X SDR)")
	for _, a := range []sysfstree.Adapter{sysfstree.InfiniBand(1), function, uncabled} {
		tree.Unplug(a)
	}
	inv := scan(t, tree).WithHistory(history)
	require.Len(t, inv.Adapters, 2)
	for i, a := range inv.Adapters {
		assert.False(t, a.Active())
		assert.True(t, a.WasActive())
		assert.EqualValues(t, 400_000, a.RateMbps())
		_, present := inv.Find(a.Name)
		assert.Equal(t, i == 0, present)
	}
	assert.Equal(t, history[:2], inv.History(), "health does not change what is stored")
}

func TestRepresentorsCarryNothing(t *testing.T) {
	uplink := sysfstree.RoCE(0)
	representor := sysfstree.RoCE(0)
	uplink.Ports = slices.Repeat(uplink.Ports, 3)
	uplink.Files = map[string]string{"device/net/eth0/phys_port_name": "p0", "device/net/a/phys_port_name": "pf0vf0", "device/net/b/phys_port_name": "c1pf0sf1"}
	representor.IBDev = "mlx5_1"
	representor.Verbs = 1
	representor.Files = map[string]string{"ports/1/gid_attrs/ndevs/0": "a"}

	inv := scan(t, sysfstree.New(t, uplink, representor))
	require.Len(t, inv.Adapters, 1)
	assert.Equal(t, "eth0", inv.Adapters[0].Netdev)
	assert.EqualValues(t, 200_000, inv.Adapters[0].RateMbps())
	require.Len(t, inv.Skipped, 1)
	assert.Contains(t, inv.Skipped[0].Reason, "representor")
}
