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

// TestFaults restarts what the driver depends on.
func TestFaults(t *testing.T) {
	installInLab(t, faultValues).inOrder(t, []test{
		{"forced deletion", needs{}, (*world).aForcedDeletionLeaksNothing},
		{"restarts", needs{}, (*world).grantsOutliveRestarts},
	})
}

// breakRail harms a node's second rail until mend is called, or the test ends.
func (w *world) breakRail(t *testing.T, node, script string) (mend func()) {
	address := w.OnHost(t, node, "ip -4 -brief address show rail1 | awk '{print $3}'")
	mend = func() {
		w.OnHost(t, node, fmt.Sprintf("ip link set rail1 up; ip address replace %s dev rail1", address))
		w.AwaitOffer(t, node, 2, 2)
	}
	t.Cleanup(mend)
	w.OnHost(t, node, script)
	return mend
}

func has(condition, reason string) func(resourceapi.AllocatedDeviceStatus) bool {
	return func(d resourceapi.AllocatedDeviceStatus) bool {
		c := meta.FindStatusCondition(d.Conditions, condition)
		return c != nil && c.Reason == reason
	}
}

// The node starts another.
const killKubelet = "old=$(pidof kubelet); kill -KILL $old; while [ -e /proc/$old ]; do sleep 0.2; done"

func (w *world) aGrantOutlivesItsKubelet(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[1]
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Start(suite.Idle("before", node.Name, "group"))
	ns.Running("before")
	claim := string(ns.Claim("before").UID)
	const specs = "ls /var/run/cdi"
	require.Contains(t, w.OnHost(t, node.Name, specs), claim)

	w.OnHost(t, node.Name, killKubelet)
	ns.Start(suite.Pod("after", node.Name, suite.Container("main", suite.Look, "group"), suite.Container("sidecar", suite.Look)))
	assert.Equal(t, node.Adapters, ns.Sight("after", "main").Opens())
	assert.Empty(t, ns.Sight("after", "sidecar").Opens())
	assert.Contains(t, ns.Exec("before", "ibv_devinfo -d rxe0"), "PORT_ACTIVE")
	assert.Zero(t, ns.Get("before").Status.ContainerStatuses[0].RestartCount)

	// The new kubelet must unprepare what the old one has prepared.
	ns.DeletePods("before")
	assert.NotContains(t, w.OnHost(t, node.Name, specs), claim)
}

// podsStartThroughAnUpgrade leaves the release with the classes of networkValues.
func (w *world) podsStartThroughAnUpgrade(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0]
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	changes, err := w.Client.ResourceV1().ResourceSlices().Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	deleted := make(chan int, 1)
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
	w.Apply(t, values, networkValues)
	started := 0
	suite.Await(t, "the old drivers to go", func(ctx context.Context) error {
		started++
		name := fmt.Sprint("pod-", started)
		ns.Start(suite.Pod(name, node.Name, suite.Container("main", suite.Look, "group"), suite.Container("sidecar", suite.Look)))
		assert.Equal(t, node.Adapters, ns.Sight(name, "main").Opens())
		assert.Empty(t, ns.Sight(name, "sidecar").Opens())
		if pods := w.MustKubectl(t, "get", "pods", "--namespace", suite.DriverNamespace); strings.Contains(pods, old[0].Name) || strings.Contains(pods, old[1].Name) {
			return errors.New(pods)
		}
		return ctx.Err()
	})
	w.AwaitDriver(t)
	require.Empty(t, deleted, "the watch of the slices has ended before the upgrade did")
	changes.Stop()
	t.Logf("%d Pods started during the upgrade", started)
	assert.Zero(t, <-deleted, "slices that vanished")
}

func (w *world) aForcedDeletionLeaksNothing(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0].Name
	defer w.unchanged(t, node)()
	defer ns.DeletePods()
	start := func(name string) {
		ns.NamedClaim("same", suite.ClaimFor("rxe0"))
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
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0].Name
	defer w.unchanged(t, node)()
	defer ns.DeletePods()
	ns.Template("alone", suite.ClaimFor("rxe0"))
	ns.Template("limited", suite.ClaimOf(deviceclass.NodeRDMA, v1alpha1.GrantConfig{Limits: v1alpha1.Limits{Handles: new(int32(9))}}))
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

	w.renumber(t, node)
	ns.Restarted("holder")
	after := ns.Sight("holder", "main")
	assert.NotEqual(t, before.Verbs["rxe0"], after.Verbs["rxe0"])
	assert.Equal(t, []string{"rxe0"}, after.Opens())
}

// renumber reboots a node so that its two adapters exchange their verbs nodes, until the test ends.
func (w *world) renumber(t *testing.T, node string) {
	t.Cleanup(func() { w.restoreAdapters(t, node) })
	w.OnHost(t, node, "echo 1 0 >/etc/rail-order; sync")
	w.reboot(t, node)
	w.OnHost(t, node, "rm /etc/rail-order")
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
