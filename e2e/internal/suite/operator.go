package suite

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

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
		return cmp.Or(ns.object(ctx, "kvcachebackends/"+name, &backend),
			hasReason(backend.Status.Conditions, backend.Generation, condition, reason))
	})
	return backend
}

// AwaitUnserved is AwaitBackend, and waits until the status names one node alone as without a member.
func (ns *Namespace) AwaitUnserved(name, condition, reason, node string) {
	ns.t.Helper()
	Await(ns.t, "backend "+name+" to name "+node, func(context.Context) error {
		unserved := ns.AwaitBackend(name, condition, reason).Status.UnservedNodes
		if len(unserved) != 1 || unserved[0].Node != node {
			return fmt.Errorf("it names %+v", unserved)
		}
		return nil
	})
}

// AwaitModel waits for a condition's reason, as of the present spec, and returns the condition.
func (ns *Namespace) AwaitModel(name, condition, reason string) metav1.Condition {
	ns.t.Helper()
	var md v1alpha1.ModelDeployment
	Await(ns.t, "deployment "+name+" to be "+reason, func(ctx context.Context) error {
		md = v1alpha1.ModelDeployment{}
		return cmp.Or(ns.object(ctx, "namespaces/"+ns.Name+"/modeldeployments/"+name, &md),
			hasReason(md.Status.Conditions, md.Generation, condition, reason))
	})
	return *meta.FindStatusCondition(md.Status.Conditions, condition)
}

func hasReason(conditions []metav1.Condition, generation int64, kind, reason string) error {
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil || c.Reason != reason || c.ObservedGeneration != generation {
		return fmt.Errorf("it has %+v", conditions)
	}
	return nil
}

// Transfer is one that the stand-in made.
type Transfer struct {
	Leg, To, Transport string
	Bytes              int
	Block              string
}

// Ask is Send for a request that the stand-in answers with the transfers that it made.
func (c *Cluster) Ask(t *testing.T, method, namespace, target, path, body string) (transfers []Transfer) {
	t.Helper()
	require.NoError(t, json.Unmarshal(c.Send(t, method, namespace, target, path, body), &transfers))
	return transfers
}

// Send makes a request through the API server's proxy, to a target such as "services/chat:8000".
func (c *Cluster) Send(t *testing.T, method, namespace, target, path, body string) (answer []byte) {
	t.Helper()
	// A Service has its endpoints a moment after its Pods are ready.
	Await(t, target+" to answer", func(ctx context.Context) (err error) {
		request := c.Client.CoreV1().RESTClient().Verb(method).
			AbsPath("/api/v1/namespaces", namespace, target, "proxy", path)
		if answer, err = request.Body([]byte(body)).DoRaw(ctx); err != nil {
			return fmt.Errorf("%w: %s", err, answer)
		}
		return nil
	})
	return answer
}
