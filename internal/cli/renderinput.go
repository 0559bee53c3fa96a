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

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/manifest"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// input is what the files hold. Objects of other API groups are passed over.
type input struct {
	// objects are the backends and deployments, in order.
	objects    []render.Object
	backends   map[string]*v1alpha1.KVCacheBackend
	namespaces map[string]*corev1.Namespace
	// mistakes are those that left an object readable. They are reported with its others.
	mistakes map[render.Object][]error
}

func readFiles(files []string, defaultNamespace string, stdin io.Reader) (input, error) {
	in := input{
		backends: map[string]*v1alpha1.KVCacheBackend{}, namespaces: map[string]*corev1.Namespace{},
		mistakes: map[render.Object][]error{},
	}
	for _, file := range files {
		data, err := readInput(file, stdin)
		if err != nil {
			return in, err
		}
		documents, err := manifest.Split(data)
		if err = cmp.Or(err, in.addAll(documents, defaultNamespace)); err != nil {
			return in, fault{fmt.Errorf("%s: %w", file, err)}
		}
	}
	if len(in.objects) == 0 {
		return in, fault{
			errors.New("there is no KVCacheBackend or ModelDeployment to render; name their files with -f"),
		}
	}
	return in, nil
}

func (in *input) addAll(documents [][]byte, defaultNamespace string) error {
	for i, document := range documents {
		if err := in.add(document, defaultNamespace); err != nil {
			return fmt.Errorf("document %d: %w", i+1, err)
		}
	}
	return nil
}

func (in *input) add(document []byte, defaultNamespace string) error {
	var head metav1.PartialObjectMetadata
	if _, err := manifest.Decode(document, &head); err != nil {
		return err
	}
	switch {
	case head.APIVersion == "" || head.Kind == "":
		return errors.New("it needs apiVersion and kind, spelled so")
	case isMiscased(head, "List") || isMiscased(head, "Namespace"):
		return fmt.Errorf("%s of %s: letter case matters, so write apiVersion: v1, and kind: List or Namespace",
			head.Kind, head.APIVersion)
	case head.APIVersion == "v1" && head.Kind == "List":
		var list metav1.List
		unknown, err := manifest.Decode(document, &list)
		var items [][]byte
		for _, item := range list.Items {
			items = append(items, item.Raw)
		}
		return cmp.Or(err, errors.Join(unknown...), in.addAll(items, defaultNamespace))
	case head.APIVersion == "v1" && head.Kind == "Namespace":
		namespace := new(corev1.Namespace)
		unknown, err := manifest.Decode(document, namespace)
		// The API server adds this label.
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
		in.namespaces[namespace.Name] = namespace
		return errors.Join(append(unknown, err)...)
	case strings.EqualFold(path.Dir(head.APIVersion), v1alpha1.DriverName) || newObject(head.Kind) != nil:
		head.Namespace = cmp.Or(head.Namespace, defaultNamespace)
		return in.addOurs(document, &head)
	}
	return nil
}

func isMiscased(head metav1.PartialObjectMetadata, kind string) bool {
	given, right := head.APIVersion+"/"+head.Kind, "v1/"+kind
	return given != right && strings.EqualFold(given, right)
}

func newObject(kind string) render.Object {
	switch kind {
	case v1alpha1.KindKVCacheBackend:
		return new(v1alpha1.KVCacheBackend)
	case v1alpha1.KindModelDeployment:
		return new(v1alpha1.ModelDeployment)
	}
	return nil
}

func (in *input) addOurs(document []byte, head *metav1.PartialObjectMetadata) error {
	object := newObject(head.Kind)
	if object == nil || head.APIVersion != v1alpha1.APIVersion {
		return fmt.Errorf("%.60q of %.60q is not a KVCacheBackend or ModelDeployment of %s", head.Kind, head.APIVersion,
			v1alpha1.APIVersion)
	}
	if head.Kind == v1alpha1.KindKVCacheBackend {
		head.Namespace = ""
	}
	if slices.ContainsFunc(in.objects, func(other render.Object) bool { return describe(other) == describe(head) }) {
		return about(head, errors.New("it is given twice; keep one"))
	}
	mistakes, err := admission.Read(document, head, object)
	if err != nil {
		return about(head, err)
	}
	if backend, ok := object.(*v1alpha1.KVCacheBackend); ok {
		in.backends[backend.Name] = backend
	}
	in.objects = append(in.objects, object)
	in.mistakes[object] = mistakes
	return nil
}

func describe(object render.Object) string {
	name := strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
	if quoted := strconv.Quote(name); quoted != `"`+name+`"` {
		name = quoted
	}
	return object.GetObjectKind().GroupVersionKind().Kind + " " + name
}
