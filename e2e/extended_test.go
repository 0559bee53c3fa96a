package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// asForADevicePlugin returns a Pod that knows nothing of claims.
func asForADevicePlugin(name, node, script string) *corev1.Pod {
	container := suite.Container("main", script)
	container.Resources.Limits = corev1.ResourceList{"rdma/ib": resource.MustParse("1")}
	return suite.Pod(name, node, container)
}

func (w *world) anUnchangedPodTransfers(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0]
	ns.Start(asForADevicePlugin("old", node.Name, "exec fabric-probe check"))
	report := ns.Report("old")
	require.True(t, report.Usable, report.Message)
	assert.EqualValues(t, "unlimited", report.Memlock)
	require.Len(t, report.Adapters, node.Members)
	for _, adapter := range report.Adapters {
		assert.Greater(t, adapter.BytesMoved, int64(8<<20))
	}
}
