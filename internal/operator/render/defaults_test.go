package render_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func engineOf(t *testing.T, e edit) corev1.PodSpec {
	t.Helper()
	return named[*appsv1.Deployment](t, modelObjects(t, e), "chat-a").Spec.Template.Spec
}

func memberOf(t *testing.T, protocol string, e edit) corev1.PodSpec {
	t.Helper()
	objects := backendObjects(t, e.and(edit{"RDMA", protocol}))
	return objects[len(objects)-1].(*appsv1.DaemonSet).Spec.Template.Spec
}

func TestARolloutNeedsNoSpareGPU(t *testing.T) {
	for given, want := range map[string]string{
		"{}":                                    "0 25%",
		"{rollingUpdate: {maxSurge: 1}}":        "1 25%",
		"{rollingUpdate: {maxUnavailable: 10}}": "0 10",
		// The API server refuses two zeros.
		"{rollingUpdate: {maxUnavailable: 0}}":  "25% 0",
		"{rollingUpdate: {maxUnavailable: 0%}}": "25% 0%",
	} {
		rolling := named[*appsv1.Deployment](t, modelObjects(t, inRole("strategy: "+given)), "chat-a").Spec.Strategy.RollingUpdate
		assert.Equal(t, want, fmt.Sprint(rolling.MaxSurge, rolling.MaxUnavailable), given)
	}
}

func TestEachRoleAndTheRouterHaveABudget(t *testing.T) {
	objects := modelObjects(t, toSplit())
	names := []string{"chat-a", "chat-d", "chat-router"}
	for _, name := range names {
		budget := named[*policyv1.PodDisruptionBudget](t, objects, name).Spec
		assert.Equal(t, policyv1.AlwaysAllow, *budget.UnhealthyPodEvictionPolicy)
		assert.Equal(t, 1, budget.MaxUnavailable.IntValue())
		for _, other := range names {
			pod := labels.Set(named[*appsv1.Deployment](t, objects, other).Spec.Template.Labels)
			assert.Equal(t, name == other, labels.SelectorFromSet(budget.Selector.MatchLabels).Matches(pod))
		}
	}
}

func TestAnEngineHasTimeToLeave(t *testing.T) {
	pod := engineOf(t, nil)
	assert.Contains(t, commandOf(pod), "--shutdown-timeout 120")
	require.NotNil(t, pod.TerminationGracePeriodSeconds)
	assert.EqualValues(t, 155, *pod.TerminationGracePeriodSeconds)
	assert.EqualValues(t, 5, pod.Containers[0].Lifecycle.PreStop.Sleep.Seconds)

	pod = engineOf(t, inRole("args: [--shutdown_timeout=600]"))
	assert.NotContains(t, commandOf(pod), "--shutdown-timeout")
	assert.EqualValues(t, 635, *pod.TerminationGracePeriodSeconds)

	pod = engineOf(t, toSGLang())
	assert.NotContains(t, commandOf(pod), "--shutdown-timeout", "it has no such flag")
	assert.EqualValues(t, 155, *pod.TerminationGracePeriodSeconds)

	assert.Nil(t, engineOf(t, inPod("terminationGracePeriodSeconds: 1")).Containers[0].Lifecycle)
	own := engineOf(t, inEngine("lifecycle: {preStop: {exec: {command: [leave]}}}")).Containers[0].Lifecycle.PreStop
	assert.Equal(t, corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"leave"}}}, *own)
}

func TestAnEngineRequestsWhatItPins(t *testing.T) {
	for name, c := range map[string]struct {
		edit          edit
		request, flag string
	}{
		"vLLM":              {nil, "8Gi", ""},
		"its buffer":        {inCache("hostBuffer: 1Gi"), "2Gi", ""},
		"overlaid GPUs":     {edit{"gpus: {count: 2}, ", ""}.and(inEngine("resources: {limits: {amd.com/gpu: 3}}")), "12Gi", ""},
		"SGLang":            {toSGLang(), "64Gi", ""},
		"SGLang's buffer":   {toSGLang().and(inCache("hostBuffer: 100G")), "195312500Ki", "--hicache-size 100"},
		"SGLang's own flag": {toSGLang().and(inRole(`args: [--hicache-size, "50"]`)), "97656250Ki", "--hicache-size 50"},
		"a request":         {inEngine("resources: {requests: {memory: 5Gi}}"), "5Gi", ""},
		"a limit":           {inEngine("resources: {limits: {memory: 5Gi}}"), "0", ""},
		"no store":          {edit{`kvCache: {remote: {address: "store:50051", protocol: RDMA}}`, "transfer: {protocol: RDMA}"}, "0", ""},
	} {
		pod := engineOf(t, c.edit)
		assert.Equal(t, c.request, pod.Containers[0].Resources.Requests.Memory().String(), name)
		assert.Contains(t, commandOf(pod), c.flag, name)
	}
	pod := named[*appsv1.Deployment](t, modelObjects(t, inCache("hostBuffer: 1Gi")), "chat-a").Spec.Template
	assert.Contains(t, pod.Annotations["fabric-dra.io/mooncake-config"], `"local_buffer_size":1073741824`)
}

