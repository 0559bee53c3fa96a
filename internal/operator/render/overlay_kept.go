package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// checkKept lists what an overlay must leave as it is. All else that the operator sets is a default.
func (a *adjustment) checkKept(w v1alpha1.Workload) {
	was, is := a.asked.Spec, a.merged.Spec
	wasMain, isMain := was.Containers[0], is.Containers[0]
	metadata := a.at + ".podTemplate.metadata"
	pod := a.podAt()
	main := a.mainAt()
	for _, check := range []struct {
		at, what string
		kept     bool
	}{
		{metadata + ".labels", "the operator's labels", hasEntries(a.merged.Labels, a.asked.Labels)},
		{
			metadata + ".annotations", "the operator's annotations",
			hasEntries(a.merged.Annotations, a.asked.Annotations),
		},
		{pod + ".nodeSelector", "the member set's nodeSelector", hasEntries(is.NodeSelector, was.NodeSelector)},
		{pod + ".tolerations", "the member set's tolerations", containsAll(is.Tolerations, was.Tolerations)},
		{pod + ".resourceClaims", "the claim " + ClaimName, containsAll(is.ResourceClaims, was.ResourceClaims)},
		{pod + ".initContainers", "the probe", containsAll(is.InitContainers, was.InitContainers)},
		{
			pod + ".dnsPolicy", "the policy by which the leader's name resolves",
			was.DNSPolicy == "" || is.DNSPolicy != "",
		},
		{pod + ".volumes", "a volume that the program mounts", a.keepsVolumes()},
		{pod, "the weights of spec.model.volume", a.keepsMountOf(weightsPath) || a.namesOtherWeights()},
		{pod, "the store's config", a.keepsStoreConfig()},
		{main + ".image", "the image", isMain.Image != "" || wasMain.Image == ""},
		{main + ".ports", "the ports of the Service and the probes", keepsPorts(isMain.Ports, wasMain.Ports)},
		{main + ".env", "the variables of the operator or of " + a.at + ".env", a.keepsEnv(w.Env)},
		{main + ".resources", "the GPUs that the role asks for", keepsGPUs(isMain.Resources, wasMain.Resources)},
		{main + ".resources", "the memory that covers the capacity",
			wasMain.Name != Member || keepsMemory(isMain.Resources, wasMain.Resources)},
	} {
		if !check.kept {
			a.addf(check.at, "it drops or changes %s; remove that part", check.what)
		}
	}

	if is.HostNetwork != was.HostNetwork {
		a.addf(pod+".hostNetwork", "an overlay may not change it; use the spec's own hostNetwork")
	}
	if a.replacesCommandLine() {
		a.addf(main, "an overlay may not replace the command line; use %s.args", a.at)
	}
	if !containsAll(isMain.Resources.Claims, wasMain.Resources.Claims) {
		a.addf(main+".resources.claims", "the list replaces the operator's; add the claim %s to it", ClaimName)
	}
	for _, probe := range []*corev1.Probe{isMain.StartupProbe, isMain.ReadinessProbe, isMain.LivenessProbe} {
		// The API server takes such a probe, which then never succeeds.
		name := probedPort(probe)
		if name != "" && !slices.ContainsFunc(isMain.Ports, func(p corev1.ContainerPort) bool {
			return p.Name == name
		}) {
			a.addf(main, "a probe names the port %.63q, which the container does not have; use one of its ports", name)
		}
	}
}

// givenMain is what the overlay says of the program's container.
func (a *adjustment) givenMain() corev1.Container {
	return containerNamed(a.overlay.Spec.Containers, a.ours.Spec.Containers[0].Name)
}

func containerNamed(containers []corev1.Container, name string) corev1.Container {
	if i := indexOf(containers, name); i >= 0 {
		return containers[i]
	}
	return corev1.Container{}
}

func (a *adjustment) replacesCommandLine() bool {
	was := a.asked.Spec.Containers[0]
	is := a.merged.Spec.Containers[0]
	given := a.givenMain()
	return len(given.Command)+len(given.Args) > 0 || !slices.Equal(was.Command, is.Command) ||
		!slices.Equal(was.Args, is.Args)
}

// keepsEnv leaves the values of the operator's variables to checkEnv.
func (a *adjustment) keepsEnv(asked []corev1.EnvVar) bool {
	env := a.merged.Spec.Containers[0].Env
	return containsAll(env, asked) && !slices.ContainsFunc(a.ours.Spec.Containers[0].Env, func(e corev1.EnvVar) bool {
		return variableNamed(env, e.Name) == nil
	})
}

// keepsVolumes lets an overlay replace a volume's source, but not remove it: Kubernetes would make it an emptyDir.
func (a *adjustment) keepsVolumes() bool {
	return !slices.ContainsFunc(a.merged.Spec.Containers[0].VolumeMounts, func(m corev1.VolumeMount) bool {
		none := corev1.VolumeSource{}
		return sourceOf(a.ours.Spec, m.Name) != none && sourceOf(a.merged.Spec, m.Name) == none
	})
}

func sourceOf(spec corev1.PodSpec, volume string) corev1.VolumeSource {
	if i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume }); i >= 0 {
		return spec.Volumes[i].VolumeSource
	}
	return corev1.VolumeSource{}
}

