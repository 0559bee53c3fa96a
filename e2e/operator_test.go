package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

// TestOperator runs a stand-in for Mooncake and the engines: what it shows is that their Pods,
// as rendered, can find each other and move bytes over verbs.
func TestOperator(t *testing.T) {
	installAfresh(t, values).inOrder(t, []test{
		{"vLLM's prefill and decode", withStandIn, func(w *world, t *testing.T) { w.prefillAndDecodeTransfer(t, "vLLM") }},
		{"SGLang's prefill and decode", withStandIn, func(w *world, t *testing.T) { w.prefillAndDecodeTransfer(t, "SGLang") }},
		{"a backend changes its protocol", withStandIn, (*world).aBackendGoesFromTCPToRDMA},
		{"adapters on two NUMA nodes", theLab, (*world).aMemberMayBindItsMemory},
		{"another user's weights", theLab, (*world).rootReadsPrivateWeights},
	})
}

// overVerbs checks the stand-in's word against the receiving adapter's own counter.
func (w *world) overVerbs(t *testing.T, receiver suite.Node, ask func() []suite.Transfer) suite.Transfer {
	t.Helper()
	before := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets")
	transfers := ask()
	require.Len(t, transfers, 1)
	received := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets") - before
	w.reading("%d bytes went over %s to %s; the adapter of %s counted %d packets", transfers[0].Bytes, transfers[0].Transport, transfers[0].To, receiver.Name, received)
	assert.Equal(t, "rdma", transfers[0].Transport)
	assert.Positive(t, transfers[0].Bytes)
	assert.GreaterOrEqual(t, received, transfers[0].Bytes/4096)
	return transfers[0]
}

func (w *world) complete(t *testing.T, ns *suite.Namespace, name string) func() []suite.Transfer {
	return func() []suite.Transfer {
		return w.Ask(t, http.MethodPost, ns.Name, "services/"+name+":8000", "v1/completions", "")
	}
}

func (w *world) prefillAndDecodeTransfer(t *testing.T, engine string) {
	w.BuildPrograms(t, "kubectl-fabric")
	ns := w.Namespace(t, suite.Restricted)
	prefill := w.nodes[0]
	decode := w.nodes[1]
	ns.DeleteLater("mdep/chat")
	ns.MustApply(suite.Model("chat", engine, "transfer: {protocol: RDMA}\n  router: {image: STAND-IN, "+suite.On(decode.Name)+"}",
		suite.Role("Prefill", "Required", prefill.Name), suite.Role("Decode", "Required", decode.Name)))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "Proven")
	moved := w.overVerbs(t, decode, w.complete(t, ns, "chat"))
	assert.Equal(t, "direct", moved.Leg)
	assert.Equal(t, metav1.ConditionTrue, ns.AwaitModel("chat", v1alpha1.ConditionFabricInUse, "InUse").Status)
	assert.Contains(t, ns.AwaitVerdict("mdep/chat", diagnose.AllWell), "2 of 2 Pods")
	assert.Contains(t, moved.To, w.Pods(t, ns.Name, v1alpha1.LabelRole+"=decode")[0].Status.PodIP+":")
}

func (w *world) aBackendGoesFromTCPToRDMA(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.DeleteLater("mdep/chat", "kvb/changing")
	ns.MustApply(suite.Backend("changing", "TCP", "", w.nodes[0].Name))
	ns.MustApply(suite.Model("chat", "SGLang", suite.BoundTo("changing"), suite.Role("Both", "None", w.nodes[1].Name)))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	assert.Equal(t, "tcp", w.complete(t, ns, "chat")()[0].Transport)
	before := w.Pods(t, ns.Name, "")

	ns.MustApply(suite.Backend("changing", "RDMA", "", w.nodes[0].Name))
	ns.AwaitBackend("changing", v1alpha1.ConditionFabricReady, "Proven")
	after := w.Pods(t, ns.Name, "")
	require.Len(t, after, 1)
	assert.Equal(t, before[0].Status.ContainerStatuses[0].ContainerID, after[0].Status.ContainerStatuses[0].ContainerID)
}

// failsAsACopy starts one of the operator's Pods again with a change, and waits for its program to log a failure.
func failsAsACopy(t *testing.T, ns *suite.Namespace, pod corev1.Pod, failure string, change func(*corev1.PodSpec)) {
	t.Helper()
	changed := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "copy", Namespace: ns.Name}, Spec: pod.Spec}
	changed.Spec.NodeName = ""
	change(&changed.Spec)
	_, err := ns.Client.CoreV1().Pods(ns.Name).Create(t.Context(), changed, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.DeleteLater("pod/copy")
	ns.AwaitLog("copy", pod.Spec.Containers[0].Name, failure)
}

func (w *world) aMemberMayBindItsMemory(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.DeleteLater("kvb/numa")
	ns.MustApply(strings.Replace(suite.Backend("numa", "RDMA", "", w.nodes[0].Name), "name: all,", `name: all, env: [{name: STANDIN_TWO_NUMA_NODES, value: "1"}],`, 1))
	ns.AwaitBackend("numa", v1alpha1.ConditionReady, "Ready")
	member := w.Pods(t, suite.DriverNamespace, v1alpha1.LabelMemberSet+","+v1alpha1.LabelBackend+"=numa")[0]
	ns.Template(*member.Spec.ResourceClaims[0].ResourceClaimTemplateName, suite.ClaimOf(deviceclass.NodeRDMA))
	failsAsACopy(t, ns, member, "mbind failed: operation not permitted", func(pod *corev1.PodSpec) {
		pod.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	})
}

func (w *world) rootReadsPrivateWeights(t *testing.T) {
	ns := w.Namespace(t, suite.Privileged)
	node := w.nodes[0].Name
	w.OnHost(t, node, "mkdir -p /run/model && echo tuned >/run/model/weights && chown 1234 /run/model/weights && chmod 600 /run/model/weights")
	ns.DeleteLater("mdep/private")
	ns.MustApply(strings.NewReplacer("example/model", "example/model, volume: {hostPath: {path: /run/model}}", "runAsNonRoot: true", "runAsUser: 0").
		Replace(suite.Model("private", "vLLM", "", suite.Role("Both", "None", node))))
	ns.AwaitModel("private", v1alpha1.ConditionReady, "Ready")
	failsAsACopy(t, ns, w.Pods(t, ns.Name, "")[0], "weights: permission denied", func(pod *corev1.PodSpec) {
		pod.Containers[0].SecurityContext.Capabilities.Add = nil
	})
}
