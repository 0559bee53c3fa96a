package operator_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const open = "allowedNamespaces: {matchLabels: {team: a}}"

func (e env) awaitEvent(t *testing.T, namespace, reason string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		var events corev1.EventList
		require.NoError(collect, e.List(t.Context(), &events, client.InNamespace(namespace), client.MatchingFields{"reason": reason}))
		assert.NotEmpty(collect, events.Items)
	}, patience, tick)
}

func (e env) aBackendNeverRollsEngines(t *testing.T) {
	const bound = "kvCache: {backendRef: {name: moving}}"
	ns := e.namespace(t)
	e.mustApply(t, "", backendDoc("moving", "TCP", open))
	e.mustApply(t, ns, deploymentDoc("chat", bound, "{name: a}"))
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionFabricReady, "NotRequested")
	onTCP := await[appsv1.DaemonSet](t, e, system, "kvcache-moving-all-tcp")
	generation := func() int64 { return await[appsv1.Deployment](t, e, ns, "chat-a").Generation }

	e.mustApply(t, "", backendDoc("moving", "RDMA", open))
	assert.Equal(t, metav1.ConditionFalse, e.awaitModel(t, ns, "chat", v1alpha1.ConditionFabricReady, "FabricMismatch").Status)
	e.awaitEvent(t, ns, "FabricMismatch")
	assert.EqualValues(t, 1, generation())
	e.awaitGone(t, onTCP)

	e.mustApply(t, ns, deploymentDoc("chat", bound, "{name: a, "+asks+"}"))
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionFabricReady, "Waiting")
	assert.EqualValues(t, 2, generation())

	// This spec would be valid on EFA too, and still its Pods stay until their owner agrees.
	e.mustApply(t, "", backendDoc("moving", "EFA", open))
	assert.Contains(t, e.awaitModel(t, ns, "chat", v1alpha1.ConditionFabricReady, "BackendChanged").Message, "fabric-dra.io/backend-generation=3")
	assert.EqualValues(t, 2, generation())
	e.patch(t, await[v1alpha1.ModelDeployment](t, e, ns, "chat"), types.MergePatchType, `{"metadata": {"annotations": {"fabric-dra.io/backend-generation": "3"}}}`)
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionFabricReady, "Waiting")
	assert.Equal(t, []string{"node-efa x1"}, classesOf(e.claimOf(t, ns, e.engines(t, ns, "chat-a").Spec)))

	e.patch(t, await[corev1.Namespace](t, e, "", ns), types.MergePatchType, `{"metadata": {"labels": {"team": "b"}}}`)
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionFabricReady, "NamespaceNotAllowed")
	assert.EqualValues(t, 3, generation())
}

func (e env) deploymentsBindToWhatRuns(t *testing.T) {
	ns := e.namespace(t)
	e.mustApply(t, "", backendDoc("typo", "TCP", open))
	e.awaitBackend(t, "typo", v1alpha1.ConditionAccepted, "Applied")
	e.mustApply(t, "", backendDoc("typo", "RDMA", open+", leader: {podTemplate: {spek: {}}}"))
	e.awaitBackend(t, "typo", v1alpha1.ConditionAccepted, "InvalidSpec")
	e.mustApply(t, ns, deploymentDoc("chat", "kvCache: {backendRef: {name: typo}}", "{name: a, "+asks+"}"))
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionAccepted, "FabricMismatch")
	e.mustApply(t, "", backendDoc("typo", "RDMA", open))
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionAccepted, "Applied")
}

