package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// TestUpgradeFromTheRelease needs a lab that was booted with --released.
func TestUpgradeFromTheRelease(t *testing.T) {
	w := connect(t)
	if !suite.InLab() || !strings.Contains(w.OnHost(t, "node-1", "ls /layers"), "released") {
		t.Skip("runs only in a lab with --released")
	}
	const driverOnly = "operator: {enabled: false}"
	w.Uninstall(t)
	// So that the released driver writes its own.
	for _, node := range []string{"node-1", "node-2"} {
		w.OnHost(t, node, "rm -f /var/lib/kubelet/plugins/fabric-dra.io/history.json")
	}
	w.InstallReleased(t, driverOnly)
	w.survey(t)
	hasRails := func() bool {
		return strings.Contains(w.MustKubectl(t, "get", "resourceslices", "--output=json"), `"railReason"`)
	}
	require.False(t, hasRails(), "the released driver has no such attribute")

	// One queue pair carries it all, so a transfer that broke would not come back.
	const perftest = "exec stdbuf -oL ib_write_bw --ib-dev=rxe1 --size=4096 --run_infinitely --duration=2 --tx-depth=1 --qp-timeout=20 --CPU-freq"
	ns, receiver, sender := w.Namespace(t, suite.Restricted), w.nodes[0], w.nodes[1]
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Start(suite.Pod("receiver", receiver.Name, suite.Container("main", perftest, "group")),
		suite.Restarting(suite.Pod("restarting", receiver.Name, suite.Container("main", suite.Look+"exec sleep 31536000", "group"))))
	ns.AwaitLog("receiver", "main", "Waiting for client")
	ns.Start(suite.Pod("sender", sender.Name, suite.Container("main", strings.Replace(perftest, "exec", "exec nice -n 19", 1)+" "+ns.Running("receiver").Status.PodIP, "group")))
	receiver.Adapters = []string{"rxe1"}
	flows := func() {
		before := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets")
		suite.Await(t, "packets to arrive", func(context.Context) error {
			if more := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets") - before; more < 200 {
				return fmt.Errorf("%d have", more)
			}
			return nil
		})
	}
	flows()
	require.Equal(t, []string{"rxe0", "rxe1"}, ns.Sight("restarting", "main").Opens())

	w.Install(t, driverOnly)
	flows()
	assert.True(t, hasRails())
	assert.Zero(t, ns.Running("sender").Status.ContainerStatuses[0].RestartCount)
	w.OnHost(t, receiver.Name, "pkill -KILL -xf 'sleep 31536000'")
	ns.Restarted("restarting")
	assert.Equal(t, []string{"rxe0", "rxe1"}, ns.Sight("restarting", "main").Opens(), "from the released driver's record")
	const records = "ls /var/lib/kubelet/plugins/fabric-dra.io/claims/shared"
	assert.Len(t, strings.Fields(w.OnHost(t, receiver.Name, records)), 2)
	ns.DeletePods()
	assert.Empty(t, w.OnHost(t, receiver.Name, records))
}
