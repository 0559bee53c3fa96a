package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The operator's kinds.
const (
	KindKVCacheBackend  = "KVCacheBackend"
	KindModelDeployment = "ModelDeployment"
)

// AddToScheme registers the operator's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: DriverName, Version: "v1alpha1"}
	scheme.AddKnownTypes(version, &KVCacheBackend{}, &KVCacheBackendList{}, &ModelDeployment{}, &ModelDeploymentList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
