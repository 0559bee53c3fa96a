package admission

import (
	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// RenderBackend returns a backend's objects, or why it is refused.
func RenderBackend(backend *v1alpha1.KVCacheBackend, options render.Options) ([]render.Object, *Refusal) {
	if refusal := Backend(backend); refusal != nil {
		return nil, refusal
	}
	return orInvalid(render.Backend(backend, options))
}

// RenderModel returns a deployment's objects, or why it is refused by itself. The binding is nil if it
// has no backendRef. If it has one and is not bound, the objects are of no use, but the refusal is.
func RenderModel(md *v1alpha1.ModelDeployment, binding *v1alpha1.Binding, options render.Options) ([]render.Object, *Refusal) {
	if refusal := Model(md); refusal != nil {
		return nil, refusal
	}
	return orInvalid(render.Model(md, binding, options))
}

func orInvalid(objects []render.Object, err error) ([]render.Object, *Refusal) {
	if err != nil {
		return nil, &Refusal{ReasonInvalidSpec, err.Error()}
	}
	return objects, nil
}
