// Package suite is what the tests of the control plane and of the kernel do to a cluster.
package suite

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// DriverNamespace holds the release, and the Pods through which tests look at nodes.
const DriverNamespace = "fabric-dra-e2e"

// Target names a cluster and its images.
type Target struct {
	// Kubeconfig is empty for the current one.
	Kubeconfig string
	// Image is the driver's, and also runs the tests' Pods.
	Image string
	// StandIn is the image that plays Mooncake and the engines; empty if the cluster has none.
	StandIn string
	// Libraries is the lab's image with UCX and Open MPI; empty if it has none.
	Libraries string
}

// Cluster is the cluster under test.
type Cluster struct {
	Target

	Client   kubernetes.Interface
	Checkout string
	// Version is the API server's.
	Version tools.Kubernetes

	config        *rest.Config
	helm, kubectl string
}

// Connect uses the current kubeconfig. Since the suite installs things, it skips unless FABRIC_E2E_IMAGE is set.
// In the lab the release stays for the next test. Elsewhere it is removed.
func Connect(t *testing.T) *Cluster {
	t.Helper()
	target := Target{
		Image: os.Getenv("FABRIC_E2E_IMAGE"), StandIn: os.Getenv("FABRIC_E2E_STANDIN"),
		Libraries: os.Getenv("FABRIC_E2E_LIBRARIES"),
	}
	if target.Image == "" {
		t.Skip("FABRIC_E2E_IMAGE is not set; `make e2e` runs this suite in the lab")
	}
	c := Attach(t, target)
	if !InLab() {
		t.Cleanup(func() {
			_ = c.Client.CoreV1().Namespaces().Delete(context.Background(), DriverNamespace, metav1.DeleteOptions{})
		})
		t.Cleanup(func() { c.Uninstall(t) })
	}
	return c
}

// Attach makes the driver's namespace in a cluster, and removes nothing afterwards.
func Attach(t *testing.T, target Target) *Cluster {
	t.Helper()
	cache, err := tools.Open(os.Stderr)
	require.NoError(t, err)
	c := &Cluster{Target: target, Checkout: cache.Checkout}
	c.helm, err = cache.Program(t.Context(), "helm")
	require.NoError(t, err)
	c.kubectl, err = cache.Program(t.Context(), "kubectl")
	require.NoError(t, err)
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = target.Kubeconfig
	c.config, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	require.NoError(t, err)
	c.config.QPS, c.config.WarningHandler = -1, rest.NoWarnings{}
	c.Client, err = kubernetes.NewForConfig(c.config)
	require.NoError(t, err)
	version, err := c.Client.Discovery().ServerVersion()
	require.NoError(t, err)
	c.Version = tools.Kubernetes(version.GitVersion)

	c.createNamespace(t, metav1.ObjectMeta{
		Name: DriverNamespace, Labels: map[string]string{podSecurityLabel: string(Privileged)},
	})
	return c
}

// Programs is the folder that BuildPrograms fills.
func (c *Cluster) Programs() string { return filepath.Join(c.Checkout, "bin") }

// BuildPrograms builds some of cmd/. Go leaves a program that is current alone.
func (c *Cluster) BuildPrograms(t *testing.T, names ...string) {
	t.Helper()
	var packages []string
	for _, name := range names {
		packages = append(packages, "./cmd/"+name)
	}
	require.NoError(t, tools.GoBuild(t.Context(), c.Checkout, c.Programs(), packages...))
}

// command runs a program against the cluster, with Programs on its PATH.
func (c *Cluster) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := tools.Command(ctx, program, args...)
	cmd.Env = append(os.Environ(), "PATH="+c.Programs()+string(os.PathListSeparator)+os.Getenv("PATH"))
	if c.Kubeconfig != "" {
		cmd.Env = append(cmd.Env, "KUBECONFIG="+c.Kubeconfig)
	}
	return cmd
}

// LabNodes counts the nodes that belong to the lab, whose hardware tests may break.
func (c *Cluster) LabNodes(t *testing.T) int {
	t.Helper()
	nodes, err := c.Client.CoreV1().Nodes().List(t.Context(),
		metav1.ListOptions{LabelSelector: v1alpha1.DriverName + "/lab=true"})
	require.NoError(t, err)
	return len(nodes.Items)
}
