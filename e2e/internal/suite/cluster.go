// Package suite is what the end-to-end tests do to a cluster.
package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/kubeclient"
	"github.com/fabric-dra/fabric-dra/internal/testbed/tools"
)

// DriverNamespace holds the release, and the Pods through which tests look at nodes.
const DriverNamespace = "fabric-dra-e2e"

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

// LabNodes counts the nodes that belong to the lab, whose hardware tests may break.
func (c *Cluster) LabNodes(t *testing.T) int {
	t.Helper()
	nodes, err := c.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.DriverName + "/lab=true"})
	require.NoError(t, err)
	return len(nodes.Items)
}
