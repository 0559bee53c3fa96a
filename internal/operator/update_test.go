package operator_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

func TestUpdates(t *testing.T) {
	e := start(t)
	t.Run("from the release", e.anUpgradeFromTheReleaseRestartsNothing)
	t.Run("another probe", e.anotherProbeRestartsNothing)
}

// templates returns the Pod templates of the operator's workloads, by name.
func (e env) templates(t *testing.T) map[string]corev1.PodTemplateSpec {
	var deployments appsv1.DeploymentList
	var sets appsv1.DaemonSetList
	ours := client.MatchingLabels{render.LabelManagedBy: render.Manager}
	require.NoError(t, e.List(t.Context(), &deployments, ours))
	require.NoError(t, e.List(t.Context(), &sets, ours))
	all := map[string]corev1.PodTemplateSpec{}
	for _, d := range deployments.Items {
		all[d.Name] = d.Spec.Template
	}
	for _, s := range sets.Items {
		all[s.Name] = s.Spec.Template
	}
	return all
}

func (e env) assertUnchanged(t *testing.T, before map[string]corev1.PodTemplateSpec, names ...string) {
	t.Helper()
	now := e.templates(t)
	for _, name := range names {
		require.Contains(t, before, name)
		assert.Equal(t, before[name], now[name], name)
	}
}

// agree does what the condition UpToDate says.
func (e env) agree(t *testing.T, owner client.Object, upToDate metav1.Condition) {
	t.Helper()
	given := regexp.MustCompile(`kubectl annotate .* (fabric-dra.io/update-to)=(\w+)$`).FindStringSubmatch(upToDate.Message)
	require.NotNil(t, given, upToDate.Message)
	e.patch(t, owner, types.MergePatchType, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, given[1], given[2]))
}

func documents(t *testing.T, file string) []string {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return strings.Split(strings.TrimPrefix(string(data), "---\n"), "\n---\n")
}

// playTheRelease stores what the released operator did for testdata/released-specs.yaml.
func (e env) playTheRelease(t *testing.T) (*v1alpha1.KVCacheBackend, *v1alpha1.ModelDeployment) {
	for _, document := range documents(t, "testdata/released-specs.yaml") {
		e.mustApply(t, "default", document)
	}
	backend := await[v1alpha1.KVCacheBackend](t, e, "", "old")
	md := await[v1alpha1.ModelDeployment](t, e, "default", "old")
	for _, document := range documents(t, "testdata/released-objects.yaml") {
		object := parse(t, "default", document)
		owner := client.Object(md)
		if object.GetLabels()[v1alpha1.LabelBackend] != "" {
			owner = backend
			object.SetNamespace(system)
		}
		require.NoError(t, controllerutil.SetControllerReference(owner, object, e.Scheme()))
		encoded, err := json.Marshal(object)
		require.NoError(t, err)
		object.SetAnnotations(map[string]string{"fabric-dra.io/rendered": fmt.Sprintf("%.8x", sha256.Sum256(encoded))})
		require.NoError(t, e.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner(render.Manager)))
	}
	accepted := []metav1.Condition{{
		Type: v1alpha1.ConditionAccepted, Status: metav1.ConditionTrue, Reason: "Applied", ObservedGeneration: 1, LastTransitionTime: metav1.Now(),
	}}
	store := v1alpha1.RemoteStore{Address: "kvcache-old.fabric.svc:50051", Transport: v1alpha1.Transport{Protocol: "RDMA", DeviceClassName: "node-rdma.fabric-dra.io"}}
	backend.Status = v1alpha1.KVCacheBackendStatus{LeaderAddress: store.Address, Transport: store.Transport, Conditions: accepted}
	md.Status = v1alpha1.ModelDeploymentStatus{Binding: &v1alpha1.Binding{Backend: "old", RemoteStore: store, ObservedGeneration: 1}, Conditions: accepted}
	require.NoError(t, e.Status().Update(t.Context(), backend))
	require.NoError(t, e.Status().Update(t.Context(), md))
	return backend, md
}

