package helm

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/hack/tools"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

func dryRun() metav1.CreateOptions { return metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}} }

// awaitRefusal allows for a new policy taking a moment to apply.
func awaitRefusal(t *testing.T, message string, try func() error) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.ErrorContains(t, try(), message) }, time.Minute, 100*time.Millisecond)
}

func TestPolicies(t *testing.T) {
	server := apiserver.Start(t, "")
	_, err := helm(t, example(t)+"admission: {managementClasses: [own.example.com]}", "install", "release", "--create-namespace", "--kubeconfig", server.Kubeconfig)
	require.NoError(t, err)
	t.Run("slices", func(t *testing.T) { aDriverWritesOnlyItsOwnSlices(t, server) })
	t.Run("claims", func(t *testing.T) { aDriverWritesOnlyItsOwnDevicesStatus(t, server) })
	t.Run("management", func(t *testing.T) { managementClassesNeedTheLabel(t, server) })
	t.Run("capacity", func(t *testing.T) { onlyFakeModePatchesItsOwnNode(t, server) })
	t.Run("the operator", func(t *testing.T) { theOperatorPatchesOneConditionAndItsOwnPods(t, server) })
	t.Run("extended resources", func(t *testing.T) { podsThatAskForAResource(t, server) })
}

func driverOn(server apiserver.Server, nodes ...string) kubernetes.Interface {
	config := rest.CopyConfig(server.Config)
	config.Impersonate.UserName = "system:serviceaccount:fabric:fabric-dra-driver"
	config.Impersonate.Extra = map[string][]string{"authentication.kubernetes.io/node-name": nodes}
	return kubernetes.NewForConfigOrDie(config)
}

func onlyFakeModePatchesItsOwnNode(t *testing.T, server apiserver.Server) {
	_, err := server.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	patch := func(from, body string) error {
		_, err := driverOn(server, from).CoreV1().Nodes().Patch(t.Context(), "a", types.MergePatchType, []byte(body),
			metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		return err
	}
	const capacity = `{"status": {"capacity": {"rdma/ib": "64"}}}`
	require.ErrorContains(t, patch("a", capacity), `cannot patch resource "nodes/status"`)

	_, err = helm(t, "fake: {profile: gb300}", "upgrade", "release", "--kubeconfig", server.Kubeconfig)
	require.NoError(t, err)
	awaitRefusal(t, "only the status of its own node", func() error { return patch("b", capacity) })
	require.ErrorContains(t, patch("a", `{"metadata": {"labels": {"gpu": "true"}}}`), "may not change its node's labels")
	require.NoError(t, patch("a", capacity))
}

func aDriverWritesOnlyItsOwnSlices(t *testing.T, server apiserver.Server) {
	ctx := t.Context()
	create := func(client kubernetes.Interface, spec resourceapi.ResourceSliceSpec, options metav1.CreateOptions) (*resourceapi.ResourceSlice, error) {
		spec.Pool.ResourceSliceCount = 1
		return client.ResourceV1().ResourceSlices().Create(ctx, &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{GenerateName: "s-"}, Spec: spec}, options)
	}
	on := func(node, pool, driver string) resourceapi.ResourceSliceSpec {
		return resourceapi.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: resourceapi.ResourcePool{Name: pool}}
	}
	const refusal = "may write only the fabric-dra.io slices of that node"
	a := driverOn(server, "a")
	b := driverOn(server, "b")
	own := on("a", "a", v1alpha1.DriverName)
	for _, spec := range []resourceapi.ResourceSliceSpec{
		on("b", "b", v1alpha1.DriverName), on("a", "b", v1alpha1.DriverName), on("a", "a", "gpu.example.com"),
		{Driver: v1alpha1.DriverName, AllNodes: new(true), Pool: own.Pool},
	} {
		awaitRefusal(t, refusal, func() error { _, err := create(a, spec, dryRun()); return err })
	}
	_, err := create(driverOn(server), own, dryRun())
	require.ErrorContains(t, err, "names no node")

	slice, err := create(a, own, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = b.ResourceV1().ResourceSlices().Update(ctx, slice, metav1.UpdateOptions{})
	require.ErrorContains(t, err, refusal)
	require.ErrorContains(t, b.ResourceV1().ResourceSlices().Delete(ctx, slice.Name, metav1.DeleteOptions{}), refusal)
	require.NoError(t, a.ResourceV1().ResourceSlices().Delete(ctx, slice.Name, metav1.DeleteOptions{}))
}

