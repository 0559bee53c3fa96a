package driver_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver"
	"github.com/fabric-dra/fabric-dra/driver/internal/capacity"
	"github.com/fabric-dra/fabric-dra/driver/internal/fake"
)

func everyProfileIsAcceptedByTheAPIServer(t *testing.T, c cluster) {
	for _, profile := range fake.Builtin() {
		var out strings.Builder
		require.NoError(t, driver.PrintInventory(&out, io.Discard, driver.Options{NodeName: profile, Fake: driver.FakeOptions{Profile: profile}}, "json"))
		var list resourceapi.ResourceSliceList
		require.NoError(t, json.Unmarshal([]byte(out.String()), &list))
		require.NotEmpty(t, list.Items)
		for _, slice := range list.Items {
			stored, err := c.Client.ResourceV1().ResourceSlices().Create(t.Context(), &slice, metav1.CreateOptions{})
			require.NoError(t, err, profile)
			assert.Equal(t, slice.Spec, stored.Spec)
		}
	}
}

func (m *machine) patchNode(patch string, subresources ...string) {
	m.t.Helper()
	_, err := m.Client.CoreV1().Nodes().Patch(m.t.Context(), m.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	require.NoError(m.t, err)
}

func (m *machine) label(profile string) {
	m.patchNode(fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, v1alpha1.LabelFakeProfile, profile))
}

func (m *machine) node() *corev1.Node {
	node, err := m.Client.CoreV1().Nodes().Get(m.t.Context(), m.name, metav1.GetOptions{})
	require.NoError(m.t, err)
	return node
}

func (p *process) awaitLog(text string) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(t *assert.CollectT) { assert.Contains(t, p.said(), text) }, patience, tick)
}

func aFakeNodeFollowsItsNode(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start("", "--fake-profile=none")
	genuine := p.mustPrepare(m.claim([]string{first}))
	realNumbers := m.allowed(genuine, "")
	require.Contains(t, realNumbers, "231:192")

	const adapter, other = "pci-0000-03-00-0", "pci-0002-03-00-0"
	m.label("GB300")
	m.awaitDevicesOf(v1alpha1.FakeGPUDriver, func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Len(t, devices, 4) })
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.NotContains(t, devices, first)
		assert.Equal(t, new(true), devices[adapter].Attributes["fake"].BoolValue)
	})
	assert.Equal(t, "4000:0 4000:10001", m.allowed(p.mustPrepare(m.claim([]string{other})), ""))

	m.patchNode(`{"metadata": {"annotations": {"fabric-dra.io/fake-down": "mlx5_0, nothing", "fabric-dra.io/fake-removed": "mlx5_1"}}}`)
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.NotContains(t, devices, other)
		assert.Equal(t, new(false), devices[adapter].Attributes["active"].BoolValue)
		assert.Equal(t, new(false), devices[group].Attributes["active"].BoolValue)
	})
	p.awaitLog(`the profile has no \"nothing\"`)
	m.patchNode(`{"metadata": {"annotations": {"fabric-dra.io/fake-down": null, "fabric-dra.io/fake-removed": null}}}`)
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.Contains(t, devices, other)
		assert.Equal(t, new(true), devices[group].Attributes["active"].BoolValue)
	})

	m.label("unknown")
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Empty(t, devices) })
	m.label("none")
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Contains(t, devices, first) })
	assert.Equal(t, realNumbers, m.allowed(genuine, ""))
}

func (m *machine) awaitCapacity(want string) {
	m.t.Helper()
	require.EventuallyWithT(m.t, func(t *assert.CollectT) {
		got, _ := json.Marshal(m.node().Status.Capacity)
		assert.JSONEq(t, want, string(got))
	}, patience, tick)
}

func fakeCapacityConverges(t *testing.T, c cluster) {
	m := c.machine(t)
	dir := t.TempDir()
	for name, block := range map[string]string{"recounted": "{name: rdma/ib, count: 8}", "renamed": "{name: example.com/fabric, count: 8}"} {
		text := "apiVersion: fabric-dra.io/v1alpha1\nkind: FakeProfile\nextendedResource: " + block
		require.NoError(t, os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(text), 0o600))
	}
	start := func(profile string) *process {
		return m.start("", "--fake-profile", profile, "--fake-profile-dir", dir)
	}
	m.patchNode(`{"status": {"capacity": {"cpu": "2"}}}`, "status")
	const advertised = `{"cpu": "2", "rdma/ib": "64"}`
	p := start("gb300")
	m.awaitCapacity(advertised)
	for _, value := range []string{"null", `"0"`} {
		m.patchNode(`{"status": {"capacity": {"rdma/ib": `+value+`}}}`, "status")
		m.awaitCapacity(advertised)
	}
	before := m.node().ResourceVersion
	p.stop()
	p = start("dgx-h100")
	m.awaitDevicesOf(v1alpha1.FakeGPUDriver, func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Len(t, devices, 8) })
	assert.Equal(t, before, m.node().ResourceVersion, "a restart with the same value writes nothing")
	p.kill()

	p = start("renamed")
	m.awaitCapacity(`{"cpu": "2", "example.com/fabric": "8"}`)
	for _, step := range [][2]string{{"recounted", `{"cpu": "2", "rdma/ib": "8"}`}, {"aws-p5", `{"cpu": "2"}`}, {"gb200", advertised}} {
		m.label(step[0])
		m.awaitCapacity(step[1])
	}

	stale := m.node()
	require.NoError(t, m.Client.CoreV1().Nodes().Delete(t.Context(), m.name, metav1.DeleteOptions{}))
	require.NoError(t, capacity.Converge(t.Context(), m.Client.CoreV1().Nodes(), stale, capacity.Resource{}))
	_, err := m.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name}}, metav1.CreateOptions{})
	require.NoError(t, err)
	m.awaitCapacity(`{"example.com/fabric": "8"}`)
	assert.NotContains(t, p.said(), "Cannot follow")
}

func foreignCapacityIsLeftAlone(t *testing.T, c cluster) {
	m := c.machine(t)
	m.patchNode(`{"status": {"capacity": {"rdma/ib": "1k"}}}`, "status")
	p := m.start("", "--fake-profile=gb300")
	p.awaitLog("rdma/ib is left alone")
	p.stop()
	require.NoError(t, capacity.Converge(t.Context(), m.Client.CoreV1().Nodes(), m.node(), capacity.Resource{}))
	m.awaitCapacity(`{"rdma/ib": "1k"}`)
}

func schedulingOnlyGrantsNoNode(t *testing.T, c cluster) {
	m := c.machine(t)
	p := m.start("", "--fake-profile=gb300", "--fake-scheduling-only")
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.Equal(t, new(true), devices[group].Attributes["schedulingOnly"].BoolValue)
	})
	spec, err := m.container(p.mustPrepare(m.claim([]string{group})), "")
	require.NoError(t, err)
	assert.Contains(t, spec.Process.Env, "FABRIC_FAKE_PCI_0000_03_00_0=none")
	assert.Nil(t, spec.Linux)
	assert.Nil(t, spec.Hooks)
	assert.Contains(t, p.said(), "scheduling only")
}
