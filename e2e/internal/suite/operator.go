package suite

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/testbed/tools"
)

// Kubectl runs the real kubectl, and returns all that it printed.
func (c *Cluster) Kubectl(stdin string, args ...string) (string, error) {
	cmd := tools.Command(context.Background(), c.kubectl, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return string(out), err
}

// TryApply runs `kubectl apply` on a manifest, in which STAND-IN and NAMESPACE are filled in.
func (ns *Namespace) TryApply(manifest string, flags ...string) error {
	manifest = strings.NewReplacer("STAND-IN", ns.StandIn, "NAMESPACE", ns.Name).Replace(manifest)
	_, err := ns.Kubectl(manifest, append([]string{"apply", "--namespace", ns.Name, "--filename=-"}, flags...)...)
	return err
}

// MustApply retries, since an API server takes up to half a minute to learn a new kind.
func (ns *Namespace) MustApply(manifest string) {
	ns.t.Helper()
	Await(ns.t, "kubectl apply", func(context.Context) error { return ns.TryApply(manifest) })
}

// DeleteLater deletes objects such as "kvb/pool" in order, when the test ends.
func (ns *Namespace) DeleteLater(objects ...string) {
	ns.t.Cleanup(func() {
		if ns.t.Failed() {
			ns.saveState(ns.t, ns.Name, DriverNamespace)
		}
		for _, object := range objects {
			_, err := ns.Kubectl("", "delete", "--namespace", ns.Name, object, "--ignore-not-found", "--cascade=foreground", "--timeout="+patience().String())
			require.NoError(ns.t, err)
		}
	})
}

func (ns *Namespace) object(ctx context.Context, path string, into any) error {
	raw, err := ns.Client.Discovery().RESTClient().Get().AbsPath("/apis", v1alpha1.APIVersion, path).DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(raw, into)
}

// AwaitBackend waits for a condition's reason, as of the present spec.
func (ns *Namespace) AwaitBackend(name, condition, reason string) (backend v1alpha1.KVCacheBackend) {
	ns.t.Helper()
	Await(ns.t, "backend "+name+" to be "+reason, func(ctx context.Context) error {
		backend = v1alpha1.KVCacheBackend{}
		return cmp.Or(ns.object(ctx, "kvcachebackends/"+name, &backend), hasReason(backend.Status.Conditions, backend.Generation, condition, reason))
	})
	return backend
}

// AwaitModel waits for a condition's reason, as of the present spec, and returns the condition.
func (ns *Namespace) AwaitModel(name, condition, reason string) metav1.Condition {
	ns.t.Helper()
	var md v1alpha1.ModelDeployment
	Await(ns.t, "deployment "+name+" to be "+reason, func(ctx context.Context) error {
		md = v1alpha1.ModelDeployment{}
		return cmp.Or(ns.object(ctx, "namespaces/"+ns.Name+"/modeldeployments/"+name, &md), hasReason(md.Status.Conditions, md.Generation, condition, reason))
	})
	return *meta.FindStatusCondition(md.Status.Conditions, condition)
}

func hasReason(conditions []metav1.Condition, generation int64, kind, reason string) error {
	if c := meta.FindStatusCondition(conditions, kind); c == nil || c.Reason != reason || c.ObservedGeneration != generation {
		return fmt.Errorf("it has %+v", conditions)
	}
	return nil
}

// Pods returns the Pods of a namespace that have some labels and are not terminating, by node.
func (c *Cluster) Pods(t *testing.T, namespace, selector string) []corev1.Pod {
	t.Helper()
	list, err := c.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(t, err)
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(a.Spec.NodeName, b.Spec.NodeName) })
	return pods
}

// Transfer is one that the stand-in made.
type Transfer struct {
	Leg, To, Transport string
	Bytes              int
}

// Ask sends the stand-in a request through the API server's proxy, to a target such as
// "services/chat:8000", and returns the transfers that it made.
func (c *Cluster) Ask(t *testing.T, method, namespace, target, path string) (transfers []Transfer) {
	t.Helper()
	// A Service has its endpoints a moment after its Pods are ready.
	Await(t, target+" to answer", func(ctx context.Context) error {
		raw, err := c.Client.CoreV1().RESTClient().Verb(method).AbsPath("/api/v1/namespaces", namespace, target, "proxy", path).DoRaw(ctx)
		if err != nil {
			return fmt.Errorf("%w: %s", err, raw)
		}
		return json.Unmarshal(raw, &transfers)
	})
	return transfers
}

// MustKubectl is Kubectl, which must succeed. It tries again if a busy API server has not even
// taken the connection. It also works in a cleanup.
func (c *Cluster) MustKubectl(t *testing.T, args ...string) (out string) {
	t.Helper()
	Await(t, fmt.Sprint("kubectl ", args), func(context.Context) (err error) {
		if out, err = c.Kubectl("", args...); err != nil && !strings.Contains(out, "TLS handshake timeout") {
			err = fmt.Errorf("%w, and %w", err, errHopeless)
		}
		return err
	})
	return out
}
