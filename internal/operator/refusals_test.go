package operator_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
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

func (e env) refusalsAreTheSameEverywhere(t *testing.T) {
	const engine = "spec.roles[0].podTemplate.spec.containers[name=engine]"
	for _, c := range [][2]string{
		{deploymentDoc("x", onRDMA, "{name: a, "+asks+"}", "{name: b}"),
			`backend "rdma" uses RDMA, but role "b" does not ask for the fabric; set spec.roles[1].fabric.access to Required, or bind a TCP store`},
		{deploymentDoc("x", "", "{name: a, "+asks+"}"), "set spec.transfer.protocol to RDMA or EFA"},
		{deploymentDoc("x", "kvCache: {backendRef: {name: tcp}}", "{name: a, "+asks+"}"), "set spec.transfer.protocol to RDMA or EFA"},
		{split(""), "spec.transfer.protocol: Prefill and Decode roles with no store need it"},
		{split(onRDMA + ", transfer: {protocol: EFA}"), "a Pod gets one fabric"},
		{strings.Replace(split(onRDMA+", transfer: {protocol: TCP}"), "vLLM", "SGLang", 1), "Mooncake has one transport in a process"},
		{split(onRDMA + ", transfer: {deviceClassName: other}"), "spec.transfer.deviceClassName"},
		{split(onRDMA + ", transfer: {port: 8000}"), "spec.transfer.port"},
		{deploymentDoc("x", "kvCache: {}", "{name: a}"), "spec.kvCache: set exactly one"},
		{deploymentDoc("x", `kvCache: {remote: {address: "a:1", protocol: TCP, zone: z}}`, "{name: a}"), "spec.kvCache.remote.zone"},
		{deploymentDoc("x", "kvCache: {remote: {address: no-port, protocol: TCP}}", "{name: a}"), "spec.kvCache.remote.address"},
		{deploymentDoc("x", "", "{name: a, type: Prefill}"), "at least one Prefill and one Decode"},
		{deploymentDoc("x", "", "{name: a}", "{name: a}"), "spec.roles[1]: Duplicate value"},
		{deploymentDoc("x", "", "{name: router}"), "spec.roles[0].name"},
		{deploymentDoc("x", "", "{name: a, replica: 1}"), `unknown field "spec.roles[0].replica"`},
		{deploymentDoc("x", "", "{name: a, type: Encode}"), "spec.roles[0].type: Unsupported value"},
		{deploymentDoc("Upper", "", "{name: a}"), "metadata.name"},
		{strings.Replace(withRole(""), "org/model", "--help", 1), "spec.model.name"},
		{strings.Replace(withRole(""), "org/model", "m, volume: {subPath: a}", 1), "spec.model.volume: set exactly one"},
		{strings.Replace(withRole(""), "org/model", "m, volume: {hostPath: {path: /w}, subPath: ../a}", 1), "spec.model.volume.subPath"},
		{strings.Replace(withRole("gpus: {count: 1}"), "Required", "Required, alignWith: PCIeRoot", 1), "set spec.roles[0].gpus.deviceClassName"},
		{deploymentDoc("x", "transfer: {protocol: RDMA, deviceClassName: other}", "{name: a, gpus: {count: 1, deviceClassName: g}, fabric: {access: Required, alignWith: NUMANode}}"),
			"only the node's default group is published in parts"},
		{withRole("gpus: {count: 1, deviceClassName: g, resourceName: a.b/c}"), "spec.roles[0].gpus: set resourceName or deviceClassName"},
		{withRole("strategy: {rollingUpdate: {maxSurge: 99999999999}}"), "spec.roles[0].strategy.rollingUpdate.maxSurge"},
		{withRole(`env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1e1.5"}}}]`), "divisor"},
		{withRole("replicas: 3000000000"), "spec.roles[0].replicas"},
		{withRole("gpus: {count: 1, resourceName: rdma/ib}"), "spec.roles[0].gpus.resourceName"},
		{split(onRDMA + ", transfer: {zone: z}"), "spec.transfer.zone"},
		{withEngine("volumeMounts: [{name: v, mountPath: dev/infiniband}]"), engine + ".volumeMounts"},
		{withEngine("volumeMounts: [{name: v, mountPath: /etc/mooncake/config.json}]"), engine + ".volumeMounts"},
		{withRole("env: [{name: MC_FORCE_TCP}]"), "spec.roles[0].env: MC_FORCE_TCP would undo"},
		{withRole(`args: ["--kv_transfer_config={}"]`), "spec.roles[0].args: the flag kv-transfer-config"},
		{withRole(`args: ["--kv-transfer-conf.kv_role", "x"]`), "spec.roles[0].args: the flag kv-transfer-conf "},
		{split(onRDMA + `, router: {args: ["--kv-connector", "mooncake"]}`), "spec.router.args: the flag kv-connector"},
		{withPod("hostNetwork: true"), "podTemplate.spec.hostNetwork: an overlay may not"},
		{withPod("initContainers: null"), "podTemplate.spec.initContainers: null would remove"},
		{withPod("initContainers: [{name: fabric-probe, image: x}]"), "the probe is the operator's"},
		{withPod("resourceClaims: [{name: fabric, resourceClaimName: mine}]"), "the claim fabric is the operator's"},
		{withPod("containers: [{name: vllm, tty: true}]"), "the program's own container is named engine"},
		{withPod("volumes: [{name: v, hostPath: {path: /dev//infiniband/}}]"), `"/dev//infiniband/" could cover the granted devices`},
		{withEngine("volumeMounts: [{name: v, mountPath: /dev}]"), engine + ".volumeMounts"},
		{withEngine("command: [sh]"), engine + ": an overlay may not replace the command line"},
		{withEngine("env: [{name: MOONCAKE_PROTOCOL, value: tcp}]"), engine + ".env: MOONCAKE_PROTOCOL"},
		{withEngine("envFrom: [{configMapRef: {name: m}}]"), engine + ".envFrom"},
		{withEngine("resources: {claims: []}"), engine + ".resources.claims"},
		{withEngine("resources: {limits: {rdma/ib: 1}}"), engine + ".resources: remove the RDMA or EFA resource"},
		{withEngine("securityContext: {privileged: true}"), engine + ".securityContext"},
		{withEngine("securityContext: {capabilities: {add: [IPC_LOCK]}}"), engine + ".securityContext"},

		{backendDoc("x", "rdma", ""), "spec.transport.protocol: Unsupported value"},
		{backendDoc("x", "TCP, deviceClassName: a", ""), "spec.transport.deviceClassName: TCP needs no device"},
		{backendDoc("x", "TCP", "", "{name: a, capacity: 1Ki}"), "spec.members[0].capacity: it must be a quantity between"},
		{backendDoc("x", "TCP", "", `{name: a, capacity: "1e-999999999"}`), "spec.members[0].capacity"},
		{backendDoc("x", "RDMA", "", "{name: a, capacity: 1Gi, env: [{name: MC_MS_AUTO_DISC}]}"), "spec.members[0].env: MC_MS_AUTO_DISC"},
		{backendDoc("x", "RDMA", "", "{name: a, capacity: 1Gi, args: [-Dprotocol=tcp]}"), "spec.members[0].args"},
		{backendDoc("x", "TCP", "leader: {args: [-rpc_port=1]}"), "spec.leader.args: the flag rpc-port"},
		{backendDoc("x", "TCP", "ports: {transferMin: 40000, transferMax: 41000}"), "or Mooncake ignores them"},
		{backendDoc("x", "TCP", "ports: {leader: 9003}"), "leader and admin are the same port"},
		{backendDoc("x", "TCP", "", "{name: a, capacity: 1Gi, port: 16000}"), "the port 16000 lies between"},
		{backendDoc("x", "TCP", "hostNetwork: true, networkPolicy: {}"), "list those in alsoFrom"},
		{backendDoc("x", "TCP", "allowedNamespaces: {matchExpressions: [{key: a, operator: In}]}"), "spec.allowedNamespaces.matchExpressions"},
	} {
		assert.ErrorContains(t, e.try(t, "default", c[0]), c[1], "at admission: %s", c[0])
		assert.ErrorContains(t, renderOffline(c[0]), c[1], "offline: %s", c[0])
	}

	for _, document := range []string{
		withRole(`args: ["--max-model-len", "-1", "--model-impl=auto", "-tp", "2"], env: [{name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1}}}], strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}}`),
		withPod("volumes: [{name: v, hostPath: {path: /mnt/weights}}, {name: w, emptyDir: {}}], resourceClaims: [{name: own, resourceClaimName: c}]"),
		withEngine("volumeMounts: [{name: shm, mountPath: /dev/shm}], resources: {claims: [{name: fabric}, {name: own}]}, readinessProbe: null"),
		split("kvCache: {backendRef: {name: tcp}}, transfer: {protocol: RDMA}"),
		split(onRDMA + ", transfer: {protocol: TCP}"),
		split("transfer: {protocol: EFA, zone: z}"),
		withRole("args: [" + strings.Repeat("--a="+strings.Repeat("x", 16000)+",", 60) + "]"),
		split(onRDMA + ", transfer: {deviceClassName: node-rdma.fabric-dra.io}"),
		backendDoc("x", "RDMA", "leader: {args: [--default_kv_lease_ttl=5m]}", "{name: a, capacity: 1073741824}"),
	} {
		assert.NoError(t, e.try(t, "default", document), document)
		assert.NoError(t, renderOffline(document), document)
	}
}

