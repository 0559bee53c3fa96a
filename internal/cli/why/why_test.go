package why

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/cluster/clustertest"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value), text)
	return value
}

const (
	claiming = "resourceClaims: [{name: c, resourceClaimName: c}], containers: [{name: main, resources: {claims: [{name: c}]}}]"
	refused  = "status: {conditions: [{type: PodScheduled, status: 'False', message: no room}]}"
)

func TestWhyAClaimIsNotAllocated(t *testing.T) {
	// On node-0 an adapter is down, on node-1 one is held and the group is full, and node-2 has a taint.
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
	group, gpu := exactly("r", "node-rdma.fabric-dra.io", ""), exactly("gpu", clustertest.GPUs, "")
	for _, c := range []struct {
		pod, requests, constraints string
		reason                     Reason
		says                       string
	}{
		{"", exactly("r", "rdma.fabric-dra.io", ""), "", Unschedulable, "not the cause.*no room"},
		{"tolerations: [{operator: Exists}]", group, "", Unschedulable, "not the cause"},
		{"", group, "", AllTaken, "node-1.*default/a, default/b"},
		{"nodeSelector: {kubernetes.io/hostname: node-0}", group, "", PortDown, "node-0, no port is active on mlx5_1"},
		{"nodeSelector: {kubernetes.io/hostname: node-1}", selecting(`ibdev == "mlx5_0"`), "", AllTaken, "mlx5_0: default/first"},
		{"nodeName: node-1", group, "", Unschedulable, "skips the scheduler"},
		{"", exactly("r", "nope", ""), "", NoSuchClass, "DeviceClass nope.*node-rdma.fabric-dra.io"},
		{"", exactly("r", "efa.fabric-dra.io", ""), "", NoDeviceMatches, "class efa.fabric-dra.io.*2 of 3 nodes"},
		{"", selecting("rateGbps > 400"), "", NoDeviceMatches, `selectors\[1\].*none of the 4 devices`},
		{"", selecting("nonsense"), "", NoDeviceMatches, "no such key: nonsense"},
		{"", "{name: r, exactly: {deviceClassName: rdma.fabric-dra.io, allocationMode: ExactCount, count: 3}}", "", NoDeviceMatches, "asks for 3.*more than 2"},
		{"", gpu + "," + exactly("gpu2", clustertest.GPUs, ""), "", NoDeviceMatches, "all of them at once"},
		{"", gpu + "," + exactly("r", "rdma.fabric-dra.io", ""), "{matchAttribute: resource.kubernetes.io/pcieRoot}, {matchAttribute: resource.kubernetes.io/numaNode}",
			NoDeviceMatches, `constraints\[1\].*numaNode`},
	} {
		p := Pod{
			Pod:       parse[corev1.Pod](t, "{spec: {"+claiming+", "+c.pod+"}, "+refused+"}"),
			Claims:    map[string]*resourceapi.ResourceClaim{"c": parse[resourceapi.ResourceClaim](t, "spec: {devices: {requests: ["+c.requests+"], constraints: ["+c.constraints+"]}}")},
			Scheduler: func() (*Scheduler, error) { return NewScheduler(t.Context(), state) },
		}
		v := p.Judge(t.Context())
		assert.Equal(t, c.reason, v.Reason, "%+v", v)
		assert.Regexp(t, c.says, fmt.Sprint(v))

		p.Scheduler = func() (*Scheduler, error) { return nil, errors.New("forbidden") }
		assert.Equal(t, Unschedulable, p.Judge(t.Context()).Reason, "a tenant who may not read the cluster")
	}
}

func TestAnExtendedResourceIsExplainedAsItsClass(t *testing.T) {
	state := clustertest.New(1, 2)
	state.Classes[4].Spec.ExtendedResourceName = new("rdma/ib")
	clustertest.TakeDown(state, 0, 0)
	p := Pod{
		Pod:       parse[corev1.Pod](t, "{spec: {containers: [{name: main, resources: {limits: {rdma/ib: 1}}}]}, "+refused+"}"),
		Scheduler: func() (*Scheduler, error) { return NewScheduler(t.Context(), state) },
	}
	assert.Equal(t, PortDown, p.Judge(t.Context()).Reason)
}

