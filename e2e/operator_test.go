package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/internal/cli/why"
)

// TestOperator runs a stand-in for Mooncake and the engines: what it shows is that their Pods,
// as rendered, can find each other and move bytes over verbs.
func TestOperator(t *testing.T) {
	w := install(t, "with the operator", "admission: {requireNamespaceLabel: true}\noperator: {tolerations: [{operator: Exists}]}")
	pair := needs{nodes: 2, adapters: 1, standIn: true}
	w.runAll(t, []test{
		{"readings 8 and 9", pair, w.membersAndEnginesTransfer},
		{"prefill and decode", pair, w.prefillAndDecodeTransfer},
		{"the backend changes", pair, w.aChangedBackendRestartsNoEngine},
		{"nodes that cannot serve", needs{nodes: 2, adapters: 2, lab: true}, w.unservedNodesAreNamed},
		{"label and quota", pair, w.labelAndQuotaRefuse},
	})
}

func (w *world) tenant(t *testing.T) *suite.Namespace {
	ns := w.Namespace(t, suite.Restricted)
	_, err := w.Kubectl("", "label", "namespace", ns.Name, v1alpha1.LabelAllowFabric+"=true")
	require.NoError(t, err)
	return ns
}

// on keeps a workload on some nodes, within the restricted level.
func on(nodes ...suite.Node) string {
	var terms []string
	for _, node := range nodes {
		terms = append(terms, fmt.Sprintf("{matchFields: [{key: metadata.name, operator: In, values: [%s]}]}", node.Name))
	}
	return `podTemplate: {spec: {securityContext: {runAsNonRoot: true}, tolerations: [{operator: Exists}], affinity: {nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [` + strings.Join(terms, ", ") + `]}}}}}`
}

func backend(name, protocol, more string, nodes ...suite.Node) string {
	return fmt.Sprintf(`
apiVersion: fabric-dra.io/v1alpha1
kind: KVCacheBackend
metadata: {name: %s}
spec:
  image: STAND-IN
  transport: {protocol: %s}
  allowedNamespaces: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
  members: [{name: all, capacity: 64Mi, localBuffer: 16Mi, %s}]
  %s`, name, protocol, on(nodes...), more)
}

func model(name, engine, more string, roles ...string) string {
	return fmt.Sprintf(`
apiVersion: fabric-dra.io/v1alpha1
kind: ModelDeployment
metadata: {name: %s}
spec:
  model: {name: example/model}
  engine: {type: %s, image: STAND-IN}
  roles: [%s]
  %s`, name, engine, strings.Join(roles, ", "), more)
}

func role(kind, access string, node suite.Node) string {
	return fmt.Sprintf("{name: %s, type: %s, fabric: {access: %s}, %s}", strings.ToLower(kind), kind, access, on(node))
}

const boundToPool = "kvCache: {backendRef: {name: pool}}"

// overVerbs checks the stand-in's word against the receiving adapter's own counter.
func (w *world) overVerbs(t *testing.T, receiver suite.Node, ask func() []suite.Transfer) suite.Transfer {
	t.Helper()
	before := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets")
	transfers := ask()
	require.Len(t, transfers, 1)
	received := w.packets(t, receiver, "rcvd_pkts", "port_rcv_packets") - before
	reading("%d bytes went over %s to %s; the adapter of %s counted %d packets", transfers[0].Bytes, transfers[0].Transport, transfers[0].To, receiver.Name, received)
	assert.Equal(t, "rdma", transfers[0].Transport)
	assert.Positive(t, transfers[0].Bytes)
	assert.GreaterOrEqual(t, received, transfers[0].Bytes/4096)
	return transfers[0]
}

func (w *world) complete(t *testing.T, ns *suite.Namespace, name string) func() []suite.Transfer {
	return func() []suite.Transfer {
		return w.Ask(t, http.MethodPost, ns.Name, "services/"+name+":8000", "v1/completions")
	}
}

