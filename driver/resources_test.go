package driver_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/kubelet"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

const (
	ib, efa     = "rdma/ib", "vpc.amazonaws.com/efa"
	servesGroup = "extendedResources: [{name: rdma/ib, unit: group, count: 4}]\n"
)

// served is a machine whose kubelet takes device plugins.
type served struct {
	*machine
	*kubelet.DeviceManager

	tenant string
}

func (m *machine) withDeviceManager() served {
	return served{m, kubelet.StartDeviceManager(m.t, m.dir), m.namespace("any")}
}

func (s served) awaitUnits(resource string, healthy, all int) (units []*pluginapi.Device) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		var isServed bool
		units, isServed = s.Units(resource)
		require.True(t, isServed)
		assert.Len(t, units, all)
		assert.Len(t, slices.DeleteFunc(slices.Clone(units), func(u *pluginapi.Device) bool { return u.GetHealth() != pluginapi.Healthy }), healthy)
	}, patience, tick)
	return units
}

func (s served) createPod(name string) {
	_, err := s.Client.CoreV1().Pods(s.tenant).Create(s.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "x"}}},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
}

// admit returns the Pod's devices in the shape that a claim's have.
func (s served) admit(pod, resource string, count int) *drapb.NodePrepareResourceResponse {
	s.t.Helper()
	s.createPod(pod)
	// These drivers look every 50 ms, and register again if the stand-in is slower than that to list their units.
	var devices []string
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		var err error
		devices, err = s.Admit(s.tenant, pod, resource, count)
		require.NoError(t, err)
	}, patience, tick)
	return &drapb.NodePrepareResourceResponse{Devices: []*drapb.Device{{CdiDeviceIds: devices}}}
}

func (s served) end(pod string) {
	s.Hold(s.tenant, pod, "")
	require.NoError(s.t, s.Client.CoreV1().Pods(s.tenant).Delete(s.t.Context(), pod, metav1.DeleteOptions{}))
}

// wholeRecords leaves out those that are being written.
func (s served) wholeRecords() []string {
	return s.glob("plugins/fabric-dra.io/claims/[^.]*/[^.]*.json")
}

// awaitHolders waits until so many records name their Pod.
func (s served) awaitHolders(count int) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		assert.Len(t, slices.DeleteFunc(s.wholeRecords(), func(path string) bool {
			record, _ := os.ReadFile(path)
			return !strings.Contains(string(record), s.tenant)
		}), count)
	}, patience, tick)
}

func anyCountGivesTheGroup(t *testing.T, c cluster) {
	s := c.twoAdapters(t).withDeviceManager()
	address := freeAddress(t)
	s.start(`extendedResources: [{name: rdma/ib, unit: group, count: 4}, {name: rdma/mad, unit: group, management: [umad]}, {name: rdma/none, unit: group, group: roce}]`,
		"--health-address", address, "--metrics-tenant-names")
	var ids []string
	for _, unit := range s.awaitUnits(ib, 4, 4) {
		ids = append(ids, unit.GetID())
	}
	assert.Equal(t, []string{"0", "1", "2", "3"}, ids, "those of the shared plugin")
	s.awaitUnits("rdma/mad", 64, 64)
	s.awaitUnits("rdma/none", 0, 0)

	two := s.admit("two", ib, 2)
	assert.Equal(t, both, s.allowed(two, ""))
	spec, err := s.container(two, "")
	require.NoError(t, err)
	assert.Contains(t, strings.Join(spec.Hooks.CreateRuntime[0].Args, " "), "memlock")
	assert.Equal(t, "10:121 231:0 231:1 231:192 231:193", s.allowed(s.admit("managing", "rdma/mad", 1), ""))
	awaitPage(t, address+"/metrics", http.StatusOK, `fabric_dra_extended_resource_units_held{resource="rdma/ib"} 2`,
		fmt.Sprintf(`fabric_dra_adapter_pods{adapter=%q} 2`, second), `holder_claim="rdma/ib"`, `fabric_dra_claims{use="unknown"} 0`)
	s.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.Equal(t, new("rdma/ib,rdma/mad"), devices[first].Attributes[v1alpha1.AttributeExtendedResources].StringValue)
	})

	s.sysfs.Write("class/infiniband/mlx5_1/ports/1/state", sysfstree.Down)
	s.awaitUnits(ib, 0, 4)
	assert.Equal(t, both, s.allowed(two, ""), "a holder's container can still restart")
	s.sysfs.Write("class/infiniband/mlx5_1/ports/1/state", "4: ACTIVE")
	s.awaitUnits(ib, 4, 4)

	s.awaitHolders(2)
	s.end("two")
	s.end("managing")
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Empty(t, s.claimFiles()) }, patience, tick)
}

