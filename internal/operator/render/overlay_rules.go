package render

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	// The device tree, sysfs, vLLM's store config, and whatever holds them; but not /dev/shm or /dev/hugepages.
	deviceTree = regexp.MustCompile(`^(/+|/*dev/*|/*dev/+(infiniband|char)(/.*)?|/*sys/*|/*sys/+(class|devices)(/.*)?` +
		`|/*etc/+mooncake(/.*)?|(.*/)?[.][.]?(/.*)?)$`)
	locksMemory = regexp.MustCompile(`(?i)^(CAP_)?(IPC_LOCK|ALL)$`)
)

// checkOverlay refuses what an overlay may not add: other ways to the fabric, and the operator's own names.
func (a *adjustment) checkOverlay() {
	spec := a.overlay.Spec
	if spec.NodeName != "" {
		a.addf(a.podAt()+".nodeName", "it would pass the scheduler by; use a node selector")
	}
	if slices.ContainsFunc(spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.Name == ClaimName }) {
		a.addf(a.podAt()+".resourceClaims", "the claim %s is the operator's; use another name", ClaimName)
	}
	for _, volume := range spec.Volumes {
		if volume.HostPath != nil {
			a.checkPath(a.podAt()+".volumes", volume.HostPath.Path)
		}
	}
	for _, c := range spec.Containers {
		a.checkContainer(containerAt(a.at, "containers", c.Name), c, c.Name == a.ours.Spec.Containers[0].Name)
	}
	for _, c := range spec.InitContainers {
		a.checkContainer(containerAt(a.at, "initContainers", c.Name), c, false)
	}
}

func (a *adjustment) checkPath(at, path string) {
	if deviceTree.MatchString(path) {
		a.addf(at, "%.100q could cover the granted devices or the store's config; remove it", path)
	}
}

func (a *adjustment) checkContainer(at string, c corev1.Container, isMain bool) {
	switch {
	case c.Name == ProbeContainer:
		a.addf(at, "the probe is the operator's; remove it")
	case !isMain && c.Image == "":
		a.addf(at, "it has no image; the program's own container is named %s", a.ours.Spec.Containers[0].Name)
	}
	if isMain && a.onFabric() && slices.ContainsFunc(c.EnvFrom, mayNameTransportVariables) {
		a.addf(at+".envFrom",
			"it could turn on a fallback to TCP unseen; give it a prefix of your own, or name each variable in %s.env",
			a.at)
	}
	if isPrivileged(c.SecurityContext) {
		a.addf(at+".securityContext", "remove privileged and IPC_LOCK; the fabric comes from a claim, memlock included")
	}
	if hasFabricResource(c.Resources.Limits) || hasFabricResource(c.Resources.Requests) {
		a.addf(at+".resources", "remove the RDMA or EFA resource; the fabric comes from a claim")
	}
	for _, mount := range c.VolumeMounts {
		a.checkPath(at+".volumeMounts", mount.MountPath)
	}
}

func mayNameTransportVariables(source corev1.EnvFromSource) bool {
	return slices.ContainsFunc([]string{"MC_", "MOONCAKE_", "SGLANG_HICACHE_", "UCX_", "FI_"},
		func(family string) bool {
			return strings.HasPrefix(family, source.Prefix) || strings.HasPrefix(source.Prefix, family)
		})
}

func isPrivileged(security *corev1.SecurityContext) bool {
	if security == nil {
		return false
	}
	if security.Privileged != nil && *security.Privileged {
		return true
	}
	return security.Capabilities != nil &&
		slices.ContainsFunc(security.Capabilities.Add, func(name corev1.Capability) bool {
			return locksMemory.MatchString(string(name))
		})
}

func hasFabricResource(resources corev1.ResourceList) bool {
	for name, amount := range resources {
		if (strings.HasPrefix(string(name), "rdma/") || name == "vpc.amazonaws.com/efa") && !amount.IsZero() {
			return true
		}
	}
	return false
}
