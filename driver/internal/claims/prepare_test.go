package claims

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/network"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/driver/internal/specs"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/tenancy"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func newPreparer(t *testing.T, dir string, tree sysfstree.Tree, cfg func() *config.Driver) *Preparer {
	records, err := store.Open(filepath.Join(dir, "plugin"))
	require.NoError(t, errors.Join(err, os.MkdirAll(filepath.Join(dir, "cdi"), 0o700)))
	watcher := watch.New(watch.Options{Node: "node", BootID: "boot", SysfsRoot: tree.Root, Config: cfg, Store: records, Cordons: func() map[string]v1alpha1.Cordon { return nil }})
	writer := &specs.Writer{Dir: cdi.Dir{Path: filepath.Join(dir, "cdi"), HookPath: "/hook"}, Store: records, Watcher: watcher}
	tenants := tenancy.New(tenancy.Options{BootID: "boot", Store: records, Watcher: watcher, Specs: writer, HasNRI: true})
	tenants.SetRuntime(tenancy.Runtime{})
	return &Preparer{Node: "node", Store: records, Watcher: watcher, Specs: writer, Tenants: tenants}
}

// The watcher does not run here, so Prepare must notice each change by itself.
func TestPrepareScansOnlyAfterAChange(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.InfiniBand(0))
	var cfg *config.Driver
	configure := func(text string) {
		parsed, err := offer.ParseConfig([]byte("apiVersion: fabric-dra.io/v1alpha1\nkind: DriverConfig\n" + text))
		require.NoError(t, err)
		cfg = &parsed
	}
	n := newPreparer(t, t.TempDir(), tree, func() *config.Driver { return cfg })
	// Only a scan sees the firmware.
	scans := func(during func()) bool {
		firmware := string(uuid.NewUUID())
		tree.Write("class/infiniband/mlx5_0/fw_ver", firmware)
		during()
		return n.Watcher.Current().Inventory.Adapters[0].Firmware == firmware
	}
	granted := func(device string) []string {
		claim := new(resourceapi.ResourceClaim)
		claim.UID = uuid.NewUUID()
		claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
			Results: []resourceapi.DeviceRequestAllocationResult{{Request: "r", Driver: v1alpha1.DriverName, Pool: "node", Device: device}},
		}}
		g, err := n.Prepare(t.Context(), claim)
		require.NoError(t, err)
		return g.Requests[0].Adapters()
	}

	configure("")
	assert.Len(t, granted("node-infiniband"), 1)
	assert.False(t, scans(func() { assert.Len(t, granted("node-infiniband"), 1) }))
	tree.Add(sysfstree.InfiniBand(1))
	assert.Len(t, granted("node-infiniband"), 2)
	configure(`adapters: [{selector: 'device.attributes["fabric-dra.io"].ibdev == "mlx5_0"', exclude: true}]`)
	assert.Len(t, granted("node-infiniband"), 1)

	// A node is listed before its files are there.
	tree.Add(sysfstree.InfiniBand(2))
	tree.Remove("class/infiniband_verbs/uverbs2/dev")
	assert.Len(t, granted("node-infiniband"), 1)
	tree.Write("class/infiniband_verbs/uverbs2/dev", "231:194")
	assert.Len(t, granted("pci-0000-12-00-0"), 1)

	n.Tenants.Network = new(network.Host)
	assert.True(t, scans(func() { granted("node-infiniband") }), "a driver that gives Pods interfaces always scans")
}

// A shared record is not synced, so a power cut can leave it empty, or lose it. The CDI folder is in memory.
func TestASharedClaimOutlivesAPowerCut(t *testing.T) {
	dir := t.TempDir()
	tree := sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1))
	cfg := config.Default()
	claim := new(resourceapi.ResourceClaim)
	claim.UID = "uid"
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
		Results: []resourceapi.DeviceRequestAllocationResult{{Request: "r", Driver: v1alpha1.DriverName, Pool: "node", Device: "node-infiniband"}},
	}}
	record := filepath.Join(dir, "plugin/claims/shared/uid.json")
	for _, cut := range []func() error{
		func() error { return nil }, func() error { return os.Truncate(record, 0) }, func() error { return os.Remove(record) },
	} {
		require.NoError(t, errors.Join(cut(), os.RemoveAll(filepath.Join(dir, "cdi"))))
		n := newPreparer(t, dir, tree, func() *config.Driver { return &cfg })
		require.NoError(t, n.DropUnwritten(t.Context()))
		damaged, _ := n.Unreadable()
		assert.Empty(t, damaged, "which would keep every exclusive claim from the node")
		_, err := n.Prepare(t.Context(), claim)
		require.NoError(t, err)
		spec, err := n.Specs.Dir.Read("uid")
		require.NoError(t, err)
		assert.Len(t, grant.AdaptersOf(spec...), 2)
		n.Watcher.Close()
	}

	require.NoError(t, os.Truncate(record, 0))
	n := newPreparer(t, dir, tree, func() *config.Driver { return &cfg })
	require.NoError(t, n.DropUnwritten(t.Context()))
	assert.FileExists(t, record, "it has a spec, so containers may be using it")
}
