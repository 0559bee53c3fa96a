package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/hack/tools"
	"github.com/fabric-dra/fabric-dra/internal/cli/doctor"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

const sharedConfig = `{"configList": [{"resourceName": "ib", "rdmaHcaMax": 10, "selectors": {"ifNames": ["rail0", "rail1"]}}]}`

// The plugin looks for adapters on the PCI bus, where Soft-RoCE has none. So it gets a bus of its own, which names the real ones.
const sharedPlugin = `
mkdir -p /usr/share/misc; printf '15b3  Vendor\n\t1021  Card\nC 02  Network\n\t00  Ethernet\n' >/usr/share/misc/pci.ids
cp /lab/k8s-rdma-shared-dp /opt/shared-dp; chmod +x /opt/shared-dp
setsid unshare --mount bash -ec '
mount -t tmpfs tmpfs /sys/bus/pci/devices
for n in 0 1; do
  cd /sys/bus/pci/devices; mkdir -p 0000:1$n:00.0/{net/rail$n,infiniband/rxe$n}; cd 0000:1$n:00.0
  echo pci:v000015B3d00001021sv000015B3sd00000001bc02sc00i00 >modalias; ln -s mlx5_core driver
done
exec /opt/shared-dp --config-file /lab/config.json' >/var/log/lab/shared-dp.log 2>&1 </dev/null &
echo $! >/run/shared-dp.pid`

// migration is a lab without the optional gates, whose first node has had the real shared plugin.
type migration struct {
	*suite.Namespace

	values string
}

// TestDevicePlugin follows a cluster from the shared plugin to the driver, and through each restart after that.
func TestDevicePlugin(t *testing.T) {
	w := installInLab(t, "operator: {enabled: false}")
	w.BuildPrograms(t, "kubectl-fabric")
	w.Lab(t, "gates", "off")
	t.Cleanup(func() { w.Lab(t, "gates", "on") })
	m := &migration{Namespace: w.Namespace(t, suite.Restricted)}
	t.Cleanup(func() { w.withdraw(t, m.Namespace, "rdma/ib") })
	for _, step := range []test{
		{"takeover", theLab, m.theDriverTakesOver},
		{"transfer", theLab, func(w *world, t *testing.T) { w.unchangedPodsTransfer(t, "rdma/ib") }},
		{"a link goes down", theLab, m.allocatableFollowsTheLinks},
		{"restarts", theLab, m.holdersOutliveRestarts},
		{"reboot", theLab, m.aRebootRenumbers},
	} {
		if !t.Run(step.name, step.in(w)) {
			return
		}
	}
}

// withdraw leaves no trace of a resource, which would hide a class of that name from later tests.
func (w *world) withdraw(t *testing.T, ns *suite.Namespace, resource string) {
	w.MustKubectl(t, "delete", "pods", "--all", "--namespace", ns.Name)
	w.Uninstall(t)
	for _, node := range w.nodes {
		w.OnHost(t, node.Name, `pkill -STOP -x kubelet; rm -f /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint; `+killKubelet)
		w.MustKubectl(t, "patch", "node", node.Name, "--subresource=status", "--type=merge",
			"--patch", fmt.Sprintf(`{"status": {"capacity": {%q: null}, "allocatable": {%[1]q: null}}}`, resource))
	}
}

func (m *migration) theDriverTakesOver(w *world, t *testing.T) {
	ns := m.For(t)
	node := w.nodes[0].Name
	cache, err := tools.Open(os.Stderr)
	require.NoError(t, err)
	program, err := cache.SharedPlugin(t.Context())
	require.NoError(t, err)
	config := filepath.Join(t.TempDir(), "config.json")
	require.NoError(t, os.WriteFile(config, []byte(sharedConfig), 0o644))
	w.Share(t, node, program, config)
	w.OnHost(t, node, sharedPlugin)
	stopPlugin := func() {
		t.Log(w.OnHost(t, node, "kill $(cat /run/shared-dp.pid) || true; tail /var/log/lab/shared-dp.log"))
	}
	t.Cleanup(stopPlugin)
	w.AwaitAllocatable(t, node, "rdma/ib", 10)
	ns.Start(suite.Restarting(suite.Asking(suite.Pod("old", node, suite.Container("main", suite.LookAndStay)), "rdma/ib", 2)))
	old := ns.Sight("old", "main")
	assert.Equal(t, []string{"rxe0", "rxe1"}, old.Opens())
	assert.Equal(t, "8192", old.Memlock)
	assert.Contains(t, old.Open, "/dev/infiniband/umad0")

	values, status := ns.Plugin("migrate", "--filename", config)
	require.Zero(t, status, values)
	m.values = values
	w.Install(t, "operator: {enabled: false}", values)
	w.AwaitAllocatable(t, w.nodes[1].Name, "rdma/ib", 10)
	// The old plugin may now be the last to register.
	w.OnHost(t, node, killKubelet)
	w.awaitRegistrations(t, node, 2)
	stopPlugin()
	suite.Await(t, "the old plugin's socket to go", func(context.Context) error {
		if left := w.OnHost(t, node, "ls /var/lib/kubelet/plugins_registry"); strings.Contains(left, "ib.sock") {
			return fmt.Errorf("there is %s", left)
		}
		return nil
	})

	now := w.admitted(t, ns, suite.Restarting(suite.Asking(suite.Pod("new", node, suite.Container("main", suite.LookAndStay)), "rdma/ib", 2)))
	assert.Equal(t, []string{"rxe0", "rxe1"}, now.Opens())
	assert.Equal(t, "unlimited", now.Memlock)
	assert.NotContains(t, now.Open, "/dev/infiniband/umad0")
	m.stillRun(t, 0, "old")

	w.AwaitOffer(t, node, 2, 2)
	table, _ := ns.Plugin("devices", node)
	assert.Regexp(t, `rdma/ib +units of 2 .* 4/10 +\S+/new, \S+/old`, table)
	assert.Contains(t, ns.AwaitVerdict("pod/new", diagnose.Unproven), "holds rdma/ib, which the driver serves")
	_, status = ns.Plugin("audit")
	assert.Zero(t, status)
}

