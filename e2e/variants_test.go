package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// TestVariants needs a lab that was booted with --variants --gates=false.
func TestVariants(t *testing.T) {
	w := connect(t)
	if !suite.InLab() || w.MustKubectl(t, "get", "nodes", "--selector=fabric-dra.io/lab-variant=exclusive", "--output=name") == "" {
		t.Skip("runs only in a lab with --variants")
	}
	w.Install(t, values, "network: {enabled: true}\noperator: {enabled: false}")
	t.Log(w.MustKubectl(t, "get", "nodes", "--output=wide"))
	w.inOrder(t, []test{
		{"exclusive namespace mode", needs{}, (*world).theRDMADeviceMovesWithItsClaim},
		{"containerd 1.7", needs{}, (*world).anOldRuntimeHasTheDefaultGrant},
		{"default gates", needs{}, (*world).twoPodsHoldTheGroup},
	})
}

func (w *world) theRDMADeviceMovesWithItsClaim(t *testing.T) {
	const node = "node-1"
	ns := w.Namespace(t, suite.Privileged)
	w.AwaitOffer(t, node, 2, 0)
	ns.Template("one", suite.ClaimFor("rxe1"))
	ns.Start(suite.Pod("holder", node, suite.Container("main", "ibv_devinfo; "+suite.LookAndStay, "one")))
	assert.Equal(t, []string{"rxe1"}, ns.Sight("holder", "main").Opens())
	assert.Contains(t, ns.AwaitLog("holder", "main", "looked"), "PORT_ACTIVE")
	assert.Equal(t, "rxe1", ns.Exec("holder", "ls /sys/class/infiniband"))
	assert.Equal(t, "rxe0", w.OnHost(t, node, "ls /sys/class/infiniband"))

	// A new driver must not take it for unplugged either.
	w.StopDriver(t)()
	w.AwaitOffer(t, node, 2, 0)
	ns.DeletePods()
	assert.Equal(t, "rxe0\nrxe1", w.OnHost(t, node, "ls /sys/class/infiniband"))
}

func (w *world) anOldRuntimeHasTheDefaultGrant(t *testing.T) {
	const node = "node-2"
	require.Contains(t, w.MustKubectl(t, "get", "node", node, "--output=jsonpath={.status.nodeInfo.containerRuntimeVersion}"), "containerd://1.7.")
	ns := w.Namespace(t, suite.Restricted)
	w.AwaitOffer(t, node, 2, 2)
	ns.Allow(v1alpha1.LabelAllowCgroupRules, "loop")
	w.OnHost(t, node, "modprobe loop")
	ns.Template("runc", suite.ClaimFor("rxe0"))
	ns.Template("crun", suite.ClaimFor("rxe1"))
	ns.Start(suite.Pod("runc", node, suite.Container("main", "exec fabric-probe check", "runc")),
		withCrun(ns, suite.Pod("crun", node, suite.Container("main", "exec fabric-probe check", "crun"))),
		suite.Pod("rules", node, suite.Container("main", "true", "loop")))
	for _, pod := range []string{"runc", "crun"} {
		report := ns.Report(pod)
		assert.True(t, report.Usable, report.Message)
		assert.EqualValues(t, "unlimited", report.Memlock)
	}
	ns.AwaitEvent("rules", "its cgroup rules need NRI 0.10")
}

func (w *world) twoPodsHoldTheGroup(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	nodes, err := w.Nodes(t.Context())
	require.NoError(t, err)
	node := nodes[1]
	require.Equal(t, !w.Version.AtLeast("1.36"), node.Tickets, "consumable capacity is on by default from 1.36")
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	pods := []string{"first", "second"}
	for _, name := range pods {
		ns.Start(suite.Pod(name, node.Name, suite.Container("main", suite.LookAndStay, "group")))
	}
	for _, name := range pods {
		sight := ns.Sight(name, "main")
		assert.Equal(t, node.Adapters, sight.Opens())
		assert.ElementsMatch(t, node.Adapters, sight.Granted)
	}
	for _, name := range pods {
		ns.Running(name)
	}
}
