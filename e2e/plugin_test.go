package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/internal/cli/check"
	"github.com/fabric-dra/fabric-dra/internal/cli/doctor"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

// TestPlugin runs `kubectl fabric` through kubectl, on Pods that are really broken.
func TestPlugin(t *testing.T) {
	needLab(t)
	w := installAfresh(t, values)
	w.BuildPrograms(t, "kubectl-fabric")
	w.inOrder(t, []test{
		{"why while running", theLab, (*world).whyExplainsWhatRuns},
		{"check", theLab, (*world).checkPasses},
		{"check with a broken link", theLab, (*world).checkNamesTheAdapter},
		{"check and Ctrl-C", theLab, (*world).checkCleansUpWhenInterrupted},
	})
}

func (w *world) whyRelaysTheKubeletsRefusal(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.Template("refused", suite.ClaimOf(deviceclass.NodeRDMA, v1alpha1.GrantConfig{Memlock: "plenty"}))
	ns.Start(suite.Idle("refused", w.nodes[0].Name, "refused"))
	assert.Contains(t, ns.AwaitEvent("refused", "plenty"), "prepare claim "+ns.Name+"/refused")
	assert.Contains(t, ns.AwaitVerdict("pod/refused", diagnose.PrepareFailed), "plenty")
	assert.Equal(t, corev1.PodPending, ns.Get("refused").Status.Phase)
}

func (w *world) whyExplainsWhatRuns(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0].Name
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	// It makes its queue pair, and then waits for a peer.
	ns.Start(suite.Pod("busy", node, suite.Container("main", "exec ibv_rc_pingpong --ib-dev=rxe0 --gid-idx=0", "group")), suite.Idle("idle", node, "group"))
	ns.Running("busy")
	assert.Contains(t, ns.AwaitVerdict("pod/busy", diagnose.AllWell), "InUse=True")
	assert.Contains(t, ns.AwaitVerdict("pod/idle", diagnose.Unused), "InUse=False")

	mend := w.breakRail(t, node, "ip link set rail1 down")
	w.AwaitOffer(t, node, 1, 0)
	ns.Start(suite.Idle("late", node, "group"))
	assert.Contains(t, ns.AwaitVerdict("pod/busy", diagnose.PortDown), "rxe1")
	assert.Contains(t, ns.AwaitVerdict("pod/late", diagnose.PortDown), "rxe1")
	ns.DeletePods()
	mend()

	w.breakRail(t, node, "ip address flush dev rail1")
	ns.Start(suite.Pod("unaddressed", node, suite.Container("main", "exec fabric-probe check", "group")))
	ns.Report("unaddressed")
	assert.Contains(t, ns.AwaitVerdict("pod/unaddressed", diagnose.Reason(v1alpha1.ReasonNoGID)), "rxe0 is Usable, rxe1 is NoGID")
}

func (w *world) doctorHearsTheDrivers(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	var checks []string
	// After the install, a Node's status takes ten seconds to show an extended resource.
	suite.Await(t, "doctor to find all well", func(context.Context) error {
		results, status := suite.Items[doctor.Result](ns, "doctor")
		checks = nil
		for _, r := range results {
			checks = append(checks, r.Check)
			if r.Status != doctor.OK || status != 0 {
				return fmt.Errorf("it exits %d, and says %+v", status, results)
			}
		}
		return nil
	})
	assert.Subset(t, checks, []string{"nri", "namespace-mode", "adapters", "device-plugin", "links"})
}

func (w *world) checkPasses(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	w.AwaitQuiet(t, "")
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
