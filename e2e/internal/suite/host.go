package suite

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/fabric-dra/fabric-dra/internal/testbed/tools"
)

// Lab runs the lab's own program.
func (c *Cluster) Lab(t *testing.T, args ...string) string {
	t.Helper()
	out, err := tools.Command(context.Background(), os.Getenv("FABRIC_E2E_LAB"), args...).CombinedOutput()
	require.NoError(t, err, "lab %q: %s", args, out)
	return strings.TrimSpace(string(out))
}

// OnHost runs a shell script in a node's own mount and network namespaces, and returns its output.
// Outside the lab it needs a privileged Pod. It also works in a cleanup.
func (c *Cluster) OnHost(t *testing.T, node, script string) string {
	t.Helper()
	if os.Getenv("FABRIC_E2E_LAB") != "" {
		return c.Lab(t, "exec", node, "set -e\n"+script)
	}
	ctx := context.Background()
	name := fmt.Sprintf("host-%.6x", sha256.Sum256([]byte(node)))
	shell := Container("shell", "exec sleep infinity")
	shell.Image, shell.SecurityContext = c.Image, &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))}
	pod := Pod(name, node, shell)
	pod.Spec.HostPID = true
	if _, err := c.Client.CoreV1().Pods(DriverNamespace).Create(ctx, pod, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		require.NoError(t, err)
	}
	(&Namespace{Cluster: c, Name: DriverNamespace, t: t}).Running(name)

	request := c.Client.CoreV1().RESTClient().Post().Namespace(DriverNamespace).Resource("pods").Name(name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Command: []string{"nsenter", "--target=1", "--mount", "--net", "sh", "-ec", script}, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(c.config, "POST", request.URL())
	require.NoError(t, err)
	var out, complaints strings.Builder
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &out, Stderr: &complaints})
	require.NoError(t, err, "on %s, %s: %s", node, script, complaints.String())
	return strings.TrimSpace(out.String())
}

// DriverPods returns the driver's Pods, terminating ones included.
func (c *Cluster) DriverPods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := c.Client.CoreV1().Pods(DriverNamespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=driver"})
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
		if len(pods) > 0 {
			err = fmt.Errorf("%d Pods are left", len(pods))
		}
		return err
	})
	return start
}
