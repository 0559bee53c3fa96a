package admission

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/api/resource"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

//go:embed crds
var crds embed.FS

// CRD returns the definition of one of the two kinds.
func CRD(kind string) (*apiextensionsv1.CustomResourceDefinition, error) {
	data, err := crds.ReadFile(fmt.Sprintf("crds/%s_%ss.yaml", v1alpha1.DriverName, strings.ToLower(kind)))
	if err != nil {
		return nil, err
	}
	crd := new(apiextensionsv1.CustomResourceDefinition)
	return crd, yaml.Unmarshal(data, crd)
}

// specSchema is the schema of a kind's spec, in the forms that the API server's validators take.
type specSchema struct {
	structural *schema.Structural
	values     validation.SchemaValidator
	markers    *cel.Validator
}

var specSchemas = sync.OnceValue(func() map[string]specSchema {
	schemas := map[string]specSchema{}
	for _, kind := range []string{v1alpha1.KindKVCacheBackend, v1alpha1.KindModelDeployment} {
		s, err := loadSpecSchema(kind)
		if err != nil {
			panic(fmt.Errorf("the embedded definition of %s: %w", kind, err))
		}
		schemas[kind] = s
	}
	return schemas
})

func loadSpecSchema(kind string) (s specSchema, err error) {
	crd, err := CRD(kind)
	if err != nil {
		return s, err
	}
	var properties apiextensions.JSONSchemaProps
	spec := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
	err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&spec, &properties, nil)
	if err != nil {
		return s, err
	}
	if s.structural, err = schema.NewStructural(&properties); err != nil {
		return s, err
	}
	s.markers = cel.NewValidator(s.structural, false, celconfig.PerCallLimit)
	s.values, _, err = validation.NewSchemaValidator(&properties)
	return s, err
}

// CheckSchema checks the name, types, patterns and bounds of an object that has not been through an API server.
// The error has a line for each mistake. The rules in CEL are left to RenderBackend and RenderModel.
func CheckSchema(object render.Object) error {
	kind := object.GetObjectKind().GroupVersionKind().Kind
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(inWholeBytes(object))
	if err != nil {
		return err
	}
	s, spec, namespaced := specSchemas()[kind], field.NewPath("spec"), kind == v1alpha1.KindModelDeployment
	fields, _ := content["spec"].(map[string]any)
	var mistakes []error
	for _, problem := range slices.Concat(
		metavalidation.ValidateObjectMetaAccessor(object, namespaced, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata")),
		validation.ValidateCustomResource(spec, fields, s.values),
		listtype.ValidateListSetsAndMaps(spec, s.structural, fields),
	) {
		mistakes = append(mistakes, problem)
	}
	return joinSorted(mistakes)
}

// inWholeBytes rounds the quantities up. Go would write 1.1Gi as 1181116006400m, which their pattern refuses.
func inWholeBytes(object render.Object) runtime.Object {
	copied := object.DeepCopyObject()
	var quantities []*resource.Quantity
	switch o := copied.(type) {
	case *v1alpha1.KVCacheBackend:
		for i := range o.Spec.Members {
			quantities = append(quantities, &o.Spec.Members[i].Capacity, o.Spec.Members[i].LocalBuffer)
		}
	case *v1alpha1.ModelDeployment:
		if o.Spec.KVCache != nil {
			quantities = append(quantities, o.Spec.KVCache.HostBuffer)
		}
	}
	for _, q := range quantities {
		if q != nil {
			q.RoundUp(0)
		}
	}
	return copied
}

// checkMarkers evaluates the XValidation markers of the API types. The API server has done so too, but it lets a
// value stand that was stored before its rule.
func checkMarkers(kind string, spec any) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(spec)
	if err != nil {
		return err
	}
	s := specSchemas()[kind]
	problems, _ := s.markers.Validate(context.Background(), field.NewPath("spec"), s.structural, content, nil, celconfig.RuntimeCELCostBudget)
	var mistakes []error
	for _, problem := range problems {
		mistakes = append(mistakes, fmt.Errorf("%s: %s", problem.Field, problem.Detail))
	}
	return joinSorted(mistakes)
}

// joinSorted undoes the validators' random order, with which a condition would be written again and again.
func joinSorted(mistakes []error) error {
	slices.SortFunc(mistakes, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(mistakes...)
}