func eachUnitIsAnAdapter(t *testing.T, c cluster) {
	s := c.machine(t).withDeviceManager()
	s.start("extendedResources: [{name: "+efa+", unit: adapter, group: efa}]", "--fake-profile=aws-p5")
	for _, unit := range s.awaitUnits(efa, 32, 32) {
		assert.Regexp(t, `^rdmap\d+s0$`, unit.GetID(), "that of the EFA plugin")
		assert.Len(t, unit.GetTopology().GetNodes(), 1)
	}
	verbs := func(devices *drapb.NodePrepareResourceResponse) sets.Set[string] {
		return sets.New(strings.Fields(s.allowed(devices, ""))...)
	}
	assert.Len(t, verbs(s.admit("all", efa, 32)), 32)
	s.end("all")

	a := s.admit("a", efa, 4)
	b := s.admit("b", efa, 4)
	assert.Len(t, verbs(a), 4)
	assert.Len(t, verbs(b), 4)
	assert.Empty(t, verbs(a).Intersection(verbs(b)))
	s.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		spec, _ := s.container(b, "")
		roots := sets.New[string]()
		for _, device := range devices {
			if ibdev := device.Attributes[v1alpha1.AttributeIBDev].StringValue; ibdev != nil && slices.ContainsFunc(spec.Process.Env, func(v string) bool {
				return strings.HasSuffix(v, "="+*ibdev)
			}) {
				roots.Insert(*device.Attributes["resource.kubernetes.io/pcieRoot"].StringValue)
			}
		}
		assert.Len(t, roots, 1, "they lie together")
	})

	s.patchNode(`{"metadata": {"annotations": {"fabric-dra.io/fake-down": "rdmap79s0"}}}`)
	s.awaitUnits(efa, 31, 32)
}

func unitsOutliveRestarts(t *testing.T, c cluster) {
	s := c.twoAdapters(t).withDeviceManager()
	const config = "extendedResources: [{name: rdma/ib, unit: adapter}]"
	old := s.start(config)
	s.awaitUnits(ib, 2, 2)
	held := s.admit("holder", ib, 1)
	require.Equal(t, onlyFirst, s.allowed(held, ""))

	s.Restart()
	s.awaitUnits(ib, 2, 2)

	s.KeepUnits(ib, &pluginapi.Device{ID: "another plugin's", Health: pluginapi.Healthy})
	s.awaitUnits(ib, 2, 2)

	// The kubelet drops the new driver when the old one goes, and the old one when a new one fails.
	const registered = "Registered with the kubelet"
	registersAgain := func(p *process, after func()) {
		before := strings.Count(p.said(), registered)
		after()
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Greater(t, strings.Count(p.said(), registered), before) }, patience, tick)
	}
	failing := s.start(config)
	failing.awaitLog(registered)
	registersAgain(old, failing.kill)
	s.awaitUnits(ib, 2, 2)
	next := s.start(config)
	next.awaitLog(registered)
	registersAgain(next, old.stop)
	s.awaitUnits(ib, 2, 2)
	next.stop()
	assert.Equal(t, onlyFirst, s.allowed(held, ""), "its container can restart while the driver is down")

	// After a reboot, the first adapter has another number.
	require.NoError(t, os.RemoveAll(s.dir+"/cdi"))
	renumbered := sysfstree.InfiniBand(0)
	s.sysfs.Unplug(renumbered)
	renumbered.IBDev, renumbered.Verbs = "mlx5_7", 7
	s.sysfs.Add(renumbered)
	s.start(config)
	s.awaitUnits(ib, 2, 2)
	assert.Equal(t, "10:121 231:199", s.allowed(held, ""))
	assert.Equal(t, onlySecond, s.allowed(s.admit("other", ib, 1), ""))
}

