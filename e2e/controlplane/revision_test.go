package controlplane

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/kubelet"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

func applyPair(ns *suite.Namespace, n node, revision, prefill, decode string) {
	ns.MustApply(pairOf(n, revision, prefill, decode))
}

func pairOf(n node, revision, prefill, decode string) string {
	manifest := suite.Model("chat", "vLLM", "transfer: {protocol: TCP}\n  router: {"+suite.On(n.Name)+"}",
		suite.Role("Prefill", "None", n.Name, prefill), suite.Role("Decode", "None", n.Name, decode))
	if revision == "broken" {
		manifest = strings.Replace(manifest, "podTemplate: {", "podTemplate: {metadata: {annotations: {"+kubelet.FaultAnnotation+"engine: NoImage}}, ", 1)
	}
	return strings.Replace(manifest, "example/model", "example/model, revision: "+revision, 1)
}

func awaitRevision(ns *suite.Namespace) {
	ns.AwaitModel("chat", v1alpha1.ConditionUpToDate, "UpToDate")
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
}

// followPairs looks at the routers after each change of a Pod. It returns what they could have paired, in order, with
// "none" for a router that gets requests and has no pair. The watch lags, so history waits for a last state.
func (c *cluster) followPairs(t *testing.T, ns *suite.Namespace) (history func(last string) []string) {
	list, err := c.Client.CoreV1().Pods(ns.Name).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	changes, err := c.Client.CoreV1().Pods(ns.Name).Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	require.NoError(t, err)
	pods := map[types.UID]*corev1.Pod{}
	var seen atomic.Pointer[[]string]
	seen.Store(new([]string))
	for i, pod := range list.Items {
		pods[pod.UID] = &list.Items[i]
	}
	go func() {
		for change := range changes.ResultChan() {
			if pod, isPod := change.Object.(*corev1.Pod); isPod {
				pods[pod.UID] = pod
				if change.Type == watch.Deleted {
					delete(pods, pod.UID)
				}
				seen.Store(new(slices.Compact(slices.Concat(*seen.Load(), []string{pairsOf(pods)}))))
			}
		}
	}()
	return func(last string) (states []string) {
		defer changes.Stop()
		suite.Await(t, "the routers to pair "+last+" alone", func(context.Context) error {
			if states = *seen.Load(); len(states) == 0 || states[len(states)-1] != last {
				return fmt.Errorf("they have paired %q", states)
			}
			return nil
		})
		return states
	}
}

func pairsOf(pods map[types.UID]*corev1.Pod) string {
	pairs := sets.New[string]()
	for _, router := range pods {
		if router.Labels[render.LabelComponent] != render.Router || !podstate.IsReady(router) {
			continue
		}
		var found [2]sets.Set[string]
		for side, label := range render.PairOf(&router.Spec) {
			found[side] = sets.New[string]()
			for _, pod := range pods {
				if args := pod.Spec.Containers[0].Args; pod.Labels[render.LabelRoleType] == label && podstate.IsReady(pod) && pod.DeletionTimestamp == nil {
					found[side].Insert(args[slices.Index(args, "--revision")+1])
				}
			}
		}
		if found[0].Len() == 0 || found[1].Len() == 0 {
			pairs.Insert("none")
		} else {
			pairs.Insert(strings.Join(sets.List(found[0].Union(found[1])), " with "))
		}
	}
	return strings.Join(sets.List(pairs), ", ")
}

func (c *cluster) aPairServesThroughout(t *testing.T, size int) {
	ns := c.tenant(t, suite.Restricted)
	n := c.startNode(t, nil)
	ns.DeleteLater("mdep/chat")
	prefill := fmt.Sprint("replicas: 1, size: ", size)
	decode := fmt.Sprint("replicas: 4, size: ", size)
	applyPair(ns, n, "a", prefill, decode)
	awaitRevision(ns)
	history := c.followPairs(t, ns)

	// Its prefill never starts, and its decodes do.
	applyPair(ns, n, "broken", prefill, decode)
	suite.Await(t, "the rollout to stop halfway", func(context.Context) error {
		const want = "prefill has 0 of 1 new replicas ready, and 1 old; decode has 2 of 4 new replicas ready, and 2 old; the routers pair the old"
		if said := ns.AwaitModel("chat", v1alpha1.ConditionUpToDate, "RollingOut").Message; !strings.HasPrefix(said, want) {
			return fmt.Errorf("it says %s", said)
		}
		return nil
	})
	applyPair(ns, n, "b", prefill, decode)
	awaitRevision(ns)
	assert.Equal(t, []string{"a", "a, b", "b"}, history("b"))

	prefills := uidsOf(c.Pods(t, ns.Name, v1alpha1.LabelRole+"=prefill"))
	history = c.followPairs(t, ns)
	applyPair(ns, n, "b", prefill, decode+", args: [--block-size=32]")
	awaitRevision(ns)
	assert.Equal(t, []string{"b"}, history("b"))
	assert.Equal(t, prefills, uidsOf(c.Pods(t, ns.Name, v1alpha1.LabelRole+"=prefill")), "the other side is left alone")
}

func (c *cluster) aLonePairRollsWithNoSpareGPU(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	states := c.rollALonePair(t, ns, 2, func() { c.backdate(t, ns, c.awaitUnscheduled(t, ns, 2)) })
	assert.Equal(t, "a", states[0])
}

func (c *cluster) aLonePairRollsWithinItsQuota(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	c.MustKubectl(t, "create", "quota", "two", "--hard=requests.example.com/gpu=2", "--namespace", ns.Name)
	c.rollALonePair(t, ns, 4, func() {})
}

// rollALonePair gives engines of one GPU each a new revision, on a node with some GPUs. It returns what the routers paired.
func (c *cluster) rollALonePair(t *testing.T, ns *suite.Namespace, gpus int, meanwhile func()) []string {
	n := c.startNode(t, nil)
	c.setGPUs(t, n, gpus)
	ns.DeleteLater("mdep/chat")
	const gpu = "gpus: {count: 1, resourceName: example.com/gpu}"
	applyPair(ns, n, "a", gpu, gpu)
	awaitRevision(ns)
	history := c.followPairs(t, ns)
	applyPair(ns, n, "b", gpu, gpu)
	meanwhile()
	awaitRevision(ns)
	states := history("b")
	assert.NotContains(t, fmt.Sprint(states), "with")
	return states
}
