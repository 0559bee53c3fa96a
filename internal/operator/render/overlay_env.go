package render

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// A variable is refused for what it would do in this container, and never for its name alone.

const (
	undoesSpec = "would undo what the operator sets from the spec; remove it"
	allowsTCP  = "would let Mooncake use TCP, where it reaches no peer on the fabric; remove it"
	setByClaim = "would have no effect, since the claim sets it to the granted adapters; remove it"
)

// isPinned says whether a variable, where the operator sets it, must keep that value. The others are defaults.
func isPinned(name string) bool {
	return slices.Contains([]string{
		"MC_FORCE_TCP", "MC_FORCE_HCA", "MC_MIN_RPC_PORT", "MC_MAX_RPC_PORT", "MC_STORE_USE_HUGEPAGE",
		"MC_STORE_HUGEPAGE_SIZE",
		"MOONCAKE_CONFIG_PATH", "MOONCAKE_MASTER", "MOONCAKE_PROTOCOL", "MOONCAKE_LOCAL_HOSTNAME",
		"MOONCAKE_TE_META_DATA_SERVER", "MOONCAKE_GLOBAL_SEGMENT_SIZE", "MOONCAKE_LOCAL_BUFFER_SIZE",
		"SGLANG_DISAGGREGATION_NIXL_BACKEND",
		"VLLM_HOST_IP", "VLLM_NIXL_SIDE_CHANNEL_HOST", "VLLM_NIXL_SIDE_CHANNEL_PORT", "PYTHONHASHSEED",
	}, name)
}

func variableNamed(env []corev1.EnvVar, name string) *corev1.EnvVar {
	if i := slices.IndexFunc(env, func(e corev1.EnvVar) bool { return e.Name == name }); i >= 0 {
		return &env[i]
	}
	return nil
}

// visibleValue is not ok where only the kubelet will know the value.
func visibleValue(e corev1.EnvVar) (value string, ok bool) {
	return e.Value, e.ValueFrom == nil && !strings.Contains(e.Value, "$(")
}

func hasValue(e corev1.EnvVar, values ...string) bool {
	value, visible := visibleValue(e)
	return visible && slices.Contains(values, strings.ToLower(value))
}

func (a *adjustment) operatorSets(name string) bool {
	return variableNamed(a.ours.Spec.Containers[0].Env, name) != nil
}

func (a *adjustment) checkEnv() {
	for _, e := range a.merged.Spec.Containers[0].Env {
		harm := a.harmOf(e)
		if harm == "" {
			continue
		}
		if variableNamed(a.givenMain().Env, e.Name) != nil {
			a.addf(a.mainAt()+".env", "%s %s", printable(e.Name), harm)
		} else {
			a.addf(a.at+".env", "%s %s", printable(e.Name), harm)
		}
	}
}

// harmOf says what is wrong with a variable of the program, or "".
func (a *adjustment) harmOf(e corev1.EnvVar) string {
	onFabric := a.operatorSets("MC_FORCE_HCA")
	ours := variableNamed(a.ours.Spec.Containers[0].Env, e.Name)
	switch {
	case a.operatorSets(ncclNetwork) && harmToNCCL(e) != "":
		return harmToNCCL(e)
	case ours != nil && (!isPinned(e.Name) || a.meansTheSame(e, *ours)):
		return ""
	case onFabric && e.Name == "MOONCAKE_PROTOCOL" && hasValue(e, "tcp"):
		return allowsTCP
	case ours != nil:
		return undoesSpec
	case strings.HasPrefix(e.Name, v1alpha1.DeviceEnvPrefix) && a.onFabric():
		return "is the claim's, which has one for each granted adapter; remove it"
	case !onFabric && !a.operatorSets("MC_FORCE_TCP"):
		// Mooncake does not run here.
		return ""
	}
	if harm := a.harmToMooncake(e); harm != "" || !onFabric {
		return harm
	}
	return a.harmOnFabric(e)
}

