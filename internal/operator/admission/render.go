package admission

import (
	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// RenderBackend returns a backend's objects, or why it is refused.
func RenderBackend(backend *v1alpha1.KVCacheBackend, options render.Options) ([]render.Object, *Refusal) {
	objects, err := render.Backend(backend, options)
	refusal := refuse(ReasonInvalidSpec, checkMarkers(v1alpha1.KindKVCacheBackend, &backend.Spec), err)
	if refusal != nil {
		return nil, refusal
	}
	return objects, nil
}

// RenderModel returns a deployment's objects, or why it is refused by itself. The binding is nil if it
// has no backendRef. If it has one and is not bound, the objects are of no use, but the refusal is.
func RenderModel(
	md *v1alpha1.ModelDeployment, binding *v1alpha1.Binding, options render.Options,
) ([]render.Object, *Refusal) {
	broken := checkMarkers(v1alpha1.KindModelDeployment, &md.Spec)
	// It is rendered even so, for the mistakes in its Pods.
	objects, err := render.Model(renderable(md), binding, options)
	refusal := Join(refuse(ReasonInvalidSpec, broken, err, render.CheckModel(md, binding)), withoutBackend(md))
	if refusal != nil {
		return nil, refusal
	}
	return objects, nil
}

// renderable leaves out the one mistake that the renderer cannot go past: an alignment with no GPU.
func renderable(md *v1alpha1.ModelDeployment) *v1alpha1.ModelDeployment {
	md = md.DeepCopy()
	for i, role := range md.Spec.Roles {
		if role.GPUs == nil || role.GPUs.Count < 1 {
			md.Spec.Roles[i].Fabric.AlignWith = ""
		}
	}
	return md
}
