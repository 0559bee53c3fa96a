package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

const fakeValues = `
fake: {profile: dgx-h100}
operator: {enabled: false}
`

// TestFake needs no hardware, and so is most of what runs on kind.
func TestFake(t *testing.T) {
	w := install(t, fakeValues)
	// Only an uninstall withdraws all that fake mode has published.
	t.Cleanup(func() { w.Uninstall(t) })
	suite.Await(t, "a fake node", func(context.Context) error {
		if len(w.nodes) == 0 || w.nodes[0].Members != 8 {
			w.survey(t)
			return fmt.Errorf("the offer is %+v", w.nodes)
		}
		return nil
	})
	w.sideBySide(t, []test{
		{"reading A", needs{nodes: 1, adapters: 8}, (*world).fakeNodesMeetTheDeviceCgroup},
		{"reading B", needs{nodes: 1, parts: true}, (*world).aGPUGetsItsAdapter},
		{"extended resource", needs{nodes: 1, mapping: true}, (*world).anUnchangedPodGetsTheFakeGroup},
	})
}

func (w *world) isSchedulingOnly(t *testing.T) bool {
	return !w.isLab && strings.Contains(w.MustKubectl(t, "get", "resourceslices", "--output=json"), v1alpha1.AttributeSchedulingOnly)
}

func refusedWith(sight suite.Sight, outcome string) (verbs []string) {
	for path, got := range sight.Open {
		if got == outcome && strings.HasPrefix(path, "/dev/infiniband/uverbs") {
			verbs = append(verbs, strings.TrimPrefix(path, "/dev/infiniband/"))
		}
	}
	slices.Sort(verbs)
	return verbs
}

func (w *world) fakeNodesMeetTheDeviceCgroup(t *testing.T) {
	w.heading("A. A fake DGX H100. A node that the device cgroup admits gives ENXIO, since no driver is behind it")
	ns := w.Namespace(t, suite.Privileged)
	node := w.nodes[0].Name
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	if w.isSchedulingOnly(t) {
		ns.Start(suite.Pod("probe", node, suite.Container("main", "exec fabric-probe check", "group")))
		require.Contains(t, ns.Report("probe").Message, "scheduling only")
		t.Skip("this node cannot make device nodes, so fake mode is for scheduling only")
	}
	ns.Start(
		suite.Pod("claim", node, suite.Container("main", suite.Look, "group")),
		suite.WithHostFolder(suite.Pod("mount", node, suite.Container("main", suite.Look)), "/dev/fabric-dra/infiniband", "/dev/infiniband"),
		suite.Pod("probe", node, suite.Container("main", "exec fabric-probe check", "group")))

	claim := ns.Sight("claim", "main")
	mount := ns.Sight("mount", "main")
	report := ns.Report("probe")
	w.reading("with a claim: ENXIO on %v, memlock %s", refusedWith(claim, suite.ENXIO), claim.Memlock)
	w.reading("with only a mount: EPERM on %d verbs nodes; /dev/null %s", len(refusedWith(mount, suite.EPERM)), mount.Open["/dev/null"])
	w.reading("the probe: %s", report.Message)
	assert.Len(t, refusedWith(claim, suite.ENXIO), 8)
	assert.Equal(t, "unlimited", claim.Memlock)
	assert.Len(t, refusedWith(mount, suite.EPERM), 12)
	assert.Equal(t, suite.Opened, mount.Open["/dev/null"])
	assert.Equal(t, v1alpha1.ReasonFake, report.Reason)
	assert.False(t, report.Usable)
}

func (w *world) aGPUGetsItsAdapter(t *testing.T) {
	w.heading("B. A claim for a GPU and the adapter under the same PCIe root")
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0].Name
	ns.Template("aligned", deviceclass.AlignedClaim(v1alpha1.FakeGPUDriver, 1, v1alpha1.ProtocolRDMA, v1alpha1.AlignPCIeRoot))
	ns.Start(suite.Pod("aligned", node, suite.Container("main", suite.LookAndStay, "aligned")))
	granted := ns.Sight("aligned", "main").Granted
	gpus, nearest := ns.BesideGPUs("aligned", v1alpha1.StandardPCIeRoot, v1alpha1.LinkInfiniBand)
	w.reading("%v gets %v", gpus, granted)
	assert.Len(t, granted, 1)
	assert.Equal(t, nearest, granted)
}

func (w *world) anUnchangedPodGetsTheFakeGroup(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.Start(suite.ForADevicePlugin("old", w.nodes[0].Name, suite.Look))
	sight := ns.Sight("old", "main")
	assert.Len(t, sight.Granted, 8)
	if !w.isSchedulingOnly(t) {
		assert.Len(t, refusedWith(sight, suite.ENXIO), 8)
	}
}
