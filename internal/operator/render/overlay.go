package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/strictyaml"
)

// finish adds what the user gave at path. Admission knows the usual ways to undo our settings;
// comparing the result catches the rest, such as a null.
func (p *pod) finish(w v1alpha1.Workload, path string) (corev1.PodTemplateSpec, error) {
	p.addArgs(w.Args...)
	for _, variable := range w.Env {
		if p.putEnv(variable); variable.Name == railMap {
			p.unsetEnv(sameRail)
		}
	}
	template := p.PodTemplateSpec
	if w.PodTemplate != nil && len(w.PodTemplate.Raw) > 0 {
		var err error
		if template, err = overlay(template, w.PodTemplate.Raw); err != nil {
			return template, fmt.Errorf("%s.podTemplate: %w", path, err)
		}
		if undone := firstUndone(p.PodTemplateSpec, template); undone != "" {
			return template, fmt.Errorf("%s.podTemplate: it changes %s, which the operator sets; remove that part", path, undone)
		}
	}

	// Afterwards, since a patch replaces a list of affinity terms whole.
	spec := &template.Spec
	matchProbeToProgram(spec)
	if p.zone != "" {
		spec.NodeSelector = union(spec.NodeSelector, map[string]string{corev1.LabelTopologyZone: p.zone})
	}
	if p.together != nil {
		if spec.Affinity == nil {
			spec.Affinity = &corev1.Affinity{}
		}
		if spec.Affinity.PodAffinity == nil {
			spec.Affinity.PodAffinity = &corev1.PodAffinity{}
		}
		required := &spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*required = append(*required, *p.together)
	}
	return template, nil
}

func overlay(base corev1.PodTemplateSpec, patch []byte) (merged corev1.PodTemplateSpec, err error) {
	// This names the field that is wrong, and also refuses patch directives, such as $patch: replace.
	if _, err := strictyaml.Unmarshal(patch, new(corev1.PodTemplateSpec)); err != nil {
		return merged, err
	}
	// Another letter case would have got past admission.
	unknown, err := strictjson.UnmarshalStrict(patch, new(corev1.PodTemplateSpec))
	if err = errors.Join(append(unknown, err)...); err != nil {
		return merged, err
	}
	data, err := json.Marshal(base)
	if err == nil {
		data, err = strategicpatch.StrategicMergePatch(data, patch, merged)
	}
	if err == nil {
		err = json.Unmarshal(data, &merged)
	}
	// A patch puts its own containers first, and kubectl takes the first by default.
	if i := indexOf(merged.Spec.Containers, base.Spec.Containers[0].Name); i > 0 {
		main := merged.Spec.Containers[i]
		merged.Spec.Containers = slices.Insert(slices.Delete(merged.Spec.Containers, i, i+1), 0, main)
	}
	return merged, err
}

func indexOf(containers []corev1.Container, name string) int {
	return slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
}

func firstUndone(ours, merged corev1.PodTemplateSpec) string {
	was := ours.Spec.Containers[0]
	if indexOf(merged.Spec.Containers, was.Name) != 0 {
		return "the container " + was.Name
	}
	is := merged.Spec.Containers[0]
	// The model's volume and the shared memory are the user's to replace, but not the store's config.
	isConfig := func(name string) bool { return name == storeConfigVolume }
	for _, check := range []struct {
		what string
		kept bool
	}{
		{"the labels", labels.SelectorFromSet(ours.Labels).Matches(labels.Set(merged.Labels))},
		{"the annotations", labels.SelectorFromValidatedSet(ours.Annotations).Matches(labels.Set(merged.Annotations))},
		{"hostNetwork", ours.Spec.HostNetwork == merged.Spec.HostNetwork},
		{"the claim", containsAll(merged.Spec.ResourceClaims, ours.Spec.ResourceClaims) && containsAll(is.Resources.Claims, was.Resources.Claims)},
		{"the probe", containsAll(merged.Spec.InitContainers, ours.Spec.InitContainers)},
		{"the command line", slices.Equal(was.Command, is.Command) && slices.Equal(was.Args, is.Args)},
		{"a variable", containsAll(is.Env, was.Env)},
		{"the ports", containsAll(is.Ports, was.Ports)},
		{"the store's config", containsAll(merged.Spec.Volumes, keep(ours.Spec.Volumes, func(v corev1.Volume) bool { return isConfig(v.Name) })) &&
			containsAll(is.VolumeMounts, keep(was.VolumeMounts, func(m corev1.VolumeMount) bool { return isConfig(m.Name) }))},
		{"the memory that covers the capacity", was.Name != Member || covers(is.Resources.Requests, was.Resources.Requests)},
	} {
		if !check.kept {
			return check.what
		}
	}
	return ""
}

func containsAll[T any](list, wanted []T) bool {
	return !slices.ContainsFunc(wanted, func(w T) bool {
		return !slices.ContainsFunc(list, func(item T) bool { return equality.Semantic.DeepEqual(item, w) })
	})
}

func keep[T any](list []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !wanted(item) })
}

func covers(requests, needed corev1.ResourceList) bool {
	for name, amount := range needed {
		if name != corev1.ResourceCPU && amount.Cmp(requests[name]) > 0 {
			return false
		}
	}
	return true
}
