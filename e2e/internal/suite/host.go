package suite

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// InLab tells whether the cluster is the lab's, whose nodes tests may break and restart.
func InLab() bool { return os.Getenv("FABRIC_E2E_LAB") != "" }

// Lab runs the lab's own program.
func (c *Cluster) Lab(t *testing.T, args ...string) string {
	t.Helper()
	out, err := tools.Command(context.Background(), os.Getenv("FABRIC_E2E_LAB"), args...).CombinedOutput()
	require.NoError(t, err, "lab %q: %s", args, out)
	return strings.TrimSpace(string(out))
}

// Share puts files where a node of the lab finds them, in /lab.
func (c *Cluster) Share(t *testing.T, node string, files ...string) {
	t.Helper()
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(os.Getenv("KUBECONFIG")), node, filepath.Base(file)),
			content, 0o644))
	}
}

// OnHost runs a shell script in a node's own mount and network namespaces, and returns its output.
// Outside the lab it needs a privileged Pod. It also works in a cleanup.
func (c *Cluster) OnHost(t *testing.T, node, script string) string {
	t.Helper()
	if InLab() {
		return c.Lab(t, "exec", node, "set -e\n"+script)
	}
	ctx := context.Background()
	name := fmt.Sprintf("host-%.6x", sha256.Sum256([]byte(node)))
	shell := Container("shell", "exec sleep infinity")
	shell.Image = c.Image
	shell.SecurityContext = &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))}
	pod := Pod(name, node, shell)
	pod.Spec.HostPID = true
	if _, err := c.Client.CoreV1().Pods(DriverNamespace).
		Create(ctx, pod, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		require.NoError(t, err)
	}
	(&Namespace{Cluster: c, Name: DriverNamespace, t: t}).Running(name)

	request := c.Client.CoreV1().RESTClient().Post().Namespace(DriverNamespace).Resource("pods").Name(name).
		SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Command: []string{"nsenter", "--target=1", "--mount", "--net", "sh", "-ec", script},
			Stdout:  true, Stderr: true,
		}, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(c.config, "POST", request.URL())
	require.NoError(t, err)
	var out, complaints strings.Builder
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &out, Stderr: &complaints})
	require.NoError(t, err, "on %s, %s: %s", node, script, complaints.String())
	return strings.TrimSpace(out.String())
}
