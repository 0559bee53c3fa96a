package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// overlaidEngine renders an engine with GPUs, weights and a store on RDMA.
func overlaidEngine(t testing.TB, w v1alpha1.Workload) (corev1.PodSpec, error) {
	md := new(v1alpha1.ModelDeployment)
	require.NoError(t, yaml.UnmarshalStrict([]byte(`{metadata: {name: m, namespace: ns}, spec: {
		model: {name: m, volume: {persistentVolumeClaim: {claimName: w}, subPath: v1}}, engine: {type: vLLM, image: e},
		kvCache: {remote: {address: "a:1", protocol: RDMA}},
		roles: [{name: a, gpus: {count: 2}, fabric: {access: Required}}]}}`), md))
	md.Spec.Roles[0].Workload = w
	objects, err := Model(md, nil, Options{ProbeImage: "probe"})
	for _, object := range objects {
		if engines, ok := object.(*appsv1.Deployment); ok {
			return engines.Spec.Template.Spec, err
		}
	}
	return corev1.PodSpec{}, err
}

// overlaidMember renders a member with huge pages, a node selector and a toleration, in a zone of EFA.
func overlaidMember(t testing.TB, w v1alpha1.Workload) (corev1.PodSpec, error) {
	b := new(v1alpha1.KVCacheBackend)
	require.NoError(t, yaml.UnmarshalStrict([]byte(`{metadata: {name: b}, spec: {image: s, transport: {protocol: EFA, zone: z},
		hostNetwork: true,
		members: [{name: a, capacity: 8Gi, hugePages: 1Gi, nodeSelector: {pool: a}, tolerations: [{key: own}]}]}}`), b))
	b.Spec.Members[0].Workload = w
	objects, err := Backend(b, Options{BackendNamespace: "ns", ProbeImage: "probe"})
	for _, object := range objects {
		if members, ok := object.(*appsv1.DaemonSet); ok {
			return members.Spec.Template.Spec, err
		}
	}
	return corev1.PodSpec{}, err
}

func givenAs(t testing.TB, fields string) (w v1alpha1.Workload) {
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &w))
	return w
}

func rawOverlay(text string) v1alpha1.Workload {
	return v1alpha1.Workload{PodTemplate: &runtime.RawExtension{Raw: []byte(text)}}
}

func inPod(spec string) string    { return "podTemplate: {spec: {" + spec + "}}" }
func inEngine(spec string) string { return inPod("containers: [{name: engine, " + spec + "}]") }
func inMember(spec string) string { return inPod("containers: [{name: member, " + spec + "}]") }

// lossesOfAnEngine has what a user gives, and what the refusal names.
func lossesOfAnEngine() [][2]string {
	return [][2]string{
		{inEngine("resources: {limits: null, requests: null}"), "the GPUs"},
		{inEngine("resources: {limits: {nvidia.com/gpu: null}, requests: {nvidia.com/gpu: null}}"), "the GPUs"},
		{inEngine("resources: {limits: {nvidia.com/gpu: 0}, requests: {nvidia.com/gpu: 0}}"), "the GPUs"},
		{inEngine("resources: {limits: {$patch: 0}}"), "patch directives"},
		{inEngine("resources: null"), "add the claim fabric"},
		{inPod("volumes: [{name: weights, persistentVolumeClaim: null}]"), "the weights"},
		{inPod("volumes: [{name: weights, persistentVolumeClaim: {claimName: null}}]"), "the weights"},
		{inPod("volumes: [{name: weights, persistentVolumeClaim: null, emptyDir: {}}]"), "the weights"},
		{inEngine("volumeMounts: [{mountPath: /models/weights, subPath: null}]"), "the weights"},
		{inEngine("volumeMounts: [{mountPath: /models/weights, name: shm}]"), "the weights"},
		{inEngine("volumeMounts: null"), "the store's config"},
		{inPod("volumes: [{name: shm, emptyDir: null}]"), "a volume that the program mounts"},
		{inPod("resourceClaims: null"), "the claim fabric"},
		{inPod("initContainers: [{name: fabric-probe, resources: null}], containers: [{name: engine, resources: {limits: {cpu: 1, memory: 1}}}]"),
			"the probe"},
		{inPod("containers: null"), "null would remove the container engine"},
		{"podTemplate: {spec: null}", "null would remove the container engine"},
		{"podTemplate: {metadata: null}", "the operator's labels"},
		{inEngine("image: null"), "the image"},
		{inEngine("env: null"), "the variables"},
		{"env: [{name: A, value: a}], " + inEngine("env: [{name: A, value: b}]"), "spec.roles[0].env"},
		{inEngine("ports: [{containerPort: 8000, name: api}]"), "the ports"},
		{inEngine("readinessProbe: {httpGet: {port: api}}"), `a probe names the port "api"`},
		{inEngine("ports: [{containerPort: 53, protocol: TCP}, {containerPort: 53, protocol: UDP}]"), "containers[0].ports[0]: the merge would lose it"},
		{inEngine("env: [{name: A, value: a}, {name: A, value: b}]"), "env[0].value: the merge would lose it"},
		{inEngine("env: [{value: a}]"), "it cannot be merged"},
		{inPod("containers: [null]"), "spec.containers[0]: an entry of a list may not be null"},
		{inEngine("env: [null]"), "may not be null"},
	}
}

