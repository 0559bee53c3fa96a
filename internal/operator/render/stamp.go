package render

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// By these two hashes on a workload, the operator tells its owner's change from its own.
const (
	// AnnotationInputs is of the part of the spec that the Pods are made from. Were it to change from one release
	// to the next, that upgrade would restart them: a new field must be left out while it is unset.
	AnnotationInputs = v1alpha1.DriverName + "/inputs"
	// AnnotationTemplate is of the Pod template, as it was rendered.
	AnnotationTemplate = v1alpha1.DriverName + "/template"
)

func stamped[I, T any](meta metav1.ObjectMeta, inputs I, template T) metav1.ObjectMeta {
	hash := func(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
	meta.Annotations = map[string]string{
		AnnotationInputs: hash(encode(inputs)), AnnotationTemplate: hash(encode(template)),
	}
	return meta
}

// Templates returns the Pod templates of a workload, that of its leaders first, and nil for any other object.
func Templates(object metav1.Object) []*corev1.PodTemplateSpec {
	switch w := object.(type) {
	case *appsv1.Deployment:
		return []*corev1.PodTemplateSpec{&w.Spec.Template}
	case *appsv1.DaemonSet:
		return []*corev1.PodTemplateSpec{&w.Spec.Template}
	case *lws.LeaderWorkerSet:
		pods := &w.Spec.LeaderWorkerTemplate
		return []*corev1.PodTemplateSpec{cmp.Or(pods.LeaderTemplate, &pods.WorkerTemplate), &pods.WorkerTemplate}
	}
	return nil
}

// Template returns the first of Templates, or nil.
func Template(object metav1.Object) *corev1.PodTemplateSpec { return cmp.Or(Templates(object)...) }

func (b backend) leaderInputs() v1alpha1.KVCacheBackendSpec {
	return v1alpha1.KVCacheBackendSpec{
		Image: b.Image, Ports: v1alpha1.BackendPorts{Leader: b.Ports.Leader, Admin: b.Ports.Admin}, Leader: b.Leader,
	}
}

func (b backend) memberInputs(set v1alpha1.MemberSet) v1alpha1.KVCacheBackendSpec {
	ports := b.Ports
	ports.Admin = 0
	return v1alpha1.KVCacheBackendSpec{
		Image: b.Image, Transport: b.Transport, HostNetwork: b.HostNetwork, Ports: ports,
		Members: []v1alpha1.MemberSet{set},
	}
}

type engineInputs struct {
	Spec  v1alpha1.ModelDeploymentSpec
	Store *v1alpha1.RemoteStore
	Queue map[string]string `json:",omitempty"`
}

// engineInputs takes the spec as its owner wrote it, since the defaults are ours.
func (m model) engineInputs(role v1alpha1.Role) engineInputs {
	spec := m.given
	spec.Roles, spec.Router = nil, v1alpha1.Router{}
	for _, r := range m.given.Roles {
		// The roles of one side of a pair have one revision.
		if r.Name == role.Name || m.split && r.Type == role.Type {
			r.Replicas, r.Strategy, r.Fabric.OnFailure = nil, nil, ""
			if r.Size <= 1 {
				r.Size, r.Topology = 0, v1alpha1.RoleTopology{}
			}
			spec.Roles = append(spec.Roles, r)
		}
	}
	return engineInputs{spec, m.store, m.queue}
}

func (m model) routerInputs() v1alpha1.ModelDeploymentSpec {
	router := m.given.Router
	router.Replicas = nil
	return v1alpha1.ModelDeploymentSpec{
		Engine: v1alpha1.Engine{Type: m.Engine.Type, Port: m.Engine.Port}, Router: router,
	}
}
