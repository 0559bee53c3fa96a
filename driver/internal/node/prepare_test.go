package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/network"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/internal/testbed/sysfstree"
)

// No publisher runs here, so Prepare must notice each change by itself.
func TestPrepareScansOnlyAfterAChange(t *testing.T) {
	tree, scans := sysfstree.New(t, sysfstree.InfiniBand(0)), 0
	scanner := inventory.NewScanner(tree.Root)
	records, err := store.Open(t.TempDir())
	require.NoError(t, err)
	var cfg *config.Driver
	configure := func(text string) {
		parsed, err := offer.ParseConfig([]byte("apiVersion: fabric-dra.io/v1alpha1\nkind: DriverConfig\n" + text))
		require.NoError(t, err)
		cfg = &parsed
	}
	n := &Node{
		Name: "node", Config: func() *config.Driver { return cfg }, Store: records, Specs: cdi.Dir{Path: t.TempDir(), HookPath: "/hook"},
		Stamp: scanner.Stamp, Scan: func() (inventory.Inventory, error) { scans++; return scanner.Scan() },
	}
	granted := func(device string) []string {
		claim := new(resourceapi.ResourceClaim)
		claim.UID, claim.Status.Allocation = uuid.NewUUID(), &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
			Results: []resourceapi.DeviceRequestAllocationResult{{Request: "r", Driver: v1alpha1.DriverName, Pool: "node", Device: device}},
		}}
		g, _, err := n.Prepare(t.Context(), claim)
		require.NoError(t, err)
		return g.Requests[0].Adapters()
	}

	configure("")
	assert.Len(t, granted("node-infiniband"), 1)
	assert.Len(t, granted("node-infiniband"), 1)
	assert.Equal(t, 1, scans)
	tree.Add(sysfstree.InfiniBand(1))
	assert.Len(t, granted("node-infiniband"), 2)
	configure(`adapters: [{selector: 'device.attributes["fabric-dra.io"].ibdev == "mlx5_0"', exclude: true}]`)
	assert.Len(t, granted("node-infiniband"), 1)
	assert.Equal(t, 2, scans)

	// A node is listed before its files are there.
	tree.Add(sysfstree.InfiniBand(2))
	tree.Remove("class/infiniband_verbs/uverbs2/dev")
	assert.Len(t, granted("node-infiniband"), 1)
	tree.Write("class/infiniband_verbs/uverbs2/dev", "231:194")
	assert.Len(t, granted("pci-0000-12-00-0"), 1)

	n.Network, scans = new(network.Host), 0
	granted("node-infiniband")
	assert.Equal(t, 1, scans, "a driver that gives Pods interfaces always scans")
}
