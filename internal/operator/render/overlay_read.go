package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/manifest"
)

// The limits of an overlay. Parsing and merging take more than the square of a list's length in time, and one
// operator serves all tenants. The chart's policy has the limits on depth and entries too.
const (
	maxOverlayBytes   = 128 << 10
	maxOverlayDepth   = 16
	maxOverlayEntries = 256
	maxOverlayValues  = 4096
)

// readOverlay returns nil if there is no overlay, or none that is safe to merge. One with unknown fields is
// returned with those mistakes, so that its others can be found too.
func readOverlay(w v1alpha1.Workload) (*corev1.PodTemplateSpec, []error) {
	if w.PodTemplate == nil || len(w.PodTemplate.Raw) == 0 {
		return nil, nil
	}
	patch := w.PodTemplate.Raw
	mistakes := checkShape(patch)
	if len(mistakes) > 0 {
		return nil, mistakes
	}

	var overlay *corev1.PodTemplateSpec
	mistakes, err := manifest.Decode(patch, &overlay)
	if err != nil {
		return nil, []error{err}
	}
	if overlay == nil {
		return nil, nil
	}
	if name := repeatedContainer(overlay.Spec); name != "" {
		return nil, append(mistakes, fmt.Errorf("it has the container %s twice; join the two", printable(name)))
	}
	return overlay, mistakes
}

// repeatedContainer finds one whose entries the merge would join, into lists that are past the limits.
func repeatedContainer(spec corev1.PodSpec) string {
	var ephemeral []corev1.Container
	for _, c := range spec.EphemeralContainers {
		ephemeral = append(ephemeral, corev1.Container{Name: c.Name})
	}
	for _, list := range [][]corev1.Container{spec.Containers, spec.InitContainers, ephemeral} {
		for i, c := range list {
			if indexOf(list, c.Name) < i {
				return cmp.Or(c.Name, "with no name")
			}
		}
	}
	return ""
}

// checkShape refuses what is past the limits, and what the merge would take for an order or fail on.
func checkShape(patch []byte) []error {
	if len(patch) > maxOverlayBytes {
		return []error{fmt.Errorf("it is larger than %d KiB; move long texts to a ConfigMap", maxOverlayBytes>>10)}
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(patch))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return []error{err}
	}
	var s shape
	if err := s.walk(tree, "", 1); err != nil {
		return []error{err}
	}
	return s.mistakeList
}

type shape struct {
	mistakeList

	values int
}

// quantityPath matches the places in a Pod that hold a quantity, whose parser does not say where it has failed.
var quantityPath = regexp.MustCompile(
	`(\.resources\.(limits|requests)|^spec\.overhead)\.|\.(emptyDir\.sizeLimit|resourceFieldRef\.divisor)$`)

func (s *shape) checkQuantity(path, text string) {
	if !manifest.IsCostlyQuantity(text) {
		if _, err := resource.ParseQuantity(strings.TrimSpace(text)); err == nil {
			return
		}
	}
	s.addf(path, "want a valid Quantity, not %.60q", text)
}

// walk stops with an error at the first limit that is passed.
func (s *shape) walk(value any, path string, depth int) error {
	list, isList := value.([]any)
	fields, isMap := value.(map[string]any)
	s.values++
	switch {
	case s.values > maxOverlayValues:
		return fmt.Errorf("it has more than %d values; shorten it", maxOverlayValues)
	case (isList || isMap) && depth > maxOverlayDepth:
		return fmt.Errorf("it is nested more than %d levels deep; no field of a Pod is", maxOverlayDepth)
	case len(list)+len(fields) > maxOverlayEntries:
		return fmt.Errorf("%q has more than %d entries; shorten it", path, maxOverlayEntries)
	}
	if value != nil && quantityPath.MatchString(path) {
		s.checkQuantity(path, fmt.Sprint(value))
	}
	for i, item := range list {
		at := fmt.Sprintf("%s[%d]", path, i)
		if item == nil {
			s.addf(at, "an entry of a list may not be null; remove it")
		}
		if err := s.walk(item, at, depth+1); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		at := strings.TrimPrefix(path+"."+printable(name), ".")
		if strings.HasPrefix(name, "$") {
			s.addf(at, "an overlay may not have patch directives; remove it")
		}
		if err := s.walk(fields[name], at, depth+1); err != nil {
			return err
		}
	}
	return nil
}
