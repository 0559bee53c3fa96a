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
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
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

// checkMarkers evaluates the XValidation markers of the API types. The API server has done so too, but it lets a
// value stand that was stored before its rule.
func checkMarkers(kind string, spec any) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(spec)
	if err != nil {
		return err
	}
	s := specSchemas()[kind]
	problems, _ := s.markers.Validate(context.Background(), field.NewPath("spec"), s.structural, content, nil,
		celconfig.RuntimeCELCostBudget)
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
