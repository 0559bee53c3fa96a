package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

const faultValues = `
operator: {enabled: false}
driver: {config: {adapters: [{selector: 'device.attributes["fabric-dra.io"].ibdev == "rxe0"', exclusive: true}]}}
`

// TestFaults breaks links, and restarts what the driver depends on.
func TestFaults(t *testing.T) {
	w := installInLab(t, "with the operator", "operator: {inUseGrace: 15s, tolerations: [{operator: Exists}]}")
	w.runAll(t, []test{
		{"a link goes down", needs{}, w.holdersLearnOfALinkDown},
		{"a silent fallback", needs{}, w.aSilentFallbackIsCaught},
		{"upgrade", needs{}, w.podsStartThroughAnUpgrade},
	})
	w.Install(t, faultValues)
	w.runAll(t, []test{
		{"forced deletion", needs{}, w.aForcedDeletionLeaksNothing},
		{"restarts", needs{}, w.grantsOutliveRestarts},
	})
}

func has(condition, reason string) func(resourceapi.AllocatedDeviceStatus) bool {
	return func(d resourceapi.AllocatedDeviceStatus) bool {
		c := meta.FindStatusCondition(d.Conditions, condition)
		return c != nil && c.Reason == reason
	}
}

func hasHealth(health corev1.ResourceHealthStatus) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		for _, container := range pod.Status.ContainerStatuses {
			for _, claim := range container.AllocatedResourcesStatus {
				return len(claim.Resources) > 0 && claim.Resources[0].Health == health
			}
		}
		return false
	}
}

func (w *world) holdersLearnOfALinkDown(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0]
	ns.DeleteLater("kvb/pool")
	ns.MustApply(backend("pool", "RDMA", "", node))
	ns.Template("group", claimOf(deviceclass.NodeRDMA))
	// A kubelet of 1.34 shows no health for a claim from a template.
	ns.NamedClaim("named", claimOf(deviceclass.NodeRDMA))
	ns.Start(suite.WithClaim(suite.Pod("holder", node.Name, suite.Container("main", suite.LookAndStay, "named"))))
	ns.AwaitPod("holder", "be healthy", hasHealth(corev1.ResourceHealthStatusHealthy))
	ns.AwaitBackend("pool", v1alpha1.ConditionFabricReady, "Proven")

	t.Cleanup(func() { w.OnHost(t, node.Name, "ip link set rail1 up") })
	w.OnHost(t, node.Name, "ip link set rail1 down")
	const cause = "adapter rxe1 of node node-1 has no active port"
	ns.AwaitClaim("holder", "fail", has(v1alpha1.ConditionHealthy, "PortDown"))
	ns.AwaitEvent("holder", cause)
	ns.AwaitPod("holder", "be unhealthy", hasHealth(corev1.ResourceHealthStatusUnhealthy))
	conditions := ns.AwaitBackend("pool", v1alpha1.ConditionFabricReady, "PortDown").Status.Conditions
	assert.Contains(t, meta.FindStatusCondition(conditions, v1alpha1.ConditionFabricReady).Message, cause)
	devices, err := w.Devices(t.Context(), node.Name)
	require.NoError(t, err)
	require.Len(t, devices["node-roce"].Taints, 1)
	ns.Start(suite.Pod("late", node.Name, suite.Container("main", suite.LookAndStay, "group")))
	ns.AwaitEvent("late", "cannot allocate all claims")

	w.OnHost(t, node.Name, "ip link set rail1 up")
	ns.Running("late")
	ns.AwaitPod("holder", "be healthy", hasHealth(corev1.ResourceHealthStatusHealthy))
	ns.AwaitEvent("holder", "every adapter has an active port")
	ns.AwaitBackend("pool", v1alpha1.ConditionFabricReady, "Proven")
}

func (w *world) aSilentFallbackIsCaught(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.DeleteLater("mdep/verbs", "mdep/fallen")
	for name, env := range map[string]string{"verbs": "UNUSED", "fallen": "STANDIN_FALL_BACK"} {
		with := func(role string) string {
			return strings.Replace(role, "{", `{env: [{name: `+env+`, value: "1"}], `, 1)
		}
		ns.MustApply(model(name, "SGLang", "transfer: {protocol: RDMA}\n  router: {image: STAND-IN, "+on(w.nodes[0])+"}",
			with(role("Prefill", "Required", w.nodes[0])), with(role("Decode", "Required", w.nodes[1]))))
	}
	for _, name := range []string{"verbs", "fallen"} {
		ns.AwaitModel(name, v1alpha1.ConditionReady, "Ready")
		ns.AwaitModel(name, v1alpha1.ConditionFabricReady, "Proven")
	}
	w.overVerbs(t, w.nodes[1], w.complete(t, ns, "verbs"))
	assert.Equal(t, "tcp", w.complete(t, ns, "fallen")()[0].Transport)
	assert.Equal(t, metav1.ConditionTrue, ns.AwaitModel("verbs", v1alpha1.ConditionFabricInUse, "InUse").Status)
	assert.Equal(t, metav1.ConditionFalse, ns.AwaitModel("fallen", v1alpha1.ConditionFabricInUse, "Unused").Status)
	ns.AwaitEvent("fallen", "holds no verbs object")
}

