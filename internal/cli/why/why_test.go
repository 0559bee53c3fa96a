package why

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/clustertest"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value), text)
	return value
}

const claiming = "resourceClaims: [{name: c, resourceClaimName: c}], containers: [{name: main, resources: {claims: [{name: c}]}}]"

func probed(reason string) string {
	return `containerStatuses: [{name: main, state: {terminated: {message: '{"kind": "ProbeReport", "reason": "` + reason + `"}'}}}]`
}

func TestVerdictsOnAScheduledPod(t *testing.T) {
	const (
		ready = "phase: Running, conditions: [{type: Ready, status: 'True'}]"
		mount = "volumes: [{name: v, hostPath: {path: /dev/infiniband/}}], containers: [{name: main, volumeMounts: [{name: v, mountPath: /x}], "
	)
	for _, c := range []struct {
		spec, status, inUse string
		gpuOnly             bool
		want                diagnose.Reason
	}{
		{claiming, ready, "True", false, diagnose.AllWell},
		{claiming, ready, "False", false, diagnose.Unused},
		{claiming, ready, "Unknown", false, diagnose.Unproven},
		{claiming, "phase: Running", "False", false, diagnose.Waiting},
		{claiming, ready, "True", true, diagnose.NoClaim},
		{claiming, "phase: Succeeded", "True", false, diagnose.Unproven},
		{claiming, "phase: Succeeded, " + probed("NoProvider"), "", false, diagnose.NoProvider},
		{claiming, "phase: Succeeded, " + probed("Fake"), "", false, diagnose.Fake},
		{claiming, "phase: Failed, " + probed("NoGID"), "", false, "NoGID"},
		{claiming, "phase: Failed, containerStatuses: [{name: main, state: {terminated: {exitCode: 1}}}]", "", true, diagnose.NotRunning},
		{"containers: [{name: main}]", "phase: Failed, reason: Evicted", "", true, diagnose.NoClaim},
		{claiming, "phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ErrImagePull, message: gone}}}]", "Unknown", false, diagnose.NotRunning},
		{claiming, "phase: Pending, containerStatuses: [{name: main, state: {waiting: {message: '[fabric-dra.io/GrantRefused] it needs NRI'}}}]", "Unknown", false, diagnose.PrepareFailed},
		{"resourceClaims: [{name: c, resourceClaimName: c}], initContainers: [{name: probe, resources: {claims: [{name: c}]}}], containers: [{name: main}]", ready, "False", false, diagnose.ClaimNotNamed},
		{"resourceClaims: [{name: c, resourceClaimName: c}], containers: [{name: main, resources: {claims: [{name: c, request: gpu}]}}]", ready, "False", false, diagnose.ClaimNotNamed},
		{"resourceClaims: [{name: c, resourceClaimName: c}], containers: [{name: main, resources: {claims: [{name: c, request: fabric}]}}]", ready, "True", false, diagnose.AllWell},
		{claiming, "phase: Running, containerStatuses: [{name: main, state: {terminated: {exitCode: 1}}}]", "False", false, diagnose.NotRunning},
		{"resourceClaims: [{name: d, resourceClaimName: d}], containers: [{name: main, resources: {claims: [{name: d}]}}]", "phase: Pending", "", false, diagnose.ClaimMissing},
		{mount + "}]", ready, "", true, diagnose.MountedNotClaimed},
		{mount + "resources: {claims: [{name: c}]}}], resourceClaims: [{name: c, resourceClaimName: c}]", ready, "", true, diagnose.MountedNotClaimed},
		{mount + "resources: {claims: [{name: c}]}}], resourceClaims: [{name: c, resourceClaimName: c}]", ready, "True", false, diagnose.AllWell},
		{mount + "securityContext: {privileged: true}}]", ready, "", true, diagnose.Unmanaged},
	} {
		claim := clustertest.Held("c", "node-0", "pci-0")
		claim.Status.Devices = []resourceapi.AllocatedDeviceStatus{{Driver: "fabric-dra.io", Conditions: []metav1.Condition{{Type: "InUse", Status: metav1.ConditionStatus(c.inUse)}}}}
		if c.gpuOnly {
			cluster.Results(&claim)[0].Driver = clustertest.GPUs
		}
		p := diagnose.Pod{Pod: parse[corev1.Pod](t, "{spec: {nodeName: node-0, "+c.spec+"}, status: {"+c.status+"}}"), Claims: map[string]*resourceapi.ResourceClaim{"c": &claim}}
		v := Judge(p, cluster.State{})
		assert.Equal(t, c.want, v.Reason, "%+v: %+v", c, v)
		if c.want == diagnose.AllWell {
			claim.Status.ReservedFor = append(claim.Status.ReservedFor, claim.Status.ReservedFor[0])
			assert.Equal(t, diagnose.Unproven, Judge(p, cluster.State{}).Reason, "the objects may be another Pod's")
		}
	}
}

