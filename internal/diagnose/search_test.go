package diagnose

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/clustertest"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value), text)
	return value
}

const noneFree = "0/3 nodes are available: 3 cannot allocate all claims. still not schedulable, preemption: 0/3 nodes"

// turnedAway returns a Pod whose claim the scheduler has not allocated.
func turnedAway(t *testing.T, spec, said string, devices resourceapi.DeviceClaim) Pod {
	pod := parse[corev1.Pod](t, "spec: {resourceClaims: [{name: fabric, resourceClaimName: c}], "+spec+"}")
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False", Reason: "Unschedulable", Message: said}}
	return Pod{Pod: pod, Claims: map[string]*resourceapi.ResourceClaim{"fabric": {Spec: resourceapi.ResourceClaimSpec{Devices: devices}}}}
}

func searched(t *testing.T, state cluster.State, p Pod) *Verdict {
	s := NewScheduler(state)
	if p.NeedsSearch() {
		p.Search = s.Search(t.Context(), p)
	}
	return p.Fault()
}

func TestWhyAClaimIsNotAllocated(t *testing.T) {
	// On node-0 an adapter is down, on node-1 one is held and the group is full, and node-2 has a taint.
	// The GPU of node-0 is held.
	state := clustertest.New(3, 2)
	clustertest.TakeDown(state, 0, 1)
	state.Claims = []resourceapi.ResourceClaim{
		clustertest.Held("first", "node-1", "pci-0"), clustertest.Held("a", "node-1", "ticket-0-infiniband"), clustertest.Held("b", "node-1", "ticket-1-infiniband"),
	}
	state.Nodes[2].Spec.Taints = []corev1.Taint{{Key: "other", Effect: corev1.TaintEffectNoSchedule}}
	exactly := func(name, class, more string) string {
		return fmt.Sprintf("{name: %s, exactly: {deviceClassName: %s, allocationMode: ExactCount, count: 1, %s}}", name, class, more)
	}
	selecting := func(expression string) string {
		return exactly("r", "rdma.fabric-dra.io", `selectors: [{cel: {expression: "true"}}, {cel: {expression: 'device.attributes["fabric-dra.io"].`+expression+`'}}]`)
	}
	group := exactly("r", "node-rdma.fabric-dra.io", "")
	gpu := exactly("gpu", clustertest.GPUs, "")
	state.Claims = append(state.Claims, clustertest.Held("trainer", "node-0", "gpu-0"))
	cluster.Results(&state.Claims[3])[0].Driver = clustertest.GPUs
	adapter := exactly("r", "rdma.fabric-dra.io", "")
	on := func(node string) string { return "nodeSelector: {kubernetes.io/hostname: " + node + "}" }
	for _, c := range []struct {
		pod, said, requests, constraints string
		reason                           Reason
		cause                            Cause
		says                             string
	}{
		{"", "0/3 nodes are available: 1 Insufficient cpu, 2 cannot allocate all claims.", adapter, "", Unschedulable, Other, "takes it: 1 Insufficient cpu \\["},
		{"", "0/3 nodes are available: 3 Insufficient memory.", group, "", Unschedulable, Other, "Insufficient memory"},
		{"", "0/3 nodes are available: 1 node(s) didn't have free ports, 2 cannot allocate all claims.", adapter, "", PortConflict, Other, "host port"},
		{"", `pod "a": ResourceClaim not created yet`, group, "", Waiting, Unknown, "not judged"},
		{"tolerations: [{operator: Exists}]", noneFree, group, "", NoDeviceFree, Unknown, "DeviceTaintRule"},
		{"", noneFree, group, "", AllTaken, Fabric, "node-1.*default/a, default/b"},
		{on("node-0"), noneFree, group, "", PortDown, Fabric, "node-0, no port is active on mlx5_1"},
		{on("node-0"), noneFree, gpu + "," + adapter, "", AllTaken, Other, "gpu.example.com are held.*gpu-0: default/trainer"},
		{on("node-1"), noneFree, gpu + "," + group, "", AllTaken, Fabric, "of node-rdma.fabric-dra.io are held"},
		{on("node-1"), noneFree, selecting(`ibdev == "mlx5_0"`), "", AllTaken, Fabric, "mlx5_0: default/first"},
		{"nodeName: node-1", "", group, "", Unschedulable, Other, "skips the scheduler"},
		{"", "request fabric: device class nope does not exist", exactly("fabric", "nope", ""), "", NoSuchClass, Fabric, "DeviceClass nope.*node-rdma.fabric-dra.io"},
		{"", noneFree, exactly("r", "efa.fabric-dra.io", ""), "", NoDeviceMatches, Fabric, "class efa.fabric-dra.io.*adapters are infiniband.*2 of 3 nodes"},
		{"", noneFree, selecting("rateGbps > 400"), "", NoDeviceMatches, Fabric, `selectors\[1\].*none of the 4 devices`},
		{"", `running "DynamicResources" filter plugin: CEL runtime error`, selecting("nonsense"), "", NoDeviceMatches, Fabric, "no such key: nonsense"},
		{"", noneFree, "{name: r, exactly: {deviceClassName: rdma.fabric-dra.io, allocationMode: ExactCount, count: 3}}", "", NoDeviceMatches, Fabric, "asks for 3.*more than 2"},
		{"", noneFree, gpu + "," + exactly("gpu2", clustertest.GPUs, ""), "", NoDeviceMatches, Unknown, "all of them at once"},
		{"", noneFree, gpu + "," + adapter, "{matchAttribute: resource.kubernetes.io/pcieRoot}, {matchAttribute: resource.kubernetes.io/numaNode}",
			CannotAlign, Fabric, `constraints\[1\].*numaNode`},
	} {
		p := turnedAway(t, c.pod, c.said, *parse[resourceapi.DeviceClaim](t, "{requests: ["+c.requests+"], constraints: ["+c.constraints+"]}"))
		fine := searched(t, state, p)
		assert.Equal(t, []any{c.reason, c.cause}, []any{fine.Reason, fine.Cause}, "%+v", fine)
		assert.Regexp(t, c.says, fmt.Sprint(*fine))

		p.Search.Err = errors.New("forbidden")
		coarse := p.Fault()
		assert.Contains(t, []Reason{fine.Reason, NoDeviceFree}, coarse.Reason, "without a search, %+v", coarse)
		if fine.Cause != Unknown {
			assert.Contains(t, []Cause{fine.Cause, Unknown}, coarse.Cause, "without a search, %+v", coarse)
		}
	}
}

