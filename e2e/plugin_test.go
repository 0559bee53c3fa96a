package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/internal/cli/audit"
	"github.com/fabric-dra/fabric-dra/internal/cli/check"
	"github.com/fabric-dra/fabric-dra/internal/cli/cluster"
	"github.com/fabric-dra/fabric-dra/internal/cli/doctor"
	"github.com/fabric-dra/fabric-dra/internal/cli/why"
)

// TestPlugin runs `kubectl fabric` through kubectl, on Pods that are really broken.
func TestPlugin(t *testing.T) {
	w := install(t, "for the plugin", values)
	w.InstallPlugin(t)
	breakable := needs{nodes: 1, adapters: 2, lab: true}
	w.spread(t, []nodeTest{
		{"why before the start", breakable, (*world).whyExplainsWhatNeverStarts},
		{"why while running", breakable, (*world).whyExplainsWhatRuns},
	})
	pair := needs{nodes: 2, adapters: 2, lab: true}
	w.runAll(t, []test{
		{"doctor", pair, w.doctorHearsTheDrivers},
		{"check", pair, w.checkPasses},
		{"check with a broken link", pair, w.checkNamesTheAdapter},
		{"check and Ctrl-C", pair, w.checkCleansUpWhenInterrupted},
	})
}

func idle(name, node string, claims ...string) *corev1.Pod {
	return suite.Pod(name, node, suite.Container("main", "exec sleep infinity", claims...))
}

func (w *world) whyExplainsWhatNeverStarts(t *testing.T) {
	ns, node := w.Namespace(t, suite.Privileged), w.nodes[0].Name
	sameAdapter := resourceapi.DeviceClaim{
		Requests:    []resourceapi.DeviceRequest{deviceclass.Request("a", deviceclass.RDMA), deviceclass.Request("b", deviceclass.RDMA)},
		Constraints: []resourceapi.DeviceConstraint{{MatchAttribute: new(resourceapi.FullyQualifiedName("fabric-dra.io/ibdev"))}},
	}
	for name, claim := range map[string]resourceapi.DeviceClaim{
		"one": claimFor("rxe0"), "misspelt": claimOf("node-rmda.fabric-dra.io"), "absent": claimFor("mlx5_9"), "efa": claimOf(deviceclass.EFA),
		"constrained": sameAdapter, "refused": claimOf(deviceclass.NodeRDMA, v1alpha1.GrantConfig{Memlock: "plenty"}),
	} {
		ns.Template(name, claim)
	}
	unnamed := idle("unnamed", node, "one")
	unnamed.Spec.Containers[0].Resources.Claims = nil
	ns.Start(unnamed, suite.WithHostDevices(suite.Pod("mounted", node, suite.Container("main", suite.LookAndStay)), "/dev/infiniband"))
	for _, name := range []string{"misspelt", "absent", "efa", "constrained", "refused"} {
		ns.Start(idle(name, node, name))
	}
	assert.Empty(t, ns.Sight("mounted", "main").Opens(), "the verdict is true")
	assert.Contains(t, ns.AwaitVerdict("pod/mounted", why.MountedNotClaimed), "/dev/infiniband")
	ns.Running("unnamed")
	assert.Contains(t, ns.AwaitVerdict("pod/unnamed", why.ClaimNotNamed), "claims: [{name: one}]")
	assert.Contains(t, ns.AwaitVerdict("pod/misspelt", why.NoSuchClass), "node-rmda.fabric-dra.io")
	assert.Regexp(t, `selectors\[0\] of request fabric.*mlx5_9`, ns.AwaitVerdict("pod/absent", why.NoDeviceMatches))
	assert.Contains(t, ns.AwaitVerdict("pod/efa", why.NoDeviceMatches), "class efa.fabric-dra.io")
	assert.Regexp(t, `constraints\[0\].*fabric-dra.io/ibdev`, ns.AwaitVerdict("pod/constrained", why.NoDeviceMatches))
	assert.Contains(t, ns.AwaitVerdict("pod/refused", why.PrepareFailed), "plenty")

	ns.Start(idle("second", node, "one"))
	assert.Contains(t, ns.AwaitVerdict("pod/second", why.AllTaken), "rxe0: "+ns.Name+"/unnamed")
	devices, _ := suite.Items[cluster.Device](ns, "devices", node)
	held := slices.IndexFunc(devices, func(d cluster.Device) bool { return d.IBDev == "rxe0" })
	require.GreaterOrEqual(t, held, 0)
	require.Len(t, devices[held].Holders, 1)
	assert.Equal(t, []string{"unnamed"}, devices[held].Holders[0].Pods)
	tree, _ := ns.Plugin("topology", node)
	assert.Regexp(t, `rxe0 \(roce .*held by `+ns.Name+`/unnamed\)\n.*rxe1 \(roce .*active\)`, tree)

	findings, status := suite.Items[audit.Finding](ns, "audit")
	require.Len(t, findings, 1)
	assert.Equal(t, []any{1, "mounted", true}, []any{status, findings[0].Pod, findings[0].Denied})
}

