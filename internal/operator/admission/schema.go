package admission

import (
	"embed"
	"fmt"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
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

// CheckSchema does what an API server does with an object before it asks the policies.
func CheckSchema(object render.Object) error {
	crd, err := CRD(object.GetObjectKind().GroupVersionKind().Kind)
	if err != nil {
		return err
	}
	var properties apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &properties, nil); err != nil {
		return err
	}
	validator, _, err := validation.NewSchemaValidator(&properties)
	if err != nil {
		return err
	}
	structural, err := schema.NewStructural(&properties)
	if err != nil {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	delete(content, "status")

	namespaced := crd.Spec.Scope == apiextensionsv1.NamespaceScoped
	problems := metavalidation.ValidateObjectMetaAccessor(object, namespaced, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	problems = append(problems, validation.ValidateCustomResource(nil, content, validator)...)
	return append(problems, listtype.ValidateListSetsAndMaps(nil, structural, content)...).ToAggregate()
}