func TestASilentLeaderHoldsNoEngineUp(t *testing.T) {
	assert.Contains(t, commandOf(engineOf(t, nil)), `"lookup_async":true`)
	env := envOf(engineOf(t, toSGLang()))
	assert.Equal(t, "store:50051", env["MOONCAKE_MASTER"])
	assert.NotContains(t, env, "MOONCAKE_CHECK_SERVER")
	assert.Equal(t, []string{"5000", "2000"}, []string{env["MC_RPC_TIMEOUT_MS"], env["MC_RPC_CONNECT_TIMEOUT_MS"]})
	assert.Equal(t, "9", envOf(engineOf(t, inEngine(`env: [{name: MC_RPC_TIMEOUT_MS, value: "9"}]`)))["MC_RPC_TIMEOUT_MS"])
}

func TestMooncakeOnTCPKeepsItsConnections(t *testing.T) {
	const pooled = "MC_TCP_ENABLE_CONNECTION_POOL"
	assert.Equal(t, "1", envOf(engineOf(t, toTCP()))[pooled])
	assert.Equal(t, "1", envOf(memberOf(t, "TCP", nil))[pooled])
	assert.NotContains(t, envOf(engineOf(t, nil)), pooled)
}

func TestRootReadsOthersWeights(t *testing.T) {
	added := func(e edit) []corev1.Capability { return engineOf(t, e).Containers[0].SecurityContext.Capabilities.Add }
	assert.Equal(t, []corev1.Capability{"DAC_OVERRIDE"}, added(nil))
	assert.Empty(t, added(edit{", volume: {persistentVolumeClaim: {claimName: weights}}", ""}))
	assert.Empty(t, added(inPod("securityContext: {runAsNonRoot: true}")), "the restricted level would refuse it")
	assert.Empty(t, added(inEngine("securityContext: {runAsUser: 2000}")))
	assert.Empty(t, added(inEngine("securityContext: {capabilities: {add: []}}")))
}

func TestTheRouterIsReadyWhenItCanServe(t *testing.T) {
	router := func(e edit) corev1.PodSpec {
		return named[*appsv1.Deployment](t, modelObjects(t, toSplit().and(e)), "chat-router").Spec.Template.Spec
	}
	for _, engine := range []edit{nil, toSGLang()} {
		assert.Equal(t, "/readiness", router(engine).Containers[0].ReadinessProbe.HTTPGet.Path)
		assert.Contains(t, commandOf(router(engine)), "--health-check-interval-secs 5")
	}
	own := commandOf(router(edit{"  roles:", "  router: {args: [--health-check-interval-secs=9]}\n  roles:"}))
	assert.Contains(t, own, "--health-check-interval-secs=9")
	assert.NotContains(t, own, "--health-check-interval-secs 5")
}

func TestOnlyAMemberOnRDMAGoesWithoutSeccomp(t *testing.T) {
	runtimeDefault := &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	pod := memberOf(t, "RDMA", nil)
	assert.Nil(t, pod.SecurityContext.SeccompProfile)
	assert.Nil(t, pod.Containers[0].SecurityContext.SeccompProfile)
	assert.Equal(t, runtimeDefault, pod.InitContainers[0].SecurityContext.SeccompProfile)
	for _, confined := range []corev1.PodSpec{memberOf(t, "TCP", nil), memberOf(t, "EFA", nil), engineOf(t, nil)} {
		assert.Equal(t, runtimeDefault, confined.SecurityContext.SeccompProfile)
	}
}

func TestHugePagesSufficeOnSeveralNUMANodes(t *testing.T) {
	pages := func(protocol, capacity string) string {
		pod := memberOf(t, protocol, edit{"capacity: 1Gi", "hugePages: 1Gi, capacity: " + capacity})
		return pod.Containers[0].Resources.Limits.Name("hugepages-1Gi", "").String()
	}
	// One more page is the buffer's.
	assert.Equal(t, "64Gi", pages("TCP", "63Gi"))
	assert.Equal(t, "67Gi", pages("RDMA", "63Gi"))
	assert.Equal(t, "73Gi", pages("RDMA", "72Gi"))
}
