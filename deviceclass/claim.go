package deviceclass

import (
	"encoding/json"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Request asks for one device of a class. For several adapters, ask for a group: a count makes
// the scheduler search for seconds when one is missing, and can return a shared adapter twice.
func Request(name, class string) resourceapi.DeviceRequest {
	return resourceapi.DeviceRequest{Name: name, Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: class,
		AllocationMode:  resourceapi.DeviceAllocationModeExactCount,
		Count:           1,
	}}
}

// Configuration wraps a GrantConfig for use in a class or a claim.
func Configuration(config v1alpha1.GrantConfig) resourceapi.DeviceConfiguration {
	config.TypeMeta = metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindGrantConfig}
	raw, _ := json.Marshal(config) // Strings and lists of strings always encode.
	return resourceapi.DeviceConfiguration{Opaque: &resourceapi.OpaqueDeviceConfiguration{
		Driver:     v1alpha1.DriverName,
		Parameters: runtime.RawExtension{Raw: raw},
	}}
}
