package suite

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// AwaitFabricHealthy waits for a Node's condition, such as "False PortDown", and returns its message.
func (c *Cluster) AwaitFabricHealthy(t *testing.T, name, want string) (message string) {
	t.Helper()
	Await(t, name+" to have FabricHealthy "+want, func(ctx context.Context) error {
		node, err := c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		for _, condition := range node.Status.Conditions {
			message = condition.Message
			if condition.Type == v1alpha1.NodeConditionFabricHealthy &&
				string(condition.Status)+" "+condition.Reason == want {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("it has %+v", node.Status.Conditions))
	})
	return message
}

// AwaitAllocatable waits until a Node has so much of an extended resource.
func (c *Cluster) AwaitAllocatable(t *testing.T, name string, resource corev1.ResourceName, want int64) {
	t.Helper()
	Await(t, fmt.Sprintf("%s to have %d of %s", name, want, resource), func(ctx context.Context) error {
		node, err := c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if amount, has := node.Status.Allocatable[resource]; !has || amount.Value() != want {
			return errors.Join(err, fmt.Errorf("it has %s (listed: %t)", &amount, has))
		}
		return nil
	})
}

// AwaitEndpoints waits until a Service's ready endpoints are one on each of some nodes.
func (ns *Namespace) AwaitEndpoints(service string, nodes ...string) {
	ns.t.Helper()
	Await(ns.t, fmt.Sprintf("the endpoints of %s to be on %v", service, nodes), func(ctx context.Context) error {
		list, err := ns.Client.DiscoveryV1().EndpointSlices(ns.Name).
			List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
		var found []string
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, false) {
					found = append(found, ptr.Deref(endpoint.NodeName, ""))
				}
			}
		}
		slices.Sort(found)
		if !slices.Equal(found, slices.Sorted(slices.Values(nodes))) {
			return errors.Join(err, fmt.Errorf("they are on %v", found))
		}
		return nil
	})
}

// Among lets a Pod run on any of some nodes.
func Among(pod *corev1.Pod, nodes ...string) *corev1.Pod {
	required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	required.NodeSelectorTerms = nil
	for _, node := range nodes {
		required.NodeSelectorTerms = append(required.NodeSelectorTerms,
			podstate.PinTo(node).NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms...)
	}
	return pod
}

// ExitStatus is that of a command which has returned err; -1 if it did not run.
func ExitStatus(err error) int {
	if exit, ended := errors.AsType[*exec.ExitError](err); ended {
		return exit.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}
