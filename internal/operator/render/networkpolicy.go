package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Clients is what a backend's NetworkPolicy must know of the deployments that are bound to it.
type Clients struct {
	// OnHostNetwork have engines that connect from their nodes' addresses, which no selector names.
	OnHostNetwork []*v1alpha1.ModelDeployment
	// PollAdmin have engines that do not start unless the leader's admin port answers.
	PollAdmin []*v1alpha1.ModelDeployment
}

// OpensData tells whether any Pod may reach a backend's data, so that those with hostNetwork can. An administrator
// who writes spec.networkPolicy decides that for engines, and for members by listing their nodes.
func OpensData(spec v1alpha1.KVCacheBackendSpec, clients Clients) bool {
	if spec.NetworkPolicy == nil {
		return spec.HostNetwork || len(clients.OnHostNetwork) > 0
	}
	return spec.HostNetwork && !ListsAddresses(spec)
}

// ListsAddresses tells whether alsoFrom could name nodes, which takes an ipBlock.
func ListsAddresses(spec v1alpha1.KVCacheBackendSpec) bool {
	return spec.NetworkPolicy != nil &&
		slices.ContainsFunc(spec.NetworkPolicy.AlsoFrom, func(peer networkingv1.NetworkPolicyPeer) bool {
			return peer.IPBlock != nil
		})
}

// HasNetworkPolicy is true unless the spec turns it off.
func HasNetworkPolicy(spec v1alpha1.KVCacheBackendSpec) bool {
	return spec.NetworkPolicy == nil || ptr.Deref(spec.NetworkPolicy.Enabled, true)
}

// NetworkPolicy keeps strangers from the store, and tenants from the admin and REST ports.
func NetworkPolicy(given *v1alpha1.KVCacheBackend, clients Clients, options Options) *networkingv1.NetworkPolicy {
	b := newBackend(given, options)
	own := metav1.LabelSelector{MatchLabels: b.label}
	trusted := append([]networkingv1.NetworkPolicyPeer{{PodSelector: &own}},
		ptr.Deref(b.NetworkPolicy, v1alpha1.BackendNetworkPolicy{}).AlsoFrom...)
	rules := []networkingv1.NetworkPolicyIngressRule{{From: trusted}}

	transfer := tcpPort(b.transferMin)
	transfer.EndPort = &b.transferMax
	data := []networkingv1.NetworkPolicyPort{tcpPort(b.leaderPort), transfer}
	if OpensData(given.Spec, clients) {
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{Ports: data})
	} else if b.AllowedNamespaces != nil {
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{
			Ports: data, From: []networkingv1.NetworkPolicyPeer{{NamespaceSelector: b.AllowedNamespaces}},
		})
	}
	// The operator reads the leader's counters.
	rules = append(rules, networkingv1.NetworkPolicyIngressRule{
		Ports: []networkingv1.NetworkPolicyPort{tcpPort(b.adminPort)},
		From: []networkingv1.NetworkPolicyPeer{{
			NamespaceSelector: &metav1.LabelSelector{
				MatchLabels: map[string]string{corev1.LabelMetadataName: cmp.Or(b.OperatorNamespace, b.namespace)},
			},
			PodSelector: &metav1.LabelSelector{MatchLabels: map[string]string{
				"app.kubernetes.io/name": "fabric-dra", LabelComponent: "operator",
			}},
		}},
	})
	for _, md := range clients.PollAdmin {
		rule := networkingv1.NetworkPolicyIngressRule{Ports: []networkingv1.NetworkPolicyPort{tcpPort(b.adminPort)}}
		if !slices.Contains(clients.OnHostNetwork, md) || given.Spec.NetworkPolicy != nil {
			rule.From = []networkingv1.NetworkPolicyPeer{{
				NamespaceSelector: &metav1.LabelSelector{
					MatchLabels: map[string]string{corev1.LabelMetadataName: md.Namespace},
				},
				PodSelector: &metav1.LabelSelector{MatchLabels: ModelLabel(md.Name)},
			}}
		}
		rules = append(rules, rule)
	}
	return &networkingv1.NetworkPolicy{
		TypeMeta:   kind(networkingv1.SchemeGroupVersion, "NetworkPolicy"),
		ObjectMeta: b.meta(Name(b.name), nil),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: own, PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}, Ingress: rules,
		},
	}
}

func tcpPort(port int32) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(port))}
}
