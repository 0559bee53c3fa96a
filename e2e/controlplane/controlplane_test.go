// Package controlplane tests what the scheduler and the controllers decide. They run as host processes beside a real
// API server, and so do the driver and the operator, from the chart's own Pods. Each case brings its own Nodes,
// whose kubelet is a stand-in.
package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	testplane "github.com/fabric-dra/fabric-dra/e2e/testbed/controlplane"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/kubelet"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// The stand-in has no NRI, nothing listens at its Pods' addresses, and only labelled nodes are fake.
const values = `
paths: {nri: ""}
fake: {profile: none, schedulingOnly: true}
admission: {requireNamespaceLabel: true}
operator: {nodeSelector: {kubernetes.io/hostname: system}, cacheInterval: 0s}
classes:
  small: {like: node-rdma, config: {memlock: 64Mi}}
  managed: {like: node-rdma, config: {management: [umad]}}
`

// TestWithOptionalGates has on whatever the driver can use. From 1.36, that is the default.
func TestWithOptionalGates(t *testing.T) {
	c := start(t, tools.Kubernetes.OptionalGates)
	c.sideBySide(t, map[string]func(*cluster, *testing.T){
		"no device":               (*cluster).aPodWaitsForItsDevice,
		"one holder":              (*cluster).adaptersAreNotShared,
		"a shared group":          func(c *cluster, t *testing.T) { c.twoPodsHoldTheGroup(t, false) },
		"a port goes down":        (*cluster).aClaimWaitsForBrokenHardware,
		"extended resource":       (*cluster).anUnchangedPodGetsTheGroup,
		"bad config":              (*cluster).aBadConfigFailsItsClaimAlone,
		"management":              (*cluster).managementNeedsALabel,
		"alignment":               (*cluster).adaptersAlignWithGPUs,
		"why":                     (*cluster).whyExplainsWhatNeverStarts,
		"an engine must ask":      (*cluster).anEngineMustAskForTheFabric,
		"the backend changes":     (*cluster).aChangedBackendRestartsNoEngine,
		"nodes that cannot serve": (*cluster).unservedNodesAreNamed,
		"label and quota":         (*cluster).labelAndQuotaRefuse,
	})
	t.Run("diagnosis", c.whyAndTheConditionsNameTheCause)
	// These change the release.
	t.Run("an adapter becomes exclusive", c.anExclusiveAdapterLeavesTheGroup)
	t.Run("node capacity", c.capacityLastsUntilUninstall)
}

// TestWithDefaultGates is about what Kubernetes has off by default before 1.36.
func TestWithDefaultGates(t *testing.T) {
	c := start(t, func(tools.Kubernetes) []string { return nil })
	isOld := !c.Version.AtLeast("1.36")
	c.sideBySide(t, map[string]func(*cluster, *testing.T){
		"one holder":                (*cluster).adaptersAreNotShared,
		"a slow rail":               (*cluster).aClaimAvoidsASlowRail,
		"a drain":                   (*cluster).anAdapterIsDrained,
		"a failed engine":           (*cluster).aFailedEngineLeavesItsService,
		"a failed decode":           (*cluster).aFailedDecodeIsReplaced,
		"no spare GPU":              (*cluster).enginesRollAndDrainWithNoSpareGPU,
		"a new revision":            func(c *cluster, t *testing.T) { c.aPairServesThroughout(t, 1) },
		"no room for two":           (*cluster).aLonePairRollsWithNoSpareGPU,
		"a lone pair under a quota": (*cluster).aLonePairRollsWithinItsQuota,
		"a shared group":            func(c *cluster, t *testing.T) { c.twoPodsHoldTheGroup(t, isOld) },
		"a port goes down":          (*cluster).aClaimWaitsForBrokenHardware,
		"extended resource": func(c *cluster, t *testing.T) {
			if isOld {
				c.anUnchangedPodGetsOnlyCapacity(t)
			} else {
				c.anUnchangedPodGetsTheGroup(t)
			}
		},
	})
}

type cluster struct {
	*suite.Cluster

	server apiserver.Server
}

// start installs the chart. The node "system" has no adapter, and runs the operator and the backends' leaders.
func start(t *testing.T, gates func(tools.Kubernetes) []string) *cluster {
	c := startBare(t, gates)
	c.Install(t, values)
	return c
}

