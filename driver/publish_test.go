package driver_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/driver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func slicesFollowThePorts(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	awaitGroup := func(active bool) {
		t.Helper()
		m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
			require.Equal(t, []string{group, "numa-0-infiniband", first, second, "pcie-0000-10-infiniband"}, slices.Sorted(maps.Keys(devices)))
			assert.Equal(t, &active, devices[group].Attributes["active"].BoolValue)
			assert.Equal(t, new(int64(2)), devices[group].Attributes["adapters"].IntValue)
			assert.Equal(t, new(true), devices[group].AllowMultipleAllocations)
		})
	}
	p := m.start("")
	awaitGroup(true)
	p.stop()

	// The next driver must know that the port has been active, or the group would shrink.
	m.sysfs.Write("class/infiniband/mlx5_1/ports/1/state", sysfstree.Down)
	m.start("")
	awaitGroup(false)
	m.sysfs.Write("class/infiniband/mlx5_1/ports/1/state", "4: ACTIVE")
	awaitGroup(true)
}

func manyFunctionsTakeSeveralSlices(t *testing.T, c cluster) {
	var adapters []sysfstree.Adapter
	for n := range 130 {
		a := sysfstree.RoCE(n)
		a.VirtualFunction = true
		a.Files = map[string]string{"fw_ver": strings.Repeat("1", 65)}
		adapters = append(adapters, a)
	}
	m := c.machine(t, adapters...)
	m.start("", "--scan-interval=1h")
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Len(t, devices, 130) })
}

func aNodeWithoutAdaptersIsQuiet(t *testing.T, c cluster) {
	m := c.machine(t)
	p := m.start("")
	p.awaitLog("adapters=0")
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Empty(t, devices) })
	assert.Equal(t, 1, strings.Count(p.said(), "\n"), p.said())

	m.sysfs.Add(sysfstree.InfiniBand(0))
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Contains(t, devices, first) })
}

func (m *machine) register() {
	_, err := registerapi.NewRegistrationClient(m.dial(m.glob("plugins_registry/*")[0])).
		NotifyRegistrationStatus(m.t.Context(), &registerapi.RegistrationStatus{PluginRegistered: true})
	require.NoError(m.t, err)
}

func readyOnceRegistered(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	address := freeAddress(t)
	m.start("", "--health-address", address)
	await := func(path string, status int) { awaitPage(t, address+path, status) }
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.NotEmpty(t, devices) })
	await("/healthz", http.StatusOK)
	await("/readyz", http.StatusServiceUnavailable)
	m.register()
	await("/readyz", http.StatusOK)
	require.NoError(t, os.Remove(m.glob("plugins_registry/*")[0]))
	await("/healthz", http.StatusServiceUnavailable)
}

func aWrongStartNamesTheCause(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	for _, wrong := range [][3]string{
		{"groups: [{name: a, selector: 'true', maxHolder: 2}]", "-v=0", `unknown field "groups[0].maxHolder"`},
		{"ceiling: {memlock: 1Gi}", "--hook-dir=", "ceiling.memlock cannot hold without the hook"},
		{"", "--node-name=", "set --node-name or NODE_NAME"},
		{"", "--sysfs-root=" + m.dir, "is not a sysfs root"},
		{"", "--fake-node-capacity=always", "refused on real hardware"},
		{"", "--fake-profile=dgx", "dgx-h100"},
		{"", "--hook-source=" + m.Kubeconfig, "run the hook"},
	} {
		assert.Contains(t, m.refusal(wrong[0], wrong[1]), wrong[2])
	}
}

func inventoryOf(t *testing.T, root, format string) (out, notes string) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	require.NoError(t, driver.PrintInventory(&stdout, &stderr, driver.Options{SysfsRoot: root, NodeName: "somewhere"}, format))
	return stdout.String(), stderr.String()
}

func theInventoryIsAcceptedByTheAPIServer(t *testing.T, c cluster) {
	out, _ := inventoryOf(t, sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.RoCE(1), sysfstree.EFA(4)).Root, "json")
	var list resourceapi.ResourceSliceList
	require.NoError(t, json.Unmarshal([]byte(out), &list))
	require.Len(t, list.Items, 1)
	for _, slice := range list.Items {
		stored, err := c.Client.ResourceV1().ResourceSlices().Create(t.Context(), &slice, metav1.CreateOptions{})
		require.NoError(t, err)
		assert.Equal(t, slice.Spec, stored.Spec)
	}
}

func TestWithoutConsumableCapacityGroupsAreTickets(t *testing.T) {
	m := startCluster(t, "DRAConsumableCapacity=false").twoAdapters(t)
	watcher, err := m.Client.ResourceV1().ResourceSlices().Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(patience.Seconds()))})
	require.NoError(t, err)
	defer watcher.Stop()
	p := m.start("")

	// Every version that was ever stored counts: a stripped group must not go live even briefly.
	want, seen := []string{first, second}, []string{}
	for n := range 64 {
		want = append(want, fmt.Sprintf("ticket-%d-infiniband", n))
	}
	for event := range watcher.ResultChan() {
		require.IsType(t, &resourceapi.ResourceSlice{}, event.Object)
		for _, device := range event.Object.(*resourceapi.ResourceSlice).Spec.Devices {
			seen = append(seen, device.Name)
		}
		if len(seen) >= len(want) {
			break
		}
	}
	assert.ElementsMatch(t, want, seen)
	assert.Contains(t, p.said(), "lacks the DRAConsumableCapacity feature")
	assert.Equal(t, both, m.allowed(p.mustPrepare(m.claim([]string{"ticket-63-infiniband"})), ""))
}

func TestPrintInventory(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.RoCE(0), sysfstree.RoCE(1))
	tree.Write("class/infiniband_verbs/uverbs1/ibdev", "")

	table, _ := inventoryOf(t, tree.Root, "table")
	assert.Regexp(t, `pci-0000-10-00-0 +mlx5_0 +eth0 +roce +active +200 +0 +pci0000:10 +uverbs0 +1\n`, table)
	assert.Regexp(t, `node-roce +node +roce +active +200 +preferred +64 +mlx5_0\n`, table)
	assert.Contains(t, table, `adapter "mlx5_1": not offered: it has no verbs node`)

	asJSON, notes := inventoryOf(t, tree.Root, "json")
	asYAML, _ := inventoryOf(t, tree.Root, "yaml")
	converted, err := yaml.YAMLToJSON([]byte(asYAML))
	require.NoError(t, err)
	assert.JSONEq(t, asJSON, string(converted))
	assert.Contains(t, notes, "mlx5_1")

	empty, _ := inventoryOf(t, sysfstree.New(t).Root, "json")
	assert.Contains(t, empty, `"kind": "List"`)
	assert.Contains(t, empty, `"items": []`)
	require.ErrorContains(t, driver.PrintInventory(os.Stdout, os.Stderr, driver.Options{}, "xml"), "use table, json or yaml")
	require.ErrorContains(t, driver.PrintInventory(os.Stdout, os.Stderr, driver.Options{ConfigFile: filepath.Join(tree.Root, "absent")}, "table"), "DriverConfig")
}
