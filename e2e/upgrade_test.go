package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// installReleased needs a lab that was booted with --released.
func installReleased(t *testing.T, values string) *world {
	w := connect(t)
	if !suite.InLab() || !strings.Contains(w.OnHost(t, "node-1", "ls /layers"), "released") {
		t.Skip("runs only in a lab with --released")
	}
	// So that the released driver writes its own.
	w.forgetHistory(t)
	w.InstallReleased(t, values)
	w.survey(t)
	return w
}

func TestUpgradeKeepsTheCache(t *testing.T) {
	const values = "operator: {tolerations: [{operator: Exists}]}"
	w := installReleased(t, values)
	ns := w.Namespace(t, suite.Restricted)
	first := w.nodes[0].Name
	second := w.nodes[1].Name
	ns.DeleteLater("mdep/chat", "mdep/other", "kvb/kept")
	ns.MustApply(suite.Backend("kept", "RDMA", "", first, second))
	ns.AwaitBackend("kept", v1alpha1.ConditionReady, "Ready")
	ns.MustApply(suite.Model("chat", "vLLM", suite.BoundTo("kept"), suite.Role("Both", "Required", first)))
	ns.MustApply(suite.Model("other", "SGLang", suite.BoundTo("kept"), suite.Role("Both", "Required", second)))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	ns.AwaitModel("other", v1alpha1.ConditionReady, "Ready")

	containers := func(namespace, selector string) (ids []string) {
		for _, pod := range w.Pods(t, namespace, selector) {
			require.Nil(t, pod.DeletionTimestamp, pod.Name)
			ids = append(ids, pod.Status.ContainerStatuses[0].ContainerID)
		}
		return ids
	}
	const ofStore = v1alpha1.LabelBackend + "=kept"
	store := containers(suite.DriverNamespace, ofStore)
	engines := containers(ns.Name, "")
	require.Equal(t, []int{3, 2}, []int{len(store), len(engines)})
	members := w.Pods(t, suite.DriverNamespace, v1alpha1.LabelMemberSet+","+ofStore)
	w.Ask(t, http.MethodPut, suite.DriverNamespace, "pods/"+members[0].Name+":8080", "api/put", `{"key": "k", "value": "before"}`)
	prompt := func() string {
		return w.Ask(t, http.MethodPost, ns.Name, "services/chat:8000", "v1/completions", `{"prompt": "hello"}`)[0].Leg
	}
	require.Equal(t, "store", prompt())

	w.Install(t, values)
	ns.AwaitBackend("kept", v1alpha1.ConditionUpToDate, "UpdateAvailable")
	ns.AwaitModel("other", v1alpha1.ConditionUpToDate, "UnsafeSharing")
	advice := ns.AwaitModel("chat", v1alpha1.ConditionUpToDate, "UnsafeSharing").Message
	ns.AwaitBackend("kept", v1alpha1.ConditionFabricReady, "Proven")
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	assert.Equal(t, "before", string(w.Send(t, http.MethodGet, suite.DriverNamespace, "pods/"+members[1].Name+":8080", "api/get/k", "")))
	assert.Equal(t, "hit", prompt())
	assert.Equal(t, store, containers(suite.DriverNamespace, ofStore))
	assert.Equal(t, engines, containers(ns.Name, ""))

	_, command, _ := strings.Cut(advice, "run: kubectl ")
	w.MustKubectl(t, strings.Fields(command)...)
	ns.AwaitModel("chat", v1alpha1.ConditionUpToDate, "UpToDate")
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	assert.Equal(t, "store", prompt(), "the new engine reads nothing from under the old prefix")
	assert.Equal(t, store, containers(suite.DriverNamespace, ofStore))
}

func TestUpgradeKeepsATransfer(t *testing.T) {
	const driverOnly = "operator: {enabled: false}"
	w := installReleased(t, driverOnly)
	hasRails := func() bool {
		return strings.Contains(w.MustKubectl(t, "get", "resourceslices", "--output=json"), `"railReason"`)
	}
	require.False(t, hasRails(), "the released driver has no such attribute")

	// One queue pair carries it all, so a transfer that broke would not come back.
	const perftest = "exec stdbuf -oL ib_write_bw --ib-dev=rxe1 --size=4096 --run_infinitely --duration=2 --tx-depth=1 --qp-timeout=20 --CPU-freq"
	ns := w.Namespace(t, suite.Restricted)
	receiver := w.nodes[0]
	sender := w.nodes[1]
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
