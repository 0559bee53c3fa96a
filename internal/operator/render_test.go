package operator_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

func classesOf(claim resourceapi.DeviceClaim) (classes []string) {
	for _, r := range claim.Requests {
		classes = append(classes, fmt.Sprintf("%s x%d", strings.TrimSuffix(r.Exactly.DeviceClassName, ".fabric-dra.io"), r.Exactly.Count))
	}
	return classes
}

func exported(t *testing.T, claim resourceapi.DeviceClaim) []v1alpha1.Library {
	var config v1alpha1.GrantConfig
	for _, c := range claim.Config {
		require.NoError(t, json.Unmarshal(c.Opaque.Parameters.Raw, &config))
	}
	return config.ExportEnv
}

// combination is one cell of engine x store x connector x protocol.
type combination struct{ engine, store, connector, protocol string }

func (c combination) document() string {
	access, more := "fabric: {access: None}", ""
	if c.protocol != "TCP" {
		access = asks
	}
	transfer := "connector: " + c.connector
	switch c.store {
	case "backend":
		more = "kvCache: {backendRef: {name: " + strings.ToLower(c.protocol) + "}}, "
	case "remote":
		more = `kvCache: {remote: {address: "store.example.com:50051", protocol: ` + c.protocol + "}}, "
	default:
		transfer += ", protocol: " + c.protocol
	}
	roles := []string{"{name: first, " + access + "}"}
	if c.connector != "" {
		roles = []string{"{name: first, type: Prefill, " + access + "}", "{name: second, type: Decode, " + access + "}"}
		more += "transfer: {" + transfer + "}"
	}
	return strings.Replace(deploymentDoc("chat", more, roles...), "vLLM", c.engine, 1)
}

func (e env) everyCombination(t *testing.T) {
	for _, engine := range []string{"vLLM", "SGLang"} {
		for _, store := range []string{"backend", "remote", ""} {
			for _, connector := range []string{"", "Mooncake", "NIXL"} {
				for _, protocol := range []string{"TCP", "RDMA", "EFA"} {
					if c := (combination{engine, store, connector, protocol}); store != "" || connector != "" {
						t.Run(fmt.Sprint(c), func(t *testing.T) { e.checkCombination(t, c) })
					}
				}
			}
		}
	}
}

func (e env) checkCombination(t *testing.T, c combination) {
	ns := e.namespace(t)
	if c.engine == "vLLM" && c.connector == "Mooncake" {
		e.awaitRefusal(t, ns, c.document(), "would serve requests without transferring")
		return
	}
	if c.protocol != "TCP" {
		e.awaitRefusal(t, ns, strings.Replace(c.document(), asks, "", 1), "set spec.roles[0].fabric.access to Required")
	}
	e.mustApply(t, ns, c.document())
	e.awaitModel(t, ns, "chat", v1alpha1.ConditionAccepted, "Applied")
	first := e.engines(t, ns, "chat-first")
	e.checkClaim(t, ns, c, first.Spec)
	checkCommand(t, c, first)

	entry := first
	if c.connector != "" {
		second := e.engines(t, ns, "chat-second")
		e.checkClaim(t, ns, c, second.Spec)
		assert.Regexp(t, `"kv_role":"kv_consumer"|--disaggregation-mode decode`, strings.Join(second.Spec.Containers[0].Args, " "))
		assert.NotContains(t, second.Spec.Containers[0].Args, "--enable-hierarchical-cache")

		entry = e.engines(t, ns, "chat-router")
		assert.Empty(t, e.claimOf(t, ns, entry.Spec).Requests, "the router moves no blocks")
		args := entry.Spec.Containers[0].Args
		at := slices.Index(args, "--prefill-selector")
		prefill, err := labels.Parse(strings.Join(args[at+1:at+3], ","))
		require.NoError(t, err)
		assert.True(t, prefill.Matches(labels.Set(first.Labels)))
		assert.False(t, prefill.Matches(labels.Set(second.Labels)))
	}
	clients := labels.SelectorFromSet(await[corev1.Service](t, e, ns, "chat").Spec.Selector)
	assert.True(t, clients.Matches(labels.Set(entry.Labels)))
	assert.Equal(t, c.connector == "", clients.Matches(labels.Set(first.Labels)))
}

