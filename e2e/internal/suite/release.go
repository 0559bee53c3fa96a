package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

func (c *Cluster) runHelm(args ...string) error {
	return tools.Run(c.command(context.Background(), c.helm, append(args, "--namespace", DriverNamespace)...))
}

// Apply installs or upgrades the chart with documents of values, of which a later one wins. It does not wait.
func (c *Cluster) Apply(t *testing.T, values ...string) {
	t.Helper()
	colon := strings.LastIndex(c.Image, ":")
	require.Greater(t, colon, strings.LastIndex(c.Image, "/"), "FABRIC_E2E_IMAGE needs a tag")
	args := []string{
		"upgrade", "--install", "fabric-dra", filepath.Join(c.Checkout, "deployments/helm/fabric-dra"),
		"--set-string", "image.repository=" + c.Image[:colon], "--set-string", "image.tag=" + c.Image[colon+1:],
	}
	for _, document := range values {
		file := filepath.Join(t.TempDir(), "values.yaml")
		require.NoError(t, os.WriteFile(file, []byte(document), 0o600))
		args = append(args, "--values", file)
	}
	require.NoError(t, c.runHelm(args...))
}

// Install is Apply, and waits until only the new driver runs on every node.
func (c *Cluster) Install(t *testing.T, values ...string) {
	t.Helper()
	c.Apply(t, values...)
	c.AwaitDriver(t)
}

// InstallReleased is Install with the chart and the image of the released commit.
func (c *Cluster) InstallReleased(t *testing.T, values ...string) {
	t.Helper()
	cache, err := tools.Open(os.Stderr)
	require.NoError(t, err)
	released := *c
	released.Image = "localhost/fabric-dra:released"
	released.Checkout, err = cache.Released(t.Context())
	require.NoError(t, err)
	released.Install(t, values...)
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
		if s.ObservedGeneration != set.Generation || want == 0 || s.UpdatedNumberScheduled != want ||
			s.NumberReady != want || len(pods) != int(want) {
			return errors.Join(err, fmt.Errorf("the DaemonSet has %+v", s), thereAre(pods))
		}
		return nil
	})
}

// Uninstall removes the release, once the tests' Pods have gone: they cannot finish terminating without the driver.
func (c *Cluster) Uninstall(t *testing.T) {
	t.Helper()
	c.AwaitQuiet(t, "")
	require.NoError(t, c.runHelm("uninstall", "fabric-dra", "--ignore-not-found", "--timeout", patience().String()))
}

// DriverPods returns the driver's Pods, terminating ones included.
func (c *Cluster) DriverPods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := c.Client.CoreV1().Pods(DriverNamespace).
		List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=driver"})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// StopDriver keeps the driver off every node until start is called, or the test ends.
func (c *Cluster) StopDriver(t *testing.T) (start func()) {
	t.Helper()
	selector := func(value string) {
		c.MustKubectl(t, "patch", "daemonset", "fabric-dra-driver", "--namespace", DriverNamespace, "--type=merge",
			"--patch", `{"spec": {"template": {"spec": {"nodeSelector": {"fabric-dra.io/nowhere": `+value+`}}}}}`)
	}
	start = sync.OnceFunc(func() {
		selector("null")
		c.AwaitDriver(t)
	})
	t.Cleanup(start)
	selector(`"true"`)
	Await(t, "the driver to stop", func(ctx context.Context) error {
		pods, err := c.DriverPods(ctx)
		return errors.Join(err, thereAre(pods))
	})
	return start
}