// admitted starts a Pod again while the kubelet refuses it, which it does for a moment after a plugin of the same name has gone.
func (w *world) admitted(t *testing.T, ns *suite.Namespace, pod *corev1.Pod) suite.Sight {
	suite.Await(t, pod.Name+" to be admitted", func(context.Context) error {
		ns.Start(pod.DeepCopy())
		now := ns.AwaitPod(pod.Name, "start", func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodPending })
		if now.Status.Phase == corev1.PodFailed {
			t.Logf("refused: %s", now.Status.Message)
			ns.DeletePods(pod.Name)
			return fmt.Errorf("it is refused: %s", now.Status.Message)
		}
		return nil
	})
	return ns.Sight(pod.Name, "main")
}

func (w *world) awaitRegistrations(t *testing.T, node string, count int) {
	suite.Await(t, "the driver to register again", func(context.Context) error {
		for _, pod := range w.Pods(t, suite.DriverNamespace, "app.kubernetes.io/component=driver") {
			log, _ := w.Kubectl("", "logs", "--namespace", pod.Namespace, pod.Name)
			if pod.Spec.NodeName == node && strings.Count(log, "Registered with the kubelet") < count {
				return fmt.Errorf("it says %s", log)
			}
		}
		return nil
	})
}

func (m *migration) stillRun(t *testing.T, restarts int, pods ...string) {
	ns := m.For(t)
	for _, pod := range pods {
		assert.Contains(t, ns.AwaitExec(pod, "ibv_devinfo -d rxe1", "PORT_ACTIVE"), "rxe1")
		assert.EqualValues(t, restarts, ns.Get(pod).Status.ContainerStatuses[0].RestartCount, pod)
	}
}

func (w *world) unchangedPodsTransfer(t *testing.T, resource corev1.ResourceName) {
	ns := w.Namespace(t, suite.Privileged)
	const perftest = "ib_write_bw --ib-dev=rxe0 --size=16777216 --iters=5 --tx-depth=1 --qp-timeout=20 --CPU-freq"
	for _, node := range w.nodes[:2] {
		suite.Await(t, "the Node to have "+string(resource), func(context.Context) error {
			if has := w.MustKubectl(t, "get", "node", node.Name, "--output=jsonpath={.status.allocatable}"); !strings.Contains(has, string(resource)) {
				return fmt.Errorf("it has %s", has)
			}
			return nil
		})
	}
	ns.Start(suite.Asking(suite.Pod("receiver", w.nodes[0].Name, suite.Container("main", "exec stdbuf -oL "+perftest)), resource, 2),
		suite.WithHostDevices(suite.Pod("silent", w.nodes[1].Name, suite.Container("main", suite.Look)), "/dev/infiniband"))
	ns.AwaitLog("receiver", "main", "Waiting for client")
	before := w.packets(t, w.nodes[0], "rcvd_pkts", "port_rcv_packets")
	sender := suite.Asking(suite.Pod("sender", "", suite.Container("main", perftest+" "+ns.Running("receiver").Status.PodIP)), resource, 2)
	sender.Spec.Affinity, sender.Spec.NodeName = nil, w.nodes[1].Name
	ns.Start(sender)
	// A message is larger than the runtime's memlock limit.
	assert.Regexp(t, `16777216\s+5\s`, ns.Output("sender"))
	assert.GreaterOrEqual(t, w.packets(t, w.nodes[0], "rcvd_pkts", "port_rcv_packets")-before, 5*16<<20/4096)

	silent := ns.Sight("silent", "main")
	assert.Equal(t, suite.EPERM, silent.Open["/dev/infiniband/"+silent.Verbs["rxe0"]])
	assert.Equal(t, suite.Opened, silent.Open["/dev/null"])
}

