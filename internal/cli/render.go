package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// RenderOptions are those of `kubectl fabric render`.
type RenderOptions struct {
	Files             []string
	Namespace, Format string
	Operator          render.Options
}

// Render prints the objects that the operator would create. If anything is refused, it prints none.
func Render(options RenderOptions, stdin io.Reader, out, notes io.Writer) error {
	if format := strings.ToLower(options.Format); format != "yaml" && format != "json" {
		return fmt.Errorf("unknown output format %q; use yaml or json", options.Format)
	}
	given, err := readFiles(options.Files, options.Namespace, stdin)
	if err != nil {
		return err
	}
	r := renderer{given, options.Operator, notes}

	var all []render.Object
	var refusals []error
	for _, object := range given.objects {
		objects, err := r.render(object)
		if err != nil {
			refusals = append(refusals, about(object, err))
		}
		all = append(all, objects...)
	}
	if len(refusals) > 0 {
		return fault{errors.Join(refusals...)}
	}
	return printObjects(out, all, strings.EqualFold(options.Format, "json"))
}

type renderer struct {
	given   input
	options render.Options
	notes   io.Writer
}

// render returns an object's own objects, or an error with a line for each of its mistakes.
func (r renderer) render(object render.Object) ([]render.Object, error) {
	mistakes := slices.Clone(r.given.mistakes[object])
	// Every other name is made from this one.
	if object.GetName() == "" {
		return nil, errors.Join(mistakes...)
	}
	var objects []render.Object
	var refusal *admission.Refusal
	switch object := object.(type) {
	case *v1alpha1.KVCacheBackend:
		objects, refusal = admission.RenderBackend(object, r.options)
	case *v1alpha1.ModelDeployment:
		binding, mismatch := r.bind(object)
		objects, refusal = admission.RenderModel(object, binding, r.options)
		refusal = admission.Join(refusal, mismatch)
	}
	if refusal != nil {
		mistakes = append(mistakes, refusal)
	}
	return objects, errors.Join(mistakes...)
}

// bind returns nil for a deployment that names no backend, or one that is not in the files.
func (r renderer) bind(md *v1alpha1.ModelDeployment) (*v1alpha1.Binding, *admission.Refusal) {
	if md.Spec.KVCache == nil || md.Spec.KVCache.BackendRef == nil {
		return nil, nil
	}
	name := string(md.Spec.KVCache.BackendRef.Name)
	backend, namespace := r.given.backends[name], r.given.namespaces[md.Namespace]
	if backend == nil || name == "" {
		return nil, &admission.Refusal{Message: fmt.Sprintf(
			"spec.kvCache.backendRef: KVCacheBackend %q is not in the files; add its file with another -f", name)}
	}
	mismatch := admission.Binding(md, backend, namespace)
	if mismatch == nil && namespace == nil {
		fmt.Fprintf(r.notes,
			"note: Namespace %s is not in the files, so it is taken to match the allowedNamespaces of backend %q\n",
			md.Namespace, name)
	}
	return &v1alpha1.Binding{Backend: name, RemoteStore: render.Store(backend, r.options)}, mismatch
}

// about names the object in each line of err.
func about(object render.Object, err error) error {
	name := describe(object) + ": "
	return errors.New(name + strings.ReplaceAll(err.Error(), "\n", "\n"+name))
}

func printObjects(out io.Writer, objects []render.Object, asJSON bool) error {
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	var documents [][]byte
	for _, object := range objects {
		manifest, err := render.Manifest(object)
		if err != nil {
			return err
		}
		document, err := yaml.Marshal(manifest)
		if err != nil {
			return err
		}
		list.Items = append(list.Items, runtime.RawExtension{Object: manifest})
		documents = append(documents, document)
	}
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(list)
	}
	_, err := out.Write(bytes.Join(documents, []byte("---\n")))
	return err
}