func (e env) checkClaim(t *testing.T, ns string, c combination, pod corev1.PodSpec) {
	claim := e.claimOf(t, ns, pod)
	assert.Equal(t, map[string][]string{"RDMA": {"node-rdma x1"}, "EFA": {"node-efa x1"}}[c.protocol], classesOf(claim))
	var want []v1alpha1.Library
	if c.protocol != "TCP" && (c.store != "" || c.connector == "Mooncake") {
		want = append(want, "mooncake")
	}
	if c.protocol != "TCP" && c.connector == "NIXL" {
		want = append(want, map[string]v1alpha1.Library{"RDMA": "ucx", "EFA": "libfabric"}[c.protocol])
	}
	assert.Equal(t, want, exported(t, claim))

	if c.protocol != "EFA" {
		assert.Nil(t, pod.Affinity)
		return
	}
	zone := pod.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
	assert.Equal(t, corev1.LabelTopologyZone, zone.TopologyKey)
	assert.Equal(t, c.store == "backend", zone.Namespaces[0] == system && zone.LabelSelector.MatchLabels[v1alpha1.LabelBackend] == "efa")
}

func checkCommand(t *testing.T, c combination, pod corev1.PodTemplateSpec) {
	env := variables(pod.Spec)
	line := strings.Join(pod.Spec.Containers[0].Args, " ")
	protocol := strings.ToLower(c.protocol)
	usesMooncake := c.store != "" || c.connector == "Mooncake"
	assert.Equal(t, usesMooncake && c.protocol != "TCP", env["MC_FORCE_HCA"] != "")
	assert.Equal(t, usesMooncake && c.protocol == "TCP", env["MC_FORCE_TCP"] != "")
	leader := map[string]string{"backend": "kvcache-" + protocol + ".fabric.svc:50051", "remote": "store.example.com:50051"}[c.store]
	plugin := map[bool]string{true: "LIBFABRIC", false: "UCX"}[c.protocol == "EFA"]

	if c.engine == "vLLM" {
		assert.Equal(t, c.store != "", strings.Contains(line, "MooncakeStoreConnector"))
		assert.Equal(t, c.connector != "", strings.Contains(line, `{"kv_connector":"NixlConnector","kv_role":"kv_producer","kv_connector_extra_config":{"backends":["`+plugin+`"]}}`))
		assert.Equal(t, c.connector != "", env["VLLM_NIXL_SIDE_CHANNEL_HOST"] == "status.podIP")
		assert.Equal(t, c.store != "" && c.connector != "", strings.Contains(line, "MultiConnector"))
		if c.store != "" {
			assert.JSONEq(t, fmt.Sprintf(`{"mode": "standalone-store", "metadata_server": "P2PHANDSHAKE", "master_server_address": %q,
				"global_segment_size": 0, "local_buffer_size": 4294967296, "protocol": %q, "device_name": ""}`, leader, protocol), pod.Annotations["fabric-dra.io/mooncake-config"])
		}
		return
	}
	assert.Equal(t, leader, env["MOONCAKE_MASTER"])
	assert.Equal(t, c.store != "", strings.Contains(line, "--enable-hierarchical-cache --hicache-storage-backend mooncake") && env["MOONCAKE_GLOBAL_SEGMENT_SIZE"] == "0")
	assert.Equal(t, usesMooncake, env["MOONCAKE_PROTOCOL"] == protocol)
	assert.Equal(t, c.connector == "NIXL", env["SGLANG_DISAGGREGATION_NIXL_BACKEND"] == plugin && strings.Contains(line, "-transfer-backend nixl "))
	assert.Equal(t, c.connector == "Mooncake" && c.protocol == "TCP", strings.Contains(line, "-transfer-backend mooncake_tcp "))
	assert.Equal(t, c.connector == "Mooncake" && c.protocol != "TCP", strings.Contains(line, "-transfer-backend mooncake "))
}