func (e env) aBadUpdateDoesNotEatTheStore(t *testing.T) {
	const name = "kvcache-rolling-all-tcp"
	strand := func(pod string, unserved int) {
		stranded := e.startPod(t, system, pod, await[appsv1.DaemonSet](t, e, system, name).Spec.Template, "")
		stranded.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "Insufficient memory"}}
		require.NoError(t, e.Status().Update(t.Context(), stranded))
		await(t, e, "", "rolling", func(t *assert.CollectT, b *v1alpha1.KVCacheBackend) { assert.Len(t, b.Status.UnservedNodes, unserved) })
	}
	mayBeUnavailable := func() int {
		return await[appsv1.DaemonSet](t, e, system, name).Spec.UpdateStrategy.RollingUpdate.MaxUnavailable.IntValue()
	}
	e.mustApply(t, "", backendDoc("rolling", "TCP", ""))
	set := await[appsv1.DaemonSet](t, e, system, name)
	set.Status = appsv1.DaemonSetStatus{ObservedGeneration: set.Generation, DesiredNumberScheduled: 5, UpdatedNumberScheduled: 5}
	require.NoError(t, e.Status().Update(t.Context(), set))
	await(t, e, "", "rolling", func(t *assert.CollectT, b *v1alpha1.KVCacheBackend) { assert.EqualValues(t, 5, b.Status.WantedMembers) })
	strand("before", 1)
	assert.Equal(t, 2, mayBeUnavailable())

	e.mustApply(t, "", backendDoc("rolling", "TCP", "", "{name: all, capacity: 900Ti}"))
	e.awaitBackend(t, "rolling", v1alpha1.ConditionAccepted, "Applied")
	strand("during", 2)
	assert.Equal(t, 2, mayBeUnavailable())
}

func (e env) removedSettingsGo(t *testing.T) {
	ns := e.namespace(t)
	e.mustApply(t, ns, withPod("serviceAccountName: powerful"))
	assert.Equal(t, "powerful", e.engines(t, ns, "x-a").Spec.ServiceAccountName)
	e.mustApply(t, ns, withRole("strategy: {type: Recreate}"))
	e.awaitModel(t, ns, "x", v1alpha1.ConditionAccepted, "Applied")
	now := await[appsv1.Deployment](t, e, ns, "x-a").Spec
	assert.Equal(t, "default", now.Template.Spec.ServiceAccountName)
	assert.Equal(t, appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, now.Strategy)
}

func (e env) aLateBackendIsChecked(t *testing.T) {
	ns := e.namespace(t)
	e.mustApply(t, ns, deploymentDoc("deaf", "kvCache: {backendRef: {name: late}}", "{name: a}"))
	e.mustApply(t, ns, deploymentDoc("keen", "kvCache: {backendRef: {name: late}}", "{name: a, "+asks+"}"))
	e.awaitModel(t, ns, "deaf", v1alpha1.ConditionFabricReady, "NoSuchBackend")
	e.mustApply(t, "", backendDoc("late", "RDMA", open))
	e.awaitModel(t, ns, "keen", v1alpha1.ConditionAccepted, "Applied")
	e.awaitModel(t, ns, "deaf", v1alpha1.ConditionFabricReady, "FabricMismatch")
	var made appsv1.DeploymentList
	require.NoError(t, e.List(t.Context(), &made, client.InNamespace(ns)))
	require.Len(t, made.Items, 1)
	assert.Equal(t, "keen", metav1.GetControllerOf(&made.Items[0]).Name)
}

func (e env) deletionWaitsForTheBound(t *testing.T) {
	const bound = "kvCache: {backendRef: {name: leaving}}"
	ns := e.namespace(t)
	e.mustApply(t, "default", deploymentDoc("stranger", bound, "{name: a}"))
	e.mustApply(t, "", backendDoc("leaving", "TCP", open))
	e.mustApply(t, ns, deploymentDoc("chat", bound, "{name: a}"))
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionAccepted, "Applied")
	e.awaitModel(t, "default", "stranger", v1alpha1.ConditionAccepted, "NamespaceNotAllowed")
	e.awaitBackend(t, "leaving", v1alpha1.ConditionAccepted, "Applied")

	backend := await[v1alpha1.KVCacheBackend](t, e, "", "leaving")
	require.NoError(t, e.Delete(t.Context(), backend))
	assert.True(t, strings.HasSuffix(e.awaitBackend(t, "leaving", "Deletable", "StillBound").Message, ": "+ns+"/chat"))
	e.mustApply(t, ns, deploymentDoc("latecomer", bound, "{name: a}"))
	e.awaitModel(t, ns, "latecomer", v1alpha1.ConditionAccepted, "NoSuchBackend")

	e.mustApply(t, ns, deploymentDoc("chat", "", "{name: a}"))
	e.awaitGone(t, backend)
}