// namesOtherWeights says whether an overlay puts weights of its own in the place of the model's. That is no
// silent loss, and the cache's prefix follows it.
func (a *adjustment) namesOtherWeights() bool {
	was, _ := mountAt(a.ours.Spec.Containers[0], weightsPath)
	is, mounted := mountAt(a.merged.Spec.Containers[0], weightsPath)
	source := sourceOf(a.merged.Spec, is.Name)
	ours := sourceOf(a.ours.Spec, was.Name)
	switch {
	case !mounted:
		return false
	case source.EmptyDir != nil:
		// An init container must fill it.
		return slices.ContainsFunc(a.overlay.Spec.InitContainers, func(c corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == is.Name })
		})
	case len(lacking(source, ours)) == 0:
		// Another folder of the same volume.
		return is.SubPath != "" || is.SubPathExpr != ""
	}
	return len(lacking(ours, sourceOf(a.overlay.Spec, is.Name))) > 0
}

func mountAt(c corev1.Container, path string) (corev1.VolumeMount, bool) {
	if i := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == path }); i >= 0 {
		return c.VolumeMounts[i], true
	}
	return corev1.VolumeMount{}, false
}

// keepsMountOf says whether the program finds the same files at path. An overlay may add options, such as readOnly.
func (a *adjustment) keepsMountOf(path string) bool {
	was, wanted := mountAt(a.ours.Spec.Containers[0], path)
	is, _ := mountAt(a.merged.Spec.Containers[0], path)
	return !wanted || is.Name == was.Name && is.SubPath == was.SubPath && is.SubPathExpr == "" &&
		len(lacking(sourceOf(a.merged.Spec, was.Name), sourceOf(a.ours.Spec, was.Name))) == 0
}

func (a *adjustment) keepsStoreConfig() bool {
	for _, mount := range a.ours.Spec.Containers[0].VolumeMounts {
		if mount.Name == storeConfigVolume {
			return a.keepsMountOf(mount.MountPath)
		}
	}
	return true
}

// keepsPorts lets an overlay add a hostPort.
func keepsPorts(is, was []corev1.ContainerPort) bool {
	return len(lacking(corev1.Container{Ports: is}, corev1.Container{Ports: was})) == 0
}

// keepsGPUs looks at the extended resources. Kubernetes takes a missing request from the limit.
func keepsGPUs(is, was corev1.ResourceRequirements) bool {
	for name, count := range was.Limits {
		request, requested := is.Requests[name]
		if strings.Contains(string(name), "/") &&
			(!count.Equal(is.Limits[name]) || requested && !count.Equal(request)) {
			return false
		}
	}
	return true
}

// keepsMemory lets an overlay give a member more memory or huge pages than its capacity needs, but not less.
func keepsMemory(is, was corev1.ResourceRequirements) bool {
	for name, needed := range was.Requests {
		request, requested := is.Requests[name]
		limit, limited := is.Limits[name]
		if !requested {
			request = limit
		}
		_, needsLimit := was.Limits[name]
		if name != corev1.ResourceCPU && (needed.Cmp(request) > 0 || (limited || needsLimit) && needed.Cmp(limit) > 0) {
			return false
		}
	}
	return true
}

func probedPort(probe *corev1.Probe) string {
	var port intstr.IntOrString
	switch {
	case probe == nil:
	case probe.HTTPGet != nil:
		port = probe.HTTPGet.Port
	case probe.TCPSocket != nil:
		port = probe.TCPSocket.Port
	}
	return port.StrVal
}

// checkNothingLost finds what the merge dropped of the overlay itself. It folds the entries of a list that have
// the same key into one, such as a TCP and a UDP port of one number.
func (a *adjustment) checkNothingLost() {
	for _, path := range lacking(a.merged, a.overlay) {
		a.addf(a.at+".podTemplate"+path, "the merge would lose it to another entry with the same name or key; keep one")
	}
}

// lacking returns the paths of the values that are set in part, and are not so in whole.
func lacking[T any](whole, part T) []string {
	// API types always convert.
	wholeTree, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&whole)
	partTree, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&part)
	return lackingPaths(wholeTree, partTree)
}

func lackingPaths(whole, part any) (paths []string) {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(part)) {
			for _, path := range lackingPaths(fields[name], part[name]) {
				paths = append(paths, "."+printable(name)+path)
			}
		}
	case []any:
		for i, item := range part {
			for _, path := range lackingInList(whole, item) {
				paths = append(paths, fmt.Sprintf("[%d]%s", i, path))
			}
		}
	default:
		if !holds(whole, part) {
			return []string{""}
		}
	}
	return paths
}

// lackingInList looks into the entry of the same name, if no entry holds all of item.
func lackingInList(list, item any) []string {
	if holds(list, []any{item}) {
		return nil
	}
	entries, _ := list.([]any)
	fields, _ := item.(map[string]any)
	for _, entry := range entries {
		if name, _ := fields["name"].(string); name != "" && holds(entry, map[string]any{"name": name}) {
			return lackingPaths(entry, item)
		}
	}
	return []string{""}
}

// holds says whether whole has all that is set in part. The order in a list does not count.
func holds(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for name, value := range part {
			if !holds(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		entries, _ := whole.([]any)
		return !slices.ContainsFunc(part, func(item any) bool {
			return !slices.ContainsFunc(entries, func(entry any) bool { return holds(entry, item) })
		})
	}
	// A field that is required reads as its zero where an overlay leaves it out, and so does a quantity that is null.
	return whole == part || part == nil || part == "" || part == int64(0) || part == "0" && whole == nil
}

func hasEntries(all, wanted map[string]string) bool {
	for key, value := range wanted {
		if found, ok := all[key]; !ok || found != value {
			return false
		}
	}
	return true
}

func containsAll[T any](list, wanted []T) bool {
	return !slices.ContainsFunc(wanted, func(w T) bool {
		return !slices.ContainsFunc(list, func(item T) bool { return equality.Semantic.DeepEqual(item, w) })
	})
}
