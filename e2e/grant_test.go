package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

func (w *world) containersGetTheirOwnRequests(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0]
	ns.Template("two", resourceapi.DeviceClaim{
		Requests: []resourceapi.DeviceRequest{requestFor("a", node.Adapters[0]), requestFor("b", node.Adapters[1])},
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
	ns.Template("class", claimOf("small.fabric-dra.io"))
	ns.Template("less", claimOf("small.fabric-dra.io", v1alpha1.GrantConfig{Memlock: "1Mi"}))
	ns.Template("inherit", claimOf("small.fabric-dra.io", v1alpha1.GrantConfig{Memlock: v1alpha1.MemlockInherit}))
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

func (w *world) badConfigFailsItsClaimAlone(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0]
	cases := map[string]struct{ fields, event string }{
		"unknown":    {`"memlok": "1Gi"`, `the GrantConfig of the claim: unknown field "memlok"`},
		"quantity":   {`"memlock": "lots"`, `memlock: "lots" is not a quantity`},
		"class-only": {`"management": ["umad"]`, "management: only a DeviceClass may set it"},
		"too-much":   {`"memlock": "65Mi"`, "65Mi is more than its DeviceClass allows (64Mi)"},
		"good":       {`"memlock": "63Mi"`, "Started"},
	}
	for name, c := range cases {
		claim := claimOf("small.fabric-dra.io", v1alpha1.GrantConfig{})
		claim.Config[0].Opaque.Parameters.Raw = fmt.Appendf(nil, `{"apiVersion": %q, "kind": "GrantConfig", %s}`, v1alpha1.APIVersion, c.fields)
		ns.Template(name, claim)
		ns.Start(suite.Pod(name, node.Name, suite.Container("main", suite.Look, name)))
	}
	assert.Len(t, ns.Sight("good", "main").Opens(), node.Members)
	delete(cases, "good")
	for name, c := range cases {
		assert.Contains(t, ns.AwaitEvent(name, c.event), "prepare claim "+ns.Name+"/"+name)
		assert.Equal(t, corev1.PodPending, ns.Get(name).Status.Phase)
	}
}

func (w *world) managementNeedsALabel(t *testing.T) {
	ns, node := w.Namespace(t, suite.Restricted), w.nodes[0]
	label := func(value string) {
		patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, v1alpha1.LabelAllowManagement, value)
		_, err := w.Client.CoreV1().Namespaces().Patch(t.Context(), ns.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
	}
	managed := claimOf("managed.fabric-dra.io")
	require.ErrorContains(t, ns.TryTemplate("managed", managed), "is not labelled fabric-dra.io/allow-management=true")

	// A claim that was admitted while the label was there is still refused by the driver.
	label(`"true"`)
	suite.Await(t, "admission to see the label", func(ctx context.Context) error {
		_, err := w.Client.ResourceV1().ResourceClaims(ns.Name).Create(ctx, &resourceapi.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{Name: "managed"}, Spec: resourceapi.ResourceClaimSpec{Devices: managed},
		}, metav1.CreateOptions{})
		return err
	})
	label("null")
	start := func(name string) {
		pod := suite.Pod(name, node.Name, suite.Container("main", suite.Look, "managed"))
		pod.Spec.ResourceClaims[0] = corev1.PodResourceClaim{Name: "managed", ResourceClaimName: new("managed")}
		ns.Start(pod)
	}
	start("refused")
	ns.AwaitEvent("refused", "is not labelled fabric-dra.io/allow-management=true")
	ns.DeletePods()

	label(`"true"`)
	start("allowed")
	var opened []string
	for path, result := range ns.Sight("allowed", "main").Open {
		if strings.Contains(path, "umad") && result == suite.Opened {
			opened = append(opened, path)
		}
	}
	assert.GreaterOrEqual(t, len(opened), node.Members, "a umad node for each port")
}

func (w *world) podWaitsForItsDevice(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.Template("absent", claimFor("no-such-adapter"))
	pod := suite.Pod("needy", "", suite.Container("main", suite.Look, "absent"))
	pod.Spec.Affinity = nil
	ns.Start(pod)
	ns.AwaitEvent("needy", "cannot allocate all claims")
	assert.Empty(t, ns.Get("needy").Spec.NodeName)
}

func (w *world) examplesRun(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	for _, name := range []string{"one-adapter", "node-group"} {
		data, err := os.ReadFile(filepath.Join(w.Checkout, "deployments", "examples", name+".yaml"))
		require.NoError(t, err)
		first, second, _ := strings.Cut(string(data), "\n---\n")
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