func lossesOfAMember() [][2]string {
	return [][2]string{
		{inPod("nodeSelector: null"), "nodeSelector"},
		{inPod("nodeSelector: {pool: b}"), "nodeSelector"},
		{inPod("nodeSelector: {$patch: replace}"), "patch directives"},
		{inPod("nodeSelector: {topology.kubernetes.io/zone: other}"), `the zone "other"`},
		{inPod("tolerations: []"), "tolerations"},
		{inPod("dnsPolicy: null"), "dnsPolicy"},
		{inMember("resources: {requests: {memory: 1Mi}}"), "the memory that covers the capacity"},
		{inMember("resources: {limits: null}"), "the memory that covers the capacity"},
	}
}

func TestAnOverlayThatLosesSomethingIsRefused(t *testing.T) {
	for _, c := range lossesOfAnEngine() {
		t.Run(c[0], func(t *testing.T) {
			assert.NotPanics(t, func() {
				_, err := overlaidEngine(t, givenAs(t, c[0]))
				assert.ErrorContains(t, err, c[1])
			})
		})
	}
	for _, c := range lossesOfAMember() {
		t.Run(c[0], func(t *testing.T) {
			_, err := overlaidMember(t, givenAs(t, c[0]))
			assert.ErrorContains(t, err, c[1])
		})
	}
}

func TestAnOverlayReplacesDefaultsAndAdds(t *testing.T) {
	pod, err := overlaidEngine(t, givenAs(t, inPod(`securityContext: null,
		volumes: [{name: shm, emptyDir: null, hostPath: {path: /dev/shm}}, {name: weights, persistentVolumeClaim: {readOnly: true}}],
		containers: [{name: helper, image: h}, {name: engine, image: own, startupProbe: null, readinessProbe: {httpGet: {path: /ping}},
			ports: [{containerPort: 8000, hostPort: 80}], resources: {requests: null, limits: {memory: 1024Mi}}}]`)))
	require.NoError(t, err)
	engine := pod.Containers[0]
	assert.Equal(t, []string{"own", "h"}, []string{engine.Image, pod.Containers[1].Image})
	assert.Equal(t, "/ping", engine.ReadinessProbe.HTTPGet.Path)
	assert.Nil(t, engine.StartupProbe)
	assert.EqualValues(t, 80, engine.Ports[0].HostPort)
	assert.EqualValues(t, 2, engine.Resources.Limits.Name("nvidia.com/gpu", "").Value())

	pod, err = overlaidMember(t, givenAs(t, inPod(`tolerations: [{key: more}], nodeSelector: {rack: a},
		containers: [{name: member, env: [{name: FI_EFA_USE_HUGE_PAGE, value: "1"}], resources: {requests: {memory: 4Gi}}}]`)))
	require.NoError(t, err)
	assert.Equal(t, []corev1.Toleration{{Key: "more"}, {Key: "own"}}, pod.Tolerations)
	assert.Equal(t, map[string]string{"pool": "a", "rack": "a", corev1.LabelTopologyZone: "z"}, pod.NodeSelector)
	assert.Contains(t, pod.Containers[0].Env, corev1.EnvVar{Name: "FI_EFA_USE_HUGE_PAGE", Value: "1"})
}

