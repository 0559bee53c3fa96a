package operator_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

const onRDMA = "kvCache: {backendRef: {name: rdma}}"

func withRole(fields string) string {
	return deploymentDoc("x", onRDMA, "{name: a, "+asks+", "+fields+"}")
}
func withPod(spec string) string { return withRole("podTemplate: {spec: {" + spec + "}}") }
func withEngine(c string) string { return withPod("containers: [{name: engine, " + c + "}]") }

func split(more string) string {
	return deploymentDoc("x", more, "{name: p, type: Prefill, "+asks+"}", "{name: d, type: Decode, "+asks+"}")
}

func asSGLang(document string) string { return strings.Replace(document, "vLLM", "SGLang", 1) }

func withWeights(document string) string {
	return strings.Replace(document, "org/model", "m, volume: {persistentVolumeClaim: {claimName: w}}", 1)
}

func memberWith(protocol, fields string) string {
	return backendDoc("x", protocol, "", "{name: a, capacity: 1Gi, "+fields+"}")
}

// splitWith gives both roles the fields.
func splitWith(more, fields string) string {
	return strings.ReplaceAll(split(more), asks, asks+", "+fields)
}

func hostBuffer(size string) string {
	return deploymentDoc("x", "kvCache: {backendRef: {name: tcp}, hostBuffer: "+size+"}", "{name: a}")
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

const engineAt = "spec.roles[0].podTemplate.spec.containers[name=engine]"

// refusedAtApply has documents, each with the parts of what the API server and `render` say of it.
func refusedAtApply() [][]string {
	return [][]string{
		// The schema and its rules.
		{deploymentDoc("x", "kvCache: {}", "{name: a}"), "spec.kvCache", "set exactly one"},
		{deploymentDoc("x", `kvCache: {remote: {address: "a:1", protocol: TCP, zone: z}}`, "{name: a}"), "spec.kvCache.remote.zone"},
		{deploymentDoc("x", "kvCache: {remote: {address: no-port, protocol: TCP}}", "{name: a}"), "spec.kvCache.remote.address"},
		{deploymentDoc("x", "", "{name: a, type: Prefill}"), "at least one Prefill and one Decode"},
		{deploymentDoc("x", "", "{name: a, type: Prefill}", "{name: b, type: Decode}", "{name: c}"), "either roles of type Both"},
		{deploymentDoc("x", "", "{name: a}", "{name: a}"), "spec.roles[1]: Duplicate value"},
		{deploymentDoc("x", "", "{name: router}"), "spec.roles[0].name"},
		{deploymentDoc("x", "", "{name: a, replica: 1}"), `unknown field "spec.roles[0].replica"`},
		{deploymentDoc("x", "", "{name: a, type: Encode}"), "spec.roles[0].type: Unsupported value"},
		{deploymentDoc("Upper", "", "{name: a}"), "metadata.name"},
		{deploymentDoc(`""`, "", "{name: a}"), "metadata.name"},
		{split(onRDMA + ", transfer: {port: 8000}"), "spec.transfer.port"},
		{split(onRDMA + ", transfer: {connector: Mooncake}"), "spec.transfer.connector", "use NIXL"},
		{strings.Replace(split(onRDMA), "image: engine", "image: e, port: 5600", 1), "spec.transfer.port"},
		{strings.Replace(asSGLang(split(onRDMA)), "image: engine", "image: e, port: 8998", 1), "spec.transfer.port"},
		{strings.Replace(withRole(""), "org/model", "--help", 1), "spec.model.name"},
		{strings.Replace(withRole(""), "org/model", "m, volume: {subPath: a}", 1), "spec.model.volume", "set exactly one"},
		{strings.Replace(withRole(""), "org/model", "m, volume: {hostPath: {path: /w}, subPath: ../a}", 1), "spec.model.volume.subPath"},
		{strings.Replace(withRole(""), "Required", "Required, alignWith: PCIeRoot", 1), "spec.roles[0].fabric.alignWith", "gpus.deviceClassName"},
		{strings.Replace(withRole("gpus: {count: -1, deviceClassName: g}"), "Required", "Required, alignWith: PCIeRoot", 1), "spec.roles[0].gpus.count"},
		{withRole("gpus: {count: 1, deviceClassName: g, resourceName: a.b/c}"), "spec.roles[0].gpus", "set resourceName or deviceClassName"},
		{withRole("gpus: {count: 1, resourceName: rdma/ib}"), "spec.roles[0].gpus.resourceName"},
		{hostBuffer("16777215"), "spec.kvCache.hostBuffer", "between 16Mi and 1Ti"},
		{hostBuffer("1025Gi"), "spec.kvCache.hostBuffer", "between 16Mi and 1Ti"},
		{backendDoc("x", "rdma", ""), "spec.transport.protocol: Unsupported value"},
		{backendDoc("x", "TCP, deviceClassName: a", ""), "spec.transport.deviceClassName", "TCP needs no device"},
		{backendDoc("x", "TCP", "", "{name: a, capacity: 1Ki}"), "spec.members[0].capacity", "it must be a quantity between"},
		{memberWith("TCP", "localBuffer: 2Pi"), "spec.members[0].localBuffer"},
		{backendDoc("x", "TCP", "ports: {transferMin: 40000, transferMax: 41000}"), "or Mooncake ignores them"},
		{backendDoc("x", "TCP", fmt.Sprintf("ports: {leader: %d}", render.DefaultAdminPort)), "leader and admin are the same port"},
		{backendDoc("x", "TCP", fmt.Sprintf("ports: {admin: %d}", render.DefaultLeaderPort)), "leader and admin are the same port"},
		{backendDoc("x", "TCP", fmt.Sprintf("ports: {admin: %d}", render.DefaultTransferMin)), "spec.ports", "lies between"},
		{memberWith("TCP", fmt.Sprint("port: ", render.DefaultTransferMax)), "spec.members", "lies between"},
		{backendDoc("x", "TCP", fmt.Sprintf("ports: {transferMin: %d, transferMax: 9000}", render.DefaultMemberPort)), "spec.members", "lies between"},
		{backendDoc("x", "TCP", "networkPolicy: {enabled: false, alsoFrom: [{podSelector: {}}]}"), "spec.networkPolicy.alsoFrom"},
		{backendDoc("x", "TCP", "allowedNamespaces: {matchExpressions: [{key: a, operator: In}]}"), "spec.allowedNamespaces.matchExpressions"},

		// What would stop the operator's decoder, or keep it busy.
		{withRole("strategy: {rollingUpdate: {maxSurge: 99999999999}}"), "strategy.rollingUpdate.maxSurge"},
		{withRole("strategy: {rollingUpdate: {maxUnavailable: -99999999999}}"), "strategy.rollingUpdate.maxUnavailable"},
		{withRole(`env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1e1.5"}}}]`), "divisor"},
		{deploymentDoc("x", `router: {env: [{name: A, valueFrom: {resourceFieldRef: {resource: r, divisor: "1e-999999999"}}}]}`, "{name: a}"), "divisor"},
		{withRole("replicas: 3000000000"), "spec.roles[0].replicas"},
		{backendDoc("x", "TCP", "", `{name: a, capacity: "1e-999999999"}`), "spec.members[0].capacity"},
		{backendDoc("x", "TCP", "", `{name: a, capacity: "1e99"}`), "spec.members[0].capacity"},
		{hostBuffer(`"1e99"`), "spec.kvCache.hostBuffer"},
		{hostBuffer(`"1e-999999999"`), "spec.kvCache.hostBuffer"},
		{withRole("podTemplate: {a: " + nested(16) + "}"), "nested more than 16 levels"},
		{deploymentDoc("x", "router: {podTemplate: {a: "+nested(16)+"}}", "{name: a}"), "nested more than 16 levels"},
		{withPod("tolerations: [" + strings.Repeat("{operator: Exists},", 257) + "]"), "more than 256 entries"},

		// A deployment and its store.
		{deploymentDoc("x", onRDMA, "{name: a, "+asks+"}", "{name: b}"),
			`backend "rdma" uses RDMA, but role "b" does not ask for the fabric; set spec.roles[1].fabric.access to Required, or bind a TCP store`},
		{deploymentDoc("x", "", "{name: a, "+asks+"}"), "set spec.transfer.protocol to RDMA or EFA"},
		{deploymentDoc("x", "kvCache: {backendRef: {name: tcp}}", "{name: a, "+asks+"}"), "set spec.transfer.protocol to RDMA or EFA"},
		{split(""), "spec.transfer.protocol: Prefill and Decode roles with no store need it"},
		{split(onRDMA + ", transfer: {protocol: EFA}"), "a Pod gets one fabric"},
		{asSGLang(split(onRDMA + ", transfer: {protocol: TCP}")), "Mooncake has one transport in a process"},
		{split(onRDMA + ", transfer: {deviceClassName: other}"), "spec.transfer.deviceClassName"},
		{split(onRDMA + ", transfer: {zone: z}"), "spec.transfer.zone"},
		{deploymentDoc("x", "transfer: {protocol: RDMA, deviceClassName: other}", "{name: a, gpus: {count: 1, deviceClassName: g}, fabric: {access: Required, alignWith: NUMANode}}"),
			"only the node's default group is published in parts"},

		// The common mistakes in args, env and overlays.
		{withRole("env: [{name: MC_FORCE_TCP}]"), "spec.roles[0].env: MC_FORCE_TCP would let Mooncake use TCP"},
		{withRole("env: [{name: UCX_TLS, value: tcp}]"), "spec.roles[0].env: UCX_TLS"},
		{memberWith("RDMA", `env: [{name: MC_MS_AUTO_DISC, value: "1"}]`), "spec.members[0].env: MC_MS_AUTO_DISC"},
		{withEngine("env: [{name: MOONCAKE_PROTOCOL, value: tcp}]"), engineAt + ".env: MOONCAKE_PROTOCOL"},
		{withRole(`args: ["--kv-transfer-config={}"]`), "spec.roles[0].args: the flag kv-transfer-config"},
		{withRole(`args: [--port, "9000"]`), "spec.roles[0].args: the flag port"},
		{withPod("hostNetwork: true"), "podTemplate.spec.hostNetwork: an overlay may not"},
		{withPod("nodeName: a"), "podTemplate.spec.nodeName"},
		{withPod("initContainers: [{name: fabric-probe, image: x}]"), "the probe is the operator's"},
		{withPod("containers: [{name: vllm, tty: true}]"), "the program's own container is named engine"},
		{withPod("volumes: [{name: v, hostPath: {path: /dev//infiniband/}}]"), `"/dev//infiniband/" could cover the granted devices`},
		{withEngine("command: [sh]"), engineAt + ": an overlay may not replace the command line"},
		{withEngine("envFrom: [{configMapRef: {name: m}}]"), engineAt + ".envFrom"},
		{withEngine("resources: {limits: {rdma/ib: 1}}"), engineAt + ".resources: remove the RDMA or EFA resource"},
		{withEngine("securityContext: {privileged: true}"), engineAt + ".securityContext"},
		{withEngine("securityContext: {capabilities: {add: [IPC_LOCK]}}"), engineAt + ".securityContext"},
		{withRole("gpus: {count: 2}, podTemplate: {spec: {containers: [{name: engine, resources: {limits: null}}]}}"), "the GPUs that the role asks for"},

		// Several at once, from the schema and from each policy.
		{deploymentDoc("x", "kvCache: {}", "{name: router}"), "set exactly one", "it is the router's"},
		{deploymentDoc("x", onRDMA+", transfer: {zone: z}", "{name: a}", "{name: b}"), "spec.transfer.zone", `role "a"`, `role "b"`},
		{splitWith(onRDMA, "env: [{name: MC_FORCE_TCP}], args: [--port=1], podTemplate: {spec: {nodeName: a}}"),
			"spec.roles[0].env", "spec.roles[0].args", "spec.roles[0].podTemplate.spec.nodeName", "spec.roles[1].env"},
	}
}

// refusedLater is like refusedAtApply, for what only the operator and `render` see.
func refusedLater() [][]string {
	const fromMap = "valueFrom: {configMapKeyRef: {name: m, key: k}}"
	return [][]string{
		{withRole("env: [{name: UCX_TLS, " + fromMap + "}]"), "spec.roles[0].env: UCX_TLS must be seen"},
		{withRole(`env: [{name: UCX_TLS, value: "^ib"}]`), "UCX_TLS"},
		{withEngine(`env: [{name: UCX_TLS, value: "tcp,ud:aux"}]`), engineAt + ".env: UCX_TLS"},
		{splitWith(onRDMA, "env: [{name: UCX_NET_DEVICES, value: eth0}]"), "UCX_NET_DEVICES would have no effect"},
		{splitWith("transfer: {protocol: EFA}", "env: [{name: FI_PROVIDER, value: tcp}, {name: FI_EFA_IFACE, value: a}]"), "FI_PROVIDER", "FI_EFA_IFACE"},
		{withRole(`env: [{name: MC_MS_AUTO_DISC, value: "0"}, {name: MC_MS_FILTERS, value: a}]`), "MC_MS_AUTO_DISC could keep", "MC_MS_FILTERS could keep"},
		{withRole("env: [{name: PYTHONHASHSEED, value: random}, {name: VLLM_HOST_IP, value: a}]"), "PYTHONHASHSEED would undo", "VLLM_HOST_IP would undo"},
		{withRole("env: [{name: FABRIC_DEVICE_A, value: a}, {name: MC_TE_FILTERS, value: a}]"), "FABRIC_DEVICE_A", "MC_TE_FILTERS"},
		{memberWith("RDMA", "env: [{name: MOONCAKE_PROTOCOL, "+fromMap+"}, {name: MOONCAKE_DEVICE, value: a}]"), "MOONCAKE_PROTOCOL would undo", "MOONCAKE_DEVICE"},
		{memberWith("TCP", `env: [{name: MOONCAKE_CONFIG_PATH, value: a}, {name: MC_USE_TENT}, {name: MC_STORE_USE_HUGEPAGE, value: "0"}]`),
			"MOONCAKE_CONFIG_PATH", "MC_USE_TENT", "MC_STORE_USE_HUGEPAGE"},
		{asSGLang(withRole("env: [{name: SGLANG_HICACHE_MOONCAKE_CONFIG_PATH, value: a}]")), "SGLANG_HICACHE_MOONCAKE_CONFIG_PATH"},
		{withEngine("envFrom: [{prefix: MC, configMapRef: {name: m}}]"), engineAt + ".envFrom"},

		{withRole(`args: ["--kv_transfer_config={}", --kv-offloading-backend, native]`), "the flag kv-transfer-config", "the flag kv-offloading-backend"},
		{withRole(`args: ["--kv-transfer-conf.kv_role", "x", --host, localhost]`), "spec.roles[0].args: the flag kv-transfer-conf ", "the flag host"},
		{strings.Replace(withRole("args: [--revision, b]"), "org/model", "m, revision: a", 1), "the flag revision"},
		{asSGLang(splitWith(onRDMA, "args: [--hicache-storage-backend, file]")), "spec.roles[0].args", "spec.roles[1].args"},
		{split(onRDMA + `, router: {args: ["--kv-connector", "mooncake"]}`), "spec.router.args: the flag kv-connector"},
		{memberWith("RDMA", "args: [-Dprotocol=tcp]"), "spec.members[0].args"},
		{memberWith("RDMA", "args: [--def, device_name=a, --conf=c]"), "the flag def ", "the flag conf "},
		{backendDoc("x", "TCP", "leader: {args: [-rpc_port=1, --flagfile, f]}"), "spec.leader.args: the flag rpc-port", "the flag flagfile"},

		{withEngine("volumeMounts: [{name: v, mountPath: dev/infiniband}]"), engineAt + ".volumeMounts"},
		{withEngine("volumeMounts: [{name: v, mountPath: /etc/mooncake/config.json}]"), engineAt + ".volumeMounts"},
		{withPod("resourceClaims: [{name: fabric, resourceClaimName: mine}]"), "the claim fabric is the operator's"},
		{withEngine("resources: {claims: []}"), engineAt + ".resources.claims"},
		{withPod("initContainers: null"), "podTemplate.spec.initContainers: it drops or changes the probe"},
		{withWeights(withPod("volumes: [{name: weights, persistentVolumeClaim: null}]")), "the weights"},

		// Several in one overlay.
		{withPod("tolerashuns: [], Affinity: {}, initContainers: null"), "spec.tolerashuns", "spec.Affinity", "the probe"},
		{withPod("priority: high"), "spec.priority: want"},
		{withPod("hostPID: 3"), "spec.hostPID: want"},
	}
}

func accepted() []string {
	return []string{
		withRole(`args: ["--max-model-len", "-1", "--model-impl=auto", "-tp", "2"], env: [{name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1}}}], strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}}`),
		withPod("volumes: [{name: v, hostPath: {path: /mnt/weights}}, {name: w, emptyDir: {}}], resourceClaims: [{name: own, resourceClaimName: c}]"),
		withEngine("volumeMounts: [{name: shm, mountPath: /dev/shm}], resources: {claims: [{name: fabric}, {name: own}]}, readinessProbe: null"),
		split("kvCache: {backendRef: {name: tcp}}, transfer: {protocol: RDMA}"),
		split(onRDMA + ", transfer: {protocol: TCP}"),
		split("transfer: {protocol: EFA, zone: z}"),
		withRole("args: [" + strings.Repeat("--a="+strings.Repeat("x", 16000)+",", 60) + "]"),
		split(onRDMA + ", transfer: {deviceClassName: node-rdma.fabric-dra.io}"),
		backendDoc("x", "RDMA", "leader: {args: [--default_kv_lease_ttl=5m]}", "{name: a, capacity: 1073741824}"),
		backendDoc("x", "TCP", "", "{name: a, capacity: 1.1Gi, localBuffer: 16Mi}"),
		backendDoc("x", "TCP", "hostNetwork: true, networkPolicy: {}"),
		backendDoc("x", "TCP", "networkPolicy: {enabled: false}"),
		memberWith("TCP", fmt.Sprint("port: ", render.DefaultTransferMax+1)),
		hostBuffer("16777216"), hostBuffer("1Ti"),

		// Reserved names that do no harm.
		splitWith(onRDMA, `env: [{name: UCX_TLS, value: "rc,cuda_copy"}, {name: UCX_NET_DEVICES, value: all}, {name: FI_PROVIDER, value: tcp}]`),
		withEngine(`env: [{name: UCX_TLS, value: "^tcp"}], envFrom: [{prefix: HF_, secretRef: {name: s}}]`),
		splitWith(onRDMA+", transfer: {protocol: TCP}", "env: [{name: UCX_TLS, value: tcp}, {name: UCX_NET_DEVICES, value: eth0}]"),
		splitWith("kvCache: {backendRef: {name: tcp}}, transfer: {protocol: RDMA}", "env: [{name: MC_FORCE_TCP}]"),
		withRole(`env: [{name: PYTHONHASHSEED, value: "0"}, {name: MC_FORCE_HCA, value: "yes"}, {name: MC_MIN_RPC_PORT, value: "20000"},
			{name: VLLM_HOST_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]`),
		deploymentDoc("x", "", `{name: a, env: [{name: MC_FORCE_TCP}, {name: PYTHONHASHSEED, value: "7"}], args: ["--kv-transfer-config={}"]}`),
		memberWith("RDMA", `env: [{name: MOONCAKE_PROTOCOL, value: rdma}, {name: MC_MS_AUTO_DISC, value: "0"}, {name: UCX_TLS, value: tcp}]`),
		memberWith("TCP", `env: [{name: MC_MS_AUTO_DISC, value: "1"}, {name: MC_TE_FILTERS, value: a}], args: [-Dtenant_id=a, -D, protocol=tcp]`),
		backendDoc("x", "RDMA", "leader: {env: [{name: MC_FORCE_TCP}], args: [--rpc_port=50051, --metrics, --rpc_thread_num=8]}"),
		withRole(`args: [--port, "8000", --host=0.0.0.0, --kv-cache-dtype, fp8, --chat-template, "- model: x", --shutdown-timeout=5]`),
		asSGLang(withRole(`args: [--hicache-size=8, --hicache-ratio=3, --page-size=32, --host, "::"]`)),
		split(onRDMA + ", router: {args: [--service-discovery, --health-check-interval-secs=5]}"),
		withPod(`hostNetwork: false, nodeName: ""`),
		backendDoc("x", "TCP", "leader: {podTemplate: {spec: {volumes: null, initContainers: null}}}"),
	}
}

func assertSays(t *testing.T, err error, document string, parts []string) {
	t.Helper()
	for _, part := range parts {
		assert.ErrorContains(t, err, part, "%.600s", document)
	}
}

func TestRenderRefusesByMeaning(t *testing.T) {
	for _, c := range append(refusedAtApply(), refusedLater()...) {
		assertSays(t, renderOffline(c[0]), c[0], c[1:])
	}
	for _, document := range accepted() {
		assert.NoError(t, renderOffline(document), "%.600s", document)
	}
}

func TestRenderGivesAllMistakesAtOnce(t *testing.T) {
	document := deploymentDoc("x", onRDMA, "{name: router, replica: 1, replicas: -1, env: [{name: MC_FORCE_TCP}], podTemplate: {spek: {}}}")
	err := renderOffline(document)
	assertSays(t, err, document, []string{"roles[0].replica\"", "roles[0].replicas", "roles[0].name", "spek", "MC_FORCE_TCP", "does not ask"})
	for line := range strings.Lines(err.Error()) {
		assert.True(t, strings.HasPrefix(line, "ModelDeployment default/x: "), line)
	}
}

func (e env) refusalsAreTheSameEverywhere(t *testing.T) {
	e.awaitRefusal(t, "default", withPod("nodeName: a"), "nodeName")
	for _, c := range refusedAtApply() {
		assertSays(t, e.try(t, "default", c[0]), c[0], c[1:])
	}
	for _, document := range accepted() {
		assert.NoError(t, e.try(t, "default", document), "%.600s", document)
	}
	t.Run("stores", e.thePolicyOnStoresAgrees)
	t.Run("overlays", e.thePolicyOnOverlaysIsNoStricter)
	t.Run("depth", e.noOverlayMakesTheListUnreadable)
	t.Run("cost", e.theLargestObjectFitsTheBudget)
}

// denials returns the mistakes that a policy names. It is not ok if the schema refuses the document first.
func (e env) denials(t *testing.T, document string) (mistakes []string, ok bool) {
	err := e.try(t, "default", document)
	if err == nil {
		return nil, true
	}
	_, message, byPolicy := strings.Cut(err.Error(), "denied request: ")
	return strings.Split(message, " | "), byPolicy
}

func offlineMistakes(document string) (mistakes []string) {
	if err := renderOffline(document); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			_, mistake, _ := strings.Cut(line, "x: ")
			mistakes = append(mistakes, mistake)
		}
	}
	return mistakes
}