func (w *world) podsStartThroughAnUpgrade(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0]
	ns.Template("group", claimOf(deviceclass.NodeRDMA))
	changes, err := w.Client.ResourceV1().ResourceSlices().Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	deleted := make(chan int)
	go func() {
		count := 0
		for change := range changes.ResultChan() {
			if change.Type == watch.Deleted {
				count++
			}
		}
		deleted <- count
	}()

	old, err := w.DriverPods(t.Context())
	require.NoError(t, err)
	w.Apply(t, "driver: {logVerbosity: 1}\noperator: {enabled: false}")
	started := 0
	suite.Await(t, "the old drivers to go", func(ctx context.Context) error {
		started++
		name := fmt.Sprint("pod-", started)
		ns.Start(suite.Pod(name, node.Name, suite.Container("main", suite.Look, "group")))
		assert.Equal(t, node.Adapters, ns.Sight(name, "main").Opens())
		if pods := w.MustKubectl(t, "get", "pods", "--namespace", suite.DriverNamespace); strings.Contains(pods, old[0].Name) || strings.Contains(pods, old[1].Name) {
			return errors.New(pods)
		}
		return ctx.Err()
	})
	changes.Stop()
	t.Logf("%d Pods started during the upgrade", started)
	assert.Zero(t, <-deleted, "slices that vanished")
}

func (w *world) aForcedDeletionLeaksNothing(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0].Name
	defer w.unchanged(t, node)()
	defer ns.DeletePods()
	start := func(name string) {
		ns.NamedClaim("same", claimFor("rxe0"))
		ns.Start(suite.WithClaim(suite.Pod(name, node, suite.Container("main", suite.LookAndStay, "same"))))
	}
	start("first")
	ns.Running("first")
	const records = "ls /var/lib/kubelet/plugins/fabric-dra.io/claims/exclusive"
	earlier := w.OnHost(t, node, records)
	startDriver := w.StopDriver(t)
	w.MustKubectl(t, "delete", "pod", "first", "--namespace", ns.Name, "--force", "--grace-period=0")
	w.MustKubectl(t, "delete", "resourceclaim", "same", "--namespace", ns.Name)
	start("second")
	startDriver()
	assert.Equal(t, []string{"rxe0"}, ns.Sight("second", "main").Opens())
	assert.Len(t, strings.Fields(w.OnHost(t, node, records)), 1)
	assert.NotEqual(t, earlier, w.OnHost(t, node, records))
}

func (w *world) grantsOutliveRestarts(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0].Name
	defer w.unchanged(t, node)()
	defer ns.DeletePods()
	ns.Template("alone", claimFor("rxe0"))
	ns.Template("limited", claimOf(deviceclass.NodeRDMA, v1alpha1.GrantConfig{Limits: v1alpha1.Limits{Handles: new(int32(9))}}))
	ns.Start(suite.Restarting(suite.Pod("holder", node, suite.Container("main", suite.LookAndStay, "alone"))))
	before := ns.Sight("holder", "main")

	// The new Pod needs NRI, and so shows that the plugin is connected again.
	works := func(name string) {
		ns.Start(suite.Restarting(suite.Pod(name, node, suite.Container("main", "exec sleep infinity", "limited"))))
		ns.AwaitPod(name, "be ready", func(pod *corev1.Pod) bool {
			return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
		})
		assert.Contains(t, ns.Exec(name, "cat /sys/fs/cgroup/rdma.max"), "rxe1 hca_handle=9")
		assert.Contains(t, ns.Exec("holder", "ibv_devinfo -d rxe0"), "PORT_ACTIVE", name)
		ns.DeletePods(name)
	}
	w.OnHost(t, node, "pkill -KILL -x containerd")
	works("after-containerd")
	w.Lab(t, "gates", "on") // It kills the API server, and restarts it and the kubelets.
	works("after-kubernetes")
	assert.Zero(t, ns.Get("holder").Status.ContainerStatuses[0].RestartCount)

	w.OnHost(t, node, "echo 1 0 >/etc/rail-order; sync")
	w.reboot(t, node)
	ns.Restarted("holder")
	w.OnHost(t, node, "rm /etc/rail-order")
	after := ns.Sight("holder", "main")
	assert.NotEqual(t, before.Verbs["rxe0"], after.Verbs["rxe0"])
	assert.Equal(t, []string{"rxe0"}, after.Opens())
}

// reboot resets a node, and waits for its kubelet: an emulated boot can use most of one wait.
func (w *world) reboot(t *testing.T, name string) {
	t.Helper()
	before, err := w.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	w.OnHost(t, name, "(sleep 2; echo b >/proc/sysrq-trigger) >/dev/null 2>&1 &")
	suite.Await(t, name+" to boot again", func(ctx context.Context) error {
		now, err := w.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil && now.Status.NodeInfo.BootID == before.Status.NodeInfo.BootID {
			return errors.New("its boot ID is unchanged")
		}
		return err
	})
}
