package controlplane

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/internal/cli/audit"
	clicluster "github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

func (c *cluster) whyExplainsWhatNeverStarts(t *testing.T) {
	ns := c.tenant(t, suite.Privileged)
	node := c.twoRails(t).Name
	sameAdapter := resourceapi.DeviceClaim{
		Requests:    []resourceapi.DeviceRequest{deviceclass.Request("a", deviceclass.RDMA), deviceclass.Request("b", deviceclass.RDMA)},
		Constraints: []resourceapi.DeviceConstraint{{MatchAttribute: new(resourceapi.FullyQualifiedName("fabric-dra.io/ibdev"))}},
	}
	for name, claim := range map[string]resourceapi.DeviceClaim{
		"one": suite.ClaimFor("mlx5_0"), "misspelt": suite.ClaimOf("node-rmda.fabric-dra.io"), "absent": suite.ClaimFor("mlx5_9"), "efa": suite.ClaimOf(deviceclass.EFA),
		"constrained": sameAdapter, "refused": suite.ClaimOf(deviceclass.NodeRDMA, v1alpha1.GrantConfig{Memlock: "plenty"}),
	} {
		ns.Template(name, claim)
	}
	unnamed := suite.Idle("unnamed", node, "one")
	unnamed.Spec.Containers[0].Resources.Claims = nil
	ns.Start(unnamed, suite.WithHostDevices(suite.Idle("mounted", node), "/dev/infiniband"))
	for _, name := range []string{"misspelt", "absent", "efa", "constrained", "refused"} {
		ns.Start(suite.Idle(name, node, name))
	}
	ns.Running("mounted")
	assert.Contains(t, ns.AwaitVerdict("pod/mounted", diagnose.MountedNotClaimed), "/dev/infiniband")
	ns.Running("unnamed")
	assert.Contains(t, ns.AwaitVerdict("pod/unnamed", diagnose.ClaimNotNamed), "claims: [{name: one}]")
	assert.Contains(t, ns.AwaitVerdict("pod/misspelt", diagnose.NoSuchClass), "node-rmda.fabric-dra.io")
	assert.Regexp(t, `selectors\[0\] of request fabric.*mlx5_9`, ns.AwaitVerdict("pod/absent", diagnose.NoDeviceMatches))
	assert.Contains(t, ns.AwaitVerdict("pod/efa", diagnose.NoDeviceMatches), "class efa.fabric-dra.io")
	assert.Regexp(t, `constraints\[0\].*fabric-dra.io/ibdev`, ns.AwaitVerdict("pod/constrained", diagnose.NoDeviceMatches))
	assert.Contains(t, ns.AwaitVerdict("pod/refused", diagnose.PrepareFailed), "plenty")

	ns.Start(suite.Idle("second", node, "one"))
	assert.Contains(t, ns.AwaitVerdict("pod/second", diagnose.AllTaken), "mlx5_0: "+ns.Name+"/unnamed")
	devices, _ := suite.Items[clicluster.Device](ns, "devices", node)
	held := slices.IndexFunc(devices, func(d clicluster.Device) bool { return d.IBDev == "mlx5_0" })
	require.GreaterOrEqual(t, held, 0)
	require.Len(t, devices[held].Holders, 1)
	assert.Equal(t, []string{"unnamed"}, devices[held].Holders[0].Pods)
	tree, _ := ns.Plugin("topology", node)
	assert.Regexp(t, `mlx5_0 \(roce .*held by `+ns.Name+`/unnamed\)\n.*mlx5_1 \(roce .*active\)`, tree)

	findings, status := suite.Items[audit.Finding](ns, "audit")
	require.Len(t, findings, 1)
	assert.Equal(t, []any{1, "mounted", true}, []any{status, findings[0].Pod, findings[0].Denied})
}
