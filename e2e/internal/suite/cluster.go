// Package suite is what the end-to-end tests do to a cluster.
package suite

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/kubeclient"
	"github.com/fabric-dra/fabric-dra/internal/testbed/tools"
)

// DriverNamespace holds the release, and the Pods through which tests look at nodes.
const DriverNamespace = "fabric-dra-e2e"

// patience is generous, since the lab's nodes are emulated.
func patience() time.Duration {
	given, _ := time.ParseDuration(os.Getenv("FABRIC_E2E_PATIENCE"))
	return max(given, 5*time.Minute)
}

// Cluster is the cluster under test.
type Cluster struct {
	Client kubernetes.Interface
	// Image is the driver's, and also runs the tests' Pods.
	Image    string
	Checkout string
	// StandIn is the image that plays Mooncake and the engines; empty if the cluster has none.
	StandIn string

	config        *rest.Config
	helm, kubectl string
}

// Connect uses the current kubeconfig. Since the suite installs things, it skips unless
// FABRIC_E2E_IMAGE is set.
func Connect(t *testing.T) *Cluster {
	t.Helper()
	c := &Cluster{Image: os.Getenv("FABRIC_E2E_IMAGE"), StandIn: os.Getenv("FABRIC_E2E_STANDIN")}
	if c.Image == "" {
		t.Skip("FABRIC_E2E_IMAGE is not set; `make e2e` runs this suite in the lab")
	}
	cache, err := tools.Open(os.Stderr)
	require.NoError(t, err)
	c.Checkout = cache.Checkout
	c.helm, err = cache.Program(t.Context(), "helm")
	require.NoError(t, err)
	c.kubectl, err = cache.Program(t.Context(), "kubectl")
	require.NoError(t, err)
	c.config, err = kubeclient.Config("")
	require.NoError(t, err)
	c.config.WarningHandler = rest.NoWarnings{}
	c.Client, err = kubernetes.NewForConfig(c.config)
	require.NoError(t, err)

	c.createNamespace(t, metav1.ObjectMeta{Name: DriverNamespace, Labels: map[string]string{podSecurityLabel: string(Privileged)}})
	t.Cleanup(func() { _ = c.run(context.Background(), "uninstall", "fabric-dra", "--ignore-not-found") })
	return c
}

func (c *Cluster) run(ctx context.Context, args ...string) error {
	return tools.Run(tools.Command(ctx, c.helm, append(args, "--namespace", DriverNamespace)...))
}

// Apply installs or upgrades the chart with values in YAML, and does not wait.
func (c *Cluster) Apply(t *testing.T, values string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(file, []byte(values), 0o600))
	colon := strings.LastIndex(c.Image, ":")
	require.Greater(t, colon, strings.LastIndex(c.Image, "/"), "FABRIC_E2E_IMAGE needs a tag")
	require.NoError(t, c.run(context.Background(), "upgrade", "--install", "fabric-dra", filepath.Join(c.Checkout, "deployments/helm/fabric-dra"),
		"--values", file, "--set-string", "image.repository="+c.Image[:colon], "--set-string", "image.tag="+c.Image[colon+1:]))
}

// Install is Apply, and waits until only the new driver runs on every node.
func (c *Cluster) Install(t *testing.T, values string) {
	t.Helper()
	c.Apply(t, values)
	c.AwaitDriver(t)
}

// AwaitDriver waits until only the newest driver runs on every node.
func (c *Cluster) AwaitDriver(t *testing.T) {
	t.Helper()
	Await(t, "the driver to be ready", func(ctx context.Context) error {
		set, err := c.Client.AppsV1().DaemonSets(DriverNamespace).Get(ctx, "fabric-dra-driver", metav1.GetOptions{})
		if err != nil {
			return err
		}
		pods, err := c.DriverPods(ctx)
		s, want := set.Status, set.Status.DesiredNumberScheduled
		if s.ObservedGeneration != set.Generation || want == 0 || s.UpdatedNumberScheduled != want || s.NumberReady != want || len(pods) != int(want) {
			return errors.Join(err, fmt.Errorf("%d Pods, %+v", len(pods), s))
		}
		return nil
	})
}

