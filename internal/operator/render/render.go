// Package render turns a KVCacheBackend or a ModelDeployment that passed admission into the
// objects that run it. It has no client and no clock.
package render

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Options are the operator's own settings.
type Options struct {
	// BackendNamespace holds the objects of every backend.
	BackendNamespace string
	// OperatorNamespace is where the operator runs, if that is elsewhere.
	OperatorNamespace string
	// ProbeImage has fabric-probe.
	ProbeImage string
	// ProbePullSecrets are added to the Pods that run ProbeImage.
	ProbePullSecrets []string
	// QueueHasTopology means that the deployment's Kueue queue places Pods by their nodes' labels.
	QueueHasTopology bool
}

// Object is a rendered object, with its kind set.
type Object interface {
	metav1.Object
	runtime.Object
}

// The labels by which the operator knows its objects.
const (
	LabelManagedBy = "app.kubernetes.io/managed-by"
	Manager        = "fabric-operator"

	LabelComponent = "app.kubernetes.io/component"
)

// The values of LabelComponent, which also name the Pods' main containers.
const (
	Leader = "leader"
	Member = "member"
	Engine = "engine"
	Router = "router"
)

// owner is what the objects of one backend or deployment have in common.
type owner struct {
	Options

	namespace string
	// label is the one that all of them carry.
	label map[string]string
}

func (o owner) selector(component string, more ...map[string]string) map[string]string {
	return union(append(more, o.label, map[string]string{LabelComponent: component})...)
}

func (o owner) meta(name string, labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Namespace: o.namespace, Labels: union(labels, o.label, map[string]string{LabelManagedBy: Manager}),
	}
}

func kind(version schema.GroupVersion, name string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: version.String(), Kind: name}
}

func union(sets ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

func entriesOf(labels map[string]string, keys ...string) map[string]string {
	entries := maps.Clone(labels)
	maps.DeleteFunc(entries, func(key, _ string) bool { return !slices.Contains(keys, key) })
	return entries
}

// Name joins an object's name and suffixes into a name that fits a Service and a label. It adds a
// hash where the result would be too long or could be another's: "a-b" with "c", and "a" with "b-c".
func Name(base string, suffixes ...string) string {
	return nameWithin(validation.DNS1035LabelMaxLength, base, suffixes...)
}

func nameWithin(limit int, base string, suffixes ...string) string {
	parts := append([]string{base}, suffixes...)
	name := strings.Join(parts, "-")
	if len(name) <= limit && len(validation.IsDNS1035Label(name)) == 0 &&
		!strings.Contains(strings.Join(suffixes, ""), "-") {
		return name
	}
	name = strings.ReplaceAll(name, ".", "-")
	if name[0] < 'a' {
		name = "x" + name
	}
	hash := digest(strings.Join(parts, "/"))
	return fmt.Sprintf("%.*s-%s", limit-len(hash)-1, name, hash)
}

func digest(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

func encode[T any](value T) string {
	data, _ := json.Marshal(value) // Strings, numbers and lists always encode.
	return string(data)
}
