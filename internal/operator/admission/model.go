package admission

import (
	"fmt"
	"slices"

	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

func modelVariables(store, storeName string) []variable {
	return []variable{
		{Name: "roles", Expression: `object.spec.roles.transformList(i, r, {"spec": dyn(r), "path": dyn("spec.roles[" + string(i) + "]"),
			"type": dyn(r.?type.orValue("Both")), "asks": dyn(r.?fabric.?access.orValue("None") == "Required")})`},
		{Name: "split", Expression: `variables.roles.exists(r, r.type != "Both")`},
		{Name: "connector", Expression: `object.spec.?transfer.?connector.orValue(object.spec.engine.type == "vLLM" ? "NIXL" : "Mooncake")`},
		// A store's transport; its protocol is "" if there is none.
		{Name: "store", Expression: store},
		{Name: "storeName", Expression: storeName},
		{Name: "transfer", Expression: "object.spec.?transfer.?protocol.orValue(variables.store.protocol)"},
		{Name: "storeOnFabric", Expression: `variables.store.protocol in ["RDMA", "EFA"]`},
		// The fabric that the roles must get, its usual class and the class that was declared.
		{Name: "fabric", Expression: `variables.storeOnFabric ? variables.store.protocol : variables.transfer in ["RDMA", "EFA"] ? variables.transfer : ""`},
		{Name: "usualClass", Expression: fmt.Sprintf(`variables.fabric == "EFA" ? %q : %q`, deviceclass.NodeEFA, deviceclass.NodeRDMA)},
		{Name: "class", Expression: `(variables.storeOnFabric ? variables.store.?deviceClassName : object.spec.?transfer.?deviceClassName).orValue(variables.usualClass)`},
	}
}

// fabricRules compare the roles with the store and the transfer, when applies is true.
func fabricRules(applies string) []rule {
	when := func(condition string) string { return applies + " && " + condition }
	const notAsking = ` uses {{variables.fabric}}, but role "{{r.spec.name}}" does not ask for the fabric; set {{r.path}}.fabric.access to Required, or `
	return because(ReasonFabricMismatch,
		refuse(when(`variables.split && variables.transfer == ""`),
			"spec.transfer.protocol: Prefill and Decode roles with no store need it; set it to RDMA, EFA or TCP"),
		refuse(when(`variables.storeOnFabric && variables.transfer != variables.store.protocol && variables.transfer != "TCP"`),
			"spec.transfer.protocol: {{variables.storeName}} uses {{variables.store.protocol}}, and a Pod gets one fabric; remove it"),
		refuse(when(`variables.split && variables.connector == "Mooncake" && !(variables.store.protocol in [dyn(""), dyn(variables.transfer)])`),
			"spec.transfer.protocol: {{variables.storeName}} uses {{variables.store.protocol}}, and Mooncake has one transport in a process; "+
				"remove it, or set spec.transfer.connector to NIXL"),
		refuseEach("variables.roles", "r", when("variables.storeOnFabric && !r.asks"), "{{variables.storeName}}"+notAsking+"bind a TCP store"),
		refuseEach("variables.roles", "r", when(`variables.fabric != "" && !r.asks`), "spec.transfer"+notAsking+"spec.transfer.protocol to TCP"),
		refuseEach("variables.roles", "r", when(`variables.fabric == "" && r.asks`),
			`role "{{r.spec.name}}" asks for the fabric, but neither a store nor spec.transfer declares one; `+
				"set spec.transfer.protocol to RDMA or EFA, or {{r.path}}.fabric.access to None"),
		refuse(when(`has(object.spec.transfer) && has(object.spec.transfer.deviceClassName) &&
			(variables.transfer in ["", "TCP"] || object.spec.transfer.deviceClassName != variables.class)`),
			"spec.transfer.deviceClassName: it must be the class of a store on the fabric, and TCP needs none; remove it"),
		refuse(when(`object.spec.?transfer.?zone.hasValue() && (variables.storeOnFabric || variables.transfer != "EFA")`),
			"spec.transfer.zone: only EFA is bound to a zone, and a store on it decides which; remove it"),
		refuseEach("variables.roles", "r", when("r.spec.?fabric.?alignWith.hasValue() && variables.class != variables.usualClass"),
			"{{r.path}}.fabric.alignWith: only the node's default group is published in parts, and the fabric's class is {{variables.class}}; remove one of the two"),
	)
}

func modelPolicy() policy {
	engine := workload("r.spec", "{{r.path}}", render.Engine, "r.asks",
		"model", "model-path", "revision", "kv-cache-dtype", "host", "port", "kv-transfer-config", "kv-offloading-backend",
		"disaggregation-mode", "disaggregation-transfer-backend", "disaggregation-bootstrap-port", "disaggregation-ib-device",
		"hicache-storage-backend", "hicache-storage-backend-extra-config")
	router := workload("object.spec.?router.orValue({})", "spec.router", render.Router, "false",
		"host", "port", "kv-connector", "prefill-selector", "decode-selector", "selector", "worker-urls",
		"service-discovery-namespace", "service-discovery-port")
	return policy{
		name:     "modeldeployments",
		resource: "modeldeployments",
		variables: slices.Concat(
			modelVariables(`object.spec.?kvCache.?remote.orValue(dyn({"protocol": ""}))`, `"the remote store"`),
			workloadVariables("variables.roles.map(r, "+engine+") + ["+router+"]")),
		rules: slices.Concat([]rule{
			refuse("has(object.spec.kvCache) && has(object.spec.kvCache.backendRef) == has(object.spec.kvCache.remote)",
				"spec.kvCache: set exactly one of backendRef and remote"),
			refuse(`has(object.spec.model.volume) && size(object.spec.model.volume.filter(field, field != "subPath")) != 1`,
				"spec.model.volume: set exactly one of persistentVolumeClaim, hostPath, nfs, csi and image"),
			refuse(`object.spec.model.?volume.?subPath.orValue("").matches("^/|(^|/)[.][.](/|$)")`,
				"spec.model.volume.subPath: it must be a relative path inside the volume"),
			refuse(`variables.split && (variables.roles.exists(r, r.type == "Both") || variables.roles.all(r, r.type == variables.roles[0].type))`,
				"spec.roles: use either roles of type Both, or at least one Prefill and one Decode"),
			refuseEach("variables.roles", "r", `r.spec.name == "`+render.Router+`"`, "{{r.path}}.name: it is the router's; choose another"),
			refuse(`variables.split && object.spec.engine.type == "vLLM" && variables.connector == "Mooncake"`,
				"spec.transfer.connector: with Mooncake, vLLM's router would serve requests without transferring any block; use NIXL"),
			refuse(fmt.Sprintf(`variables.split && object.spec.?engine.?port.orValue(%d) == object.spec.?transfer.?port.orValue(object.spec.engine.type == "vLLM" ? %d : %d)`,
				render.DefaultEnginePort, render.DefaultVLLMTransferPort, render.DefaultSGLangTransferPort),
				"spec.transfer.port: it is the same as spec.engine.port; change one"),
			// The schema admits numbers that would stop the operator's decoder, and with it every other object.
			forEach("variables.roles", "r", refuseEach(list("maxSurge", "maxUnavailable"), "field",
				`!string(r.spec.?strategy.?rollingUpdate[?field].orValue(dyn("1"))).matches("^[0-9]{1,6}%?$")`,
				"{{r.path}}.strategy.rollingUpdate.{{field}}: it must be a number of Pods or a percentage")),
			refuseEach("variables.roles", "r", "r.spec.?gpus.?resourceName.hasValue() && has(r.spec.gpus.deviceClassName)",
				"{{r.path}}.gpus: set resourceName or deviceClassName, not both"),
			refuseEach("variables.roles", "r", isFabricResource(`r.spec.?gpus.?resourceName.orValue("")`), "{{r.path}}.gpus.resourceName: it is no GPU; "+claimInstead),
			refuseEach("variables.roles", "r", "r.spec.?fabric.?alignWith.hasValue() && !(r.asks && r.spec.?gpus.?deviceClassName.hasValue())",
				"{{r.path}}.fabric.alignWith: it needs fabric.access Required and GPUs from a DRA class; set {{r.path}}.gpus.deviceClassName, or remove it"),
		}, transportRules("variables.store", "spec.kvCache.remote"), workloadRules(), fabricRules("!object.spec.?kvCache.?backendRef.hasValue()")),
	}
}

// bindingPolicy holds the rules that need the backend.
func bindingPolicy() policy {
	return policy{
		name:        "bindings",
		resource:    "modeldeployments",
		withBackend: true,
		variables: append(modelVariables("params.spec.transport", `"backend \"" + params.metadata.name + "\""`),
			variable{Name: "labels", Expression: "dyn(namespaceObject).metadata.?labels.orValue({})"},
			variable{Name: "selected", Expression: `
				params.spec.allowedNamespaces.?matchLabels.orValue({}).all(key, value, variables.labels[?key] == optional.of(value)) &&
				params.spec.allowedNamespaces.?matchExpressions.orValue([]).all(e, (e.operator in ["In", "Exists"]) ==
					(e.key in variables.labels && (e.operator in ["Exists", "DoesNotExist"] || variables.labels[e.key] in e.values)))`}),
		rules: append(because(ReasonNamespaceNotAllowed,
			// Without a cluster the namespace may be unknown.
			refuse("!has(params.spec.allowedNamespaces) || namespaceObject != null && !variables.selected",
				"spec.kvCache.backendRef: {{variables.storeName}} does not allow this namespace; ask its administrator to add it to spec.allowedNamespaces"),
		), fabricRules("true")...),
	}
}