func unitsAndExclusiveClaimsNeverMeet(t *testing.T, c cluster) {
	s := c.twoAdapters(t).withDeviceManager()
	assert.Contains(t, s.refusal(servesGroup+firstIsExclusive), "adapters[0] makes mlx5_0 exclusive, and extendedResources[0] would hand it out as rdma/ib")

	// The holder has its units from the old plugin.
	s.createPod("holder")
	s.Hold(s.tenant, "holder", ib, "17")
	p := s.start(servesGroup, "--scan-interval=1h")
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Len(t, s.wholeRecords(), 1) }, patience, tick)
	p.stop()
	record, err := os.ReadFile(s.wholeRecords()[0])
	require.NoError(t, err)
	require.Contains(t, string(record), s.tenant, "a record without its Pod keeps the adapter for an hour")

	// With no resource left, the kubelet can no longer be asked.
	p = s.start(firstIsExclusive)
	p.awaitLog("waits for its earlier holders")
	assert.Contains(t, p.prepare(s.claim([]string{first}))[0].GetError(), "still holds it")
	p.awaitLog(`holder="` + s.tenant + `/holder"`)
	s.end("holder")
	s.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Contains(t, devices, first) })
	p.mustPrepare(s.claim([]string{first}))
	p.stop()

	// An exclusive holder keeps its adapter out of a resource that comes later.
	s.start(servesGroup)
	s.awaitUnits(ib, 4, 4)
	assert.Equal(t, onlySecond, s.allowed(s.admit("later", ib, 1), ""))
}

func aConfigThatHasRunStartsAgain(t *testing.T, c cluster) {
	s := c.twoAdapters(t).withDeviceManager()
	const config = `extendedResources: [{name: rdma/ib, unit: group, count: 4, selector: 'true'}]
adapters: [{selector: 'device.attributes["fabric-dra.io"].linkType == "roce"', exclusive: true}]`
	p := s.start(config)
	s.awaitUnits(ib, 4, 4)
	p.stop()
	s.awaitUnitsGone(ib)

	s.sysfs.Add(sysfstree.RoCE(2))
	s.start(config)
	s.awaitUnits(ib, 4, 4)
	assert.Equal(t, both, s.allowed(s.admit("later", ib, 1), ""))
}

func (s served) awaitUnitsGone(resource string) {
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		_, isServed := s.Units(resource)
		assert.False(t, isServed)
	}, patience, tick)
}

func aRunningPodKeepsItsRecord(t *testing.T, c cluster) {
	s := c.twoAdapters(t).withDeviceManager()
	s.start(servesGroup)
	s.awaitUnits(ib, 4, 4)
	held := s.admit("holder", ib, 1)
	ending := s.admit("ending", ib, 1)
	s.awaitHolders(2)

	for _, record := range s.records() {
		require.NoError(t, os.WriteFile(record, []byte("{"), 0o600))
	}
	s.awaitHolders(2)

	// A kubelet that has just started lists no Pod.
	s.Hold(s.tenant, "holder", "")
	s.end("ending")
	s.awaitHolders(1)
	assert.Equal(t, both, s.allowed(held, ""))
	assert.Contains(t, s.allowed(ending, ""), "unresolvable")
}

func aDriverIsNotReadyWithoutItsResources(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	address := freeAddress(t)
	m.start(servesGroup, "--health-address", address)
	m.register()
	awaitPage(t, address+"/readyz", http.StatusServiceUnavailable, "register rdma/ib with the kubelet", "paths.devicePlugins")
	m.withDeviceManager()
	awaitPage(t, address+"/readyz", http.StatusOK)
}
