package controlplane

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// machine says how a profile aligns.
type machine struct {
	link      v1alpha1.LinkType
	alignment v1alpha1.Alignment
	// adapters is how many a claim for one GPU gets.
	gpus, adapters int
}

func (c *cluster) adaptersAlignWithGPUs(t *testing.T) {
	machines := map[string]machine{
		"aws-p4d":          {v1alpha1.LinkEFA, v1alpha1.AlignPCIeRoot, 8, 1},
		"aws-p5":           {v1alpha1.LinkEFA, v1alpha1.AlignPCIeRoot, 8, 4},
		"aws-p5en":         {v1alpha1.LinkEFA, v1alpha1.AlignPCIeRoot, 8, 4},
		"aws-p6-b200":      {v1alpha1.LinkEFA, v1alpha1.AlignPCIeRoot, 8, 2},
		"azure-nd-h100-v5": {v1alpha1.LinkInfiniBand, v1alpha1.AlignNUMANode, 8, 4},
		"dgx-b200":         {v1alpha1.LinkInfiniBand, v1alpha1.AlignPCIeRoot, 8, 1},
		"dgx-h100":         {v1alpha1.LinkInfiniBand, v1alpha1.AlignPCIeRoot, 8, 1},
		"gb200":            {v1alpha1.LinkInfiniBand, v1alpha1.AlignNUMANode, 4, 2},
		"gb300":            {v1alpha1.LinkInfiniBand, v1alpha1.AlignNUMANode, 4, 2},
		"gcp-a3-ultra":     {v1alpha1.LinkRoCE, v1alpha1.AlignPCIeRoot, 8, 2},
	}
	files, err := filepath.Glob(filepath.Join(c.Checkout, "driver/internal/fake/profiles/*.yaml"))
	require.NoError(t, err)
	require.Len(t, files, len(machines), "every profile needs a line here")
	cases := map[string]func(*cluster, *testing.T){}
	for profile, m := range machines {
		cases[profile] = func(c *cluster, t *testing.T) { c.aligns(t, c.fake(t, profile), m) }
	}
	c.sideBySide(t, cases)
}

func (c *cluster) aligns(t *testing.T, n node, m machine) {
	ns := c.tenant(t, suite.Restricted)
	protocol := v1alpha1.ProtocolRDMA
	attribute := resourceapi.QualifiedName(v1alpha1.StandardPCIeRoot)
	if m.link == v1alpha1.LinkEFA {
		protocol = v1alpha1.ProtocolEFA
	}
	if m.alignment == v1alpha1.AlignNUMANode {
		attribute = v1alpha1.StandardNUMANode
	}
	start := func(name string, gpus int) {
		ns.Template(name, deviceclass.AlignedClaim(v1alpha1.FakeGPUDriver, gpus, protocol, m.alignment))
		ns.Start(suite.Idle(name, n.Name, name))
	}
	check := func(name string, count int) []string {
		start(name, count)
		granted := n.granted(ns, name)
		gpus, nearest := ns.BesideGPUs(name, attribute, m.link)
		assert.Len(t, gpus, count)
		assert.ElementsMatch(t, nearest, granted)
		return granted
	}
	assert.Len(t, check("one", 1), m.adapters)
	if m.gpus == 4 {
		ns.DeletePods("one")
	}
	check("four", 4)
	if m.alignment == v1alpha1.AlignNUMANode {
		ns.DeletePods()
		pcieRootCannotHold(t, ns, n)
		return
	}
	// Three GPUs are left. A search that ran into the scheduler's timeout would be reported as that.
	start("short", 4)
	waits(t, ns, "short")
	assert.NotContains(t, c.MustKubectl(t, "get", "events", "--namespace", ns.Name), "timed out")
}

func pcieRootCannotHold(t *testing.T, ns *suite.Namespace, n node) {
	ns.DeleteLater("mdep/aligned")
	ns.MustApply(suite.Model("aligned", "vLLM", "transfer: {protocol: RDMA}",
		"{name: all, gpus: {count: 1, deviceClassName: fake-gpu.fabric-dra.io}, fabric: {access: Required, alignWith: PCIeRoot}, "+suite.On(n.Name)+"}"))
	assert.Contains(t, ns.AwaitModel("aligned", v1alpha1.ConditionFabricReady, "CannotAlign").Message, "set fabric.alignWith to NUMANode")
}