func TestAnOverlayMayNameOtherWeights(t *testing.T) {
	for _, fields := range []string{
		inPod("volumes: [{name: weights, persistentVolumeClaim: {claimName: other}}]"),
		inPod("volumes: [{name: weights, persistentVolumeClaim: null, hostPath: {path: /mnt/w}}]"),
		inEngine("volumeMounts: [{mountPath: /models/weights, subPath: v2}]"),
		inPod(`volumes: [{name: weights, persistentVolumeClaim: null, emptyDir: {}}],
			initContainers: [{name: fetch, image: f, volumeMounts: [{name: weights, mountPath: /w}]}]`),
	} {
		_, err := overlaidEngine(t, givenAs(t, fields))
		assert.NoError(t, err, fields)
	}
}

func TestAFlagMayRepeatOurs(t *testing.T) {
	given := []string{"-tp", "2", "--port", "8000", "--host=0.0.0.0", "--seed=1"}
	pod, err := overlaidEngine(t, v1alpha1.Workload{Args: given})
	require.NoError(t, err)
	args := pod.Containers[0].Args
	assert.Equal(t, given, args[len(args)-len(given):])
	assert.Regexp(t, `"cache_prefix":"b[0-9a-f]+"`, strings.Join(args, " "))

	router := owner{}.newPod(Router, "r", nil)
	router.addArgs("--port", "30000", "--service-discovery")
	template, err := router.finish(v1alpha1.Workload{Args: []string{"--service-discovery", "--policy", "random", "--port=30000"}}, "")
	require.NoError(t, err)
	assert.Equal(t, []string{"--port", "30000", "--service-discovery", "--policy", "random"}, template.Spec.Containers[0].Args)
}

func TestNoFlagPassesForThePrefix(t *testing.T) {
	args := []string{"--hicache-storage-backend-extra-config", prefixPlaceholder}
	engine := owner{}.newPod(Engine, "e", nil)
	engine.addArgs(args...)
	_, err := engine.finish(v1alpha1.Workload{Args: args}, "role")
	assert.ErrorContains(t, err, "role.args: the flag hicache-storage-backend-extra-config")
}

func TestSameRailIsUnsetToTurnItOff(t *testing.T) {
	for variable, wanted := range map[string]bool{
		"{name: A}":                                true,
		"{name: " + sameRail + `, value: "1"}`:     true,
		"{name: " + sameRail + `, value: "0"}`:     false,
		"{name: " + sameRail + `, value: "False"}`: false,
		"{name: " + sameRail + "}":                 false,
		"{name: " + railMap + `, value: "1"}`:      false,
		"{name: " + railMap + `, value: "0"}`:      true,
	} {
		for _, fields := range []string{"env: [" + variable + "]", inEngine("env: [" + variable + "]")} {
			t.Run(fields, func(t *testing.T) {
				pod, err := overlaidEngine(t, givenAs(t, fields))
				require.NoError(t, err)
				assert.Equal(t, wanted, slices.ContainsFunc(pod.Containers[0].Env, func(e corev1.EnvVar) bool { return e.Name == sameRail }))
			})
		}
	}
}