func TestAnOwnerHasItsWorstPodsVerdict(t *testing.T) {
	accepted := metav1.Condition{Type: "Accepted", Status: metav1.ConditionTrue, ObservedGeneration: 2}
	changed := metav1.Condition{Type: "FabricReady", Status: metav1.ConditionFalse, Reason: "BackendChanged"}
	well := diagnose.Verdict{Reason: diagnose.AllWell}
	for want, owner := range map[diagnose.Reason]Owner{
		diagnose.Waiting:  {Generation: 3, Conditions: []metav1.Condition{accepted}, Pods: []diagnose.Verdict{well}},
		diagnose.AllWell:  {Generation: 2, Conditions: []metav1.Condition{accepted}, Pods: []diagnose.Verdict{well, well}},
		diagnose.Unused:   {Generation: 2, Conditions: []metav1.Condition{accepted}, Pods: []diagnose.Verdict{well, {Reason: diagnose.Waiting}, {Reason: diagnose.Unused}}},
		diagnose.Fake:     {Generation: 2, Conditions: []metav1.Condition{accepted}, Pods: []diagnose.Verdict{well, {Reason: diagnose.Fake}}},
		diagnose.Unproven: {Generation: 2, Conditions: []metav1.Condition{accepted}},
		"BackendChanged":  {Generation: 2, Conditions: []metav1.Condition{accepted, changed}, Pods: []diagnose.Verdict{well}},
	} {
		assert.Equal(t, want, owner.Judge().Reason)
	}
}

func TestAnOwnersAsidesAreToldAndNeverTheCause(t *testing.T) {
	owner := Owner{Pods: []diagnose.Verdict{{Reason: diagnose.AllWell}}, Conditions: []metav1.Condition{
		{Type: "Accepted", Status: metav1.ConditionTrue},
		{Type: "UpToDate", Status: metav1.ConditionFalse, Reason: "Old", Message: "a newer probe"},
		{Type: "NetworkPolicyReady", Status: metav1.ConditionFalse, Reason: "Open", Message: "a port is open"},
	}}
	for _, want := range []diagnose.Reason{diagnose.AllWell, diagnose.Waiting, diagnose.NotRunning} {
		owner.Pods[0].Reason = want
		v := owner.Judge()
		assert.Equal(t, want, v.Reason)
		assert.Subset(t, v.Evidence, []string{"UpToDate=False: a newer probe", "NetworkPolicyReady=False: a port is open"})
	}
}

func TestAResourceThatNoNodeOffersIsTheFabricsFault(t *testing.T) {
	for lacking, want := range map[string]diagnose.Cause{"rdma/ib": diagnose.Fabric, "cpu": diagnose.Other} {
		v := Judge(diagnose.Pod{Pod: parse[corev1.Pod](t, fmt.Sprintf(`{spec: {containers: [{resources: {limits: {rdma/ib: 1}}}]},
			status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: 1 Insufficient %s}]}}`, lacking))}, cluster.State{})
		assert.Equal(t, diagnose.Unschedulable, v.Reason)
		assert.Equal(t, want, v.Cause)
	}
}

func TestAnOwnerThatIsNotReadyIsNeverWell(t *testing.T) {
	judge := func(fabric, ready string) diagnose.Reason {
		return Owner{Pods: []diagnose.Verdict{{Reason: diagnose.AllWell}}, Conditions: []metav1.Condition{
			{Type: "Accepted", Status: metav1.ConditionTrue},
			{Type: "FabricReady", Status: metav1.ConditionTrue, Reason: fabric},
			{Type: "Ready", Status: metav1.ConditionFalse, Reason: ready},
		}}.Judge().Reason
	}
	assert.Equal(t, diagnose.Waiting, judge("Proven", "Waiting"))
	assert.Equal(t, diagnose.PodsRefused, judge("NotRequested", "PodsRefused"))
	assert.Equal(t, diagnose.NoClaim, judge("NotRequested", "Waiting"))
}

func TestVerdictsOnAPodWithAnExtendedResource(t *testing.T) {
	const (
		running = "phase: Running"
		waiting = "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: 1 Insufficient example.com/x}]"
		refused = "phase: Failed, reason: UnexpectedAdmissionError, message: no healthy devices present for example.com/x"
	)
	has := func(id string) string {
		return running + ", containerStatuses: [{name: main, allocatedResourcesStatus: [{name: example.com/x, resources: [{resourceID: " + id + "}]}]}]"
	}
	for name, c := range map[string]struct {
		status  string
		healthy int64
		want    diagnose.Reason
		said    string
	}{
		"all up":               {running, 8, diagnose.Unproven, "holds example.com/x, which the driver serves"},
		"all units down":       {running, 0, diagnose.PortDown, "mlx5_1 is down"},
		"some unit down":       {running, 7, diagnose.Unproven, "mlx5_1 is down, and the Pod may have it"},
		"its own unit down":    {has("mlx5_1"), 7, diagnose.PortDown, "mlx5_1 is down"},
		"another's unit down":  {has("mlx5_0"), 7, diagnose.Unproven, "holds example.com/x"},
		"waiting for a link":   {waiting, 0, diagnose.PortDown, "no port is active on mlx5_1"},
		"waiting for a holder": {waiting, 8, diagnose.Unschedulable, "shows who holds example.com/x"},
		"refused":              {refused, 8, diagnose.NotRunning, "make a new one"},
	} {
		state := clustertest.New(1, 2)
		clustertest.Serve(state, 0, "example.com/x", c.healthy)
		if c.healthy < 8 {
			clustertest.TakeDown(state, 0, 1)
		}
		pod := parse[corev1.Pod](t, "{spec: {containers: [{name: main, resources: {limits: {example.com/x: 2}}}]}, status: {"+c.status+"}}")
		if c.status != waiting {
			pod.Spec.NodeName = "node-0"
		}
		v := Judge(diagnose.Pod{Pod: pod}, state)
		assert.Equal(t, c.want, v.Reason, name)
		assert.Contains(t, fmt.Sprint(v), c.said, name)
		assert.Equal(t, c.want.Faulty(), v.Cause == diagnose.Fabric, name)
	}
}
