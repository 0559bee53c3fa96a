package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

const fakeValues = `
fake: {profile: dgx-h100}
operator: {tolerations: [{operator: Exists}]}
`

// TestFake needs no hardware, and so is most of what runs on kind.
func TestFake(t *testing.T) {
	w := install(t, "in fake mode", fakeValues)
	suite.Await(t, "a fake node", func(context.Context) error {
		if len(w.nodes) == 0 {
			w.survey(t)
			return errors.New("none offers a group")
		}
		return nil
	})
	one := needs{nodes: 1, adapters: 8}
	w.runAll(t, []test{
		{"reading A", one, w.fakeNodesMeetTheDeviceCgroup},
		{"reading B", needs{nodes: 1, parts: true}, w.adaptersAlignWithGPUs},
		{"reading C", one, w.fakeHardwareBreaks},
		{"extended resource", needs{nodes: 1, mapping: true}, w.anUnchangedPodGetsTheFakeGroup},
		{"reading D", one, w.capacityLastsUntilUninstall},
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
	heading("A. A fake DGX H100. A node that the device cgroup admits gives ENXIO, since no driver is behind it")
	ns, node := w.Namespace(t, suite.Privileged), w.nodes[0].Name
	ns.Template("group", claimOf(deviceclass.NodeRDMA))
	if w.isSchedulingOnly(t) {
		ns.Start(suite.Pod("probe", node, suite.Container("main", "exec fabric-probe check", "group")))
		require.Contains(t, ns.Report("probe").Message, "scheduling only")
		t.Skip("this node cannot make device nodes, so fake mode is for scheduling only")
	}
	ns.Start(
		suite.Pod("claim", node, suite.Container("main", suite.Look, "group")),
		suite.WithHostFolder(suite.Pod("mount", node, suite.Container("main", suite.Look)), "/dev/fabric-dra/infiniband", "/dev/infiniband"),
		suite.Pod("probe", node, suite.Container("main", "exec fabric-probe check", "group")))

	claim, mount, report := ns.Sight("claim", "main"), ns.Sight("mount", "main"), ns.Report("probe")
	reading("with a claim: ENXIO on %v, memlock %s", refusedWith(claim, suite.ENXIO), claim.Memlock)
	reading("with only a mount: EPERM on %d verbs nodes; /dev/null %s", len(refusedWith(mount, suite.EPERM)), mount.Open["/dev/null"])
	reading("the probe: %s", report.Message)
	assert.Len(t, refusedWith(claim, suite.ENXIO), 8)
	assert.Equal(t, "unlimited", claim.Memlock)
	assert.Len(t, refusedWith(mount, suite.EPERM), 12)
	assert.Equal(t, suite.Opened, mount.Open["/dev/null"])
	assert.Equal(t, v1alpha1.ReasonFake, report.Reason)
	assert.False(t, report.Usable)
}

// become gives every node a profile, and waits for the last of its adapters and GPUs.
func (w *world) become(t *testing.T, profile, adapter, gpu string) {
	w.MustKubectl(t, "label", "nodes", "--all", "--overwrite", v1alpha1.LabelFakeProfile+"="+profile)
	for _, node := range w.nodes {
		suite.Await(t, node.Name+" to be "+profile, func(ctx context.Context) error {
			devices, err := w.Devices(ctx, node.Name)
			if _, found := devices[adapter]; !found || place(devices["gpu-0"], "pciBusID") != gpu {
				err = errors.Join(err, errors.New("it is not"))
			}
			return err
		})
	}
}

func place(device resourceapi.Device, attribute resourceapi.QualifiedName) string {
	switch value := device.Attributes["resource.kubernetes.io/"+attribute]; {
	case value.StringValue != nil:
		return *value.StringValue
	case value.IntValue != nil:
		return fmt.Sprint(*value.IntValue)
	}
	return ""
}

// beside returns the ibdevs of a link type that share an attribute with the GPUs of a claim.
func beside(devices map[string]resourceapi.Device, claim *resourceapi.ResourceClaim, attribute resourceapi.QualifiedName) (gpus, ibdevs []string) {
	var places []string
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver == v1alpha1.FakeGPUDriver {
			gpus, places = append(gpus, result.Device), append(places, place(devices[result.Device], attribute))
		}
	}
	for _, device := range devices {
		// The profiles' RoCE adapters are for storage.
		if ibdev := device.Attributes["ibdev"].StringValue; ibdev != nil && *device.Attributes["linkType"].StringValue != "roce" && slices.Contains(places, place(device, attribute)) {
			ibdevs = append(ibdevs, *ibdev)
		}
	}
	return gpus, ibdevs
}

func (w *world) adaptersAlignWithGPUs(t *testing.T) {
	heading("B. Claims for GPUs and the adapters beside them, placed by the real scheduler")
	node := w.nodes[0].Name
	t.Cleanup(func() {
		w.MustKubectl(t, "label", "nodes", "--all", v1alpha1.LabelFakeProfile+"-")
		w.AwaitOffer(t, node, 12, 8)
	})
	for _, m := range []struct {
		profile, group, gpu string
		protocol            v1alpha1.Protocol
		alignment           v1alpha1.Alignment
		attribute           resourceapi.QualifiedName
		// adapters is how many a claim for one GPU gets.
		adapters int
	}{
		{"dgx-h100", "pcie-0000-15-infiniband", "0000:1b:00.0", v1alpha1.ProtocolRDMA, v1alpha1.AlignPCIeRoot, "pcieRoot", 1},
		{"aws-p5", "pcie-0000-44-efa", "0000:53:00.0", v1alpha1.ProtocolEFA, v1alpha1.AlignPCIeRoot, "pcieRoot", 4},
		{"azure-nd-h100-v5", "numa-1-infiniband", "0001:00:00.0", v1alpha1.ProtocolRDMA, v1alpha1.AlignNUMANode, "numaNode", 4},
		{"gb300", "pcie-0012-00-infiniband", "0008:06:00.0", v1alpha1.ProtocolRDMA, v1alpha1.AlignNUMANode, "numaNode", 2},
	} {
		t.Run(m.profile, func(t *testing.T) {
			w.become(t, m.profile, m.group, m.gpu)
			ns := w.Namespace(t, suite.Restricted)
			devices, err := w.Devices(t.Context(), node)
			require.NoError(t, err)
			start := func(name string, gpus int) {
				ns.Template(name, deviceclass.AlignedClaim(v1alpha1.FakeGPUDriver, gpus, m.protocol, m.alignment))
				ns.Start(suite.Pod(name, node, suite.Container("main", suite.LookAndStay, name)))
			}
			check := func(name string, count int) []string {
				start(name, count)
				granted := ns.Sight(name, "main").Granted
				gpus, nearest := beside(devices, ns.Claim(name), m.attribute)
				reading("%s, by %s: %v get %v", m.profile, m.attribute, gpus, granted)
				assert.Len(t, gpus, count)
				assert.ElementsMatch(t, nearest, granted)
				return granted
			}
			assert.Len(t, check("one", 1), m.adapters)
			if m.profile == "gb300" { // It has only four.
				ns.DeletePods("one")
			}
			check("four", 4)
			if m.alignment == v1alpha1.AlignNUMANode {
				pcieRootCannotHold(t, ns)
				return
			}
			// A search that ran into the scheduler's timeout would be reported as that.
			start("short", 4)
			reading("%s, with three GPUs left, four more: %.60s", m.profile, ns.AwaitEvent("short", "cannot allocate all claims"))
			assert.NotContains(t, w.MustKubectl(t, "get", "events", "--namespace", ns.Name), "timed out")
		})
	}
}

func pcieRootCannotHold(t *testing.T, ns *suite.Namespace) {
	ns.DeleteLater("mdep/aligned")
	ns.MustApply(`
apiVersion: fabric-dra.io/v1alpha1
kind: ModelDeployment
metadata: {name: aligned}
spec:
  model: {name: any}
  engine: {type: vLLM, image: never-started}
  transfer: {protocol: RDMA}
  roles:
  - name: all
    gpus: {count: 1, deviceClassName: fake-gpu.fabric-dra.io}
    fabric: {access: Required, alignWith: PCIeRoot}
    podTemplate: {spec: {securityContext: {runAsNonRoot: true}, tolerations: [{operator: Exists}]}}`)
	condition := ns.AwaitModel("aligned", v1alpha1.ConditionFabricReady, "CannotAlign")
	reading("by pcieRoot there: %s", condition.Message)
	assert.Contains(t, condition.Message, "set fabric.alignWith to NUMANode")
}

func (w *world) fakeHardwareBreaks(t *testing.T) {
	heading("C. A port goes down and an adapter is unplugged, by annotations of the Node")
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0].Name
	mend := func() {
		w.MustKubectl(t, "annotate", "node", node, v1alpha1.AnnotationFakeDown+"-", v1alpha1.AnnotationFakeRemoved+"-")
		w.AwaitOffer(t, node, 12, 8)
	}
	t.Cleanup(mend)
	w.MustKubectl(t, "annotate", "node", node, v1alpha1.AnnotationFakeDown+"=mlx5_0", v1alpha1.AnnotationFakeRemoved+"=mlx5_1")
	w.AwaitOffer(t, node, 10, 0)
	ns.Template("group", claimOf(deviceclass.NodeRDMA))
	ns.Start(suite.Pod("waiting", node, suite.Container("main", suite.Look, "group")))
	reading("10 of 12 adapters are active, and a claim for the group waits: %.60s", ns.AwaitEvent("waiting", "cannot allocate all claims"))
	mend()
	granted := ns.Sight("waiting", "main").Granted
	reading("once they are back, it gets %v", granted)
	assert.Len(t, granted, 8)
}

