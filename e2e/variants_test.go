package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// TestVariants needs a lab that was booted with --variants.
func TestVariants(t *testing.T) {
	w := &world{Cluster: suite.Connect(t)}
	if os.Getenv("FABRIC_E2E_LAB") == "" || w.MustKubectl(t, "get", "nodes", "--selector=fabric-dra.io/lab-variant=exclusive", "--output=name") == "" {
		t.Skip("runs only in a lab with --variants")
	}
	w.SaveOnFailure(t)
	w.Install(t, nriValues+"network: {enabled: true}")
	t.Log(w.MustKubectl(t, "get", "nodes", "--output=wide"))
	w.nodes = []suite.Node{{Name: "node-1"}}
	w.runAll(t, []test{
		{"exclusive namespace mode", needs{}, w.theRDMADeviceMovesWithItsClaim},
		{"containerd 1.7", needs{}, w.anOldRuntimeHasTheDefaultGrant},
	})
}

func (w *world) theRDMADeviceMovesWithItsClaim(t *testing.T) {
	const node = "node-1"
	ns := w.Namespace(t, suite.Privileged)
	w.AwaitOffer(t, node, 2, 0)
	ns.Template("one", claimFor("rxe1"))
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
	ns.Template("runc", claimFor("rxe0"))
	ns.Template("crun", claimFor("rxe1"))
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
