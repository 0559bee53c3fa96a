package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// TestLibraries runs real libraries on a grant. TestCore has the plain case of UCX.
func TestLibraries(t *testing.T) {
	w := installInLab(t, values)
	w.BuildPrograms(t, "kubectl-fabric")
	w.inOrder(t, []test{
		{"Open MPI", withLibraries, (*world).openMPIUsesTheAdapters},
		{"UCX needs its reachability mode", withLibraries, (*world).ucxNeedsItsReachabilityMode},
		{"UCX keeps to a subnet", withLibraries, (*world).ucxKeepsToASubnetIfTold},
		{"the probe marks its packets", theLab, (*world).theProbeMarksItsPackets},
	})
}

// The bytes that each test sends.
const libraryBytes = 16 << 20

// libraryPods starts a Pod on each of two nodes, on the Pod network, and returns the receiver's address.
// Of their containers, "granted" names a claim that exports UCX's variables, and "bare" does not.
func (w *world) libraryPods(t *testing.T) (ns *suite.Namespace, receiver string) {
	ns = w.Namespace(t, suite.Restricted)
	ns.Template("fabric", suite.ClaimOf("marked.fabric-dra.io", v1alpha1.GrantConfig{ExportEnv: []v1alpha1.Library{v1alpha1.LibraryUCX}}))
	for i, name := range []string{"receiver", "sender"} {
		pod := suite.Pod(name, w.nodes[i].Name, suite.Container("granted", runsCommands(7000), "fabric"), suite.Container("bare", runsCommands(7001)))
		pod.Spec.Containers[0].Image, pod.Spec.Containers[1].Image = w.Libraries, w.Libraries
		ns.Start(pod)
	}
	ns.AwaitLog("receiver", "granted", "listening")
	ns.AwaitLog("receiver", "bare", "listening")
	return ns, ns.Running("receiver").Status.PodIP
}

// runsCommands takes the place of sshd. Unlike that, it keeps the container's variables.
func runsCommands(port int) string {
	return fmt.Sprintf(`exec perl -MIO::Socket::INET -e '
		$| = 1; $s = IO::Socket::INET->new(Listen => 1, LocalPort => %d) or die; print "listening\n";
		while ($c = $s->accept) { $command = <$c>; fork or exec "bash", "-c", $command }'`, port)
}

// wire is the bytes that have reached the first node.
type wire struct{ rdma, marked, tcp int }

// watchWire counts what arrives during work: RoCE on the rails, the part of it with the DSCP of the class "marked", and TCP for Pods.
func (w *world) watchWire(t *testing.T, work func()) wire {
	node := w.nodes[0].Name
	w.OnHost(t, node, `nft -f - <<-END
		table ip wire { chain arriving { type filter hook prerouting priority raw
			udp dport 4791 counter
			udp dport 4791 ip dscp 26 counter
			ip saddr 10.244.0.0/16 ip daddr 10.244.0.0/16 ip protocol tcp counter
		}
		}
		END`)
	defer w.OnHost(t, node, "nft delete table ip wire")
	work()
	counters := regexp.MustCompile(`bytes (\d+)`).FindAllStringSubmatch(w.OnHost(t, node, "nft list table ip wire"), -1)
	require.Len(t, counters, 3)
	var seen wire
	for i, count := range []*int{&seen.rdma, &seen.marked, &seen.tcp} {
		*count, _ = strconv.Atoi(counters[i][1])
	}
	t.Logf("%+v", seen)
	return seen
}

// onlyTheGrantUsesRDMA has each container send, and looks at the wire.
func (w *world) onlyTheGrantUsesRDMA(t *testing.T, send func(container string, port int)) {
	granted := w.watchWire(t, func() { send("granted", 7000) })
	assert.GreaterOrEqual(t, granted.marked, libraryBytes)
	assert.Less(t, granted.tcp, libraryBytes/16)

	bare := w.watchWire(t, func() { send("bare", 7001) })
	assert.GreaterOrEqual(t, bare.tcp, libraryBytes)
	assert.Zero(t, bare.rdma)
}

// ucxPerftest is a script for the sender. The launcher goes before the program on both sides.
func ucxPerftest(launcher, receiver string, port int) string {
	return strings.NewReplacer("UCX", launcher+" ucx_perftest -p "+strconv.Itoa(port+100), "PEER", receiver).Replace(fmt.Sprintf(`
		echo UCX >/dev/tcp/PEER/%d
		until said=$(UCX PEER -t tag_bw -s %d -n 16 -w 0 2>&1) || [[ $said != *"Connection refused"* ]]; do sleep 1; done
		echo "$said"`, port, libraryBytes/16))
}

func (w *world) ucxUsesTheAdapters(t *testing.T) {
	ns, receiver := w.libraryPods(t)
	w.onlyTheGrantUsesRDMA(t, func(container string, port int) {
		assert.Regexp(t, `Final:\s+16\s`, ns.ExecIn("sender", container, ucxPerftest("", receiver, port)))
	})
}

func (w *world) ucxNeedsItsReachabilityMode(t *testing.T) {
	ns, receiver := w.libraryPods(t)
	assert.Regexp(t, `Final:\s+16\s`, ns.ExecIn("sender", "granted", ucxPerftest("", receiver, 7000)))
	assert.Contains(t, ns.ExecIn("sender", "granted", ucxPerftest("env -u UCX_IB_ROCE_REACHABILITY_MODE", receiver, 7000)), "unreachable")
}

// No route joins the lab's rails, and UCX pairs adapters in the order in which each node lists them.
func (w *world) ucxKeepsToASubnetIfTold(t *testing.T) {
	w.AwaitQuiet(t, "")
	// Linux 6.12 can panic when an adapter that has had limits is deleted, and only the first node's have.
	w.swapAdapters(t, w.nodes[1].Name)
	ns, receiver := w.libraryPods(t)
	const told = "env UCX_IB_ROCE_LOCAL_SUBNET=y UCX_IB_ROCE_SUBNET_PREFIX_LEN=24"
	assert.Regexp(t, `Final:\s+16\s`, ns.ExecIn("sender", "granted", ucxPerftest(told, receiver, 7000)))
	assert.NotContains(t, ns.ExecIn("sender", "granted", ucxPerftest("timeout --signal=KILL 30", receiver, 7000)), "Final:")
}

func (w *world) openMPIUsesTheAdapters(t *testing.T) {
	ns, receiver := w.libraryPods(t)
	w.onlyTheGrantUsesRDMA(t, func(container string, port int) {
		// The remote daemon looks for the agent too.
		agent := fmt.Sprintf(`printf '#!/bin/bash\necho "${*:2}" >/dev/tcp/$1/%d; exec sleep infinity &>/dev/null\n' >/tmp/rsh; chmod +x /tmp/rsh`, port)
		ns.ExecIn("receiver", container, agent)
		said := ns.ExecIn("sender", container, agent+"; mpirun --prtemca plm_ssh_agent /tmp/rsh --host localhost,"+receiver+" exchange 2>&1 || true")
		assert.Contains(t, said, fmt.Sprint(libraryBytes, " bytes arrived, 0 words wrong"))
	})
}

func (w *world) theProbeMarksItsPackets(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	seen := w.watchWire(t, func() {
		out, status := ns.Plugin("check", "--class=marked", "--seconds=2")
		assert.Zero(t, status, out)
	})
	assert.Positive(t, seen.marked)
	assert.Equal(t, seen.rdma, seen.marked)
}
