package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/cacheuse"
)

// TestServing has the real LeaderWorkerSet controller, and the stand-in for the engines, their routers and Mooncake.
func TestServing(t *testing.T) {
	needLab(t)
	w := installAfresh(t, values)
	w.BuildPrograms(t, "kubectl-fabric")
	t.Run("two Pods", func(t *testing.T) {
		w.StartLeaderWorkerSet(t)
		w.inOrder(t, []test{
			{"vLLM", withStandIn, func(w *world, t *testing.T) { w.thePodsOfAReplicaTransfer(t, "vLLM") }},
			{"SGLang", withStandIn, func(w *world, t *testing.T) { w.thePodsOfAReplicaTransfer(t, "SGLang") }},
		})
	})
	w.inOrder(t, []test{
		{"a new revision", withStandIn, (*world).noRequestPairsTwoRevisions},
		{"writes to the store", withStandIn, (*world).cacheInUseFollowsTheWrites},
	})
}

func (w *world) thePodsOfAReplicaTransfer(t *testing.T, engine string) {
	ns := w.Namespace(t, suite.Restricted)
	ns.DeleteLater("mdep/chat")
	const apart = `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
      {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {fabric-dra.io/role: big}}}]}, `
	ns.MustApply(suite.Model("chat", engine, "",
		"{name: big, size: 2, fabric: {access: Required}, "+strings.Replace(suite.On(w.nodes[0].Name, w.nodes[1].Name), "affinity: {", apart, 1)+"}"))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "Proven").Message, "2 of 2 Pods")
	leader := ns.Get("chat-big-0")
	worker := ns.Get("chat-big-0-1")
	ns.AwaitEndpoints("chat", leader.Spec.NodeName)
	receiver := w.nodes[0]
	if receiver.Name != worker.Spec.NodeName {
		receiver = w.nodes[1]
	}
	moved := w.overVerbs(t, receiver, w.complete(t, ns, "chat"))
	assert.Equal(t, "collective", moved.Leg)
	assert.Contains(t, moved.To, worker.Status.PodIP+":")
	assert.Equal(t, "IB =rxe0:1,rxe1:1", ns.ExecIn(worker.Name, "engine", "echo $NCCL_NET $NCCL_IB_HCA"))
	assert.Contains(t, ns.AwaitVerdict("mdep/chat", diagnose.AllWell), "2 of 2 Pods")
}

// The transfer is over TCP, so that requests come faster than the emulated nodes replace Pods.
func (w *world) noRequestPairsTwoRevisions(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	a := w.nodes[0].Name
	b := w.nodes[1].Name
	ns.DeleteLater("mdep/chat")
	apply := func(revision string) {
		manifest := suite.Model("chat", "vLLM", "transfer: {protocol: TCP}\n  router: {image: STAND-IN, "+suite.On(a)+"}",
			suite.Role("Prefill", "None", a, "replicas: 1"), suite.Role("Decode", "None", b, "replicas: 2"))
		ns.MustApply(strings.Replace(manifest, "example/model", "example/model, revision: "+revision, 1))
	}
	apply("old")
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	w.complete(t, ns, "chat")()

	// From a Pod, since the API server's proxy does not go by kube-proxy.
	const stream = `while :; do
  (exec 3<>/dev/tcp/chat/8000 && printf 'POST /v1/completions HTTP/1.0\r\n\r\n' >&3 && tail -n 1 <&3) 2>&1 | grep -o 'model@[a-z]* to [a-z/]*@[a-z]*' || echo failed
  sleep 0.2
done`
	client := suite.Pod("client", b, suite.Container("main", ""))
	client.Spec.Containers[0].Command, client.Spec.Containers[0].Args = []string{"bash", "-c", stream}, nil
	ns.Start(client)
	const before, after = "model@old to example/model@old", "model@new to example/model@new"
	ns.AwaitLog("client", "main", before)
	apply("new")
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionUpToDate, "RollingOut").Message, "decode has")
	ns.AwaitModel("chat", v1alpha1.ConditionUpToDate, "UpToDate")
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")

	answers := map[string]int{}
	for line := range strings.Lines(ns.AwaitLog("client", "main", after)) {
		answers[strings.TrimSpace(line)]++
	}
	t.Log(answers)
	assert.Len(t, answers, 2, "each is of the old pair or of the new one, and none has failed")
}

func (w *world) cacheInUseFollowsTheWrites(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	ns.DeleteLater("mdep/chat", "kvb/counted")
	ns.MustApply(suite.Backend("counted", "RDMA", "", w.nodes[0].Name))
	start := func(more ...string) {
		ns.MustApply(suite.Model("chat", "vLLM", suite.BoundTo("counted"), suite.Role("Both", "Required", w.nodes[1].Name, more...)))
		ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	}
	start(`env: [{name: STANDIN_FALL_BACK, value: "1"}]`)
	assert.Equal(t, metav1.ConditionUnknown, ns.AwaitModel("chat", v1alpha1.ConditionCacheInUse, cacheuse.NoWrites).Status)

	suite.Await(t, "a write to fail", func(ctx context.Context) error {
		said, err := w.Client.CoreV1().RESTClient().Verb(http.MethodPost).
			AbsPath("/api/v1/namespaces", ns.Name, "services/chat:8000/proxy/v1/completions").DoRaw(ctx)
		if !strings.Contains(string(said), "NotSupportedTransport") {
			return fmt.Errorf("it says %s: %w", said, err)
		}
		return nil
	})
	failing := ns.AwaitModel("chat", v1alpha1.ConditionCacheInUse, cacheuse.WritesFail)
	assert.Equal(t, metav1.ConditionFalse, failing.Status)
	assert.Contains(t, failing.Message, "another transport")

	start()
	suite.Await(t, "writes to be seen to succeed", func(context.Context) error {
		require.Equal(t, "rdma", w.complete(t, ns, "chat")()[0].Transport)
		if table := w.MustKubectl(t, "get", "kvb", "counted"); !strings.Contains(table, cacheuse.WritesSucceed) {
			return fmt.Errorf("it shows %s", table)
		}
		return nil
	})
	assert.Equal(t, metav1.ConditionTrue, ns.AwaitModel("chat", v1alpha1.ConditionCacheInUse, cacheuse.WritesSucceed).Status)
	assert.Regexp(t, `64Mi .* \d+Mi +WritesSucceed`, w.MustKubectl(t, "get", "kvb", "counted"))
}
