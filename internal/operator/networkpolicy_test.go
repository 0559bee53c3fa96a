package operator_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// peer is a Pod, or with no namespace a node.
type peer struct {
	namespace string
	labels    map[string]string
}

// reaches reads a backend's NetworkPolicy as Kubernetes defines it. No network plugin runs here.
func (e env) reaches(t *testing.T, from peer, backend string, port int32) bool {
	selects := func(selector *metav1.LabelSelector, set map[string]string) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		require.NoError(t, err)
		return selector == nil || parsed.Matches(labels.Set(set))
	}
	isPeer := func(p networkingv1.NetworkPolicyPeer) bool {
		if from.namespace == "" || p.IPBlock != nil {
			return from.namespace == "" && p.IPBlock != nil
		}
		return selects(p.PodSelector, from.labels) && (p.NamespaceSelector != nil || from.namespace == system) &&
			selects(p.NamespaceSelector, await[corev1.Namespace](t, e, "", from.namespace).Labels)
	}
	isPort := func(p networkingv1.NetworkPolicyPort) bool {
		return port >= p.Port.IntVal && port <= ptr.Deref(p.EndPort, p.Port.IntVal)
	}
	rules := await[networkingv1.NetworkPolicy](t, e, system, "kvcache-"+backend).Spec.Ingress
	return slices.ContainsFunc(rules, func(r networkingv1.NetworkPolicyIngressRule) bool {
		return (len(r.From) == 0 || slices.ContainsFunc(r.From, isPeer)) && (len(r.Ports) == 0 || slices.ContainsFunc(r.Ports, isPort))
	})
}

func (e env) theStoreIsClosedByDefault(t *testing.T) {
	const leader, transfer, admin, rest = 50051, 16000, 9003, 8080
	ns := e.namespace(t)
	tenant, stranger, node := peer{namespace: ns}, peer{namespace: "default"}, peer{}
	own := peer{system, map[string]string{v1alpha1.LabelBackend: "closed"}}
	ports := func(from peer) (reached []int32) {
		for _, port := range []int32{leader, transfer, admin, rest} {
			if e.reaches(t, from, "closed", port) {
				reached = append(reached, port)
			}
		}
		return reached
	}
	apply := func(more, reason string) string {
		e.mustApply(t, "", backendDoc("closed", "TCP", open+more))
		return e.awaitBackend(t, "closed", v1alpha1.ConditionNetworkPolicyReady, reason).Message
	}
	data, all := []int32{leader, transfer}, []int32{leader, transfer, admin, rest}

	apply("", "Applied")
	assert.Equal(t, [][]int32{all, data, nil, nil}, [][]int32{ports(own), ports(tenant), ports(stranger), ports(node)})

	onHost := deploymentDoc("on-host", "kvCache: {backendRef: {name: closed}}", "{name: a, hostNetwork: true}")
	e.mustApply(t, ns, strings.Replace(onHost, "vLLM", "SGLang", 1))
	e.awaitModel(t, ns, "on-host", v1alpha1.ConditionUpToDate, "UpToDate")
	apply(", leader: {args: [--again]}", "Applied")
	assert.Empty(t, ports(node), "a spec alone opens nothing")

	// Nor does a Pod that looks like an earlier release's open the admin port.
	forged := e.engines(t, ns, "on-host-a")
	forged.Spec.Containers[0].Args = []string{`{"extra_backend_tag":"m0123456789abcdef"}`}
	e.startPod(t, ns, "engine", forged, "")
	assert.Contains(t, apply("", "HostNetwork"), ns+"/on-host")
	assert.Equal(t, data, ports(node))
	assert.Contains(t, apply(", networkPolicy: {}", "HostNetwork"), "shut out")
	assert.Empty(t, ports(node))
	assert.Contains(t, apply(", networkPolicy: {alsoFrom: [{podSelector: {}}]}", "HostNetwork"), "shut out")
	apply(", networkPolicy: {alsoFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]}", "Applied")
	assert.Equal(t, [][]int32{all, nil}, [][]int32{ports(node), ports(stranger)})

	apply("", "HostNetwork")
	e.patch(t, await[corev1.Namespace](t, e, "", ns), types.MergePatchType, `{"metadata": {"labels": {"team": "b"}}}`)
	e.awaitBackend(t, "closed", v1alpha1.ConditionNetworkPolicyReady, "Applied")
	assert.Equal(t, [][]int32{nil, nil}, [][]int32{ports(tenant), ports(node)}, "a namespace that is no longer allowed")

	assert.Contains(t, apply(", hostNetwork: true", "HostNetwork"), "the members")
	assert.Equal(t, data, ports(node))
	policy := await[networkingv1.NetworkPolicy](t, e, system, "kvcache-closed")
	apply(", networkPolicy: {enabled: false}", "Disabled")
	e.awaitGone(t, policy)
}