func TestVerdictsOnAScheduledPod(t *testing.T) {
	const (
		ready = "phase: Running, conditions: [{type: Ready, status: 'True'}]"
		mount = "volumes: [{name: v, hostPath: {path: /dev/infiniband/}}], containers: [{name: main, volumeMounts: [{name: v, mountPath: /x}], "
	)
	for _, c := range []struct {
		spec, status, inUse string
		gpuOnly             bool
		want                Reason
	}{
		{claiming, ready, "True", false, AllWell},
		{claiming, ready, "False", false, Unused},
		{claiming, ready, "Unknown", false, Unproven},
		{claiming, "phase: Running", "False", false, Waiting},
		{claiming, ready, "True", true, NoClaim},
		{claiming, "phase: Succeeded", "True", false, Unproven},
		{claiming, "phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ErrImagePull, message: gone}}}]", "Unknown", false, NotRunning},
		{claiming, "phase: Pending, containerStatuses: [{name: main, state: {waiting: {message: 'fabric-dra: it needs NRI'}}}]", "Unknown", false, PrepareFailed},
		{"resourceClaims: [{name: c, resourceClaimName: c}], initContainers: [{name: probe, resources: {claims: [{name: c}]}}], containers: [{name: main}]", ready, "False", false, ClaimNotNamed},
		{"resourceClaims: [{name: c, resourceClaimName: c}], containers: [{name: main, resources: {claims: [{name: c, request: gpu}]}}]", ready, "False", false, ClaimNotNamed},
		{"resourceClaims: [{name: c, resourceClaimName: c}], containers: [{name: main, resources: {claims: [{name: c, request: fabric}]}}]", ready, "True", false, AllWell},
		{claiming, "phase: Running, containerStatuses: [{name: main, state: {terminated: {exitCode: 1}}}]", "False", false, NotRunning},
		{"resourceClaims: [{name: d, resourceClaimName: d}], containers: [{name: main, resources: {claims: [{name: d}]}}]", "phase: Pending", "", false, ClaimMissing},
		{mount + "}]", ready, "", true, MountedNotClaimed},
		{mount + "resources: {claims: [{name: c}]}}], resourceClaims: [{name: c, resourceClaimName: c}]", ready, "", true, MountedNotClaimed},
		{mount + "resources: {claims: [{name: c}]}}], resourceClaims: [{name: c, resourceClaimName: c}]", ready, "True", false, AllWell},
		{mount + "securityContext: {privileged: true}}]", ready, "", true, Unmanaged},
	} {
		claim := clustertest.Held("c", "node-0", "pci-0")
		claim.Status.Devices = []resourceapi.AllocatedDeviceStatus{{Driver: "fabric-dra.io", Conditions: []metav1.Condition{{Type: "InUse", Status: metav1.ConditionStatus(c.inUse)}}}}
		if c.gpuOnly {
			cluster.Results(&claim)[0].Driver = clustertest.GPUs
		}
		p := Pod{Pod: parse[corev1.Pod](t, "{spec: {nodeName: node-0, "+c.spec+"}, status: {"+c.status+"}}"), Claims: map[string]*resourceapi.ResourceClaim{"c": &claim}}
		v := p.Judge(t.Context())
		assert.Equal(t, c.want, v.Reason, "%+v: %+v", c, v)
		if c.want == AllWell {
			claim.Status.ReservedFor = append(claim.Status.ReservedFor, claim.Status.ReservedFor[0])
			assert.Equal(t, Unproven, p.Judge(t.Context()).Reason, "the objects may be another Pod's")
		}
	}
}

func TestAnOwnerHasItsWorstPodsVerdict(t *testing.T) {
	accepted := metav1.Condition{Type: "Accepted", Status: metav1.ConditionTrue, ObservedGeneration: 2}
	changed := metav1.Condition{Type: "FabricReady", Status: metav1.ConditionFalse, Reason: "BackendChanged"}
	well := Verdict{Reason: AllWell}
	for want, owner := range map[Reason]Owner{
		Waiting:          {Generation: 3, Conditions: []metav1.Condition{accepted}, Pods: []Verdict{well}},
		AllWell:          {Generation: 2, Conditions: []metav1.Condition{accepted}, Pods: []Verdict{well, well}},
		Unused:           {Generation: 2, Conditions: []metav1.Condition{accepted}, Pods: []Verdict{well, {Reason: Waiting}, {Reason: Unused}}},
		Fake:             {Generation: 2, Conditions: []metav1.Condition{accepted}, Pods: []Verdict{well, {Reason: Fake}}},
		Unproven:         {Generation: 2, Conditions: []metav1.Condition{accepted}},
		"BackendChanged": {Generation: 2, Conditions: []metav1.Condition{accepted, changed}, Pods: []Verdict{well}},
	} {
		assert.Equal(t, want, owner.Judge().Reason)
	}
}