// The policy and binding.go hold the same rules, so they give the same words for every combination.
func (e env) thePolicyOnStoresAgrees(t *testing.T) {
	const aligned = "gpus: {count: 1, deviceClassName: g}, fabric: {access: Required, alignWith: NUMANode}"
	verdicts := map[bool]int{}
	for _, store := range []string{
		"", "kvCache: {backendRef: {name: tcp}}, ", onRDMA + ", ", `kvCache: {remote: {address: "a:1", protocol: EFA, deviceClassName: own}}, `,
	} {
		for _, transfer := range []string{
			"", "protocol: TCP", "protocol: RDMA", "protocol: EFA, zone: z", "protocol: TCP, connector: NIXL",
			"deviceClassName: own", "protocol: RDMA, deviceClassName: own", "deviceClassName: node-rdma.fabric-dra.io, zone: z",
		} {
			for _, roles := range []string{"{name: a}", "{name: a, " + aligned + "}", "{name: p, type: Prefill, " + asks + "}, {name: d, type: Decode}"} {
				document := asSGLang(deploymentDoc("x", store+"transfer: {"+transfer+"}", roles))
				denials, ok := e.denials(t, document)
				require.True(t, ok, document)
				assert.Equal(t, offlineMistakes(document), denials, document)
				verdicts[len(denials) == 0]++
			}
		}
	}
	assert.Len(t, verdicts, 2, "some are refused, and some are not")
}