// Uninstall removes the release.
func (c *Cluster) Uninstall(t *testing.T) {
	t.Helper()
	require.NoError(t, c.run(t.Context(), "uninstall", "fabric-dra", "--timeout", patience().String()))
}

// Slices returns the driver's ResourceSlices.
func (c *Cluster) Slices(ctx context.Context) ([]resourceapi.ResourceSlice, error) {
	list, err := c.Client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: "spec.driver=" + v1alpha1.DriverName})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Devices returns what all drivers publish for a node, by name.
func (c *Cluster) Devices(ctx context.Context, node string) (map[string]resourceapi.Device, error) {
	list, err := c.Client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, err
	}
	devices := map[string]resourceapi.Device{}
	for _, slice := range list.Items {
		for _, device := range slice.Spec.Devices {
			devices[device.Name] = device
		}
	}
	return devices, nil
}

// Node is what a node offers.
type Node struct {
	Name string
	// Adapters are the ibdevs of the active adapters that are not EFA, in order.
	Adapters []string
	// Members counts the adapters of the preferred group, if that is active.
	Members int
	// Tickets means that the cluster lacks consumable capacity.
	Tickets bool
}

// Nodes returns the nodes that offer something, by name.
func (c *Cluster) Nodes(ctx context.Context) ([]Node, error) {
	published, err := c.Slices(ctx)
	byName := map[string]Node{}
	for _, slice := range published {
		node := byName[slice.Spec.Pool.Name]
		node.Name = slice.Spec.Pool.Name
		for _, device := range slice.Spec.Devices {
			text := func(name resourceapi.QualifiedName) string { return ptr.Deref(device.Attributes[name].StringValue, "") }
			is := func(name resourceapi.QualifiedName) bool { return ptr.Deref(device.Attributes[name].BoolValue, false) }
			switch {
			case !is(v1alpha1.AttributeActive) || text(v1alpha1.AttributeLinkType) == string(v1alpha1.LinkEFA):
			case text(v1alpha1.AttributeType) == string(v1alpha1.TypeAdapter):
				node.Adapters = append(node.Adapters, text(v1alpha1.AttributeIBDev))
			case is(v1alpha1.AttributePreferred) && text(v1alpha1.AttributeScope) == string(v1alpha1.ScopeNode):
				node.Members = int(*device.Attributes[v1alpha1.AttributeAdapters].IntValue)
				node.Tickets = device.AllowMultipleAllocations == nil
			}
		}
		slices.Sort(node.Adapters)
		byName[node.Name] = node
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Node) int { return strings.Compare(a.Name, b.Name) }), err
}

// AwaitOffer waits until a node offers so many active adapters, and a preferred group of so many members.
func (c *Cluster) AwaitOffer(t *testing.T, name string, adapters, members int) {
	t.Helper()
	Await(t, fmt.Sprintf("%s to offer %d adapters and a group of %d", name, adapters, members), func(ctx context.Context) error {
		nodes, err := c.Nodes(ctx)
		if slices.ContainsFunc(nodes, func(n Node) bool { return n.Name == name && len(n.Adapters) == adapters && n.Members == members }) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("the offer is %+v", nodes))
	})
}

// LabNodes counts the nodes that belong to the lab, whose hardware tests may break.
func (c *Cluster) LabNodes(t *testing.T) int {
	t.Helper()
	nodes, err := c.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.DriverName + "/lab=true"})
	require.NoError(t, err)
	return len(nodes.Items)
}

// errHopeless ends an Await early.
var errHopeless = errors.New("that will not change")

// Await fails the test unless check passes in time. It also works in a cleanup.
func Await(t *testing.T, what string, check func(context.Context) error) {
	t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(context.Background(), 500*time.Millisecond, patience(), true, func(ctx context.Context) (bool, error) {
		if err := check(ctx); ctx.Err() == nil {
			last = err
			return last == nil || errors.Is(last, errHopeless), nil
		}
		return false, nil
	})
	require.NoError(t, errors.Join(last, err), "waiting for %s", what)
}
