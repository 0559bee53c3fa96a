package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
			refusals = append(refusals, fmt.Errorf("%s: %w", describe(object), err))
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

func (r renderer) render(object render.Object) ([]render.Object, error) {
	if err := admission.CheckSchema(object); err != nil {
		return nil, err
	}
	if backend, ok := object.(*v1alpha1.KVCacheBackend); ok {
		if refusal := admission.Backend(backend); refusal != nil {
			return nil, refusal
		}
		return render.Backend(backend, r.options)
	}

	md := object.(*v1alpha1.ModelDeployment)
	if refusal := admission.Model(md); refusal != nil {
		return nil, refusal
	}
	if md.Spec.KVCache == nil || md.Spec.KVCache.BackendRef == nil {
		return render.Model(md, nil, r.options)
	}
	name := string(md.Spec.KVCache.BackendRef.Name)
	backend, namespace := r.given.backends[name], r.given.namespaces[md.Namespace]
	if backend == nil {
		return nil, fmt.Errorf("spec.kvCache.backendRef: KVCacheBackend %q is not in the files; add its file with another -f", name)
	}
	if refusal := admission.Binding(md, backend, namespace); refusal != nil {
		return nil, refusal
	}
	if namespace == nil {
		fmt.Fprintf(r.notes, "note: Namespace %s is not in the files, so it is taken to match the allowedNamespaces of backend %q\n", md.Namespace, name)
	}
	return render.Model(md, &v1alpha1.Binding{Backend: name, RemoteStore: render.Store(backend, r.options)}, r.options)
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
		list.Items, documents = append(list.Items, runtime.RawExtension{Object: manifest}), append(documents, document)
	}
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(list)
	}
	_, err := out.Write(bytes.Join(documents, []byte("---\n")))
	return err
}