// The policy knows only the common mistakes. But whatever it says, wherever the mistake is, the typed check says too.
func (e env) thePolicyOnOverlaysIsNoStricter(t *testing.T) {
	places := map[string]func(fields string) string{
		"leader": func(f string) string { return backendDoc("x", "RDMA", "hostNetwork: true, leader: {"+f+"}") },
		"member": func(f string) string { return memberWith("RDMA", f) },
		"member TCP": func(f string) string {
			return backendDoc("x", "TCP", "hostNetwork: true", "{name: a, capacity: 1Gi, "+f+"}")
		},
		"router":       func(f string) string { return split(onRDMA + ", router: {" + f + "}") },
		"router idle":  func(f string) string { return deploymentDoc("x", "router: {"+f+"}", "{name: a}") },
		"engine":       func(f string) string { return splitWith(onRDMA, "gpus: {count: 1}, "+f) },
		"engine alone": func(f string) string { return deploymentDoc("x", "", "{name: a, hostNetwork: true, "+f+"}") },
		"engine TCP store": func(f string) string {
			return splitWith("kvCache: {backendRef: {name: tcp}}, transfer: {protocol: RDMA}", f)
		},
		"engine TCP transfer": func(f string) string { return splitWith(onRDMA+", transfer: {protocol: TCP}", f) },
		"engine SGLang":       func(f string) string { return asSGLang(splitWith("transfer: {protocol: EFA}", f)) },
		"engine SGLang NIXL":  func(f string) string { return asSGLang(splitWith(onRDMA+", transfer: {connector: NIXL}", f)) },
	}
	const env = `env: [{name: MC_FORCE_TCP}, {name: MOONCAKE_PROTOCOL, value: tcp}, {name: MC_MS_AUTO_DISC, value: "1"}, {name: UCX_TLS, value: tcp}]`
	pod := func(spec string) string { return "podTemplate: {spec: {" + spec + "}}" }
	main := func(c string) string { return pod("containers: [{name: MAIN, " + c + "}]") }
	for _, c := range []struct {
		fields string
		// wrong says that the policy refuses it in some place.
		wrong bool
	}{
		{env, true},
		{main(env), true},
		{`args: [--port=1, --kv-transfer-config, "{}"]`, true},
		{pod("hostNetwork: true, nodeName: a, volumes: [{name: v, hostPath: {path: /sys}}]"), true},
		{pod("initContainers: [{name: fabric-probe, image: i}, {name: i}], containers: [{name: c, image: i, securityContext: {privileged: true}}]"), true},
		{main("args: [a], envFrom: [{secretRef: {name: s}}], resources: {limits: {nvidia.com/gpu: null, vpc.amazonaws.com/efa: 1}}"), true},
		{main("resources: null"), true},
		{`args: [--port, "8000"], ` + pod("containers: [{name: helper, image: i, "+env+"}]"), false},
		{"podTemplate: {spec: null}", false},
		{pod("hostNetwork: null, nodeName: null, volumes: null, containers: null, initContainers: null"), false},
		{pod("volumes: [{name: v, hostPath: null}, {name: w, hostPath: {path: null}}]"), false},
		{main("env: null, envFrom: null, command: null, args: null, securityContext: null"), false},
		{main("env: [{name: UCX_TLS, value: null}], securityContext: {privileged: null, capabilities: {add: null}}, resources: {limits: {rdma/ib: null}}"), false},
	} {
		refused := false
		for place, document := range places {
			document := document(strings.ReplaceAll(c.fields, "MAIN", strings.Fields(place)[0]))
			denials, ok := e.denials(t, document)
			require.True(t, ok, document)
			assert.Subset(t, offlineMistakes(document), denials, document)
			refused = refused || len(denials) > 0
		}
		assert.Equal(t, c.wrong, refused, c.fields)
	}
}

