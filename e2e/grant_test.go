package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// TestGrants is about the kinds of claim, and what the probe makes of them.
func TestGrants(t *testing.T) {
	w := install(t, values)
	w.sideBySide(t, []test{
		{"requests", twoAdapters, (*world).containersGetTheirOwnRequests},
		{"memlock", oneAdapter, (*world).memlockIsTheLargestGranted},
		{"management", oneAdapter, (*world).managementNodesOpen},
		{"extended resource", needs{nodes: 1, adapters: 1, mapping: true}, (*world).anUnchangedPodTransfers},
		{"examples", oneAdapter, (*world).examplesRun},
		{"crun", theLab, (*world).crunDeliversTheSame},
	})
	w.spread(t, []test{
		{"probe", oneAdapter, (*world).probeTellsCausesApart},
		{"probe with broken links", theLab, (*world).probeSeesBrokenLinks},
	})
}

func (w *world) containersGetTheirOwnRequests(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0]
	ns.Template("two", resourceapi.DeviceClaim{
		Requests: []resourceapi.DeviceRequest{suite.RequestFor("a", node.Adapters[0]), suite.RequestFor("b", node.Adapters[1])},
		Config: []resourceapi.DeviceClaimConfiguration{
			{Requests: []string{"b"}, DeviceConfiguration: deviceclass.Configuration(v1alpha1.GrantConfig{Memlock: "32Mi"})},
		},
	})
	ns.Start(suite.Pod("pod", node.Name,
		suite.Container("a", suite.Look, "two/a"), suite.Container("b", suite.Look, "two/b"), suite.Container("both", suite.Look, "two")))

	for container, want := range map[string]suite.Sight{
		"a":    {Granted: node.Adapters[:1], Memlock: "unlimited"},
		"b":    {Granted: node.Adapters[1:2], Memlock: "32768"},
		"both": {Granted: node.Adapters[:2], Memlock: "unlimited"},
	} {
		sight := ns.Sight("pod", container)
		assert.Equal(t, want.Granted, sight.Opens(), container)
		assert.ElementsMatch(t, want.Granted, sight.Granted, container)
		assert.Equal(t, want.Memlock, sight.Memlock, container)
	}
}

func (w *world) memlockIsTheLargestGranted(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.Template("class", suite.ClaimOf("small.fabric-dra.io"))
	ns.Template("less", suite.ClaimOf("small.fabric-dra.io", v1alpha1.GrantConfig{Memlock: "1Mi"}))
	ns.Template("inherit", suite.ClaimOf("small.fabric-dra.io", v1alpha1.GrantConfig{Memlock: v1alpha1.MemlockInherit}))
	ns.Start(suite.Pod("pod", w.nodes[0].Name,
		suite.Container("less", suite.Look, "less"),
		suite.Container("one-order", suite.Look, "class", "less"),
		suite.Container("other-order", suite.Look, "less", "class"),
		suite.Container("inherit", suite.Look, "inherit")))

	assert.Equal(t, "1024", ns.Sight("pod", "less").Memlock)
	assert.Equal(t, "65536", ns.Sight("pod", "one-order").Memlock)
	assert.Equal(t, "65536", ns.Sight("pod", "other-order").Memlock)
	if w.isLab {
		assert.Equal(t, "8192", ns.Sight("pod", "inherit").Memlock)
	}
}

func (w *world) managementNodesOpen(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0]
	ns.Allow(v1alpha1.LabelAllowManagement, "managed")
	ns.Template("plain", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Start(suite.Pod("pod", node.Name, suite.Container("managed", suite.Look, "managed"), suite.Container("plain", suite.Look, "plain")))
	opened := func(container string) (paths []string) {
		for path, result := range ns.Sight("pod", container).Open {
			if strings.Contains(path, "umad") && result == suite.Opened {
				paths = append(paths, path)
			}
		}
		return paths
	}
	assert.GreaterOrEqual(t, len(opened("managed")), node.Members, "a umad node for each port")
	assert.Empty(t, opened("plain"))
}

func (w *world) anUnchangedPodTransfers(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0]
	ns.Start(suite.ForADevicePlugin("old", node.Name, "exec fabric-probe check"))
	report := ns.Report("old")
	require.True(t, report.Usable, report.Message)
	assert.EqualValues(t, "unlimited", report.Memlock)
	require.Len(t, report.Adapters, node.Members)
	for _, adapter := range report.Adapters {
		assert.Greater(t, adapter.BytesMoved, int64(8<<20))
	}
}

func (w *world) examplesRun(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	for _, name := range []string{"one-adapter", "node-group"} {
		data, err := os.ReadFile(filepath.Join(w.Checkout, "deployments", "examples", name+".yaml"))
		require.NoError(t, err)
		// With no image, a Pod gets the one under test.
		first, second, _ := strings.Cut(regexp.MustCompile(`image: \S+`).ReplaceAllString(string(data), `image: ""`), "\n---\n")
		var template resourceapi.ResourceClaimTemplate
		var pod corev1.Pod
		require.NoError(t, errors.Join(yaml.UnmarshalStrict([]byte(first), &template), yaml.UnmarshalStrict([]byte(second), &pod)))
		ns.Template(template.Name, template.Spec.Spec.Devices)
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		ns.Start(&pod)
	}
	assert.Equal(t, v1alpha1.ReasonUsable, ns.Report("one-adapter").Reason)
	if lists := ns.Output("node-group"); w.isLab {
		assert.Equal(t, "=rxe0:1,rxe1:1\nrxe0:1,rxe1:1\n", lists)
	}
}
