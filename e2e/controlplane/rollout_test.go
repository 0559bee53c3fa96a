package controlplane

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

func (c *cluster) enginesRollAndDrainWithNoSpareGPU(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.startNode(t, nil)
	c.setGPUs(t, n, 2)
	ns.DeleteLater("mdep/chat")
	for _, arg := range []string{"--first", "--second"} {
		ns.MustApply(suite.Model("chat", "vLLM", "",
			suite.Role("Both", "None", n.Name, "replicas: 2", "gpus: {count: 1, resourceName: example.com/gpu}", "args: ["+arg+"]")))
		suite.Await(t, "two engines with "+arg, func(context.Context) error {
			pods := c.Pods(t, ns.Name, "")
			for _, pod := range pods {
				if args := pod.Spec.Containers[0].Args; args[len(args)-1] != arg || pod.Status.Phase != corev1.PodRunning || len(pods) != 2 {
					return fmt.Errorf("of %d Pods, one is %s with %q", len(pods), pod.Status.Phase, args)
				}
			}
			if len(pods) == 0 {
				return errors.New("there is none")
			}
			return nil
		})
	}
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")

	engines := c.Pods(t, ns.Name, "")
	pods := c.Client.CoreV1().Pods(ns.Name)
	evict := func(i int) func(context.Context) error {
		return func(ctx context.Context) error {
			return pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: engines[i].Name}})
		}
	}
	// These Pods would tolerate a cordon.
	c.setGPUs(t, n, 1)
	suite.Await(t, "the first engine to be evicted", evict(0))
	waiting := c.awaitUnscheduled(t, ns, 1)
	assert.ErrorContains(t, evict(1)(t.Context()), "disruption budget")
	c.backdate(t, ns, waiting)
	suite.Await(t, "the second engine to be evicted", evict(1))
}

func (c *cluster) setGPUs(t *testing.T, n node, count int) {
	c.MustKubectl(t, "patch", "node", n.Name, "--subresource=status", "--patch",
		fmt.Sprintf(`{"status": {"capacity": {"example.com/gpu": "%d"}, "allocatable": {"example.com/gpu": "%[1]d"}}}`, count))
}

func (c *cluster) awaitUnscheduled(t *testing.T, ns *suite.Namespace, count int) (waiting []string) {
	suite.Await(t, fmt.Sprint(count, " Pods to find no node"), func(context.Context) error {
		waiting = nil
		for _, pod := range c.Pods(t, ns.Name, "") {
			if pod.Spec.NodeName == "" && len(pod.Status.Conditions) > 0 {
				waiting = append(waiting, pod.Name)
			}
		}
		if len(waiting) != count {
			return fmt.Errorf("these wait: %v", waiting)
		}
		return nil
	})
	return waiting
}

// backdate makes Pods seem to have waited for a node for an hour.
func (c *cluster) backdate(t *testing.T, ns *suite.Namespace, pods []string) {
	longAgo := time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)
	for _, name := range pods {
		_, err := c.Client.CoreV1().Pods(ns.Name).Patch(t.Context(), name, types.StrategicMergePatchType,
			fmt.Appendf(nil, `{"status": {"conditions": [{"type": "PodScheduled", "lastTransitionTime": %q}]}}`, longAgo), metav1.PatchOptions{}, "status")
		require.NoError(t, err)
	}
}
