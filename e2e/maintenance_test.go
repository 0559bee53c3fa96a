package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

// TestMaintenance takes adapters out, on purpose and by a fault.
func TestMaintenance(t *testing.T) {
	w := installInLab(t, values)
	w.BuildPrograms(t, "kubectl-fabric")
	w.inOrder(t, []test{
		{"a cable is replaced", theLab, (*world).aCableIsReplaced},
		{"an engine leaves its Service", withStandIn, (*world).aFailedEngineLeavesItsService},
		{"an engine leaves its router", withStandIn, (*world).aFailedEngineLeavesItsRouter},
	})
}

func (w *world) aCableIsReplaced(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0]
	run := func(args ...string) string {
		out, status := ns.Plugin(args...)
		require.Zero(t, status, out)
		t.Log(out)
		return out
	}
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	const perftest = "ib_write_bw --ib-dev=rxe0 --size=65536 --tx-depth=1 --qp-timeout=20 --CPU-freq --run_infinitely"
	ns.Start(suite.Pod("holder", node.Name, suite.Container("main", "exec stdbuf -oL "+perftest, "group")))
	ns.AwaitLog("holder", "main", "Waiting for client")
	ns.Start(suite.Pod("peer", w.nodes[1].Name, suite.Container("main", "exec "+perftest+" "+ns.Running("holder").Status.PodIP, "group")))
	ns.Running("peer")

	t.Cleanup(func() { _, _ = w.Kubectl("", "fabric", "uncordon", node.Name, "rxe0") })
	run("cordon", node.Name, "rxe0", "--reason", "new cable")
	ns.Start(suite.Pod("late", node.Name, suite.Container("main", suite.Look, "group")))
	assert.Contains(t, ns.AwaitVerdict("pod/late", diagnose.Cordoned), "new cable")
	before := w.packets(t, node, "rcvd_pkts", "port_rcv_packets")
	suite.Await(t, "the holder to go on receiving", func(context.Context) error {
		if more := w.packets(t, node, "rcvd_pkts", "port_rcv_packets") - before; more < 1000 {
			return fmt.Errorf("it has had %d packets", more)
		}
		return nil
	})

	assert.Contains(t, run("drain", node.Name, "rxe0"), "/holder holds rxe0")
	var left []string
	for _, pod := range w.Pods(t, ns.Name, "") {
		left = append(left, pod.Name)
	}
	assert.ElementsMatch(t, []string{"peer", "late"}, left)
	ns.DeletePods("peer")
	run("uncordon", node.Name, "rxe0")
	assert.Equal(t, node.Adapters, ns.Sight("late", "main").Opens())
}

func (w *world) aFailedEngineLeavesItsService(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	a := w.nodes[0].Name
	b := w.nodes[1].Name
	ns.DeleteLater("mdep/chat")
	ns.MustApply(suite.Model("chat", "vLLM", "transfer: {protocol: RDMA}",
		"{name: a, fabric: {access: Required}, "+suite.On(a)+"}", "{name: b, fabric: {access: Required}, "+suite.On(b)+"}"))
	ns.AwaitEndpoints("chat", a, b)
	mend := w.breakRail(t, a, "ip link set rail1 down")
	ns.AwaitEndpoints("chat", b)
	assert.Equal(t, "rxe1 is down", w.AwaitFabricHealthy(t, a, "False PortDown"))
	mend()
	ns.AwaitEndpoints("chat", a, b)
	for _, pod := range w.Pods(t, ns.Name, "") {
		assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
	}
}

func (w *world) aFailedEngineLeavesItsRouter(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	failing := w.nodes[0].Name
	sound := w.nodes[1].Name
	ns.DeleteLater("mdep/chat")
	// The stand-in router takes the first decode by name.
	ns.MustApply(suite.Model("chat", "vLLM", "transfer: {protocol: RDMA}\n  router: {image: STAND-IN, "+suite.On(sound)+"}",
		suite.Role("Prefill", "Required", sound), suite.Role("Decode", "Required", sound),
		"{name: a, type: Decode, fabric: {access: Required}, "+suite.On(failing)+"}"))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	goesTo := func(role string) {
		address := w.Pods(t, ns.Name, v1alpha1.LabelRole+"="+role)[0].Status.PodIP + ":"
		suite.Await(t, "requests to go to role "+role, func(context.Context) error {
			if to := w.complete(t, ns, "chat")()[0].To; to[:min(len(to), len(address))] != address {
				return fmt.Errorf("they go to %s", to)
			}
			return nil
		})
	}
	goesTo("a")
	mend := w.breakRail(t, failing, "ip link set rail1 down")
	goesTo("decode")
	mend()
	goesTo("a")
}