// harmToNCCL is for a replica of several Pods on the fabric. A plugin's own name for it, such as gIB, does none.
func harmToNCCL(e corev1.EnvVar) string {
	_, isVisible := visibleValue(e)
	switch {
	case e.Name == ncclNetwork && (!isVisible || hasValue(e, "", "socket")),
		e.Name == "NCCL_IB_DISABLE" && !hasValue(e, "0"):
		return "could keep NCCL off the fabric; remove it, or set the role's fabric.access to None"
	case e.Name == "NCCL_IB_HCA":
		return setByClaim
	}
	return ""
}

func (a *adjustment) meansTheSame(e, ours corev1.EnvVar) bool {
	if ours.ValueFrom != nil {
		if e.Value != "" || e.ValueFrom == nil || e.ValueFrom.FieldRef == nil || ours.ValueFrom.FieldRef == nil {
			return false
		}
		field := e.ValueFrom.FieldRef.FieldPath
		return field == ours.ValueFrom.FieldRef.FieldPath || field == "status.hostIP" && a.ours.Spec.HostNetwork
	}
	// Mooncake tests only whether these exist.
	isSwitch := slices.Contains([]string{"MC_FORCE_TCP", "MC_FORCE_HCA", "MC_STORE_USE_HUGEPAGE"}, e.Name)
	return e.ValueFrom == nil && (isSwitch || e.Value == ours.Value)
}

// harmToMooncake holds on every transport.
func (a *adjustment) harmToMooncake(e corev1.EnvVar) string {
	program := a.merged.Spec.Containers[0]
	switch e.Name {
	case "MC_USE_TENT", "MC_USE_TEV1":
		return "selects another transfer engine, which ignores the operator's choice of transport; remove it"
	case "MOONCAKE_CONFIG_PATH":
		if program.Name == Member {
			return undoesSpec
		}
	case "SGLANG_HICACHE_MOONCAKE_CONFIG_PATH":
		if program.Name == Engine && a.operatorSets("MOONCAKE_MASTER") {
			return undoesSpec
		}
	case "MC_STORE_USE_HUGEPAGE":
		for name := range program.Resources.Limits {
			if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
				return ""
			}
		}
		return "makes Mooncake need huge pages, whatever its value, and the container has none; request some, " +
			"or remove it"
	}
	return ""
}

func (a *adjustment) harmOnFabric(e corev1.EnvVar) string {
	// Members and SGLang take the adapters from MOONCAKE_DEVICE. vLLM does not read it, and discovers them.
	discovers := a.operatorSets("MOONCAKE_CONFIG_PATH")
	switch {
	case e.Name == "MC_FORCE_TCP":
		return allowsTCP
	case e.Name == "MC_MS_AUTO_DISC" && !hasValue(e, "0"):
		return allowsTCP
	case e.Name == "MC_MS_AUTO_DISC" && discovers, e.Name == "MC_MS_FILTERS" && discovers && !hasValue(e, ""):
		return "could keep Mooncake from finding the granted adapters; remove it"
	case (e.Name == "MC_TE_FILTERS" || e.Name == "MOONCAKE_DEVICE" && !discovers) && !hasValue(e, ""):
		return setByClaim
	}
	return ""
}

// settleRails lets a user turn sameRail off, or replace it with railMap. Mooncake tests only whether
// sameRail exists, so it must be unset for either.
func (a *adjustment) settleRails() {
	env := &a.merged.Spec.Containers[0].Env
	isOff := func(e *corev1.EnvVar) bool { return e != nil && hasValue(*e, "", "0", "false") }
	mapped := variableNamed(*env, railMap)
	// An overlay's entry without a value leaves the operator's value in the merged Pod.
	if mapped != nil && !isOff(mapped) || isOff(variableNamed(*env, sameRail)) ||
		isOff(variableNamed(a.givenMain().Env, sameRail)) {
		*env = slices.DeleteFunc(*env, func(e corev1.EnvVar) bool { return e.Name == sameRail })
	}
}
