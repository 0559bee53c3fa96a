package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

func (w *world) mountIsNoGrant(t *testing.T) {
	w.heading("1. A root Pod with only a hostPath mount of /dev/infiniband")
	ns := w.Namespace(t, suite.Privileged)
	node := w.nodes[0]
	ns.Start(suite.WithHostDevices(suite.Pod("mount", node.Name, suite.Container("main", suite.LookAndStay)), "/dev/infiniband"))

	sight := ns.Sight("mount", "main")
	verbs := "/dev/infiniband/" + sight.Verbs[node.Adapters[0]]
	w.reading("%s: %s", verbs, sight.Open[verbs])
	w.reading("/dev/null: %s", sight.Open["/dev/null"])
	assert.Equal(t, suite.EPERM, sight.Open[verbs])
	assert.Equal(t, suite.Opened, sight.Open["/dev/null"])
	assert.Empty(t, sight.Opens())
	assert.Contains(t, ns.AwaitVerdict("pod/mount", diagnose.MountedNotClaimed), "/dev/infiniband")
}

func (w *world) claimIsAGrant(t *testing.T) {
	w.heading("2. A Pod with a claim of the node's adapters, under the restricted Pod Security level")
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0]
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Start(suite.Pod("claim", node.Name, suite.Container("main", suite.LookAndStay, "group"), suite.Container("sidecar", suite.LookAndStay)))

	main := ns.Sight("claim", "main")
	sidecar := ns.Sight("claim", "sidecar")
	w.reading("the container that names it: opens %v, memlock %s", main.Opens(), main.Memlock)
	w.reading("its sidecar: opens %v, memlock %s KiB", sidecar.Opens(), sidecar.Memlock)
	assert.Len(t, main.Granted, node.Members)
	assert.ElementsMatch(t, main.Granted, main.Opens())
	assert.Equal(t, "unlimited", main.Memlock)
	assert.Equal(t, map[string]string{"/dev/null": suite.Opened}, sidecar.Open)
	assert.Empty(t, sidecar.Granted)
	if w.isLab { // Elsewhere the runtime's own limit may be unlimited.
		assert.Equal(t, "8192", sidecar.Memlock)
		assert.Equal(t, suite.Opened, main.Open["/dev/infiniband/rdma_cm"])
		inMain := ns.ExecIn("claim", "main", "ulimit -l")
		inSidecar := ns.ExecIn("claim", "sidecar", "ulimit -l")
		w.reading("under kubectl exec: memlock %s, and in the sidecar %s KiB", inMain, inSidecar)
		assert.Equal(t, "unlimited", inMain)
		assert.Equal(t, "8192", inSidecar)
	}
}

func (w *world) bytesCrossNodes(t *testing.T) {
	w.heading("5. Two Pods with claims on different nodes run ib_write_bw with 16 MiB messages")
	const size, messages, largestPacket = 16 << 20, 5, 4096
	ns := w.Namespace(t, suite.Restricted)
	receiver := w.nodes[0]
	sender := w.nodes[1]
	receivedBefore := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets")
	sentBefore := w.packets(t, sender, "sent_pkts", "port_xmit_packets")

	perftest := func(node suite.Node) string {
		return fmt.Sprintf("ib_write_bw --ib-dev=%s --size=%d --iters=%d --tx-depth=1 --qp-timeout=20 --CPU-freq", node.Adapters[0], size, messages)
	}
	ns.Template("receiver", suite.ClaimFor(receiver.Adapters[0]))
	ns.Template("sender", suite.ClaimFor(sender.Adapters[0]))
	ns.Start(suite.Pod("receiver", receiver.Name, suite.Container("main", "exec stdbuf -oL "+perftest(receiver), "receiver")))
	ns.AwaitLog("receiver", "main", "Waiting for client")
	ns.Start(suite.Pod("sender", sender.Name, suite.Container("main", perftest(sender)+" "+ns.Running("receiver").Status.PodIP, "sender")))

	output := ns.Output("sender")
	ns.Output("receiver")
	result := regexp.MustCompile(fmt.Sprintf(`(?m)^\s*%d\s+%d\s+\S+\s+(\S+)`, size, messages)).FindStringSubmatch(output)
	require.NotNil(t, result, output)
	received := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets") - receivedBefore
	sent := w.packets(t, sender, "sent_pkts", "port_xmit_packets") - sentBefore
	w.reading("%d messages of %d bytes finished, at %s MiB/s (which means nothing under emulation)", messages, size, result[1])
	w.reading("%s %s counted %d packets sent; %s %s counted %d received", sender.Name, sender.Adapters[0], sent, receiver.Name, receiver.Adapters[0], received)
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
	w.heading("3. A root Pod that is granted one adapter, and also mounts all of the host's nodes")
	ns := w.Namespace(t, suite.Privileged)
	node := w.nodes[0]
	ns.Template("one", suite.ClaimFor(node.Adapters[0]))
	ns.Start(suite.WithHostDevices(suite.Pod("narrow", node.Name, suite.Container("main", suite.Look, "one")), "/host-devices"))

	sight := ns.Sight("narrow", "main")
	for _, check := range [][3]string{
		{"granted " + node.Adapters[0], sight.Verbs[node.Adapters[0]], suite.Opened},
		{"other " + node.Adapters[1], sight.Verbs[node.Adapters[1]], suite.EPERM},
		{"management", "umad0", suite.EPERM},
	} {
		got := sight.Open["/host-devices/"+check[1]]
		w.reading("%s (%s): %s", check[1], check[0], got)
		assert.Equal(t, check[2], got, check[0])
	}
	assert.Equal(t, node.Adapters[:1], sight.Opens())
	assert.Equal(t, node.Adapters[:1], sight.Granted)
	assert.Equal(t, "unlimited", sight.Memlock)
	assert.NotContains(t, sight.Open, "/dev/infiniband/umad0")
}
