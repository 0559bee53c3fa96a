package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// needs is all that a backend reads of a deployment.
type needs struct {
	backend                string
	hostNetwork, pollAdmin bool
}

func needsOf(md *v1alpha1.ModelDeployment) needs {
	if md.Status.Binding == nil {
		return needs{}
	}
	n := needs{backend: md.Status.Binding.Backend}
	fabric := meta.FindStatusCondition(md.Status.Conditions, v1alpha1.ConditionFabricReady)
	if fabric != nil && fabric.Reason == admission.ReasonNamespaceNotAllowed {
		return n
	}
	upToDate := meta.FindStatusCondition(md.Status.Conditions, v1alpha1.ConditionUpToDate)
	// SGLang engines that have a coarse prefix also wait for the admin port.
	n.pollAdmin = md.Spec.Engine.Type == v1alpha1.EngineSGLang &&
		(upToDate == nil || upToDate.Reason == reasonUnsafeSharing)
	// Anybody can write it into a spec, but a Pod has passed Pod Security. Just after an upgrade the status is not
	// there yet.
	n.hostNetwork = md.Status.HostNetwork ||
		upToDate == nil && slices.ContainsFunc(md.Spec.Roles, func(r v1alpha1.Role) bool { return r.HostNetwork })
	return n
}

// boundTo returns the deployments that a backend serves, by namespace and name.
func (r backends) boundTo(ctx context.Context, backend string) (bound []*v1alpha1.ModelDeployment, err error) {
	var deployments v1alpha1.ModelDeploymentList
	if err := r.client.List(ctx, &deployments, client.MatchingFields{byBackend: backend}); err != nil {
		return nil, err
	}
	for i := range deployments.Items {
		if md := &deployments.Items[i]; needsOf(md).backend == backend {
			bound = append(bound, md)
		}
	}
	slices.SortFunc(bound, func(a, b *v1alpha1.ModelDeployment) int {
		return strings.Compare(client.ObjectKeyFromObject(a).String(), client.ObjectKeyFromObject(b).String())
	})
	return bound, nil
}

func listed(deployments []*v1alpha1.ModelDeployment) string {
	var names []string
	for _, md := range deployments[:min(len(deployments), maxListed)] {
		names = append(names, client.ObjectKeyFromObject(md).String())
	}
	return strings.Join(names, ", ")
}

func clientsOf(bound []*v1alpha1.ModelDeployment) (clients render.Clients) {
	for _, md := range bound {
		n := needsOf(md)
		if n.hostNetwork {
			clients.OnHostNetwork = append(clients.OnHostNetwork, md)
		}
		if n.pollAdmin {
			clients.PollAdmin = append(clients.PollAdmin, md)
		}
	}
	return clients
}

// admit widens the rendered NetworkPolicy for the engines that are bound.
func (r backends) admit(backend *v1alpha1.KVCacheBackend, rendered []render.Object, clients render.Clients) {
	for i, object := range rendered {
		if _, ok := object.(*networkingv1.NetworkPolicy); ok {
			rendered[i] = render.NetworkPolicy(backend, clients, r.options)
		}
	}
}

// networkPolicyReady says what was rendered. Nothing in the API tells whether the cluster's network enforces it.
func networkPolicyReady(
	spec v1alpha1.KVCacheBackendSpec, clients render.Clients, refusal *admission.Refusal,
) metav1.Condition {
	const (
		dataOpen = "; any Pod can reach the leader, until spec.networkPolicy.alsoFrom lists their nodes' addresses"
		members  = "the members use hostNetwork, so no NetworkPolicy guards their ports"
	)
	c := metav1.Condition{
		Type: v1alpha1.ConditionNetworkPolicyReady, Status: metav1.ConditionFalse, Reason: "HostNetwork",
	}
	switch opens := render.OpensData(spec, clients); {
	case refusal != nil:
		c.Status = metav1.ConditionUnknown
		c.Reason = "NotApplied"
		c.Message = "the spec is not applied; see the condition Accepted"
	case !render.HasNetworkPolicy(spec):
		c.Reason = "Disabled"
		c.Message = "spec.networkPolicy.enabled is false, so any Pod can read or empty the store"
	case spec.HostNetwork && opens:
		c.Message = members + dataOpen
	case spec.HostNetwork:
		c.Message = members
	case opens:
		c.Message = fmt.Sprintf("the engines of %s use hostNetwork%s", listed(clients.OnHostNetwork), dataOpen)
	case len(clients.OnHostNetwork) > 0 && !render.ListsAddresses(spec):
		c.Message = fmt.Sprintf("the engines of %s use hostNetwork, and are shut out; "+
			"list their nodes' addresses in spec.networkPolicy.alsoFrom", listed(clients.OnHostNetwork))
	case len(clients.PollAdmin) > 0:
		c.Reason, c.Message = "AdminPortOpen", "see the condition UpToDate of these deployments"
	default:
		c.Status, c.Reason = metav1.ConditionTrue, "Applied"
		c.Message = "a NetworkPolicy admits only the allowed namespaces; " +
			"it holds only if the cluster's network plugin enforces policies"
	}
	if c.Status == metav1.ConditionFalse && render.HasNetworkPolicy(spec) && len(clients.PollAdmin) > 0 {
		c.Message = fmt.Sprintf("the admin port is open for the engines of %s until they are updated; %s",
			listed(clients.PollAdmin), c.Message)
	}
	c.Message = fmt.Sprintf("%.2000s", c.Message)
	return c
}