func (e env) membersGetTheFabricThroughAClaim(t *testing.T) {
	for protocol, want := range map[string][]string{"tcp": nil, "rdma": {"node-rdma x1"}, "efa": {"node-efa x1"}} {
		pod := await[appsv1.DaemonSet](t, e, system, "kvcache-"+protocol+"-all-"+protocol).Spec.Template.Spec
		claim := e.claimOf(t, system, pod)
		env := variables(pod)
		assert.Equal(t, want, classesOf(claim))
		assert.Equal(t, protocol, env["MOONCAKE_PROTOCOL"])
		assert.Equal(t, "1073741824", env["MOONCAKE_GLOBAL_SEGMENT_SIZE"])
		assert.Equal(t, "1792Mi", pod.Containers[0].Resources.Requests.Memory().String())
		assert.Equal(t, protocol != "tcp", env["MC_FORCE_HCA"] != "" && slices.Contains(exported(t, claim), "mooncake") && pod.InitContainers[0].Args[0] == "--min-memlock=1280Mi")
		assert.Equal(t, protocol == "efa", pod.Affinity != nil)
		assert.Equal(t, protocol == "rdma", env["MC_ENABLE_DEST_DEVICE_AFFINITY"] != "")
		assert.False(t, pod.HostNetwork)
	}
	e.mustApply(t, "", backendDoc("mapped", "RDMA", "", `{name: all, capacity: 1Gi, env: [{name: MC_ENABLE_HCA_PEER_AFFINITY, value: "1"}]}`))
	assert.NotContains(t, variables(await[appsv1.DaemonSet](t, e, system, "kvcache-mapped-all-rdma").Spec.Template.Spec), "MC_ENABLE_DEST_DEVICE_AFFINITY")

	e.mustApply(t, "", backendDoc("tuned", "EFA, zone: east-1a, deviceClassName: fast.example.com",
		"hostNetwork: true, ports: {leader: 50052}, allowedNamespaces: {matchLabels: {team: a}}, networkPolicy: {alsoFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]}",
		"{name: huge, capacity: 1500Mi, hugePages: 1Gi, port: 8090, nodeSelector: {a: b}}"))
	pod := await[appsv1.DaemonSet](t, e, system, "kvcache-tuned-huge-efa").Spec.Template.Spec
	assert.Equal(t, []string{"fast.example.com x1"}, classesOf(e.claimOf(t, system, pod)))
	assert.Equal(t, map[string]string{"a": "b", corev1.LabelTopologyZone: "east-1a"}, pod.NodeSelector)
	assert.Equal(t, "3Gi", pod.Containers[0].Resources.Limits.Name("hugepages-1Gi", "").String())
	assert.Equal(t, "kvcache-tuned.fabric.svc:50052", variables(pod)["MOONCAKE_MASTER"])
	assert.True(t, pod.HostNetwork)
	assert.EqualValues(t, 8090, pod.Containers[0].Ports[0].ContainerPort)
	assert.Contains(t, e.awaitBackend(t, "tuned", v1alpha1.ConditionFabricReady, "NoSuchClass").Message, "fast.example.com")

	tenants := await[networkingv1.NetworkPolicy](t, e, system, "kvcache-tuned").Spec.Ingress[1]
	assert.Equal(t, map[string]string{"team": "a"}, tenants.From[0].NamespaceSelector.MatchLabels)
	assert.Equal(t, []int{50052, 15000}, []int{tenants.Ports[0].Port.IntValue(), tenants.Ports[1].Port.IntValue()})
}

