package controlplane

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

var bothRails = []string{"mlx5_0", "mlx5_1"}

func (c *cluster) aPodWaitsForItsDevice(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	late := sysfstree.RoCE(2)
	late.IBDev = "plugged_late"
	ns.Template("absent", suite.ClaimFor(late.IBDev))
	pod := suite.Idle("needy", "", "absent")
	pod.Spec.Affinity = nil
	ns.Start(pod)
	waits(t, ns, "needy")

	n.tree.Add(late)
	assert.Equal(t, []string{late.IBDev}, n.granted(ns, "needy"))
}

func (c *cluster) adaptersAreNotShared(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	ns.Template("one", suite.ClaimOf(deviceclass.RDMA))
	ns.Start(suite.Idle("first", n.Name, "one"), suite.Idle("second", n.Name, "one"))
	held := n.granted(ns, "first")
	require.ElementsMatch(t, bothRails, append(n.granted(ns, "second"), held...))
	nodes := n.allowed(ns, "first")
	require.Equal(t, []string{"rdma_cm", strings.Replace(held[0], "mlx5_", "uverbs", 1)}, nodes)

	ns.Start(suite.Idle("late", n.Name, "one"))
	waits(t, ns, "late")
	ns.DeletePods("first")
	assert.Equal(t, held, n.granted(ns, "late"))
	assert.Equal(t, nodes, n.allowed(ns, "late"))
}

func (c *cluster) twoPodsHoldTheGroup(t *testing.T, byTickets bool) {
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	ns.Start(suite.Idle("first", n.Name, "node-rdma"), suite.Idle("second", n.Name, "node-rdma"))
	for _, pod := range []string{"first", "second"} {
		assert.Equal(t, bothRails, n.granted(ns, pod))
		assert.Equal(t, []string{"rdma_cm", "uverbs0", "uverbs1"}, n.allowed(ns, pod))
		device := ns.Claim(pod).Status.Allocation.Devices.Results[0].Device
		assert.Equal(t, byTickets, strings.HasPrefix(device, "ticket-"), "the driver must find out which features the cluster has, and gave %s", device)
	}
}

func (c *cluster) anExclusiveAdapterLeavesTheGroup(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	ns.Start(suite.Idle("before", n.Name, "node-rdma"))
	require.Equal(t, bothRails, n.granted(ns, "before"))
	ns.DeletePods()

	c.Install(t, values, `driver: {config: {adapters: [{selector: 'device.attributes["fabric-dra.io"].ibdev == "mlx5_0"', exclusive: true}]}}`)
	c.AwaitOffer(t, n.Name, 2, 1)
	ns.Template("exclusive", suite.ClaimFor("mlx5_0"))
	ns.Start(suite.Idle("group", n.Name, "node-rdma"), suite.Idle("exclusive", n.Name, "exclusive"))
	assert.Equal(t, []string{"rdma_cm", "uverbs1"}, n.allowed(ns, "group"))
	assert.Equal(t, []string{"rdma_cm", "uverbs0"}, n.allowed(ns, "exclusive"))
}

func (c *cluster) aClaimWaitsForBrokenHardware(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.fake(t, "dgx-h100")
	c.AwaitOffer(t, n.Name, 12, 8)
	c.MustKubectl(t, "annotate", "node", n.Name, v1alpha1.AnnotationFakeDown+"=mlx5_0", v1alpha1.AnnotationFakeRemoved+"=mlx5_1")
	c.AwaitOffer(t, n.Name, 10, 0)
	ns.Start(suite.Idle("waiting", n.Name, "node-rdma"))
	waits(t, ns, "waiting")

	c.MustKubectl(t, "annotate", "node", n.Name, v1alpha1.AnnotationFakeDown+"-", v1alpha1.AnnotationFakeRemoved+"-")
	assert.Len(t, n.granted(ns, "waiting"), 8)
	c.AwaitOffer(t, n.Name, 12, 8)
}