func (w *world) anUnchangedPodGetsTheFakeGroup(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.Start(asForADevicePlugin("old", w.nodes[0].Name, suite.Look))
	sight := ns.Sight("old", "main")
	assert.Len(t, sight.Granted, 8)
	if !w.isSchedulingOnly(t) {
		assert.Len(t, refusedWith(sight, suite.ENXIO), 8)
	}
}

func (w *world) capacityLastsUntilUninstall(t *testing.T) {
	heading("D. rdma/ib as node capacity")
	node := w.nodes[0].Name
	capacity := func() string { return w.MustKubectl(t, "get", "node", node, "--output=jsonpath={.status.capacity}") }
	if w.servesExtendedResources(t) {
		require.NotContains(t, capacity(), "rdma/ib", "by default the class serves it")
		w.Install(t, "fake: {profile: gb300, nodeCapacity: always}\noperator: {enabled: false}")
	}
	suite.Await(t, "the capacity", func(context.Context) error {
		if now := capacity(); !strings.Contains(now, `"rdma/ib":"64"`) {
			return errors.New(now)
		}
		return nil
	})
	reading("installed: %s", capacity())
	w.OnHost(t, node, "pkill -KILL -x fabric-driver")
	require.Contains(t, capacity(), `"rdma/ib":"64"`)
	w.Uninstall(t)
	reading("after kill -9 and helm uninstall: %s", capacity())
	assert.NotContains(t, capacity(), "rdma/ib")
	assert.Contains(t, capacity(), `"cpu"`)
}