func (w *world) membersAndEnginesTransfer(t *testing.T) {
	heading("8. Members that the operator rendered (a stand-in for Mooncake, with real verbs transfers)")
	ns := w.tenant(t)
	ns.DeleteLater("mdep/chat", "kvb/pool")
	ns.MustApply(backend("pool", "RDMA", "", w.nodes[:2]...))
	ns.AwaitBackend("pool", v1alpha1.ConditionFabricReady, "Proven")
	status := ns.AwaitBackend("pool", v1alpha1.ConditionReady, "Ready").Status
	reading("%d of %d members are ready: %s", status.ReadyMembers, status.WantedMembers, meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFabricReady).Message)
	members := w.Pods(t, suite.DriverNamespace, v1alpha1.LabelMemberSet)
	require.Len(t, members, 2)
	moved := w.overVerbs(t, w.nodes[1], func() []suite.Transfer {
		return w.Ask(t, http.MethodPut, suite.DriverNamespace, "pods/"+members[0].Name+":8080", "api/put")
	})
	assert.Contains(t, moved.To, members[1].Status.PodIP+":")

	stripped := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "no-claim", Namespace: ns.Name}, Spec: members[0].Spec}
	stripped.Spec.ResourceClaims, stripped.Spec.InitContainers[0].Resources.Claims, stripped.Spec.Containers[0].Resources.Claims = nil, nil, nil
	_, err := w.Client.CoreV1().Pods(ns.Name).Create(t.Context(), stripped, metav1.CreateOptions{})
	require.NoError(t, err)
	stuck := ns.AwaitPod("no-claim", "fail its probe", func(pod *corev1.Pod) bool {
		return len(pod.Status.InitContainerStatuses) > 0 && pod.Status.InitContainerStatuses[0].LastTerminationState.Terminated != nil
	})
	said := stuck.Status.InitContainerStatuses[0].LastTerminationState.Terminated.Message
	reading("the same Pod without its claim is %s, and says: %s", stuck.Status.Phase, said)
	assert.Equal(t, corev1.PodPending, stuck.Status.Phase)
	assert.Contains(t, said, string(v1alpha1.ReasonNoDeviceGranted))
	ns.DeletePods()

	heading("9. An engine (a stand-in for vLLM) that is bound to that backend")
	// The stand-in puts to the member whose address sorts first.
	receiver, sender := w.nodes[0], w.nodes[1]
	if members[1].Status.PodIP+":" < members[0].Status.PodIP+":" {
		receiver, sender = sender, receiver
	}
	ns.MustApply(model("chat", "vLLM", boundToPool, role("Both", "Required", sender)))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	reading("with access Required: %s", ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "Proven").Message)
	w.overVerbs(t, receiver, w.complete(t, ns, "chat"))
	reading("by the kernel's count: %s", ns.AwaitModel("chat", v1alpha1.ConditionFabricInUse, "InUse").Message)

	refusal := ns.TryApply(model("deaf", "vLLM", boundToPool, role("Both", "None", sender)))
	require.ErrorContains(t, refusal, `backend "pool" uses RDMA, but role "both" does not ask for the fabric; set spec.roles[0].fabric.access to Required`)
	_, message, _ := strings.Cut(refusal.Error(), "denied request: ")
	reading("without it, kubectl apply says: %s", strings.TrimSpace(message))
}

func (w *world) prefillAndDecodeTransfer(t *testing.T) {
	for _, engine := range []string{"vLLM", "SGLang"} {
		t.Run(engine, func(t *testing.T) {
			ns := w.tenant(t)
			ns.DeleteLater("mdep/chat")
			ns.MustApply(model("chat", engine, "transfer: {protocol: RDMA}\n  router: {image: STAND-IN, "+on(w.nodes[1])+"}",
				role("Prefill", "Required", w.nodes[0]), role("Decode", "Required", w.nodes[1])))
			ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
			ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "Proven")
			moved := w.overVerbs(t, w.nodes[1], w.complete(t, ns, "chat"))
			assert.Equal(t, "direct", moved.Leg)
			w.InstallPlugin(t)
			assert.Contains(t, ns.AwaitVerdict("mdep/chat", why.AllWell), "2 of 2 Pods")
			assert.Contains(t, moved.To, w.Pods(t, ns.Name, v1alpha1.LabelRole+"=decode")[0].Status.PodIP+":")
		})
	}
}