func (e env) whatAdmissionCannotSeeIsReported(t *testing.T) {
	for _, c := range [][3]string{
		{withPod("tolerashuns: []"), "InvalidSpec", `spec.roles[0].podTemplate: unknown field "spec.tolerashuns"`},
		{withPod("HostNetwork: true"), "InvalidSpec", `unknown field "spec.HostNetwork"`},
		{withEngine("$patch: delete"), "InvalidSpec", "$patch"},
		{withEngine(`resources: {limits: {memory: "1e-999999999"}}`), "InvalidSpec", "want a valid Quantity"},
		{withRole("podTemplate: {metadata: {labels: {fabric-dra.io/role: other}}}"), "InvalidSpec", "it changes the labels"},
		{withRole("podTemplate: {metadata: {annotations: {fabric-dra.io/mooncake-config: a}}}"), "InvalidSpec", "it changes the annotations"},
		{withEngine("volumeMounts: [{name: nowhere, mountPath: /a}]"), "ApplyFailed", `Not found: "nowhere"`},
	} {
		ns := e.namespace(t)
		e.mustApply(t, ns, c[0])
		assert.Contains(t, e.awaitModel(t, ns, "x", v1alpha1.ConditionAccepted, c[1]).Message, c[2])
		assert.ErrorContains(t, e.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "x"}, &corev1.Service{}), "not found", "nothing is half applied")
	}
	assert.ErrorContains(t, renderOffline(backendDoc("x", "TCP", "", "{name: a, capacity: 8Gi, podTemplate: {spec: {containers: [{name: member, resources: {requests: {memory: 1Gi}}}]}}}")),
		"spec.members[0].podTemplate: it changes the memory that covers the capacity")

	ns := e.namespace(t)
	theirs := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "x"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 1}}}}
	require.NoError(t, e.Create(t.Context(), theirs))
	e.mustApply(t, ns, withRole(""))
	assert.Contains(t, e.awaitModel(t, ns, "x", v1alpha1.ConditionAccepted, "NameTaken").Message, "Service "+ns+"/x")
	assert.Equal(t, theirs.ResourceVersion, await[corev1.Service](t, e, ns, "x").ResourceVersion)
	assert.ErrorContains(t, e.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "x-a"}, &appsv1.Deployment{}), "not found")
}

func (e env) selectorsMatchAsInKubernetes(t *testing.T) {
	ns, i := e.namespace(t), 0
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
		name, more := "selector-"+strings.Repeat("x", i), ""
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
