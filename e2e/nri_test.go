package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// TestNRI takes away what delivers the grants that CDI cannot.
func TestNRI(t *testing.T) {
	installInLab(t, values).inOrder(t, []test{
		{"the driver is down", theLab, (*world).onlyTheDefaultGrantRestartsWithoutTheDriver},
		{"NRI is off", theLab, (*world).withoutNRITheMainProcessHasTheLimit},
	})
}

const openLate = `if said=$(exec 2>&1; : <>/late/disk); then echo opened; else echo "${said##*: }"; fi`

func (w *world) withLateFolder(t *testing.T, name, node string, claims ...string) *corev1.Pod {
	w.OnHost(t, node, "modprobe loop; mkdir -p /dev/late; rm -f /dev/late/disk")
	return suite.WithHostFolder(suite.Pod(name, node, suite.Container("main", "exec sleep infinity", claims...)), "/dev/late", "/late")
}

func (w *world) aWildcardRuleOpensALateDevice(t *testing.T) {
	ns := w.Namespace(t, suite.Privileged)
	node := w.nodes[0].Name
	ns.AwaitRefusal(suite.ClaimOf("loop.fabric-dra.io"), "grants cgroup rules")
	ns.Allow(v1alpha1.LabelAllowCgroupRules, "loop")
	ns.Allow(v1alpha1.LabelAllowCgroupRules, "loop-read")
	ns.Template("plain", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Template("own", suite.ClaimOf(deviceclass.NodeRDMA, v1alpha1.GrantConfig{CgroupRules: []string{"b loop:* rw"}}))
	ns.Start(w.withLateFolder(t, "rule", node, "loop"))
	ns.Running("rule")

	// All that the first Pod can see of its grant, the forger has too.
	uid := string(ns.Claim("rule").UID)
	forger := w.withLateFolder(t, "forger", node, "plain")
	forger.Annotations = map[string]string{"fabric-dra.io/claim": uid, "fabric-hook": "--needs-nri=" + uid + "/fabric"}
	for line := range strings.Lines(ns.Exec("rule", "env | grep ^FABRIC_")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		forger.Spec.Containers[0].Env = append(forger.Spec.Containers[0].Env, corev1.EnvVar{Name: name, Value: value})
	}
	ns.Start(forger, w.withLateFolder(t, "tenant", node, "own"), w.withLateFolder(t, "conflict", node, "loop", "loop-read"))
	ns.Running("forger")

	w.OnHost(t, node, "mknod /dev/late/disk b 7 3")
	assert.Equal(t, suite.Opened, ns.Exec("rule", openLate))
	assert.Equal(t, suite.EPERM, ns.Exec("forger", openLate))
	ns.AwaitEvent("tenant", "cgroupRules: only a DeviceClass may set it")
	conflict := ns.AwaitEvent("conflict", "conflicts with")
	assert.Equal(t, 2, strings.Count(conflict, "claim "+ns.Name+"/conflict-loop-"), conflict)
}

// Each server makes four objects, and then waits.
const twoServers = `
ibv_rc_pingpong -d rxe0 -g 0 -p 18001 &
until grep -q 'rxe0.*hca_object=4' /sys/fs/cgroup/rdma.current; do sleep 1; done
ibv_rc_pingpong -d rxe0 -g 0 -p 18002 2>&1
echo refused; wait`

func (w *world) limitsHoldOnePodAlone(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0].Name
	ns.Template("limited", suite.ClaimOf("limited.fabric-dra.io"))
	ns.Template("neighbour", suite.ClaimFor("rxe0"))
	ns.Start(suite.Pod("limited", node, suite.Container("main", twoServers, "limited")))
	assert.Contains(t, ns.AwaitLog("limited", "main", "refused"), "Couldn't create")
	ns.Start(suite.Pod("neighbour", node, suite.Container("main", "exec fabric-probe check", "neighbour")))
	report := ns.Report("neighbour")
	assert.True(t, report.Usable, report.Message)
	cgroup := ns.Exec("limited", "cat /sys/fs/cgroup/rdma.current /sys/fs/cgroup/rdma.max")
	assert.Contains(t, cgroup, "rxe0 hca_handle=1 hca_object=4")
	assert.Contains(t, cgroup, "rxe0 hca_handle=max hca_object=6")
	assert.Contains(t, cgroup, "rxe1 hca_handle=max hca_object=6", "runc 1.1 by itself limits only the first adapter")
}

