package render

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// A store's keys are hashes of tokens. They do not say which weights made a block, nor how it is laid out, and an
// engine that reads another's block answers wrongly with no error. So keys get a prefix: a hash of the final Pod,
// less only what is known not to touch a block.

// prefixPlaceholder stands in the engine's arguments until the Pod is final.
const prefixPlaceholder = "CACHE-PREFIX"

var (
	harmlessFlags = []string{
		// Ours. What matters of them is in blockIdentity.Connector.
		"host", "port", "served-model-name", "shutdown-timeout", "kv-transfer-config",
		"disaggregation-mode", "disaggregation-transfer-backend", "disaggregation-bootstrap-port",
		"enable-hierarchical-cache", "hicache-storage-backend", "hicache-storage-backend-extra-config",
		// How many blocks there is room for, and when they move.
		"gpu-memory-utilization", "max-num-seqs", "mem-fraction-static", "max-running-requests",
		"hicache-size", "hicache-ratio", "hicache-write-policy", "hicache-storage-prefetch-policy",
		// The server around the model.
		"api-key", "enable-metrics", "log-level", "log-requests", "uvicorn-log-level", "enable-log-requests",
		"disable-log-stats", "enable-auto-tool-choice", "tool-call-parser", "reasoning-parser",
	}
	// A name that ends in _ stands for all that start with it.
	harmlessVariables = []string{
		"MC_", "MOONCAKE_", "UCX_", "NCCL_", "FI_", "VLLM_NIXL_SIDE_CHANNEL_", "SGLANG_DISAGGREGATION_", "VLLM_HOST_IP",
		"OTEL_", "VLLM_LOGGING_LEVEL", "VLLM_API_KEY", "HF_TOKEN",
	}
)

// blockIdentity is all that two engines must have in common to share blocks.
type blockIdentity struct {
	Engine v1alpha1.EngineType
	// vLLM transposes its blocks for NIXL.
	Connector v1alpha1.Connector
	GPUs      *v1alpha1.GPUs
	Revision  string
	SharedKey string
	// Namespace gives the names of volumes and Secrets their meaning.
	Namespace, Model string
	Pod              corev1.PodTemplateSpec
}

// setCachePrefix replaces the placeholder, which a role that never opens the store does not have.
func (m model) setCachePrefix(template *corev1.PodTemplateSpec, role v1alpha1.Role) {
	args := template.Spec.Containers[0].Args
	i := prefixArgument(args[:len(args)-len(role.Args)])
	if i < 0 {
		return
	}
	prefix := fmt.Sprintf("b%.16x", sha256.Sum256([]byte(encode(m.identity(template, role)))))
	args[i] = strings.Replace(args[i], prefixPlaceholder, prefix, 1)
	template.Labels = union(template.Labels, map[string]string{v1alpha1.LabelCachePrefix: prefix})
}

// prefixArgument returns the index of the argument that holds an engine's prefix, or -1.
func prefixArgument(args []string) int {
	for i := 1; i < len(args); i++ {
		flag := flagName(args[i-1])
		if flag == "hicache-storage-backend-extra-config" ||
			flag == "kv-transfer-config" && strings.Contains(args[i], `"cache_prefix"`) {
			return i
		}
	}
	return -1
}

var prefixByName = regexp.MustCompile(`"(cache_prefix|extra_backend_tag)":"m[0-9a-f]{16}"`)

// SharesByName tells whether an engine's prefix comes from its model's name, and not from its Pod.
func SharesByName(pod corev1.PodSpec) bool {
	i := indexOf(pod.Containers, Engine)
	return i >= 0 && slices.ContainsFunc(pod.Containers[i].Args, prefixByName.MatchString)
}