func repeated(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func rawEngine(fields string) string {
	return `{"spec":{"containers":[{"name":"engine",` + fields + `}]}}`
}

// Unchecked, the first two hold a worker for seconds to minutes, and the operator has four workers.
func TestACostlyOverlayIsRefused(t *testing.T) {
	memory := func(amount string) string { return rawEngine(`"resources":{"limits":{"memory":"` + amount + `"}}`) }
	for name, c := range map[string][2]string{
		"long list":     {rawEngine(`"env":[` + repeated(7000, `{"name":"%d"}`) + `]`), "more than 256 entries"},
		"large mapping": {`{"metadata":{"labels":{` + repeated(80000, `"%d":""`) + `}}}`, "larger than 128 KiB"},
		"many digits":   {memory("1" + strings.Repeat("0", 120000)), "want a valid Quantity"},
		"exponent":      {memory("1e-999999999"), "want a valid Quantity"},
		"many values": {`{"spec":{"containers":[` + repeated(20, `{"name":"c%d","image":"i","args":[`+repeated(250, `"%d"`)+`]}`) + `]}}`,
			"more than 4096 values"},
		"one container, often": {`{"spec":{"containers":[` + repeated(256, `{"name":"engine","env":[{"name":"A%d"},{"name":"B%[1]d"}]}`) + `]}}`,
			"the container engine twice"},
		"depth": {`{"a":` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + `}`, "nested more than 16 levels"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := overlaidEngine(t, rawOverlay(c[0]))
			assert.ErrorContains(t, err, c[1])
		})
	}
}

func costliestOverlay() string {
	return `{"spec":{"volumes":[` + repeated(256, `{"name":"v%d","emptyDir":{}}`) + `],"containers":[` +
		repeated(255, `{"name":"c%d","image":"i"}`) + `,{"name":"engine","env":[` + repeated(256, `{"name":"V%d","value":"v"}`) +
		`],"ports":[` + repeated(256, `{"containerPort":2%04d}`) + `],"volumeMounts":[` + repeated(256, `{"name":"v%d","mountPath":"/%[1]d"}`) + `]}]}}`
}

func TestTheCostliestOverlayWithinTheLimitsIsMerged(t *testing.T) {
	pod, err := overlaidEngine(t, rawOverlay(costliestOverlay()))
	require.NoError(t, err)
	assert.Len(t, pod.Containers, 256)
}

func BenchmarkTheCostliestOverlay(b *testing.B) {
	for overlay := rawOverlay(costliestOverlay()); b.Loop(); {
		_, err := overlaidEngine(b, overlay)
		require.NoError(b, err)
	}
}

func TestANullRemovesAQuantity(t *testing.T) {
	pod, err := overlaidMember(t, givenAs(t, inMember("resources: {requests: {cpu: null}}")))
	require.NoError(t, err)
	assert.NotContains(t, pod.Containers[0].Resources.Requests, corev1.ResourceCPU)
	assert.Contains(t, pod.Containers[0].Resources.Requests, corev1.ResourceMemory)
}

// FuzzOverlay wants no panic, and an accepted Pod that has what its role or member set asked for.
func FuzzOverlay(f *testing.F) {
	for _, c := range append(lossesOfAnEngine(), lossesOfAMember()...) {
		f.Add(string(givenAs(f, c[0]).PodTemplate.Raw))
	}
	f.Add(rawEngine(`"env":[{"name":"A","value":"a"}],"resources":{"limits":{"cpu":"8","memory":"1e9"}},"readinessProbe":null`))
	f.Add(`{"metadata":{"labels":{"a":"b"}},"spec":{"tolerations":[{"key":"a"}],"initContainers":[{"name":"i","image":"i"}]}}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, overlay string) {
		hasProbe := func(pod corev1.PodSpec) bool { return indexOf(pod.InitContainers, ProbeContainer) >= 0 }
		if pod, err := overlaidEngine(t, rawOverlay(overlay)); err == nil {
			engine := pod.Containers[0]
			assert.True(t, hasProbe(pod))
			assert.EqualValues(t, 2, engine.Resources.Limits.Name("nvidia.com/gpu", "").Value())
			assert.Contains(t, engine.Resources.Claims, corev1.ResourceClaim{Name: ClaimName})
			weights, mounted := mountAt(engine, weightsPath)
			assert.True(t, mounted)
			assert.NotZero(t, sourceOf(pod, weights.Name))
		}
		if pod, err := overlaidMember(t, rawOverlay(overlay)); err == nil {
			assert.True(t, hasProbe(pod))
			assert.Equal(t, "a", pod.NodeSelector["pool"])
			assert.Contains(t, pod.Tolerations, corev1.Toleration{Key: "own"})
			assert.Contains(t, pod.Containers[0].Env, corev1.EnvVar{Name: "MOONCAKE_PROTOCOL", Value: "efa"})
		}
	})
}