func TestWithoutASearchOnlyAClearCaseBlamesTheFabric(t *testing.T) {
	cause := func(said string, classes ...string) Cause {
		var devices resourceapi.DeviceClaim
		for _, class := range classes {
			devices.Requests = append(devices.Requests, deviceclass.Request("r", class))
		}
		p := turnedAway(t, "", said, devices)
		p.Search.Err = errors.New("forbidden")
		assert.Equal(t, NoDeviceFree, p.Fault().Reason)
		return p.Fault().Cause
	}
	assert.Equal(t, Fabric, cause(noneFree, deviceclass.NodeRDMA))
	assert.Equal(t, Unknown, cause(noneFree, clustertest.GPUs, deviceclass.NodeRDMA))
	assert.Equal(t, Unknown, cause("1 cannot allocate all claims, 1 node(s) had untolerated taint(s)", deviceclass.NodeRDMA))
}

func TestAnExtendedResourceIsExplainedAsItsClass(t *testing.T) {
	state := clustertest.New(1, 2)
	state.Classes[4].Spec.ExtendedResourceName = new("rdma/ib")
	clustertest.TakeDown(state, 0, 0)
	p := turnedAway(t, "containers: [{name: main, resources: {limits: {rdma/ib: 1}}}]", noneFree, resourceapi.DeviceClaim{})
	p.Spec.ResourceClaims, p.Claims = nil, nil
	assert.Equal(t, PortDown, searched(t, state, p).Reason)
}

func TestAlignmentIsJudgedOnThePodsOwnNodes(t *testing.T) {
	// Only node-0 publishes a part of its group, and that by NUMA node.
	state := clustertest.New(2, 2)
	part := state.Slices[0].Spec.Devices[2].Attributes
	part[v1alpha1.AttributeScope] = resourceapi.DeviceAttribute{StringValue: new(string(v1alpha1.ScopeNUMANode))}
	part[v1alpha1.StandardNUMANode] = resourceapi.DeviceAttribute{IntValue: new(int64(0))}
	state.Slices[1].Spec.Devices[0].Attributes[v1alpha1.StandardNUMANode] = part[v1alpha1.StandardNUMANode]
	for node, fix := range map[string]string{"node-0": "set fabric.alignWith to NUMANode", "node-1": "DRAConsumableCapacity"} {
		devices := deviceclass.AlignedClaim(clustertest.GPUs, 1, v1alpha1.ProtocolRDMA, v1alpha1.AlignPCIeRoot)
		v := searched(t, state, turnedAway(t, "nodeSelector: {kubernetes.io/hostname: "+node+"}", noneFree, devices))
		assert.Equal(t, CannotAlign, v.Reason)
		assert.Contains(t, v.Fix, fix)
	}
}

func TestOnlyTheOperatorsAffinityMeansTheWrongZone(t *testing.T) {
	said := "2 node(s) didn't match pod affinity rules."
	reason := func(key, label string) Reason {
		affinity := fmt.Sprintf("affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
			"[{topologyKey: %s, labelSelector: {matchLabels: {%s: member}}}]}}", key, label)
		return turnedAway(t, affinity, said, resourceapi.DeviceClaim{}).Fault().Reason
	}
	assert.Equal(t, WrongZone, reason(corev1.LabelTopologyZone, "app.kubernetes.io/component"))
	assert.Equal(t, Unschedulable, reason(corev1.LabelHostname, "app.kubernetes.io/component"))
	assert.Equal(t, Unschedulable, reason(corev1.LabelTopologyZone, "team"))

	said = "2 Insufficient nvidia.com/gpu, 3 node(s) didn't match pod affinity rules."
	assert.Equal(t, Unschedulable, reason(corev1.LabelTopologyZone, "app.kubernetes.io/component"), "that zone is only full")
}

func TestATaintOnTheOnlyNodesWithGPUsIsNamed(t *testing.T) {
	v := turnedAway(t, "", "2 node(s) had untolerated taint {nvidia.com/gpu: }, 3 Insufficient nvidia.com/gpu.", resourceapi.DeviceClaim{}).Fault()
	assert.Contains(t, v.Message, "untolerated taint {nvidia.com/gpu: }, 3 Insufficient")
	assert.Contains(t, v.Fix, "tolerate")
}