func aDriverWritesOnlyItsOwnDevicesStatus(t *testing.T, server apiserver.Server) {
	claims := server.Client.ResourceV1().ResourceClaims("default")
	claim, err := claims.Create(t.Context(), &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "held"},
		Spec:       resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{deviceclass.Request("r", deviceclass.RDMA)}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	patch := func(from, status string) error {
		_, err := driverOn(server, from).ResourceV1().ResourceClaims("default").Patch(t.Context(), "held", types.MergePatchType,
			[]byte(`{"status": `+status+`}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		return err
	}
	frozen := "may not change a claim's allocation or its consumers"
	otherNode := "allocated on its own node"
	otherDriver := "other drivers' devices"
	// From 1.36 the API server refuses these itself, before it asks the policy.
	if version, err := tools.ChosenKubernetes(); assert.NoError(t, err) && version.AtLeast("1.36") {
		frozen = `requires resource="resourceclaims/binding"`
		otherNode = `resource="resourceclaims/driver"`
		otherDriver = `resource="resourceclaims/driver"`
	}
	awaitRefusal(t, frozen, func() error {
		return patch("a", `{"allocation": {"devices": {"results": [{"request": "r", "driver": "fabric-dra.io", "pool": "a", "device": "d"}]}}}`)
	})

	claim.Status.Allocation = &resourceapi.AllocationResult{
		Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{
			{Request: "r", Driver: v1alpha1.DriverName, Pool: "a", Device: "d"}, {Request: "r", Driver: "gpu.example.com", Pool: "a", Device: "d"},
		}},
		NodeSelector: podstate.PinTo("a").NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
	}
	_, err = claims.UpdateStatus(t.Context(), claim, metav1.UpdateOptions{})
	require.NoError(t, err)
	const own = `{"devices": [{"driver": "fabric-dra.io", "pool": "a", "device": "d"}]}`
	require.NoError(t, patch("a", own))
	require.ErrorContains(t, patch("b", own), otherNode)
	require.ErrorContains(t, patch("a", `{"devices": [{"driver": "gpu.example.com", "pool": "a", "device": "d"}]}`), otherDriver)
	require.ErrorContains(t, patch("a", `{"reservedFor": [{"resource": "pods", "name": "x", "uid": "x"}]}`), frozen)
}

func managementClassesNeedTheLabel(t *testing.T, server apiserver.Server) {
	ctx := t.Context()
	api := server.Client.ResourceV1()
	_, err := server.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: "admins", Labels: map[string]string{v1alpha1.LabelAllowManagement: "true"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	specOf := func(requests ...resourceapi.DeviceRequest) resourceapi.ResourceClaimSpec {
		return resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: requests}}
	}
	meta := metav1.ObjectMeta{Name: "x"}
	plain := deviceclass.Request("plain", deviceclass.RDMA)
	asClaim := func(namespace string, spec resourceapi.ResourceClaimSpec) error {
		_, err := api.ResourceClaims(namespace).Create(ctx, &resourceapi.ResourceClaim{ObjectMeta: meta, Spec: spec}, dryRun())
		return err
	}
	asTemplate := func(namespace string, spec resourceapi.ResourceClaimSpec) error {
		_, err := api.ResourceClaimTemplates(namespace).Create(ctx,
			&resourceapi.ResourceClaimTemplate{ObjectMeta: meta, Spec: resourceapi.ResourceClaimTemplateSpec{Spec: spec}}, dryRun())
		return err
	}
	for _, create := range []func(string, resourceapi.ResourceClaimSpec) error{asClaim, asTemplate} {
		for class, request := range map[string]resourceapi.DeviceRequest{
			"diagnostics.fabric-dra.io": deviceclass.Request("r", "diagnostics.fabric-dra.io"),
			"own.example.com": {Name: "r", FirstAvailable: []resourceapi.DeviceSubRequest{
				{Name: "a", DeviceClassName: deviceclass.EFA}, {Name: "b", DeviceClassName: "own.example.com"},
			}},
		} {
			awaitRefusal(t, "class "+class+" grants management nodes, and namespace default is not labelled",
				func() error { return create("default", specOf(plain, request)) })
			require.NoError(t, create("admins", specOf(plain, request)))
		}
		require.NoError(t, create("default", specOf(plain)))
		require.NoError(t, create("default", specOf()))
	}
}

func theOperatorPatchesOneConditionAndItsOwnPods(t *testing.T, server apiserver.Server) {
	config := rest.CopyConfig(server.Config)
	config.Impersonate.UserName = "system:serviceaccount:fabric:fabric-dra-operator"
	api := kubernetes.NewForConfigOrDie(config).CoreV1()
	options := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
	patchNode := func(body string) error {
		_, err := api.Nodes().Patch(t.Context(), "a", types.StrategicMergePatchType, []byte(body), options, "status")
		return err
	}
	for _, body := range []string{
		`{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`,
		`{"status": {"capacity": {"rdma/ib": "1"}}}`,
		`{"metadata": {"annotations": {"cordon.fabric-dra.io/a": ""}}}`,
	} {
		awaitRefusal(t, "only a Node's condition FabricHealthy", func() error { return patchNode(body) })
	}
	assert.NoError(t, patchNode(`{"status": {"conditions": [{"type": "FabricHealthy", "status": "False"}]}}`))

	for name, manager := range map[string]string{"own": "fabric-operator", "foreign": "helm"} {
		pod := asking("", "")
		pod.ObjectMeta = metav1.ObjectMeta{Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": manager}}
		_, err := server.Client.CoreV1().Pods("default").Create(t.Context(), pod, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	patchPod := func(name, body string) error {
		_, err := api.Pods("default").Patch(t.Context(), name, types.StrategicMergePatchType, []byte(body), options)
		return err
	}
	const label, refusal = `{"metadata": {"labels": {"a": "b"}}}`, "only the metadata of its own Pods"
	assert.NoError(t, patchPod("own", label))
	assert.ErrorContains(t, patchPod("foreign", label), refusal)
	assert.ErrorContains(t, patchPod("own", `{"spec": {"containers": [{"name": "main", "image": "other"}]}}`), refusal)
}

func asking(name corev1.ResourceName, node string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "x"}, Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "x"}}}}
	if name != "" {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{name: resource.MustParse("2")}
	}
	return pod
}

func podsThatAskForAResource(t *testing.T, server apiserver.Server) {
	var warnings strings.Builder
	config := rest.CopyConfig(server.Config)
	config.WarningHandler = rest.NewWarningWriter(&warnings, rest.WarningWriterOptions{})
	client := kubernetes.NewForConfigOrDie(config)
	// create returns the refusal or the warning.
	create := func(namespace string, pod *corev1.Pod) error {
		warnings.Reset()
		_, err := client.CoreV1().Pods(namespace).Create(t.Context(), pod, dryRun())
		if err == nil && warnings.Len() > 0 {
			err = errors.New(warnings.String())
		}
		return err
	}
	const warning = "Warning: Validation failed for ValidatingAdmissionPolicy 'fabric-dra-node-name'"
	awaitRefusal(t, warning, func() error { return create("default", asking("rdma/ib", "a")) })
	assert.Contains(t, warnings.String(), "the Pod starts with NO device")
	assert.NoError(t, create("default", asking("rdma/ib", "")))
	assert.NoError(t, create("default", asking("rdma/other", "a")))
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "x"}, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: asking("rdma/ib", "a").Spec}}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	_, err := client.BatchV1().Jobs("default").Create(t.Context(), job, dryRun())
	require.NoError(t, err)
	assert.Contains(t, warnings.String(), warning)

	const resources = "driver: {config: {extendedResources: [{name: rdma/ib, unit: group}, {name: rdma/mad, unit: group, management: [umad]}]}}\n"
	_, err = helm(t, resources, "upgrade", "release", "--kubeconfig", server.Kubeconfig)
	require.NoError(t, err)
	awaitRefusal(t, "rdma/mad grants management nodes", func() error { return create("default", asking("rdma/mad", "")) })
	assert.NoError(t, create("admins", asking("rdma/mad", "")))
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoError(t, create("default", asking("rdma/ib", "a"))) }, time.Minute, 100*time.Millisecond)

	_, err = helm(t, resources+"admission: {requireNamespaceLabel: true}", "upgrade", "release", "--kubeconfig", server.Kubeconfig)
	require.NoError(t, err)
	early := asking("rdma/ib", "")
	early.Spec.InitContainers = early.Spec.Containers
	early.Spec.Containers = []corev1.Container{{Name: "later", Image: "x"}}
	awaitRefusal(t, "rdma/ib grants the fabric", func() error { return create("default", early) })
	assert.NoError(t, create("default", asking("", "")))
}