func (m *migration) allocatableFollowsTheLinks(w *world, t *testing.T) {
	ns := m.For(t)
	node := w.nodes[0].Name
	mend := w.breakRail(t, node, "ip link set rail1 down")
	w.AwaitAllocatable(t, node, "rdma/ib", 0)
	ns.Start(suite.Asking(suite.Pod("late", node, suite.Container("main", suite.Look)), "rdma/ib", 1))
	assert.Contains(t, ns.AwaitVerdict("pod/late", diagnose.PortDown), "rxe1")
	assert.Contains(t, ns.AwaitVerdict("pod/new", diagnose.PortDown), "rxe1")
	results, status := suite.Items[doctor.Result](ns, "doctor")
	assert.Equal(t, 1, status)
	assert.True(t, slices.ContainsFunc(results, func(r doctor.Result) bool {
		return r.Status == doctor.Failed && strings.Contains(r.Message, "rxe1 is down")
	}))

	mend()
	w.AwaitAllocatable(t, node, "rdma/ib", 10)
	assert.Equal(t, []string{"rxe0", "rxe1"}, ns.Sight("late", "main").Opens())
}

func (m *migration) holdersOutliveRestarts(w *world, t *testing.T) {
	ns := m.For(t)
	node := w.nodes[0].Name
	w.Install(t, "operator: {enabled: false}", m.values, "driver: {logVerbosity: 1}")
	w.OnHost(t, node, killKubelet)
	w.awaitRegistrations(t, node, 2)
	after := w.admitted(t, ns, suite.Asking(suite.Pod("after", node, suite.Container("main", suite.Look)), "rdma/ib", 1))
	assert.Equal(t, "unlimited", after.Memlock)
	m.stillRun(t, 0, "old", "new")

	start := w.StopDriver(t)
	id := strings.TrimPrefix(ns.Get("new").Status.ContainerStatuses[0].ContainerID, "containerd://")
	w.OnHost(t, node, "ctr --namespace k8s.io tasks kill --signal SIGKILL "+id)
	ns.Restarted("new")
	again := ns.Sight("new", "main")
	assert.Equal(t, []string{"rxe0", "rxe1"}, again.Opens())
	assert.Equal(t, "unlimited", again.Memlock)
	start()
}

// After a reboot the kubelet admits each Pod again before any plugin can run, and fails those that have a plugin's resource.
func (m *migration) aRebootRenumbers(w *world, t *testing.T) {
	ns := m.For(t)
	node := w.nodes[0].Name
	w.Install(t, "operator: {enabled: false}",
		`driver: {config: {extendedResources: [{name: rdma/ib, unit: group, selector: 'device.attributes["fabric-dra.io"].ibdev == "rxe0"'}]}}`)
	w.AwaitAllocatable(t, node, "rdma/ib", 64)
	pod := func(name string) *corev1.Pod {
		return suite.Restarting(suite.Asking(suite.Pod(name, node, suite.Container("main", suite.LookAndStay)), "rdma/ib", 1))
	}
	before := w.admitted(t, ns, pod("before"))
	require.Equal(t, []string{"rxe0"}, before.Opens())

	w.renumber(t, node)
	ns.AwaitPod("before", "be refused", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	assert.Contains(t, ns.AwaitVerdict("pod/before", diagnose.NotRunning), "make a new one")
	after := w.admitted(t, ns, pod("replacement"))
	assert.NotEqual(t, before.Verbs["rxe0"], after.Verbs["rxe0"])
	assert.Equal(t, []string{"rxe0"}, after.Opens())
}

// TestFakeEFA has the real kubelet choose among the adapters of a fake machine.
func TestFakeEFA(t *testing.T) {
	const efa = "vpc.amazonaws.com/efa"
	w := installInLab(t, "operator: {enabled: false}")
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0].Name
	t.Cleanup(func() { w.withdraw(t, ns, efa) })
	w.Install(t, "{fake: {profile: aws-p5}, operator: {enabled: false}, driver: {config: {extendedResources: [{name: "+efa+", unit: adapter, group: efa}]}}}")
	w.AwaitAllocatable(t, node, efa, 32)
	granted := func(name string, count int64) sets.Set[string] {
		sight := w.admitted(t, ns, suite.Asking(suite.Pod(name, node, suite.Container("main", suite.LookAndStay)), efa, count))
		assert.Len(t, refusedWith(sight, suite.ENXIO), int(count), "the device cgroup lets them pass")
		return sets.New(sight.Granted...)
	}
	assert.Len(t, granted("all", 32), 32)
	ns.DeletePods("all")
	assert.Len(t, granted("a", 4).Union(granted("b", 4)), 8)
}