// A JSON decoder takes 10,000 levels. An object just within that could be stored, and a list of it not be read.
func (e env) noOverlayMakesTheListUnreadable(t *testing.T) {
	ns := e.namespace(t)
	deep := parse(t, ns, withRole("podTemplate: {a: NESTED}"))
	data, err := json.Marshal(deep)
	require.NoError(t, err)
	body := strings.Replace(string(data), `"NESTED"`, nested(9994), 1)
	err = e.server.Client.Discovery().RESTClient().Post().AbsPath("/apis", v1alpha1.APIVersion, "namespaces", ns, "modeldeployments").
		Body([]byte(body)).Do(t.Context()).Error()
	assert.ErrorContains(t, err, "nested more than 16 levels")

	e.mustApply(t, ns, strings.Replace(withRole("podTemplate: {a: "+nested(15)+"}"), "{name: x}", "{name: shallow}", 1))
	var list v1alpha1.ModelDeploymentList
	require.NoError(t, e.List(t.Context(), &list, client.InNamespace(ns)))
	assert.Len(t, list.Items, 1)
}

func (e env) theLargestObjectFitsTheBudget(t *testing.T) {
	many := func(n int, format string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	env := "env: " + many(128, "{name: VARIABLE_%d, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1Mi}}}")
	fields := "args: " + many(128, "--a-long-flag-of-the-engine-%d=value") + ", " + env + ", podTemplate: {spec: {volumes: " +
		many(64, "{name: v%d, hostPath: {path: /mnt/a/folder/of/the/host}}") + ", containers: [{name: engine, " + env + "}]}}"
	roles := make([]string, 16)
	for i := range roles {
		roles[i] = fmt.Sprintf("{name: r%d, %s, %s}", i, asks, fields)
	}
	document := deploymentDoc("x", onRDMA, roles...)
	assert.NoError(t, e.try(t, "default", document))
	assert.NoError(t, renderOffline(document))

	// More mistakes than a policy's message holds.
	document = strings.ReplaceAll(document, "/mnt/a/folder/of/the/host", "/dev")
	assert.ErrorContains(t, e.try(t, "default", document), `spec.roles[0].podTemplate.spec.volumes: "/dev" could cover`)
	assert.ErrorContains(t, renderOffline(document), "and 974 more")
}

func (e env) whatAdmissionCannotSeeIsReported(t *testing.T) {
	for _, c := range [][3]string{
		{withPod("tolerashuns: []"), "InvalidSpec", `spec.roles[0].podTemplate: unknown field "spec.tolerashuns"`},
		{withPod("HostNetwork: true"), "InvalidSpec", `unknown field "spec.HostNetwork"`},
		{withEngine("$patch: delete"), "InvalidSpec", "$patch"},
		{withEngine(`resources: {limits: {memory: "1e-999999999"}}`), "InvalidSpec", "want a valid Quantity"},
		{withRole("podTemplate: {metadata: {labels: {fabric-dra.io/role: other}}}"), "InvalidSpec", "the operator's labels"},
		{withRole("podTemplate: {metadata: {annotations: {fabric-dra.io/mooncake-config: a}}}"), "InvalidSpec", "the operator's annotations"},
		{withEngine("volumeMounts: [{name: nowhere, mountPath: /a}]"), "ApplyFailed", `Not found: "nowhere"`},
	} {
		ns := e.namespace(t)
		e.mustApply(t, ns, c[0])
		assert.Contains(t, e.awaitModel(t, ns, "x", v1alpha1.ConditionAccepted, c[1]).Message, c[2])
		assert.ErrorContains(t, e.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "x"}, &corev1.Service{}), "not found", "nothing is half applied")
	}

	ns := e.namespace(t)
	several := splitWith(onRDMA, "args: [--host=a], podTemplate: {spek: {}}")
	e.mustApply(t, ns, several)
	message := e.awaitModel(t, ns, "x", v1alpha1.ConditionAccepted, "InvalidSpec").Message
	assert.Len(t, strings.Split(message, "\n"), 4, "two mistakes in each role: %s", message)

	ns = e.namespace(t)
	theirs := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "x"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 1}}}}
	require.NoError(t, e.Create(t.Context(), theirs))
	e.mustApply(t, ns, withRole(""))
	assert.Contains(t, e.awaitModel(t, ns, "x", v1alpha1.ConditionAccepted, "NameTaken").Message, "Service "+ns+"/x")
	assert.Equal(t, theirs.ResourceVersion, await[corev1.Service](t, e, ns, "x").ResourceVersion)
	assert.ErrorContains(t, e.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "x-a"}, &appsv1.Deployment{}), "not found")
}

