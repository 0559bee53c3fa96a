package fakenode

import (
	"context"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// GPUResources returns what the stand-in GPU driver publishes: positions, by the attributes that real GPU drivers use.
func GPUResources(nodeName string, gpus []inventory.GPU) resourceslice.DriverResources {
	if len(gpus) == 0 {
		return resourceslice.DriverResources{}
	}
	var slice resourceslice.Slice
	for i, gpu := range gpus {
		attributes := map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
			v1alpha1.AttributeFake: {BoolValue: new(true)},
		}
		if busID, err := deviceattribute.GetPCIBusIDAttribute(gpu.PCIAddress); err == nil {
			attributes[busID.Name] = busID.Value
		}
		if gpu.PCIeRoot != "" {
			attributes[v1alpha1.StandardPCIeRoot] = resourceapi.DeviceAttribute{StringValue: &gpu.PCIeRoot}
		}
		if gpu.NUMANode != nil {
			attributes[v1alpha1.StandardNUMANode] = resourceapi.DeviceAttribute{IntValue: gpu.NUMANode}
		}
		slice.Devices = append(slice.Devices, resourceapi.Device{Name: fmt.Sprint("gpu-", i), Attributes: attributes})
	}
	return resourceslice.DriverResources{
		Pools: map[string]resourceslice.Pool{nodeName: {Slices: []resourceslice.Slice{slice}}},
	}
}

// GPUPlugin is a stand-in for a GPU driver. The kubelet starts no Pod without one, but it gives containers nothing.
type GPUPlugin struct{}

// PrepareResourceClaims accepts every claim.
func (GPUPlugin) PrepareResourceClaims(
	_ context.Context, claims []*resourceapi.ResourceClaim,
) (map[types.UID]kubeletplugin.PrepareResult, error) {
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		results[claim.UID] = kubeletplugin.PrepareResult{}
	}
	return results, nil
}

// UnprepareResourceClaims has nothing to undo.
func (GPUPlugin) UnprepareResourceClaims(
	_ context.Context, claims []kubeletplugin.NamespacedObject,
) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		results[claim.UID] = nil
	}
	return results, nil
}

// HandleError only logs: the adapters do not depend on the GPUs.
func (GPUPlugin) HandleError(ctx context.Context, err error, message string) {
	klog.FromContext(ctx).Error(err, message, "driver", v1alpha1.FakeGPUDriver)
}

// WatchHealthStatus opts out.
func (GPUPlugin) WatchHealthStatus(context.Context, chan<- kubeletplugin.DeviceHealthReport) error {
	return kubeletplugin.ErrHealthNotSupported
}