func (m model) identity(template *corev1.PodTemplateSpec, role v1alpha1.Role) blockIdentity {
	id := blockIdentity{
		Engine: m.Engine.Type, Connector: m.Transfer.Connector, GPUs: role.GPUs, Revision: m.Model.Revision,
		SharedKey: m.cache.SharedKey, Pod: withoutHarmless(template),
	}
	engine := id.Pod.Spec.Containers[0]
	if id.SharedKey == "" || hasHiddenSettings(engine) {
		id.Namespace, id.Model = m.namespace, m.Model.Name
		return id
	}
	// The key vouches for the weights and for where the Pod runs. The layout is in the program and its settings.
	id.Pod = corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Image: engine.Image, Command: engine.Command, Args: engine.Args, Env: engine.Env, Resources: engine.Resources,
	}}}}
	return id
}

// hasHiddenSettings tells whether the layout may be set in a file, a ConfigMap or a Secret.
func hasHiddenSettings(engine corev1.Container) bool {
	return len(engine.EnvFrom) > 0 || hasFlag(engine.Args, "config") ||
		slices.ContainsFunc(engine.Env, func(e corev1.EnvVar) bool { return e.ValueFrom != nil })
}

func withoutHarmless(template *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	t := template.DeepCopy()
	s := &t.Spec
	s.InitContainers = slices.DeleteFunc(s.InitContainers, func(c corev1.Container) bool {
		return c.Name == ProbeContainer
	})
	s.ResourceClaims = slices.DeleteFunc(s.ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return c.Name == ClaimName
	})
	s.Volumes = slices.DeleteFunc(s.Volumes, func(v corev1.Volume) bool { return v.Name == storeConfigVolume })
	s.ImagePullSecrets, s.TerminationGracePeriodSeconds, s.PriorityClassName = nil, nil, ""
	s.HostNetwork, s.DNSPolicy = false, ""
	// A choice of nodes can be a choice of GPUs, and so of the attention backend. The rest of placement is not.
	s.Tolerations, s.TopologySpreadConstraints = nil, nil
	delete(s.NodeSelector, corev1.LabelTopologyZone)
	if s.Affinity != nil && s.Affinity.NodeAffinity != nil {
		s.Affinity = &corev1.Affinity{NodeAffinity: s.Affinity.NodeAffinity}
	} else {
		s.Affinity = nil
	}

	c := &s.Containers[0]
	c.Args = withoutFlags(c.Args, harmlessFlags)
	c.Env = withoutHarmlessVariables(c.Env)
	c.Ports, c.StartupProbe, c.ReadinessProbe, c.LivenessProbe = nil, nil, nil, nil
	c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
		return m.Name == storeConfigVolume
	})
	c.Resources.Claims = slices.DeleteFunc(c.Resources.Claims, func(r corev1.ResourceClaim) bool {
		return r.Name == ClaimName
	})
	// A device is always among the limits, and its name has a domain.
	c.Resources.Requests = nil
	maps.DeleteFunc(c.Resources.Limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return !strings.Contains(string(name), "/")
	})

	// Others may make a webhook change the Pod, and the Pod can read any of them, as to choose its weights.
	isHarmless := func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return slices.Contains([]string{v1alpha1.DriverName, "app.kubernetes.io", "prometheus.io", "sglang.ai"}, domain)
	}
	if !strings.Contains(encode(s), `"fieldPath":"metadata.`) {
		maps.DeleteFunc(t.Labels, isHarmless)
		maps.DeleteFunc(t.Annotations, isHarmless)
	}
	return *t
}

func withoutHarmlessVariables(env []corev1.EnvVar) []corev1.EnvVar {
	kept := slices.DeleteFunc(slices.Clone(env), func(e corev1.EnvVar) bool {
		return slices.ContainsFunc(harmlessVariables, func(name string) bool {
			return e.Name == name || strings.HasSuffix(name, "_") && strings.HasPrefix(e.Name, name)
		})
	})
	// One that is kept may take its value from one that is not.
	if slices.ContainsFunc(kept, func(e corev1.EnvVar) bool { return strings.Contains(e.Value, "$(") }) {
		return env
	}
	return kept
}
