package controlplane

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

func (c *cluster) capacity(t *testing.T, n node) string {
	return c.MustKubectl(t, "get", "node", n.Name, "--output=jsonpath={.status.capacity}")
}

func (c *cluster) awaitCapacity(t *testing.T, n node) {
	suite.Await(t, "rdma/ib in the node's capacity", func(context.Context) error {
		if now := c.capacity(t, n); !strings.Contains(now, `"rdma/ib":"64"`) {
			return fmt.Errorf("it is %s", now)
		}
		return nil
	})
}

func (c *cluster) anUnchangedPodGetsTheGroup(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.fake(t, "dgx-h100")
	ns.Start(suite.ForADevicePlugin("old", n.Name, "exec sleep infinity"))
	assert.Len(t, n.granted(ns, "old"), 8)
	assert.NotContains(t, c.capacity(t, n), "rdma/ib", "the class serves it")

	bound := suite.ForADevicePlugin("bound", n.Name, "exec sleep infinity")
	bound.Spec.NodeName = n.Name
	ns.Start(bound)
	assert.Empty(t, n.granted(ns, "bound"))
	assert.Contains(t, ns.AwaitVerdict("pod/bound", diagnose.NotServed), "spec.nodeName")
}

// Where no class can serve an extended resource, a fake node lets such a Pod be scheduled, and grants it nothing.
func (c *cluster) anUnchangedPodGetsOnlyCapacity(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.fake(t, "dgx-h100")
	c.awaitCapacity(t, n)
	ns.Start(suite.ForADevicePlugin("old", n.Name, "exec sleep infinity"), suite.Idle("claim", n.Name, "node-rdma"))
	assert.Empty(t, n.granted(ns, "old"))
	assert.Len(t, n.granted(ns, "claim"), 8)
}

func (c *cluster) capacityLastsUntilUninstall(t *testing.T) {
	c.Install(t, values, "fake: {nodeCapacity: always}")
	n := c.fake(t, "gb300")
	c.awaitCapacity(t, n)

	drivers := c.Pods(t, suite.DriverNamespace, "app.kubernetes.io/component=driver")
	own := drivers[slices.IndexFunc(drivers, func(pod corev1.Pod) bool { return pod.Spec.NodeName == n.Name })]
	n.Kill(&own)
	require.Contains(t, c.capacity(t, n), `"rdma/ib":"64"`)
	c.Uninstall(t)
	assert.NotContains(t, c.capacity(t, n), "rdma/ib")
	assert.Contains(t, c.capacity(t, n), `"cpu"`)
}
