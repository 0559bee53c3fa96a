package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/strictyaml"
)

// input is what the files hold. Objects of other API groups are passed over.
type input struct {
	// objects are the backends and deployments, in order.
	objects    []render.Object
	backends   map[string]*v1alpha1.KVCacheBackend
	namespaces map[string]*corev1.Namespace
	// unknownFields are reported with an object's other mistakes.
	unknownFields map[render.Object][]error
}

func readFiles(files []string, defaultNamespace string, stdin io.Reader) (input, error) {
	in := input{
		backends: map[string]*v1alpha1.KVCacheBackend{}, namespaces: map[string]*corev1.Namespace{},
		unknownFields: map[render.Object][]error{},
	}
	for _, file := range files {
		data, err := readInput(file, stdin)
		if err != nil {
			return in, err
		}
		documents, err := strictyaml.Split(data)
		if err = cmp.Or(err, in.add(documents, defaultNamespace)); err != nil {
			return in, fault{fmt.Errorf("%s: %w", file, err)}
		}
	}
	if len(in.objects) == 0 {
		return in, fault{errors.New("there is no KVCacheBackend or ModelDeployment to render; name their files with -f")}
	}
	return in, nil
}

func (in *input) add(documents []strictyaml.Document, defaultNamespace string) error {
	for i, document := range documents {
		var err error
		apiVersion, kind := strings.ToLower(document.Text("apiVersion")), document.Text("kind")
		switch {
		case apiVersion == "" || kind == "":
			err = errors.New("it needs apiVersion and kind")
		case apiVersion == "v1" && strings.EqualFold(kind, "List"):
			err = in.add(document.Items(), defaultNamespace)
		case apiVersion == "v1" && strings.EqualFold(kind, "Namespace"):
			namespace := new(corev1.Namespace)
			err = document.Into(namespace)
			// The API server adds this label.
			metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
			in.namespaces[namespace.Name] = namespace
		case path.Dir(apiVersion) == v1alpha1.DriverName || newObject(kind) != nil:
			err = in.addOurs(document, apiVersion, kind, defaultNamespace)
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", i+1, err)
		}
	}
	return nil
}

func newObject(kind string) render.Object {
	switch {
	case strings.EqualFold(kind, v1alpha1.KindKVCacheBackend):
		return new(v1alpha1.KVCacheBackend)
	case strings.EqualFold(kind, v1alpha1.KindModelDeployment):
		return new(v1alpha1.ModelDeployment)
	}
	return nil
}

func (in *input) addOurs(document strictyaml.Document, apiVersion, kind, defaultNamespace string) error {
	object := newObject(kind)
	if object == nil || apiVersion != v1alpha1.APIVersion {
		return fmt.Errorf("%.60q of %.60q is not a KVCacheBackend or ModelDeployment of %s", kind, apiVersion, v1alpha1.APIVersion)
	}
	mistakes := document.Decode(object)
	kind = v1alpha1.KindModelDeployment
	object.SetNamespace(cmp.Or(object.GetNamespace(), defaultNamespace))
	if backend, ok := object.(*v1alpha1.KVCacheBackend); ok {
		kind, backend.Namespace, in.backends[backend.Name] = v1alpha1.KindKVCacheBackend, "", backend
	}
	object.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind))
	if slices.ContainsFunc(in.objects, func(other render.Object) bool { return describe(other) == describe(object) }) {
		mistakes = append(mistakes, errors.New("it is given twice; keep one"))
	}
	// A value that could not be read is missing, and would be blamed for mistakes that are none.
	if slices.ContainsFunc(mistakes, func(err error) bool { return !errors.Is(err, strictyaml.ErrUnknownField) }) {
		return about(object, errors.Join(mistakes...))
	}
	in.objects, in.unknownFields[object] = append(in.objects, object), mistakes
	return nil
}

func describe(object render.Object) string {
	name := strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
	if quoted := strconv.Quote(name); quoted != `"`+name+`"` {
		name = quoted
	}
	return object.GetObjectKind().GroupVersionKind().Kind + " " + name
}
