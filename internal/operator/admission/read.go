package admission

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/api/resource"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/manifest"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// Read takes a JSON document through the API server's steps, but for the rules in CEL, which are left to RenderBackend
// and RenderModel. Head is its metadata. With mistakes the object is read all the same, and with an error it is not.
func Read(document []byte, head *metav1.PartialObjectMetadata, into render.Object) (mistakes []error, err error) {
	var content unstructured.Unstructured
	if err := content.UnmarshalJSON(document); err != nil {
		return nil, err
	}
	content.SetNamespace(head.Namespace)
	delete(content.Object, "status")

	s := specSchemas()[head.Kind]
	path := field.NewPath("spec")
	spec := content.Object["spec"]
	if spec == nil {
		spec = map[string]any{}
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(spec, s.structural)
	defaulting.Default(spec, s.structural)
	if err := checkQuantities(path, spec, s.structural); err != nil {
		return nil, err
	}
	fields, _ := spec.(map[string]any)
	namespaced := head.Kind == v1alpha1.KindModelDeployment
	for _, problem := range slices.Concat(
		metavalidation.ValidateObjectMetaAccessor(head, namespaced, metavalidation.NameIsDNSSubdomain,
			field.NewPath("metadata")),
		validation.ValidateCustomResource(path, spec, s.values),
		listtype.ValidateListSetsAndMaps(path, s.structural, fields),
	) {
		mistakes = append(mistakes, problem)
	}
	invalid := joinSorted(mistakes)

	if document, err = json.Marshal(content.Object); err != nil {
		return nil, err
	}
	unknown, err := manifest.Decode(document, into)
	if err != nil {
		// The schema's words have the whole path.
		return nil, cmp.Or(invalid, err)
	}
	return append(unknown, invalid), nil
}

func checkQuantities(path *field.Path, value any, s *schema.Structural) (err error) {
	if s == nil {
		return nil
	}
	switch v := value.(type) {
	case string:
		if s.XIntOrString && manifest.IsCostlyQuantity(v) {
			return fmt.Errorf("%s: %.60q has too many digits; write it with a suffix, such as 64Gi", path, v)
		}
		// The schema's pattern admits more than the parser, whose error would not name the field.
		if s.XIntOrString && s.ValueValidation != nil && s.ValueValidation.Pattern != "" {
			if _, err := resource.ParseQuantity(v); err != nil {
				return fmt.Errorf("%s: %.60q is not a quantity; write one such as 64Gi or 500m", path, v)
			}
		}
	case []any:
		for i, item := range v {
			err = errors.Join(err, checkQuantities(path.Index(i), item, s.Items))
		}
	case map[string]any:
		for name, property := range s.Properties {
			err = errors.Join(err, checkQuantities(path.Child(name), v[name], &property))
		}
	}
	return err
}
