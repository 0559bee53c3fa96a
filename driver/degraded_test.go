package driver_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// awaitState waits until each of some devices has the flags that a text names, and not the others.
func (m *machine) awaitState(want map[string]string) {
	m.t.Helper()
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		for name, flags := range want {
			require.Contains(t, devices, name)
			var got strings.Builder
			for _, flag := range []resourceapi.QualifiedName{v1alpha1.AttributeActive, v1alpha1.AttributeDegraded, v1alpha1.AttributeCordoned} {
				if *devices[name].Attributes[flag].BoolValue {
					got.WriteString("+" + string(flag))
				}
			}
			assert.Equal(t, flags, got.String(), name)
		}
	})
}

func aSlowRailIsWithheldAndItsHolderTold(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	address := freeAddress(t)
	p := m.start("evictOnFailure: true", "--health-address", address)
	claim, pod := m.heldClaim()
	prepared := p.mustPrepare(claim)
	m.awaitCondition(claim, v1alpha1.ConditionHealthy, "Active")

	m.sysfs.Write("class/infiniband/mlx5_1/ports/1/rate", "200 Gb/sec (2X NDR)")
	m.awaitState(map[string]string{first: "+active", second: "+degraded", group: "+degraded"})
	var since *string
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.Equal(t, new(int64(2)), devices[group].Attributes[v1alpha1.AttributeAdapters].IntValue, "it stays a member")
		require.Len(t, devices[group].Taints, 1)
		assert.Equal(t, resourceapi.DeviceTaintEffectNoSchedule, devices[group].Taints[0].Effect, "holders keep running")
		assert.Equal(t, new("200 Gb/s, and its like rails have 400"), devices[second].Attributes[v1alpha1.AttributeDegradedDetail].StringValue)
		since = devices[second].Attributes[v1alpha1.AttributeDegradedSince].StringValue
	})
	m.awaitCondition(claim, v1alpha1.ConditionHealthy, v1alpha1.ReasonLinkDegraded)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		events, err := m.Client.CoreV1().Events(pod.Namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(collect, err)
		require.Len(collect, events.Items, 1)
		assert.Equal(collect, "FabricDegraded", events.Items[0].Reason)
	}, patience, tick)
	assert.Equal(t, both, m.allowed(prepared, ""))
	awaitPage(t, address+"/metrics", http.StatusOK, fmt.Sprintf(`fabric_dra_adapter_degraded{adapter=%q,cause="Rate",ibdev="mlx5_1"} 1`, second))

	p.stop()
	m.start("health: {withhold: []}")
	m.awaitState(map[string]string{second: "+active+degraded", group: "+active+degraded"})
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.Equal(t, since, devices[second].Attributes[v1alpha1.AttributeDegradedSince].StringValue, "a restart keeps the time")
	})
}

func aCordonOutlivesTheDriver(t *testing.T, c cluster) {
	s := c.machine(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1), sysfstree.InfiniBand(2)).withDeviceManager()
	const config = servesGroup + `groups: [{name: all, selector: "true", default: true}, {name: most, selector: "true", minActive: 2}]`
	p := s.start(config)
	s.awaitUnits(ib, 4, 4)
	s.patchNode(fmt.Sprintf(`{"metadata": {"annotations": {%q: "a new cable"}}}`, v1alpha1.CordonPrefix+first))
	cordoned := map[string]string{first: "+cordoned", second: "+active", "node-all": "+cordoned", "node-most": "+active+cordoned"}
	s.awaitState(cordoned)
	s.awaitUnits(ib, 0, 4)
	assert.Equal(t, "10:121 231:193 231:194", s.allowed(p.mustPrepare(s.claim([]string{"node-most"})), ""), "a group that can spare it does")

	p.stop()
	slices := s.Client.ResourceV1().ResourceSlices()
	own := metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.name}
	require.NoError(t, slices.DeleteCollection(t.Context(), metav1.DeleteOptions{}, own))
	p = s.start(config)
	s.awaitState(cordoned)
	published, err := slices.List(t.Context(), own)
	require.NoError(t, err)
	for _, slice := range published.Items {
		assert.EqualValues(t, 1, slice.Generation, "it was never published without the cordon")
	}

	s.patchNode(fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, v1alpha1.CordonPrefix+first))
	s.awaitState(map[string]string{first: "+active", "node-all": "+active"})
	s.awaitUnits(ib, 4, 4)
	p.stop()
}
