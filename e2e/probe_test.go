package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

func (w *world) probeTellsCausesApart(t *testing.T) {
	ns := w.Namespace(t, suite.Privileged)
	node := w.nodes[0]
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Template("tight", suite.ClaimOf(deviceclass.NodeRDMA, v1alpha1.GrantConfig{Memlock: "8Mi"}))
	probe := func(name, command string, claims ...string) *corev1.Pod {
		return suite.Pod(name, node.Name, suite.Container("main", "exec "+command, claims...))
	}
	ns.Start(
		probe("none", "fabric-probe check"),
		suite.WithHostDevices(probe("mounted", "fabric-probe check"), "/dev/infiniband"),
		probe("tight", "fabric-probe check", "tight"),
		probe("hurried", "fabric-probe check --timeout=1ms", "group"))
	assert.Equal(t, v1alpha1.ReasonNoDeviceGranted, ns.Report("none").Reason)
	assert.Equal(t, v1alpha1.ReasonDeviceDenied, ns.Report("mounted").Reason)
	assert.Equal(t, v1alpha1.ReasonMemlockTooLow, ns.Report("tight").Reason)
	assert.Equal(t, v1alpha1.ReasonTimeout, ns.Report("hurried").Reason)

	// With its own check of the limit turned off, the kernel must refuse: the transfer does register more than 8 MiB.
	ns.Start(probe("unchecked", "fabric-probe check --min-memlock=1", "tight"))
	assert.Equal(t, v1alpha1.ReasonMemlockTooLow, ns.Report("unchecked").Reason)

	ns.Start(probe("without-env", `env -i PATH="$PATH" fabric-probe check`, "group"))
	report := ns.Report("without-env")
	require.True(t, report.Usable, report.Message)
	require.Len(t, report.Adapters, node.Members)
	for _, adapter := range report.Adapters {
		assert.True(t, adapter.Claimed, "the metadata file names %s", adapter.IBDev)
		assert.Greater(t, adapter.BytesMoved, int64(8<<20))
	}
}

func (w *world) probeSeesBrokenLinks(t *testing.T) {
	ns := w.Namespace(t, suite.Privileged)
	node := w.nodes[0]
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))

	const needy = "exec fabric-probe check --require-address"
	onHost := suite.Pod("host-network", node.Name, suite.Container("main", needy, "group"))
	onHost.Spec.HostNetwork = true
	ns.Start(onHost, suite.Pod("pod-network", node.Name, suite.Container("main", needy, "group")))
	assert.Equal(t, v1alpha1.ReasonUsable, ns.Report("host-network").Reason)
	assert.Equal(t, v1alpha1.ReasonNoGID, ns.Report("pod-network").Reason)

	// The link goes down once the Pod has its grant, since afterwards it would get none.
	ns.Start(suite.Pod("down", node.Name, suite.Container("main",
		"until grep -q DOWN /sys/class/infiniband/rxe1/ports/1/state; do sleep 1; done; exec fabric-probe check", "group")))
	ns.Running("down")
	w.breakRail(t, node.Name, "ip link set rail1 down")
	report := ns.Report("down")
	assert.Equal(t, v1alpha1.ReasonPortDown, report.Reason)
	require.Len(t, report.Adapters, 2)
	assert.Equal(t, v1alpha1.ReasonUsable, report.Adapters[0].Reason, "the other rail")
	w.AwaitOffer(t, node.Name, 1, 0)

	w.OnHost(t, node.Name, "ip link set rail1 up; ip address flush dev rail1")
	w.AwaitOffer(t, node.Name, 2, 2)
	ns.Start(suite.Pod("unaddressed", node.Name, suite.Container("main", "exec fabric-probe check", "group")))
	report = ns.Report("unaddressed")
	assert.Equal(t, v1alpha1.ReasonNoGID, report.Reason, report.Message)
	assert.Equal(t, v1alpha1.ReasonUsable, report.Adapters[0].Reason, "the other rail")
}
