package e2e

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

func (w *world) mountIsNoGrant(t *testing.T) {
	heading("1. A root Pod with only a hostPath mount of /dev/infiniband")
	ns, node := w.Namespace(t, suite.Privileged), w.nodes[0]
	ns.Start(suite.WithHostDevices(suite.Pod("mount", node.Name, suite.Container("main", suite.Look)), "/dev/infiniband"))

	sight := ns.Sight("mount", "main")
	verbs := "/dev/infiniband/" + sight.Verbs[node.Adapters[0]]
	reading("%s: %s", verbs, sight.Open[verbs])
	reading("/dev/null: %s", sight.Open["/dev/null"])
	assert.Equal(t, suite.EPERM, sight.Open[verbs])
	assert.Equal(t, suite.Opened, sight.Open["/dev/null"])
}

func (w *world) claimIsAGrant(t *testing.T) {
	heading("2. A Pod with a claim, under the restricted Pod Security level")
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0]
	ns.Template("one", claimOf(deviceclass.RDMA))
	ns.Start(suite.Pod("claim", node.Name, suite.Container("main", suite.Look, "one"), suite.Container("sidecar", suite.Look)))

	main, sidecar := ns.Sight("claim", "main"), ns.Sight("claim", "sidecar")
	reading("the container that names it: opens %v, memlock %s", main.Opens(), main.Memlock)
	reading("its sidecar: opens %v, memlock %s KiB", sidecar.Opens(), sidecar.Memlock)
	assert.Len(t, main.Granted, 1)
	assert.Equal(t, main.Granted, main.Opens())
	assert.Equal(t, "unlimited", main.Memlock)
	assert.Equal(t, map[string]string{"/dev/null": suite.Opened}, sidecar.Open)
	assert.Empty(t, sidecar.Granted)
	if w.isLab { // Elsewhere the runtime's own limit may be unlimited.
		assert.Equal(t, "8192", sidecar.Memlock)
		assert.Equal(t, suite.Opened, main.Open["/dev/infiniband/rdma_cm"])
	}
}

func (w *world) bytesCrossNodes(t *testing.T) {
	heading("3. Two such Pods on different nodes run ib_write_bw with 16 MiB messages")
	const size, messages, largestPacket = 16 << 20, 5, 4096
	ns, receiver, sender := w.Namespace(t, suite.Restricted), w.nodes[0], w.nodes[1]
	receivedBefore, sentBefore := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets"), w.packets(t, sender, "sent_pkts", "port_xmit_packets")

	perftest := func(node suite.Node) string {
		return fmt.Sprintf("ib_write_bw --ib-dev=%s --size=%d --iters=%d --tx-depth=1 --qp-timeout=20 --CPU-freq", node.Adapters[0], size, messages)
	}
	ns.Template("receiver", claimFor(receiver.Adapters[0]))
	ns.Template("sender", claimFor(sender.Adapters[0]))
	ns.Start(suite.Pod("receiver", receiver.Name, suite.Container("main", "exec stdbuf -oL "+perftest(receiver), "receiver")))
	ns.AwaitLog("receiver", "main", "Waiting for client")
	ns.Start(suite.Pod("sender", sender.Name, suite.Container("main", perftest(sender)+" "+ns.Running("receiver").Status.PodIP, "sender")))

	output := ns.Output("sender")
	ns.Output("receiver")
	result := regexp.MustCompile(fmt.Sprintf(`(?m)^\s*%d\s+%d\s+\S+\s+(\S+)`, size, messages)).FindStringSubmatch(output)
	require.NotNil(t, result, output)
	received := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets") - receivedBefore
	sent := w.packets(t, sender, "sent_pkts", "port_xmit_packets") - sentBefore
	reading("%d messages of %d bytes finished, at %s MiB/s (which means nothing under emulation)", messages, size, result[1])
	reading("%s %s counted %d packets sent; %s %s counted %d received", sender.Name, sender.Adapters[0], sent, receiver.Name, receiver.Adapters[0], received)
	assert.GreaterOrEqual(t, sent, size*messages/largestPacket)
	assert.GreaterOrEqual(t, received, size*messages/largestPacket)
}

// packets reads a counter of a node's first adapter, by Soft-RoCE's name or by the standard one.
func (w *world) packets(t *testing.T, node suite.Node, soft, standard string) int {
	count, err := strconv.Atoi(w.OnHost(t, node.Name, fmt.Sprintf(
		"cd /sys/class/infiniband/%s/ports/1; cat hw_counters/%s 2>/dev/null || cat counters/%s", node.Adapters[0], soft, standard)))
	require.NoError(t, err)
	return count
}

func (w *world) grantIsNarrow(t *testing.T) {
	heading("4. A root Pod that is granted one adapter, and also mounts all of the host's nodes")
	ns, node := w.Namespace(t, suite.Privileged), w.nodes[0]
	ns.Template("one", claimFor(node.Adapters[0]))
	ns.Start(suite.WithHostDevices(suite.Pod("narrow", node.Name, suite.Container("main", suite.Look, "one")), "/host-devices"))

	sight := ns.Sight("narrow", "main")
	for _, check := range [][3]string{
		{"granted " + node.Adapters[0], sight.Verbs[node.Adapters[0]], suite.Opened},
		{"other " + node.Adapters[1], sight.Verbs[node.Adapters[1]], suite.EPERM},
		{"management", "umad0", suite.EPERM},
	} {
		got := sight.Open["/host-devices/"+check[1]]
		reading("%s (%s): %s", check[1], check[0], got)
		assert.Equal(t, check[2], got, check[0])
	}
	assert.Equal(t, node.Adapters[:1], sight.Opens())
	assert.NotContains(t, sight.Open, "/dev/infiniband/umad0")
}

