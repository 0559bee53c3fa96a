package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// store is a backend with a member on two nodes, and its engines. Several tests share their Pods.
type store struct {
	*suite.Namespace

	nodes []suite.Node
}

// open starts the backend unless it runs, and returns its members by node.
func (s *store) open(t *testing.T) (*suite.Namespace, []corev1.Pod) {
	ns := s.For(t)
	ns.MustApply(suite.Backend("pool", "RDMA", "", s.nodes[0].Name, s.nodes[1].Name))
	ns.AwaitBackend("pool", v1alpha1.ConditionFabricReady, "Proven")
	ns.AwaitBackend("pool", v1alpha1.ConditionReady, "Ready")
	members := s.Pods(t, suite.DriverNamespace, v1alpha1.LabelMemberSet+","+v1alpha1.LabelBackend+"=pool")
	require.Len(t, members, 2)
	return ns, members
}

// startEngine starts the engine "chat" unless it runs. It returns the node of the member that the engine puts to, which is not its own.
func (s *store) startEngine(ns *suite.Namespace, members []corev1.Pod) (receiver suite.Node) {
	// The stand-in puts to the member whose address sorts first.
	receiver, sender := s.nodes[0], s.nodes[1]
	if members[1].Status.PodIP+":" < members[0].Status.PodIP+":" {
		receiver, sender = sender, receiver
	}
	ns.MustApply(suite.Model("chat", "vLLM", suite.BoundTo("pool"), suite.Role("Both", "Required", sender.Name)))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	return receiver
}

func (s *store) membersProveTheirGrant(w *world, t *testing.T) {
	w.heading("4. Members of a KV-cache store, as the operator renders them (a stand-in for Mooncake)")
	ns, members := s.open(t)
	status := ns.AwaitBackend("pool", v1alpha1.ConditionFabricReady, "Proven").Status
	w.reading("%d of %d members are ready: %s", status.ReadyMembers, status.WantedMembers, meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFabricReady).Message)

	stripped := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "no-claim", Namespace: ns.Name}, Spec: members[0].Spec}
	stripped.Spec.ResourceClaims = nil
	stripped.Spec.InitContainers[0].Resources.Claims = nil
	stripped.Spec.Containers[0].Resources.Claims = nil
	stripped.Spec.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	_, err := w.Client.CoreV1().Pods(ns.Name).Create(t.Context(), stripped, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.DeleteLater("pod/no-claim")
	s.startEngine(ns, members)
	stuck := ns.AwaitPod("no-claim", "fail its probe", func(pod *corev1.Pod) bool {
		return len(pod.Status.InitContainerStatuses) > 0 && pod.Status.InitContainerStatuses[0].LastTerminationState.Terminated != nil
	})
	said := stuck.Status.InitContainerStatuses[0].LastTerminationState.Terminated.Message
	w.reading("the same Pod without its claim is %s, and says: %s", stuck.Status.Phase, said)
	assert.Equal(t, corev1.PodPending, stuck.Status.Phase)
	assert.Contains(t, said, string(v1alpha1.ReasonNoDeviceGranted))
}

func (s *store) membersAndEnginesTransfer(w *world, t *testing.T) {
	w.heading("6. One member puts to the other, and so does an engine (a stand-in for vLLM), with real verbs transfers")
	ns, members := s.open(t)
	receiver := s.startEngine(ns, members)
	moved := w.overVerbs(t, s.nodes[1], func() []suite.Transfer {
		return w.Ask(t, http.MethodPut, suite.DriverNamespace, "pods/"+members[0].Name+":8080", "api/put", "")
	})
	assert.Contains(t, moved.To, members[1].Status.PodIP+":")

	w.reading("the engine: %s", ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "Proven").Message)
	w.overVerbs(t, receiver, w.complete(t, ns, "chat"))
	w.reading("by the kernel's count: %s", ns.AwaitModel("chat", v1alpha1.ConditionFabricInUse, "InUse").Message)
}

func (s *store) aSilentFallbackIsCaught(w *world, t *testing.T) {
	ns, members := s.open(t)
	s.startEngine(ns, members)
	// Both ends fall back, or the transfer would fail aloud.
	const falls = `env: [{name: STANDIN_FALL_BACK, value: "1"}]`
	ns.DeleteLater("mdep/fallen")
	ns.MustApply(suite.Model("fallen", "SGLang", "transfer: {protocol: RDMA}\n  router: {image: STAND-IN, "+suite.On(s.nodes[0].Name)+"}",
		suite.Role("Prefill", "Required", s.nodes[0].Name, falls), suite.Role("Decode", "Required", s.nodes[1].Name, falls)))
	ns.AwaitModel("fallen", v1alpha1.ConditionReady, "Ready")
	ns.AwaitModel("fallen", v1alpha1.ConditionFabricReady, "Proven")
	assert.Equal(t, "tcp", w.complete(t, ns, "fallen")()[0].Transport)
	assert.Equal(t, metav1.ConditionFalse, ns.AwaitModel("fallen", v1alpha1.ConditionFabricInUse, "Unused").Status)
	ns.AwaitEvent("fallen", "holds no verbs object")

	assert.Equal(t, "rdma", w.complete(t, ns, "chat")()[0].Transport)
	assert.Equal(t, metav1.ConditionTrue, ns.AwaitModel("chat", v1alpha1.ConditionFabricInUse, "InUse").Status)
}

func hasHealth(health corev1.ResourceHealthStatus) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		for _, container := range pod.Status.ContainerStatuses {
			for _, claim := range container.AllocatedResourcesStatus {
				return len(claim.Resources) > 0 && claim.Resources[0].Health == health
			}
		}
		return false
	}
}

func (s *store) holdersLearnOfALinkDown(w *world, t *testing.T) {
	ns, _ := s.open(t)
	node := s.nodes[0]
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	// A kubelet of 1.34 shows no health for a claim from a template.
	ns.NamedClaim("named", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Start(suite.WithClaim(suite.Idle("holder", node.Name, "named")))
	ns.AwaitPod("holder", "be healthy", hasHealth(corev1.ResourceHealthStatusHealthy))

	mend := w.breakRail(t, node.Name, "ip link set rail1 down")
	const cause = "adapter rxe1 of node node-1 has no active port"
	ns.AwaitClaim("holder", "fail", has(v1alpha1.ConditionHealthy, "PortDown"))
	ns.AwaitEvent("holder", cause)
	ns.AwaitPod("holder", "be unhealthy", hasHealth(corev1.ResourceHealthStatusUnhealthy))
	conditions := ns.AwaitBackend("pool", v1alpha1.ConditionFabricReady, "PortDown").Status.Conditions
	assert.Contains(t, meta.FindStatusCondition(conditions, v1alpha1.ConditionFabricReady).Message, cause)
	w.AwaitOffer(t, node.Name, 1, 0)
	devices, err := w.Devices(t.Context(), node.Name)
	require.NoError(t, err)
	require.Len(t, devices["node-roce"].Taints, 1)
	ns.Start(suite.Idle("late", node.Name, "group"))
	ns.AwaitEvent("late", "cannot allocate all claims")

	mend()
	ns.Running("late")
	ns.AwaitPod("holder", "be healthy", hasHealth(corev1.ResourceHealthStatusHealthy))
	ns.AwaitEvent("holder", "every adapter has an active port")
	ns.AwaitBackend("pool", v1alpha1.ConditionFabricReady, "Proven")
}