func (e env) anUpgradeFromTheReleaseRestartsNothing(t *testing.T) {
	backend, md := e.playTheRelease(t)
	before := e.templates(t)
	all := []string{"kvcache-old", "kvcache-old-all-rdma", "old-prefill", "old-decode", "old-router"}
	e.runOperator(t)
	members := e.awaitBackend(t, "old", v1alpha1.ConditionUpToDate, "UpdateAvailable")
	assert.Regexp(t, `^kvcache-old-all-rdma would get the probe probe:1; to replace`, members.Message, "the leader is as it would be")
	assert.Contains(t, e.awaitModel(t, "default", "old", v1alpha1.ConditionUpToDate, "UnsafeSharing").Message, "may answer wrongly")
	e.assertUnchanged(t, before, all...)

	// These engines wait for the admin port whenever they start.
	e.awaitBackend(t, "old", v1alpha1.ConditionNetworkPolicyReady, "AdminPortOpen")
	prefill := peer{namespace: "default", labels: before["old-prefill"].Labels}
	assert.True(t, e.reaches(t, prefill, "old", 9003))
	assert.False(t, e.reaches(t, peer{namespace: "default"}, "old", 9003))

	e.patch(t, md, types.JSONPatchType, `[{"op": "replace", "path": "/spec/roles/0/replicas", "value": 4}]`)
	engines := e.awaitModel(t, "default", "old", v1alpha1.ConditionUpToDate, "UnsafeSharing")
	assert.EqualValues(t, 4, *await[appsv1.Deployment](t, e, "default", "old-prefill").Spec.Replicas)
	e.assertUnchanged(t, before, all...)
	e.claimOf(t, "default", before["old-prefill"].Spec)

	old := e.startPod(t, "default", "old", before["old-prefill"], "")
	e.agree(t, md, engines)
	await(t, e, "default", "old-prefill", func(t *assert.CollectT, d *appsv1.Deployment) {
		assert.NotEmpty(t, d.Spec.Template.Labels[v1alpha1.LabelCachePrefix])
	})
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Contains(collect, e.awaitModel(t, "default", "old", v1alpha1.ConditionUpToDate, "UnsafeSharing").Message, "being replaced")
	}, patience, tick)
	require.NoError(t, e.Delete(t.Context(), old))
	e.awaitModel(t, "default", "old", v1alpha1.ConditionUpToDate, "UpToDate")
	e.awaitBackend(t, "old", v1alpha1.ConditionNetworkPolicyReady, "Applied")
	assert.False(t, e.reaches(t, prefill, "old", 9003))
	e.assertUnchanged(t, before, "kvcache-old", "kvcache-old-all-rdma")

	e.agree(t, backend, members)
	e.awaitBackend(t, "old", v1alpha1.ConditionUpToDate, "UpToDate")
	pod := e.templates(t)["kvcache-old-all-rdma"].Spec
	assert.Equal(t, "probe:1", pod.InitContainers[0].Image)
	assert.Nil(t, pod.SecurityContext.SeccompProfile, "what the update drops is gone")
	e.assertUnchanged(t, before, "kvcache-old")
}

func (e env) anotherProbeRestartsNothing(t *testing.T) {
	ns := e.namespace(t)
	document := func(a, b string) string {
		return deploymentDoc("chat", "kvCache: {backendRef: {name: rdma}}", "{name: a, "+asks+", "+a+"}", "{name: b, "+asks+", "+b+"}", "{name: c, "+asks+"}")
	}
	probeOf := func(name string) string { return e.templates(t)[name].Spec.InitContainers[0].Image }
	stop := e.runOperator(t)
	e.mustApply(t, ns, document("", ""))
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionUpToDate, "UpToDate")
	before := e.templates(t)
	stop()

	e.probe = "probe:2"
	stop = e.runOperator(t)
	e.awaitBackend(t, "rdma", v1alpha1.ConditionUpToDate, "UpdateAvailable")
	e.awaitBackend(t, "tcp", v1alpha1.ConditionUpToDate, "UpToDate")
	assert.Contains(t, e.awaitModel(t, ns, "chat", v1alpha1.ConditionUpToDate, "UpdateAvailable").Message, "chat-a would get the probe probe:2")
	e.assertUnchanged(t, before, "kvcache-rdma", "kvcache-rdma-all-rdma", "chat-a", "chat-b", "chat-c")

	// A role that its owner changes rolls anyway, and so does one that was edited behind the operator's back.
	e.mustApply(t, ns, document("replicas: 2", "args: [--other]"))
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionUpToDate, "UpdateAvailable")
	assert.Equal(t, "probe:2", probeOf("chat-b"))
	e.patch(t, await[appsv1.Deployment](t, e, ns, "chat-c"), types.MergePatchType, `{"spec": {"template": {"spec": {"hostPID": true}}}}`)
	await(t, e, ns, "chat-c", func(t *assert.CollectT, d *appsv1.Deployment) { assert.False(t, d.Spec.Template.Spec.HostPID) })
	e.patch(t, await[appsv1.Deployment](t, e, ns, "chat-a"), types.MergePatchType, `{"spec": {"minReadySeconds": 9}}`)
	await(t, e, ns, "chat-a", func(t *assert.CollectT, d *appsv1.Deployment) { assert.Zero(t, d.Spec.MinReadySeconds) })
	e.assertUnchanged(t, before, "chat-a")

	e.agree(t, await[v1alpha1.ModelDeployment](t, e, ns, "chat"), e.awaitModel(t, ns, "chat", v1alpha1.ConditionUpToDate, "UpdateAvailable"))
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionUpToDate, "UpToDate")
	assert.Equal(t, "probe:2", probeOf("chat-a"))
	stop()

	// The annotation agreed to that update, and not to the next.
	e.probe = "probe:3"
	e.runOperator(t)
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionUpToDate, "UpdateAvailable")
	assert.Equal(t, "probe:2", probeOf("chat-a"))
}