func (w *world) whyExplainsWhatRuns(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0].Name
	ns.Template("group", claimOf(deviceclass.NodeRDMA))
	// It makes its queue pair, and then waits for a peer.
	ns.Start(suite.Pod("busy", node, suite.Container("main", "exec ibv_rc_pingpong --ib-dev=rxe0 --gid-idx=0", "group")), idle("idle", node, "group"))
	assert.Contains(t, ns.AwaitVerdict("pod/busy", why.AllWell), "InUse=True")
	assert.Contains(t, ns.AwaitVerdict("pod/idle", why.Unused), "InUse=False")

	mend := w.breakRail(t, node, "ip link set rail1 down")
	w.AwaitOffer(t, node, 1, 0)
	ns.Start(idle("late", node, "group"))
	assert.Contains(t, ns.AwaitVerdict("pod/busy", why.PortDown), "rxe1")
	assert.Contains(t, ns.AwaitVerdict("pod/late", why.PortDown), "rxe1")
	ns.DeletePods()
	mend()

	w.breakRail(t, node, "ip address flush dev rail1")
	ns.Start(suite.Pod("unaddressed", node, suite.Container("main", "exec fabric-probe check", "group")))
	ns.Report("unaddressed")
	assert.Contains(t, ns.AwaitVerdict("pod/unaddressed", why.Reason(v1alpha1.ReasonNoGID)), "rxe0 is Usable, rxe1 is NoGID")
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

func (w *world) doctorHearsTheDrivers(t *testing.T) {
	results, status := suite.Items[doctor.Result](w.Namespace(t, suite.Restricted), "doctor")
	assert.Zero(t, status)
	assert.Len(t, results, 10)
	for _, r := range results {
		assert.Equal(t, doctor.OK, r.Status, "%s: %s", r.Check, r.Message)
	}
}

func (w *world) checkPasses(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	before := w.packets(t, w.nodes[1], "rcvd_pkts", "port_rcv_packets")
	results, status := suite.Items[check.Result](ns, "check", "--seconds=2")
	assert.Zero(t, status)
	var rails []string
	for _, r := range results {
		t.Logf("%+v", r)
		rails = append(rails, fmt.Sprint(r.From, " ", r.FromAdapter, " ", r.To, " ", r.ToAdapter, " ", r.Status))
		assert.Positive(t, r.Gbps)
		assert.Positive(t, r.LatencyMicroseconds)
		assert.Positive(t, r.LinkGbps)
	}
	assert.Equal(t, []string{
		"node-1 rxe0 node-2 rxe0 Passed", "node-1 rxe1 node-2 rxe1 Passed", "node-2 rxe0 node-1 rxe0 Passed", "node-2 rxe1 node-1 rxe1 Passed",
	}, rails)
	assert.Greater(t, w.packets(t, w.nodes[1], "rcvd_pkts", "port_rcv_packets"), before+2000, "each latency alone takes 1,000")
	w.awaitNothingLeft(t, ns)
}

func (w *world) checkNamesTheAdapter(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	mend := w.breakRail(t, "node-2", "ip link set rail1 down")
	w.AwaitOffer(t, "node-2", 1, 0)
	out, status := ns.Plugin("check")
	assert.Equal(t, 1, status)
	assert.Regexp(t, `node-2 .*Failed \(PortDown\).*rxe1`, out)
	assert.NotContains(t, out, "rxe0")
	mend()

	// The ports stay active and have their GIDs, so only a transfer can tell that frames go astray.
	t.Cleanup(func() { w.OnHost(t, "node-1", "ip neighbour del 10.200.2.12 dev rail1") })
	w.OnHost(t, "node-1", "ip neighbour replace 10.200.2.12 dev rail1 lladdr 02:00:00:00:00:99 nud permanent")
	results, status := suite.Items[check.Result](ns, "check", "--seconds=2", "--min-gbps=1000")
	assert.Equal(t, 1, status)
	require.Len(t, results, 4)
	for _, r := range results {
		t.Logf("%+v", r)
		assert.Equal(t, map[string]check.Status{"rxe0": check.Slow, "rxe1": check.Failed}[r.FromAdapter], r.Status)
	}
}

func (w *world) checkCleansUpWhenInterrupted(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	cmd := ns.PluginCommand("check", "--seconds=600")
	require.NoError(t, cmd.Start())
	suite.Await(t, "a pair of Pods", func(context.Context) error {
		if pods := w.Pods(t, ns.Name, check.Label); len(pods) != 2 {
			return fmt.Errorf("there are %d", len(pods))
		}
		return nil
	})
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Error(t, cmd.Wait())
	assert.Equal(t, 130, cmd.ProcessState.ExitCode())
	w.awaitNothingLeft(t, ns)
}

func (w *world) awaitNothingLeft(t *testing.T, ns *suite.Namespace) {
	suite.Await(t, "the check's objects to go", func(context.Context) error {
		if left := w.MustKubectl(t, "get", "pods,resourceclaims,resourceclaimtemplates", "--namespace", ns.Name, "--output=name"); left != "" {
			return fmt.Errorf("there are %s", left)
		}
		return nil
	})
}