func (e env) selectorsMatchAsInKubernetes(t *testing.T) {
	ns := e.namespace(t)
	i := 0
	for selector, allowed := range map[string]bool{
		"":                                  false,
		"{}":                                true,
		"{matchLabels: {team: a}}":          true,
		"{matchLabels: {team: a, tier: b}}": false,
		"{matchExpressions: [{key: team, operator: In, values: [a, b]}]}": true,
		"{matchExpressions: [{key: tier, operator: In, values: [a]}]}":    false,
		"{matchExpressions: [{key: team, operator: NotIn, values: [a]}]}": false,
		"{matchExpressions: [{key: tier, operator: NotIn, values: [a]}]}": true,
		"{matchExpressions: [{key: team, operator: Exists}]}":             true,
		"{matchExpressions: [{key: team, operator: DoesNotExist}]}":       false,
	} {
		i++
		name := "selector-" + strings.Repeat("x", i)
		more := ""
		if selector != "" {
			more = "allowedNamespaces: " + selector
		}
		e.mustApply(t, "", backendDoc(name, "TCP", more))
		document := deploymentDoc(name, "kvCache: {backendRef: {name: "+name+"}}", "{name: a}")
		if allowed {
			e.mustApply(t, ns, document)
			e.awaitModel(t, ns, name, v1alpha1.ConditionAccepted, "Applied")
		} else {
			e.awaitRefusal(t, ns, document, "does not allow this namespace")
		}
	}
}