func startBare(t *testing.T, gates func(tools.Kubernetes) []string) *cluster {
	version, err := tools.ChosenKubernetes()
	require.NoError(t, err)
	c := &cluster{server: testplane.Start(t, tools.GatesOn(gates(version)))}
	c.Cluster = suite.Attach(t, suite.Target{Kubeconfig: c.server.Kubeconfig, Image: "localhost/fabric-dra:none", StandIn: "localhost/stand-in:none"})
	c.BuildPrograms(t, "fabric-driver", "fabric-hook", "fabric-operator", "kubectl-fabric")
	kubelet.Start(t, c.server, kubelet.Machine{Name: "system", Sysfs: sysfstree.New(t).Root, Programs: c.Programs()})
	c.SaveOnFailure(t)
	return c
}

// sideBySide is not t.Parallel, which would run only as many as there are cores: these cases mostly wait.
func (c *cluster) sideBySide(t *testing.T, cases map[string]func(*cluster, *testing.T)) {
	var running sync.WaitGroup
	for name, run := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(c, t) }) })
	}
	running.Wait()
}

// node is one case's own. Its taint keeps off what other cases start.
type node struct {
	*kubelet.Kubelet

	tree sysfstree.Tree
}

func (c *cluster) startNode(t *testing.T, labels map[string]string, adapters ...sysfstree.Adapter) node {
	tree := sysfstree.New(t, adapters...)
	return node{kubelet.Start(t, c.server, kubelet.Machine{
		Name: "node-" + rand.String(5), Labels: labels, Sysfs: tree.Root, Programs: c.Programs(),
		Taints: []corev1.Taint{{Key: "fabric-dra.io/test", Effect: corev1.TaintEffectNoSchedule}},
	}), tree}
}

// twoRails returns a node with the adapters mlx5_0 and mlx5_1.
func (c *cluster) twoRails(t *testing.T) node {
	n := c.startNode(t, nil, sysfstree.RoCE(0), sysfstree.RoCE(1))
	c.AwaitOffer(t, n.Name, 2, 2)
	return n
}

// fake returns a node of a profile, which publishes its adapters and GPUs.
func (c *cluster) fake(t *testing.T, profile string) node {
	n := c.startNode(t, map[string]string{v1alpha1.LabelFakeProfile: profile})
	suite.Await(t, "all slices of "+n.Name, func(ctx context.Context) error {
		published, err := c.Client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name})
		if err != nil {
			return err
		}
		missing := map[string]int64{}
		for _, slice := range published.Items {
			missing[slice.Spec.Driver] = cmp.Or(missing[slice.Spec.Driver], slice.Spec.Pool.ResourceSliceCount) - 1
		}
		if !maps.Equal(missing, map[string]int64{v1alpha1.DriverName: 0, v1alpha1.FakeGPUDriver: 0}) {
			return fmt.Errorf("by driver, these are missing: %v", missing)
		}
		return nil
	})
	return n
}

// tenant returns a namespace that may use the fabric.
func (c *cluster) tenant(t *testing.T, level suite.Level) *suite.Namespace {
	ns := c.Namespace(t, level)
	ns.Allow(v1alpha1.LabelAllowFabric, "node-rdma")
	return ns
}

// granted waits until a Pod has started, and returns the ibdevs that the variables of its container name.
func (n node) granted(ns *suite.Namespace, pod string) []string {
	return ibdevsOf(n.Container(ns.Running(pod), "main"))
}

func ibdevsOf(container oci.Spec) (ibdevs []string) {
	for _, variable := range container.Process.Env {
		if name, ibdev, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "FABRIC_DEVICE_") {
			ibdevs = append(ibdevs, ibdev)
		}
	}
	slices.Sort(ibdevs)
	return ibdevs
}

// allowed waits until a Pod has started, and returns the names of the device nodes that its container's cgroup would allow.
func (n node) allowed(ns *suite.Namespace, pod string) (names []string) {
	linux := n.Container(ns.Running(pod), "main").Linux
	for _, device := range linux.Devices {
		if slices.ContainsFunc(linux.Resources.Devices, func(rule oci.LinuxDeviceCgroup) bool {
			return rule.Allow && *rule.Major == device.Major && *rule.Minor == device.Minor
		}) {
			names = append(names, path.Base(device.Path))
		}
	}
	slices.Sort(names)
	return names
}

// waits shows that the scheduler has found no device for a Pod.
func waits(t *testing.T, ns *suite.Namespace, pod string) {
	t.Helper()
	ns.AwaitEvent(pod, "cannot allocate all claims")
	waiting := ns.Get(pod)
	require.Equal(t, corev1.PodPending, waiting.Status.Phase)
	require.Empty(t, waiting.Spec.NodeName)
}