func (w *world) aChangedBackendRestartsNoEngine(t *testing.T) {
	ns := w.tenant(t)
	ns.DeleteLater("mdep/chat", "kvb/pool")
	ns.MustApply(backend("pool", "TCP", "", w.nodes[0]))
	ns.MustApply(model("chat", "SGLang", boundToPool, role("Both", "None", w.nodes[1])))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	assert.Equal(t, "tcp", w.complete(t, ns, "chat")()[0].Transport)
	before := w.Pods(t, ns.Name, "")

	ns.MustApply(backend("pool", "RDMA", "", w.nodes[0]))
	mismatch := ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "FabricMismatch")
	assert.Equal(t, metav1.ConditionFalse, mismatch.Status)
	ns.AwaitEvent("chat", "set spec.roles[0].fabric.access to Required")
	ns.AwaitBackend("pool", v1alpha1.ConditionFabricReady, "Proven")
	after := w.Pods(t, ns.Name, "")
	require.Len(t, after, 1)
	assert.Equal(t, before[0].UID, after[0].UID)
	assert.Equal(t, before[0].Status.ContainerStatuses[0].ContainerID, after[0].Status.ContainerStatuses[0].ContainerID)

	_, err := w.Kubectl("", "delete", "kvb/pool", "--wait=false")
	require.NoError(t, err)
	waiting := ns.AwaitBackend("pool", "Deletable", "StillBound")
	assert.Contains(t, meta.FindStatusCondition(waiting.Status.Conditions, "Deletable").Message, ns.Name+"/chat")
}

func (w *world) unservedNodesAreNamed(t *testing.T) {
	ns, broken := w.tenant(t), w.nodes[1]
	ns.DeleteLater("kvb/first", "kvb/second")
	w.breakRail(t, broken.Name, "ip link set rail1 down")
	w.AwaitOffer(t, broken.Name, 1, 0)

	ns.MustApply(backend("first", "RDMA", "hostNetwork: true", w.nodes[:2]...))
	ns.Within(suite.DriverNamespace).Running(w.awaitMember(t, "first", w.nodes[0]))
	unserved := ns.AwaitBackend("first", v1alpha1.ConditionFabricReady, "NoDeviceFree").Status.UnservedNodes
	require.Len(t, unserved, 1)
	assert.Equal(t, broken.Name, unserved[0].Node)
	w.InstallPlugin(t)
	assert.Contains(t, ns.AwaitVerdict("kvb/first", why.PortDown), broken.Name+", no port is active on rxe1")

	ns.MustApply(backend("second", "TCP", "hostNetwork: true", w.nodes[0]))
	unserved = ns.AwaitBackend("second", v1alpha1.ConditionReady, "PortConflict").Status.UnservedNodes
	require.Len(t, unserved, 1)
	assert.Equal(t, w.nodes[0].Name, unserved[0].Node)
	ns.MustApply(strings.Replace(backend("second", "TCP", "hostNetwork: true", w.nodes[0]), "name: all,", "name: all, port: 8090,", 1))
	ns.AwaitBackend("second", v1alpha1.ConditionReady, "Ready")
}

func (w *world) awaitMember(t *testing.T, backend string, node suite.Node) (name string) {
	suite.Await(t, "a member on "+node.Name, func(context.Context) error {
		for _, pod := range w.Pods(t, suite.DriverNamespace, v1alpha1.LabelMemberSet+","+v1alpha1.LabelBackend+"="+backend) {
			if name = pod.Name; pod.Spec.NodeName == node.Name {
				return nil
			}
		}
		return errors.New("there is none")
	})
	return name
}

func (w *world) labelAndQuotaRefuse(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.DeleteLater("mdep/chat")
	example, err := os.ReadFile(filepath.Join(w.Checkout, "deployments/examples/quota.yaml"))
	require.NoError(t, err)
	ns.MustApply(string(example))

	ns.MustApply(model("chat", "vLLM", "transfer: {protocol: RDMA}", strings.Replace(role("Both", "Required", w.nodes[0]), "{", "{replicas: 3, ", 1)))
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionAccepted, "ApplyFailed").Message, "is not labelled fabric-dra.io/allow-fabric=true")
	assert.Empty(t, w.Pods(t, ns.Name, ""))

	_, err = w.Kubectl("", "label", "namespace", ns.Name, v1alpha1.LabelAllowFabric+"=true")
	require.NoError(t, err)
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "ClaimRefused").Message, "exceeded quota")
	claims, err := w.Client.ResourceV1().ResourceClaims(ns.Name).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, claims.Items, 2)
}
