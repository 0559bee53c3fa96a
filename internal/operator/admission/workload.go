package admission

import (
	"fmt"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// reservedVariables are set by the operator or by the claim, or would bring back a fallback.
func reservedVariables() string {
	return list(
		"MC_FORCE_TCP", "MC_FORCE_HCA", "MC_MS_AUTO_DISC", "MC_MS_FILTERS", "MC_TE_FILTERS", "MC_USE_TENT", "MC_USE_TEV1",
		"MC_MIN_RPC_PORT", "MC_MAX_RPC_PORT", "MC_STORE_USE_HUGEPAGE", "MC_STORE_HUGEPAGE_SIZE",
		"MOONCAKE_CONFIG_PATH", "MOONCAKE_MASTER", "MOONCAKE_PROTOCOL", "MOONCAKE_DEVICE", "MOONCAKE_LOCAL_HOSTNAME",
		"MOONCAKE_TE_META_DATA_SERVER", "MOONCAKE_GLOBAL_SEGMENT_SIZE", "MOONCAKE_LOCAL_BUFFER_SIZE",
		"SGLANG_HICACHE_MOONCAKE_CONFIG_PATH", "SGLANG_DISAGGREGATION_NIXL_BACKEND",
		"VLLM_HOST_IP", "VLLM_NIXL_SIDE_CHANNEL_HOST", "VLLM_NIXL_SIDE_CHANNEL_PORT", "PYTHONHASHSEED",
		"UCX_NET_DEVICES", "UCX_TLS", "FI_PROVIDER", "FI_EFA_IFACE")
}

// workload describes a Workload to workloadRules. All but container and flags are CEL.
func workload(value, path, container, onFabric string, flags ...string) string {
	return fmt.Sprintf(`{"value": dyn(%s), "path": dyn(%s), "container": dyn(%q), "fabric": dyn(%s), "flags": dyn(%s)}`,
		value, text(path), container, onFabric, list(flags...))
}

// orEmpty reads an optional list or map of an overlay, which has no schema and may hold null anywhere.
func orEmpty(optional, empty string) string {
	return fmt.Sprintf("(dyn(%s.orValue(null)) == null ? dyn(%s) : dyn(%[1]s.value()))", optional, empty)
}

// workloadVariables give each workload its overlay's Pod spec and containers.
func workloadVariables(workloads string) []variable {
	containers := func(field, main string) string {
		return orEmpty("w.pod.?"+field, "[]") + `.map(c, {"spec": dyn(c), "main": dyn(` + main + `),
			"path": dyn(w.podPath + ".` + field + `[name=" + c.?name.orValue("") + "]")})`
	}
	return []variable{
		{Name: "given", Expression: workloads},
		{Name: "overlays", Expression: `variables.given.map(w, {"own": dyn(w), "podPath": dyn(w.path + ".podTemplate.spec"),
			"pod": ` + orEmpty("w.value.?podTemplate.?spec", "{}") + `})`},
		{Name: "workloads", Expression: `variables.overlays.map(w, {"own": w.own, "podPath": w.podPath, "pod": w.pod, "containers": dyn(` +
			containers("containers", `c.?name.orValue("") == w.own.container`) + " + " + containers("initContainers", "false") + `)})`},
	}
}

// The device tree, sysfs, vLLM's store config, and whatever holds them; but not /dev/shm or /dev/hugepages.
const deviceTree = `"^(/+|/*dev/*|/*dev/+(infiniband|char)(/.*)?|/*sys/*|/*sys/+(class|devices)(/.*)?|/*etc/+mooncake(/.*)?|(.*/)?[.][.]?(/.*)?)$"`

const claimInstead = "the fabric comes from a claim"

func reservedEnv(list, path string) rule {
	return refuseEach(list, "e", "e.name in "+reservedVariables()+` || e.name.startsWith("`+v1alpha1.DeviceEnvPrefix+`")`,
		path+".env: {{e.name}} would undo the operator's transport settings; remove it")
}

func coversDevices(paths, path string) rule {
	return refuseEach(paths, "p", "p.matches("+deviceTree+")", path+": {{strings.quote(p)}} could cover the granted devices or the store's config; remove it")
}

func isFabricResource(name string) string {
	return fmt.Sprintf(`(%s.startsWith("rdma/") || %[1]s == "vpc.amazonaws.com/efa")`, name)
}

func workloadRules() []rule {
	rules := []rule{
		reservedEnv("w.own.value.?env.orValue([])", "{{w.own.path}}"),
		// The schema admits quantities that would stop the operator's decoder, and with it every other object.
		refuseEach("w.own.value.?env.orValue([])", "e", `!string(e.?valueFrom.?resourceFieldRef.?divisor.orValue(dyn("1"))).matches("^[01]([mkMGTPE]|[KMGTPE]i)?$")`,
			"{{w.own.path}}.env: the divisor of {{e.name}} must be 1 with a unit, such as 1Mi"),
		// These programs variously take -flag, --flag=value, --flag.key, underscores, and any start of a long flag.
		forEach(`w.own.value.?args.orValue([]).map(a, a.startsWith("-"), size(a) > 64 ? a.substring(0, 64) : a)`, "a", refuseEach(`[a.replace("_", "-").find("[A-Za-z][-A-Za-z0-9]*")]`, "name",
			`name != "" && w.own.flags.exists(own, own == name || a.startsWith("--") && own.startsWith(name) || size(own) == 1 && a.startsWith("-" + own))`,
			"{{w.own.path}}.args: the flag {{name}} would undo what the operator sets from the spec; remove it")),
		refuseEach(list("hostNetwork", "nodeName"), "field", "field in w.pod",
			"{{w.podPath}}.{{field}}: an overlay may not set it; use the spec's own hostNetwork, and a node selector"),
		refuseEach(orEmpty("w.pod.?resourceClaims", "[]"), "c", fmt.Sprintf(`c.?name.orValue("") == %q`, render.ClaimName),
			"{{w.podPath}}.resourceClaims: the claim "+render.ClaimName+" is the operator's; use another name"),
		refuseEach(list("containers", "initContainers", "resourceClaims", "volumes"), "field", "field in w.pod && w.pod[field] == null",
			"{{w.podPath}}.{{field}}: null would remove the operator's own; leave it out"),
		coversDevices(orEmpty("w.pod.?volumes", "[]")+`.map(v, v.?hostPath.?path.orValue(""))`, "{{w.podPath}}.volumes"),
	}
	for _, r := range containerRules() {
		rules = append(rules, forEach("w.containers", "c", r))
	}
	for i, r := range rules {
		rules[i] = forEach("variables.workloads", "w", r)
	}
	return rules
}

func containerRules() []rule {
	return []rule{
		refuse(fmt.Sprintf(`c.spec.?name.orValue("") == %q`, render.ProbeContainer), "{{c.path}}: the probe is the operator's; remove it"),
		refuse("!c.main && !has(c.spec.image)", "{{c.path}}: it has no image; the program's own container is named {{w.own.container}}"),
		refuse(`c.main && ("command" in c.spec || "args" in c.spec)`, "{{c.path}}: an overlay may not replace the command line; use {{w.own.path}}.args"),
		reservedEnv(orEmpty("c.spec.?env", "[]")+".filter(e, c.main)", "{{c.path}}"),
		refuse(fmt.Sprintf(`c.main && w.own.fabric && c.spec.?resources.?claims.hasValue() && !%s.exists(r, r == {"name": %q})`, orEmpty("c.spec.?resources.?claims", "[]"), render.ClaimName),
			"{{c.path}}.resources.claims: the list replaces the operator's; add the claim "+render.ClaimName+" to it"),
		refuse("c.main && w.own.fabric && has(c.spec.envFrom)",
			"{{c.path}}.envFrom: it could turn on a fallback to TCP unseen; name each variable in {{w.own.path}}.env, with valueFrom"),
		refuse("dyn(c.spec.?securityContext.?privileged.orValue(false)) == true || "+
			orEmpty("c.spec.?securityContext.?capabilities.?add", "[]")+`.exists(name, name.matches("(?i)^(CAP_)?(IPC_LOCK|ALL)$"))`,
			"{{c.path}}.securityContext: remove privileged and IPC_LOCK; "+claimInstead+", memlock included"),
		refuse(`["limits", "requests"].exists(kind, `+orEmpty("c.spec.?resources[?kind]", "{}")+`.exists(name, `+isFabricResource("name")+"))",
			"{{c.path}}.resources: remove the RDMA or EFA resource; "+claimInstead),
		coversDevices(orEmpty("c.spec.?volumeMounts", "[]")+`.map(m, m.?mountPath.orValue(""))`, "{{c.path}}.volumeMounts"),
	}
}
