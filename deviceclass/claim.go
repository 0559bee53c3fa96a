package deviceclass

import (
	"encoding/json"
	"fmt"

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

// NodeGroup returns the class of a node's group for a protocol, or "" for TCP.
func NodeGroup(protocol v1alpha1.Protocol) string {
	return map[v1alpha1.Protocol]string{v1alpha1.ProtocolRDMA: NodeRDMA, v1alpha1.ProtocolEFA: NodeEFA}[protocol]
}

// With more GPUs than this, the nearest adapters are all of them, and a search for each GPU's
// own would take the scheduler seconds when it cannot succeed.
const maxAlignedGPUs = 4

// AlignedClaim asks for GPUs of a DRA class, and for the adapters of a protocol that are nearest
// them. Each GPU is followed by its adapters, so that the scheduler drops a pair that does not fit before it tries the
// next.
func AlignedClaim(
	gpuClass string, gpus int, protocol v1alpha1.Protocol, alignment v1alpha1.Alignment,
) resourceapi.DeviceClaim {
	if gpus > maxAlignedGPUs {
		all := Request("gpus", gpuClass)
		all.Exactly.Count = int64(gpus)
		return resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{
			all, Request("fabric", NodeGroup(protocol)),
		}}
	}
	shared := resourceapi.FullyQualifiedName(v1alpha1.StandardPCIeRoot)
	rdma := PCIeRDMA
	efa := PCIeEFA
	if alignment == v1alpha1.AlignNUMANode {
		shared, rdma, efa = v1alpha1.StandardNUMANode, NUMARDMA, NUMAEFA
	}
	class := rdma
	if protocol == v1alpha1.ProtocolEFA {
		class = efa
	}
	var claim resourceapi.DeviceClaim
	for i := range gpus {
		gpu := Request(fmt.Sprint("gpu-", i), gpuClass)
		fabric := Request(fmt.Sprint("fabric-", i), class)
		claim.Requests = append(claim.Requests, gpu, fabric)
		claim.Constraints = append(claim.Constraints, resourceapi.DeviceConstraint{
			Requests: []string{gpu.Name, fabric.Name}, MatchAttribute: &shared,
		})
	}
	return claim
}