func (w *world) adaptersAreNotShared(t *testing.T) {
	heading("5. Pods that each claim one adapter")
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0]
	ns.Template("one", claimOf(deviceclass.RDMA))
	start := func(name, template string) {
		ns.Start(suite.Pod(name, node.Name, suite.Container("main", suite.LookAndStay, template)))
	}
	for i := range node.Adapters {
		start(fmt.Sprint("pod-", i+1), "one")
	}
	var held []string
	for i := range node.Adapters {
		opens := ns.Sight(fmt.Sprint("pod-", i+1), "main").Opens()
		reading("pod-%d opens %v", i+1, opens)
		held = append(held, opens...)
	}
	require.ElementsMatch(t, node.Adapters, held)

	start("late", "one")
	ns.AwaitEvent("late", "cannot allocate all claims")
	waiting := ns.Get("late")
	reading("one more is %s", waiting.Status.Phase)
	assert.Equal(t, corev1.PodPending, waiting.Status.Phase)
	assert.Empty(t, waiting.Spec.NodeName)
	ns.DeletePods("pod-1")
	freed := ns.Sight("late", "main").Opens()
	reading("once pod-1 is gone, it opens %v", freed)
	assert.Equal(t, held[:1], freed)
	ns.DeletePods()

	ns.Template("group", claimOf(deviceclass.NodeRDMA))
	start("before", "group")
	members := ns.Sight("before", "main").Opens()
	require.Len(t, members, node.Members)
	ns.DeletePods()
	exclusive := members[0]
	t.Cleanup(func() {
		ns.DeletePods()
		w.Install(t, values)
		w.AwaitOffer(t, node.Name, len(node.Adapters), node.Members)
	})
	w.Install(t, values+fmt.Sprintf("driver: {config: {adapters: [{selector: %q, exclusive: true}]}}", isIBDev(exclusive)))
	w.AwaitOffer(t, node.Name, len(node.Adapters), node.Members-1)
	ns.Template("exclusive", claimFor(exclusive))
	start("group", "group")
	start("exclusive", "exclusive")
	group, alone := ns.Sight("group", "main").Opens(), ns.Sight("exclusive", "main").Opens()
	reading("the node's group opens %v; with %s made exclusive it opens %v, and that adapter's holder %v", members, exclusive, group, alone)
	assert.Equal(t, members[1:], group)
	assert.Equal(t, members[:1], alone)
}

func (w *world) groupIsShared(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0]
	if node.Tickets {
		heading("6. Two Pods hold the node's group, on a cluster without consumable capacity (tickets)")
	} else {
		heading("6. Two Pods hold the node's group, on a cluster with consumable capacity")
	}
	if gates := os.Getenv("FABRIC_E2E_GATES"); gates != "" {
		require.Equal(t, gates == "off", node.Tickets, "the driver must find out that the gates are %s", gates)
	}
	ns.Template("group", claimOf(deviceclass.NodeRDMA))
	pods := []string{"first", "second"}
	for _, name := range pods {
		ns.Start(suite.Pod(name, node.Name, suite.Container("main", suite.LookAndStay, "group")))
	}
	for _, name := range pods {
		sight := ns.Sight(name, "main")
		reading("%s opens %v", name, sight.Opens())
		assert.Len(t, sight.Opens(), node.Members)
		assert.ElementsMatch(t, sight.Granted, sight.Opens())
	}
	for _, name := range pods {
		ns.Running(name)
	}
}

func (w *world) nothingIsLeft(t *testing.T) {
	heading("7. What is left")
	ns := w.Namespace(t, suite.Restricted)
	files := func() (all []string) {
		for _, node := range w.nodes {
			all = append(all, strings.Fields(w.OnHost(t, node.Name, `find /var/run/cdi/ -name 'fabric-dra.io*'
				find /var/lib/kubelet/plugins/fabric-dra.io -mindepth 2 -type f`))...)
		}
		return all
	}
	ns.Template("group", claimOf(deviceclass.NodeRDMA))
	ns.Start(suite.Pod("holder", w.nodes[0].Name, suite.Container("main", suite.LookAndStay, "group")))
	ns.Running("holder")
	during := files()
	reading("while one Pod holds a claim: %d specs, records and metadata files", len(during))
	for _, kind := range []string{"/claims/", "/fabric-dra.io-claim_"} {
		assert.True(t, slices.ContainsFunc(during, func(path string) bool { return strings.Contains(path, kind) }), "no %s in %v", kind, during)
	}
	ns.DeletePods()
	after := files()
	reading("after the Pods are deleted: %d", len(after))
	assert.Empty(t, after)

	published, err := w.Slices(t.Context())
	require.NoError(t, err)
	reading("before helm uninstall: %d slices", len(published))
	require.NotEmpty(t, published)
	w.Uninstall(t)
	suite.Await(t, "the kubelets to remove the slices", func(ctx context.Context) error {
		if published, err = w.Slices(ctx); len(published) > 0 {
			return fmt.Errorf("%d are left", len(published))
		}
		return err
	})
	reading("after it: %d", len(published))
}
