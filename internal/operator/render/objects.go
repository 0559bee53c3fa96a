package render

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Manifest returns an object as it is applied: without the zeros of its status.
func Manifest(object Object) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	delete(content, "status")
	return &unstructured.Unstructured{Object: content}, err
}

func deployment(
	meta metav1.ObjectMeta, selector map[string]string, replicas *int32, template corev1.PodTemplateSpec,
) *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta:   kind(appsv1.SchemeGroupVersion, "Deployment"),
		ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{
			Replicas: replicas, Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: template,
		},
	}
}

// DisruptionBudget lets a drain take one ready Pod at a time, and any that is not ready.
func DisruptionBudget(of Object) *policyv1.PodDisruptionBudget {
	selector := entriesOf(of.GetLabels(), v1alpha1.LabelModelDeployment, v1alpha1.LabelRole, LabelComponent)
	return &policyv1.PodDisruptionBudget{
		TypeMeta: kind(policyv1.SchemeGroupVersion, "PodDisruptionBudget"),
		ObjectMeta: metav1.ObjectMeta{
			Name: of.GetName(), Namespace: of.GetNamespace(),
			Labels: union(selector, map[string]string{LabelManagedBy: Manager}),
		},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   &metav1.LabelSelector{MatchLabels: selector},
			MaxUnavailable:             new(intstr.FromInt32(1)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}

func service(meta metav1.ObjectMeta, selector map[string]string, ports ...corev1.ServicePort) *corev1.Service {
	for i := range ports {
		ports[i].Protocol, ports[i].TargetPort = corev1.ProtocolTCP, intstr.FromString(ports[i].Name)
	}
	return &corev1.Service{
		TypeMeta: kind(corev1.SchemeGroupVersion, "Service"), ObjectMeta: meta,
		Spec: corev1.ServiceSpec{Selector: selector, Ports: ports},
	}
}
