package render

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// networkPolicy keeps tenants from the admin and REST ports, which can empty the store.
func (b backend) networkPolicy() *networkingv1.NetworkPolicy {
	own := metav1.LabelSelector{MatchLabels: b.label}
	rules := []networkingv1.NetworkPolicyIngressRule{{From: append([]networkingv1.NetworkPolicyPeer{{PodSelector: &own}}, b.NetworkPolicy.AlsoFrom...)}}
	if b.AllowedNamespaces != nil {
		tcp := corev1.ProtocolTCP
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{
			From: []networkingv1.NetworkPolicyPeer{{NamespaceSelector: b.AllowedNamespaces}},
			Ports: []networkingv1.NetworkPolicyPort{
				{Protocol: &tcp, Port: new(intstr.FromInt32(b.leaderPort))},
				{Protocol: &tcp, Port: new(intstr.FromInt32(b.transferMin)), EndPort: &b.transferMax},
			},
		})
	}
	return &networkingv1.NetworkPolicy{
		TypeMeta:   kind(networkingv1.SchemeGroupVersion, "NetworkPolicy"),
		ObjectMeta: b.meta(Name(b.name), nil),
		Spec:       networkingv1.NetworkPolicySpec{PodSelector: own, PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}, Ingress: rules},
	}
}
