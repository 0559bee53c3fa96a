package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// mistakeList gathers all that is wrong, so that a user can mend it in one go. Each mistake is one line.
type mistakeList []error

func (m *mistakeList) addf(at, format string, args ...any) {
	*m = append(*m, fmt.Errorf("%s: %s", at, fmt.Sprintf(format, args...)))
}

// adjustment is a Pod before and after what a user gave for it.
type adjustment struct {
	mistakeList

	// at is the path of the Workload in its object.
	at string
	// ours is the operator's own Pod, asked has the Workload's args and env too, and merged its overlay too.
	ours, asked, merged corev1.PodTemplateSpec
	// overlay is empty if there is none, or if it cannot be read.
	overlay corev1.PodTemplateSpec
}

func (a *adjustment) podAt() string { return a.at + ".podTemplate.spec" }

func (a *adjustment) mainAt() string {
	return containerAt(a.at, "containers", a.ours.Spec.Containers[0].Name)
}

func containerAt(at, list, name string) string {
	return fmt.Sprintf("%s.podTemplate.spec.%s[name=%s]", at, list, printable(name))
}

// onFabric says whether the Pod was granted the fabric, and not only GPUs, by its claim.
func (a *adjustment) onFabric() bool { return indexOf(a.ours.Spec.InitContainers, ProbeContainer) >= 0 }

// finish adds what the user gave at path, and checks the result. The error has a line for each mistake, and
// comes with the Pod as it was before the overlay.
func (p *pod) finish(w v1alpha1.Workload, path string) (corev1.PodTemplateSpec, error) {
	a := &adjustment{at: path, ours: *p.DeepCopy()}
	p.main().Args = append(p.main().Args, a.checkArgs(w.Args)...)
	for _, variable := range w.Env {
		p.putEnv(variable)
	}
	a.asked = p.PodTemplateSpec
	a.merged = *p.DeepCopy()
	if a.merge(w) {
		a.checkOverlay()
		a.keepTolerations()
		a.checkKept(w)
		a.checkNothingLost()
	}
	a.checkEnv()
	if zone, given := a.merged.Spec.NodeSelector[corev1.LabelTopologyZone]; given && p.zone != "" && zone != p.zone {
		a.addf(path, "its nodeSelector names the zone %.63q, but EFA holds the Pods in %q; remove that label", zone,
			p.zone)
	}
	if len(a.mistakeList) > 0 {
		return a.asked, errors.Join(a.mistakeList...)
	}
	a.settleRails()

	// Afterwards, since a patch replaces a list of affinity terms whole.
	spec := &a.merged.Spec
	matchProbeToProgram(spec)
	if p.zone != "" {
		spec.NodeSelector = union(spec.NodeSelector, map[string]string{corev1.LabelTopologyZone: p.zone})
	}
	if p.together != nil {
		requirePeers(spec, *p.together)
	}
	return a.merged, nil
}

func requirePeers(spec *corev1.PodSpec, peers corev1.PodAffinityTerm) {
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.PodAffinity == nil {
		spec.Affinity.PodAffinity = &corev1.PodAffinity{}
	}
	required := &spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*required = append(*required, peers)
}

// merge applies the overlay, and reports whether there was one that could be applied.
func (a *adjustment) merge(w v1alpha1.Workload) bool {
	overlay, mistakes := readOverlay(w)
	for _, mistake := range mistakes {
		a.addf(a.at+".podTemplate", "%v", mistake)
	}
	if overlay == nil {
		return false
	}
	var merged corev1.PodTemplateSpec
	data, err := json.Marshal(a.asked)
	if err == nil {
		data, err = strategicpatch.StrategicMergePatch(data, w.PodTemplate.Raw, merged)
	}
	if err == nil {
		err = strictjson.UnmarshalCaseSensitivePreserveInts(data, &merged)
	}
	if err != nil {
		// The error names one such entry at random, and a condition that changes is written again and again.
		a.addf(a.at+".podTemplate",
			"it cannot be merged; give each container, variable, volume, claim and pull secret "+
				"its name, each mount its mountPath, and each port its containerPort")
		return false
	}

	name, containers := a.ours.Spec.Containers[0].Name, merged.Spec.Containers
	i := indexOf(containers, name)
	if i < 0 {
		a.addf(a.podAt()+".containers", "null would remove the container %s; leave it out", name)
		return false
	}
	// A patch puts its own containers first, and kubectl takes the first by default.
	merged.Spec.Containers = slices.Concat(containers[i:i+1], containers[:i], containers[i+1:])
	a.overlay, a.merged = *overlay, merged
	return true
}

// keepTolerations adds an overlay's tolerations to those of a member set, which a patch would replace.
func (a *adjustment) keepTolerations() {
	if len(a.overlay.Spec.Tolerations) == 0 {
		return
	}
	for _, toleration := range a.ours.Spec.Tolerations {
		if !containsAll(a.merged.Spec.Tolerations, []corev1.Toleration{toleration}) {
			a.merged.Spec.Tolerations = append(a.merged.Spec.Tolerations, toleration)
		}
	}
}

func indexOf(containers []corev1.Container, name string) int {
	return slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
}

// printable keeps a user's text short and on one line.
func printable(text string) string {
	quoted := fmt.Sprintf("%.100q", text)
	return quoted[1 : len(quoted)-1]
}