func (e env) driftIsRepaired(t *testing.T) {
	ns := e.namespace(t)
	e.mustApply(t, ns, withRole("replicas: 2"))
	right := await[appsv1.Deployment](t, e, ns, "x-a")
	for _, drift := range []string{
		`{"spec": {"replicas": 5}}`,
		`{"metadata": {"labels": null}}`,
		`{"spec": {"template": {"spec": {"initContainers": null}}}}`,
		`{"spec": {"template": {"spec": {"hostPID": true, "containers": [{"name": "engine", "env": [{"name": "MC_FORCE_TCP", "value": "1"}]}]}}}}`,
	} {
		e.patch(t, right.DeepCopy(), types.StrategicMergePatchType, drift)
		await(t, e, ns, "x-a", func(t *assert.CollectT, now *appsv1.Deployment) {
			assert.Equal(t, right.Spec, now.Spec, drift)
			assert.Equal(t, right.Labels, now.Labels)
		})
	}

	clients := await[corev1.Service](t, e, ns, "x")
	e.patch(t, clients.DeepCopy(), types.MergePatchType, `{"spec": {"type": "NodePort", "selector": {"a": "b"}}}`)
	await(t, e, ns, "x", func(t *assert.CollectT, now *corev1.Service) { assert.Equal(t, clients.Spec, now.Spec) })
	e.mustApply(t, "", backendDoc("fenced", "TCP", "networkPolicy: {}"))
	fence := await[networkingv1.NetworkPolicy](t, e, system, "kvcache-fenced")
	e.patch(t, fence.DeepCopy(), types.JSONPatchType, `[{"op": "add", "path": "/spec/ingress/-", "value": {}}]`)
	await(t, e, system, fence.Name, func(t *assert.CollectT, now *networkingv1.NetworkPolicy) { assert.Equal(t, fence.Spec, now.Spec) })

	restarted := right.DeepCopy()
	e.patch(t, restarted, types.StrategicMergePatchType, `{"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}}}`)
	service := await[corev1.Service](t, e, ns, "x")
	require.NoError(t, e.Delete(t.Context(), service))
	assert.NotEqual(t, service.UID, await[corev1.Service](t, e, ns, "x").UID)
	assert.Equal(t, restarted.Generation, await[appsv1.Deployment](t, e, ns, "x-a").Generation, "a restart is no drift")

	e.mustApply(t, ns, deploymentDoc("x", onRDMA, "{name: b, "+asks+"}"))
	e.awaitGone(t, right)
}

func (e env) anAutoscalerKeepsItsReplicas(t *testing.T) {
	ns := e.namespace(t)
	awaitRollout := func(arg string, replicas int32) *appsv1.Deployment {
		e.mustApply(t, ns, withRole("args: ["+arg+"]"))
		now := await(t, e, ns, "x-a", func(t *assert.CollectT, d *appsv1.Deployment) {
			assert.Contains(t, d.Spec.Template.Spec.Containers[0].Args, arg)
		})
		assert.Equal(t, replicas, *now.Spec.Replicas)
		return now
	}
	e.mustApply(t, ns, withRole("replicas: 3"))
	e.engines(t, ns, "x-a")
	e.patch(t, awaitRollout("--first", 3), types.MergePatchType, `{"spec": {"replicas": 7}}`)
	await(t, e, ns, "x", func(t *assert.CollectT, md *v1alpha1.ModelDeployment) {
		assert.Equal(t, []v1alpha1.RoleStatus{{Name: "a", Deployment: "x-a", Replicas: 7}}, md.Status.Roles)
	})
	e.patch(t, awaitRollout("--second", 7), types.MergePatchType, `{"spec": {"template": {"spec": {"hostPID": true}}}}`)
	await(t, e, ns, "x-a", func(t *assert.CollectT, d *appsv1.Deployment) { assert.False(t, d.Spec.Template.Spec.HostPID) })
	awaitRollout("--third", 7)
}

func (e env) startPod(t *testing.T, namespace, name string, template corev1.PodTemplateSpec, node string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: template.Labels}, Spec: template.Spec}
	pod.Spec.NodeName = node
	require.NoError(t, e.Create(t.Context(), pod))
	return pod
}