func (e env) alignedClaims(t *testing.T) {
	ns := e.namespace(t)
	role := func(name string, gpus int, align string) string {
		return fmt.Sprintf("{name: %s, gpus: {count: %d, deviceClassName: gpu}, fabric: {access: Required, %s}}", name, gpus, align)
	}
	e.mustApply(t, ns, deploymentDoc("chat", "transfer: {protocol: EFA}",
		role("pcie", 2, "alignWith: PCIeRoot"), role("numa", 1, "alignWith: NUMANode"), role("many", 8, "alignWith: PCIeRoot"), role("plain", 2, ""),
		"{name: classic, gpus: {count: 4}, "+asks+"}"))
	for name, want := range map[string][]string{
		"pcie":    {"gpu x1", "pcie-efa x1", "gpu x1", "pcie-efa x1", "[gpu-0 fabric-0] pcieRoot", "[gpu-1 fabric-1] pcieRoot"},
		"numa":    {"gpu x1", "numa-efa x1", "[gpu-0 fabric-0] numaNode"},
		"many":    {"gpu x8", "node-efa x1"},
		"plain":   {"gpu x2", "node-efa x1"},
		"classic": {"node-efa x1"},
	} {
		pod := e.engines(t, ns, "chat-"+name).Spec
		claim := e.claimOf(t, ns, pod)
		got := classesOf(claim)
		for _, c := range claim.Constraints {
			got = append(got, fmt.Sprint(c.Requests, " ", strings.TrimPrefix(string(*c.MatchAttribute), "resource.kubernetes.io/")))
		}
		assert.Equal(t, want, got, name)
		assert.Equal(t, name == "classic", pod.Containers[0].Resources.Limits.Name("nvidia.com/gpu", "").Value() == 4)
	}
}

func (e env) longNamesAndOddTextWork(t *testing.T) {
	ns := e.namespace(t)
	long := "0." + strings.Repeat("a", 251)
	role := strings.Repeat("r", 63)
	e.mustApply(t, "", backendDoc(long, "RDMA", "allowedNamespaces: {}, networkPolicy: {}", "{name: "+role+", capacity: 1Gi}"))
	e.awaitBackend(t, long, v1alpha1.ConditionAccepted, "Applied")
	for name, roles := range map[string][]string{
		long:  {"{name: " + role + ", type: Prefill, " + asks + "}", "{name: d, type: Decode, " + asks + "}"},
		"a-b": {"{name: c, " + asks + "}"},
		"a":   {"{name: b-c, " + asks + "}"},
	} {
		e.mustApply(t, ns, deploymentDoc(name, "kvCache: {backendRef: {name: "+long+"}}", roles...))
		e.awaitModel(t, ns, name, v1alpha1.ConditionAccepted, "Applied")
	}

	e.mustApply(t, ns, strings.Replace(deploymentDoc("odd", "", `{name: a, args: ["--chat-template", "a b; $$ $HOME"], podTemplate: {
		metadata: {annotations: {a: b}}, spec: {containers: [{name: helper, image: other}, {name: engine, workingDir: /work}]}}}`),
		"{name: org/model}", `{name: "my model $(TOKEN)", revision: v2, volume: {persistentVolumeClaim: {claimName: weights}, subPath: v2}}`, 1))
	pod := e.engines(t, ns, "odd-a")
	engine := pod.Spec.Containers[0]
	assert.Equal(t, []string{"vllm", "serve"}, engine.Command)
	assert.Equal(t, []string{"/models/weights", "--served-model-name", "my model $$(TOKEN)", "--host", "0.0.0.0", "--port", "8000", "--shutdown-timeout", "120", "--chat-template", "a b; $$$ $HOME"}, engine.Args)
	assert.Contains(t, engine.VolumeMounts, corev1.VolumeMount{Name: "weights", MountPath: "/models/weights", SubPath: "v2", ReadOnly: true})
	assert.Equal(t, []string{"/work", "other", "b"}, []string{engine.WorkingDir, pod.Spec.Containers[1].Image, pod.Annotations["a"]})
}

func (e env) theProbeKeepsAPodGuaranteed(t *testing.T) {
	ns := e.namespace(t)
	e.mustApply(t, ns, withEngine(`resources: {limits: {cpu: "8", memory: 64Gi}}`))
	assert.Equal(t, corev1.PodQOSGuaranteed, e.startPod(t, ns, "engine", e.engines(t, ns, "x-a"), "").Status.QOSClass)
}