func withCrun(ns *suite.Namespace, pod *corev1.Pod) *corev1.Pod {
	ns.MustApply("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: crun}, handler: crun}")
	pod.Spec.RuntimeClassName = new("crun")
	return pod
}

func (w *world) crunDeliversTheSame(t *testing.T) {
	// Linux 6.12 can panic when an adapter that has had limits is deleted, and TestNetwork later deletes one of node-2.
	const node = "node-1"
	ns := w.Namespace(t, suite.Privileged)
	ns.Allow(v1alpha1.LabelAllowCgroupRules, "loop")
	ns.Template("limited", suite.ClaimOf("limited.fabric-dra.io"))
	ns.Template("plain", suite.ClaimFor("rxe0"))
	ns.Start(withCrun(ns, w.withLateFolder(t, "both", node, "loop", "limited")),
		withCrun(ns, suite.Pod("probe", node, suite.Container("main", "exec fabric-probe check", "plain"))))
	report := ns.Report("probe")
	assert.True(t, report.Usable, report.Message)
	ns.Running("both")
	w.OnHost(t, node, "mknod /dev/late/disk b 7 3")
	assert.Equal(t, suite.Opened, ns.Exec("both", openLate))
	assert.Equal(t, "unlimited", ns.Exec("both", "ulimit -l"))
	assert.Equal(t, "2", ns.Exec("both", "grep -c hca_object=6 /sys/fs/cgroup/rdma.max"))
	assert.Contains(t, w.OnHost(t, node, "crun --root /run/containerd/runc/k8s.io list"), "running")
}

func (w *world) onlyTheDefaultGrantRestartsWithoutTheDriver(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0]
	ns.Template("default", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Template("limited", suite.ClaimOf("limited.fabric-dra.io"))
	for _, name := range []string{"default", "limited"} {
		ns.Start(suite.Restarting(suite.Pod(name, node.Name, suite.Container("main", suite.Look+"exec sleep 31536000", name))))
	}
	for _, name := range []string{"default", "limited"} {
		ns.Sight(name, "main")
		ns.Running(name)
	}
	start := w.StopDriver(t)
	w.OnHost(t, node.Name, "pkill -KILL -xf 'sleep 31536000'")
	ns.Restarted("default")
	sight := ns.Sight("default", "main")
	assert.Equal(t, node.Adapters, sight.Opens())
	assert.Equal(t, "unlimited", sight.Memlock)
	ns.AwaitEvent("limited", "needs the driver's NRI plugin")
	ns.AwaitPod("limited", "be unready", func(pod *corev1.Pod) bool { return !pod.Status.ContainerStatuses[0].Ready })

	start()
	ns.Restarted("limited")
	assert.Contains(t, ns.Exec("limited", "cat /sys/fs/cgroup/rdma.max"), "hca_object=6")
}

func (w *world) withoutNRITheMainProcessHasTheLimit(t *testing.T) {
	w.AwaitQuiet(t, "")
	w.Install(t, values, `paths: {nri: ""}`)
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0].Name
	for name, class := range map[string]string{"default": deviceclass.NodeRDMA, "limited": "limited.fabric-dra.io"} {
		ns.Template(name, suite.ClaimOf(class))
		ns.Start(suite.Pod(name, node, suite.Container("main", suite.LookAndStay, name)))
	}
	assert.Equal(t, "unlimited", ns.Sight("default", "main").Memlock)
	assert.Equal(t, "8192", ns.Exec("default", "ulimit -l"))
	ns.AwaitEvent("limited", "need NRI and the hook")
}