func (e env) anOldTemplateGoesWhenUnused(t *testing.T) {
	ns := e.namespace(t)
	e.mustApply(t, ns, withRole(""))
	template := e.engines(t, ns, "x-a")
	old := await[resourceapi.ResourceClaimTemplate](t, e, ns, *template.Spec.ResourceClaims[0].ResourceClaimTemplateName)
	pod := e.startPod(t, ns, "old", template, "")

	e.mustApply(t, ns, withRole("gpus: {count: 1, deviceClassName: gpu}"))
	e.awaitModel(t, ns, "x", v1alpha1.ConditionAccepted, "Applied")
	rolled := await[appsv1.Deployment](t, e, ns, "x-a")
	assert.Equal(t, []string{"gpu x1", "node-rdma x1"}, classesOf(e.claimOf(t, ns, rolled.Spec.Template.Spec)))
	rolled.Status = appsv1.DeploymentStatus{ObservedGeneration: rolled.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1}
	require.NoError(t, e.Status().Update(t.Context(), rolled))
	e.awaitModel(t, ns, "x", v1alpha1.ConditionReady, "Ready")
	require.NoError(t, e.Get(t.Context(), client.ObjectKeyFromObject(old), old), "a Pod still names it")

	require.NoError(t, e.Delete(t.Context(), pod))
	e.awaitGone(t, old)
}

func (e env) fabricReadyNamesTheCause(t *testing.T) {
	ns := e.namespace(t)
	e.mustApply(t, ns, withRole(""))
	pod := e.startPod(t, ns, "engine", e.engines(t, ns, "x-a"), "node-a")
	claimed := []corev1.PodResourceClaimStatus{{Name: "fabric", ResourceClaimName: new("claim")}}
	expect := func(status corev1.PodStatus, is metav1.ConditionStatus, reason, message string) {
		t.Helper()
		status.QOSClass, status.ResourceClaimStatuses = pod.Status.QOSClass, claimed
		pod.Status = status
		require.NoError(t, e.Status().Update(t.Context(), pod))
		await(t, e, ns, "x", func(t *assert.CollectT, md *v1alpha1.ModelDeployment) {
			c := requireReason(t, md, md.Status.Conditions, v1alpha1.ConditionFabricReady, reason)
			assert.Equal(t, is, c.Status)
			assert.Contains(t, c.Message, message)
		})
	}
	probed := func(exitCode int32, message string) corev1.PodStatus {
		return corev1.PodStatus{Phase: corev1.PodRunning, InitContainerStatuses: []corev1.ContainerStatus{
			{Name: "fabric-probe", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: exitCode, Message: message}}},
		}}
	}
	report := func(reason v1alpha1.ProbeReason) string {
		data, err := json.Marshal(v1alpha1.ProbeReport{
			TypeMeta: metav1.TypeMeta{Kind: v1alpha1.KindProbeReport},
			Usable:   reason == v1alpha1.ReasonUsable, Reason: reason, Message: "mlx5_0: details",
		})
		require.NoError(t, err)
		return string(data)
	}

	claim := &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "claim", Labels: await[resourceapi.ResourceClaimTemplate](t, e, ns, *pod.Spec.ResourceClaims[0].ResourceClaimTemplateName).Spec.Labels},
	}
	claim.Spec.Devices = e.claimOf(t, ns, pod.Spec)
	require.NoError(t, e.Create(t.Context(), claim))
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
		Results: []resourceapi.DeviceRequestAllocationResult{{Request: "fabric", Driver: v1alpha1.DriverName, Pool: "node-a", Device: "a"}},
	}}
	require.NoError(t, e.Status().Update(t.Context(), claim))
	expect(probed(0, ""), metav1.ConditionUnknown, "Waiting", "0 of 1")
	require.NoError(t, e.Create(t.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "refused"}, InvolvedObject: corev1.ObjectReference{Namespace: ns, UID: pod.UID},
		Type: corev1.EventTypeWarning, Reason: "FailedPrepareDynamicResources", Message: "prepare claim: too much",
	}))
	expect(corev1.PodStatus{}, metav1.ConditionFalse, "GrantRefused", "prepare claim: too much")
	for _, reason := range []v1alpha1.ProbeReason{v1alpha1.ReasonPortDown, v1alpha1.ReasonNoGID, v1alpha1.ReasonMemlockTooLow} {
		expect(probed(1, report(reason)), metav1.ConditionFalse, string(reason), "on node node-a: mlx5_0: details")
	}
	expect(probed(0, report(v1alpha1.ReasonNoProvider)), metav1.ConditionUnknown, "NoProvider", "on node node-a: mlx5_0: details")
	expect(probed(137, "{"), metav1.ConditionFalse, "ProbeFailed", "status 137")
	expect(probed(0, report(v1alpha1.ReasonUsable)), metav1.ConditionTrue, "Proven", "1 of 1")
}
