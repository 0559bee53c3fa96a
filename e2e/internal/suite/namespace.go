package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const podSecurityLabel = "pod-security.kubernetes.io/enforce"

// Level is a Pod Security level.
type Level string

// The levels that tests use.
const (
	Restricted Level = "restricted"
	Privileged Level = "privileged"
)

const namespacePrefix = "fabric-e2e-"

// Namespace is one test's own. It is deleted when the test ends, and the next test does not wait for that.
type Namespace struct {
	*Cluster

	Name string
	t    *testing.T
}

// Namespace makes a namespace that enforces a level.
func (c *Cluster) Namespace(t *testing.T, level Level) *Namespace {
	t.Helper()
	name := c.createNamespace(t, metav1.ObjectMeta{
		GenerateName: namespacePrefix, Labels: map[string]string{podSecurityLabel: string(level)},
	})
	ns := &Namespace{Cluster: c, Name: name, t: t}
	t.Cleanup(func() {
		if t.Failed() {
			c.saveState(t, name, DriverNamespace)
		}
		// The namespace's controller would begin only after five seconds.
		ctx := context.Background()
		assert.NoError(t, c.Client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{}))
		assert.NoError(t, c.Client.CoreV1().Pods(name).
			DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	return ns
}

// For lends the namespace, with its Pods, to a subtest.
func (ns *Namespace) For(t *testing.T) *Namespace {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			ns.saveState(t, ns.Name, DriverNamespace)
		}
	})
	return &Namespace{Cluster: ns.Cluster, Name: ns.Name, t: t}
}

// AwaitQuiet waits until the Pods of earlier tests, and of their backends, have left a node, or with "" every node.
func (c *Cluster) AwaitQuiet(t *testing.T, node string) {
	t.Helper()
	Await(t, "the Pods of earlier tests to go", func(ctx context.Context) error {
		pods, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return thereAre(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			ours := strings.HasPrefix(pod.Namespace, namespacePrefix) ||
				pod.Namespace == DriverNamespace && pod.Labels[v1alpha1.LabelBackend] != ""
			return !ours || node != "" && pod.Spec.NodeName != node
		}))
	})
}

func (c *Cluster) createNamespace(t *testing.T, meta metav1.ObjectMeta) string {
	t.Helper()
	namespaces := c.Client.CoreV1().Namespaces()
	var name string
	Await(t, "a namespace", func(ctx context.Context) error {
		created, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			// That of an earlier run, which may still be terminating.
			created, err = namespaces.Get(ctx, meta.Name, metav1.GetOptions{})
			if err == nil && created.DeletionTimestamp != nil {
				err = errors.New("it is terminating")
			}
		}
		name = created.Name
		return err
	})
	Await(t, "its service account", func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	return name
}

func template(name string, devices resourceapi.DeviceClaim) *resourceapi.ResourceClaimTemplate {
	return &resourceapi.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourceapi.ResourceClaimTemplateSpec{Spec: resourceapi.ResourceClaimSpec{Devices: devices}},
	}
}

// TryTemplate creates a ResourceClaimTemplate.
func (ns *Namespace) TryTemplate(name string, devices resourceapi.DeviceClaim) error {
	_, err := ns.Client.ResourceV1().ResourceClaimTemplates(ns.Name).
		Create(ns.t.Context(), template(name, devices), metav1.CreateOptions{})
	return err
}

// AwaitRefusal waits until admission refuses a template, and says text. A new policy takes a moment to count.
func (ns *Namespace) AwaitRefusal(devices resourceapi.DeviceClaim, text string) {
	ns.t.Helper()
	Await(ns.t, fmt.Sprintf("a refusal that says %q", text), func(ctx context.Context) error {
		_, err := ns.Client.ResourceV1().ResourceClaimTemplates(ns.Name).
			Create(ctx, template("refused", devices), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil && strings.Contains(err.Error(), text) {
			return nil
		}
		return cmp.Or(err, errors.New("it is admitted"))
	})
}

// Template is TryTemplate, which must succeed.
func (ns *Namespace) Template(name string, devices resourceapi.DeviceClaim) {
	ns.t.Helper()
	require.NoError(ns.t, ns.TryTemplate(name, devices))
}

// DeletePods deletes the named Pods, or all, and waits until the kubelet has let go of them.
func (ns *Namespace) DeletePods(names ...string) {
	ns.t.Helper()
	selectors := []string{""}
	if len(names) > 0 {
		selectors = nil
	}
	for _, name := range names {
		selectors = append(selectors, "metadata.name="+name)
	}
	pods := ns.Client.CoreV1().Pods(ns.Name)
	for _, selector := range selectors {
		options := metav1.ListOptions{FieldSelector: selector}
		require.NoError(ns.t, pods.DeleteCollection(context.Background(), metav1.DeleteOptions{}, options))
		Await(ns.t, "Pods to go", func(ctx context.Context) error {
			left, err := pods.List(ctx, options)
			if err != nil {
				return err
			}
			return thereAre(left.Items)
		})
	}
}

// Within looks at another namespace, for the same test.
func (ns *Namespace) Within(name string) *Namespace {
	return &Namespace{Cluster: ns.Cluster, Name: name, t: ns.t}
}

// NamedClaim creates a ResourceClaim.
func (ns *Namespace) NamedClaim(name string, devices resourceapi.DeviceClaim) {
	ns.t.Helper()
	_, err := ns.Client.ResourceV1().ResourceClaims(ns.Name).Create(ns.t.Context(),
		&resourceapi.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourceapi.ResourceClaimSpec{Devices: devices},
		}, metav1.CreateOptions{})
	require.NoError(ns.t, err)
}

// Allow gives the namespace a label, and then a template that has the name of a class which needs it.
func (ns *Namespace) Allow(label, class string) {
	ns.t.Helper()
	ns.MustKubectl(ns.t, "label", "--overwrite", "namespace", ns.Name, label+"=true")
	Await(ns.t, "the label to count", func(context.Context) error {
		return ns.TryTemplate(class, ClaimOf(class+".fabric-dra.io"))
	})
}
