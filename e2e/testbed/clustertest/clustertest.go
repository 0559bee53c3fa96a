// Package clustertest makes API objects like those that the driver and a GPU driver publish.
package clustertest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// GPUs names the GPU driver and its class.
const GPUs = "gpu.example.com"

type attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute

func text(value string) resourceapi.DeviceAttribute {
	return resourceapi.DeviceAttribute{StringValue: &value}
}
func flag(value bool) resourceapi.DeviceAttribute {
	return resourceapi.DeviceAttribute{BoolValue: &value}
}
func number(value int) resourceapi.DeviceAttribute {
	return resourceapi.DeviceAttribute{IntValue: new(int64(value))}
}

// New returns nodes named node-0 and so on. Each has adapters mlx5_0 and so on, on NUMA nodes and PCIe
// roots of their own, their group as two tickets, and a GPU under the first root. Its slices are ours, then the GPU's.
func New(nodes, adapters int) (s cluster.State) {
	for _, class := range deviceclass.Builtin() {
		s.Classes = append(s.Classes, *class)
	}
	s.Classes = append(s.Classes, resourceapi.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: GPUs}, Spec: resourceapi.DeviceClassSpec{
			Selectors: []resourceapi.DeviceSelector{
				{CEL: &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", GPUs)}},
			},
		},
	})
	for n := range nodes {
		name := fmt.Sprint("node-", n)
		s.Nodes = append(s.Nodes, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
			Status: corev1.NodeStatus{
				NodeInfo: corev1.NodeSystemInfo{
					KubeletVersion: "v1.34.3", ContainerRuntimeVersion: "containerd://2.2.0",
				},
				Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8")},
			},
		})
		var ours []resourceapi.Device
		for i := range adapters {
			ours = append(ours, resourceapi.Device{Name: fmt.Sprint("pci-", i), Attributes: attributes{
				"type": text("adapter"), "linkType": text("infiniband"), "active": flag(true), "rateGbps": number(400),
				"ibdev": text(fmt.Sprint("mlx5_", i)), "degraded": flag(false), "cordoned": flag(false),
				v1alpha1.StandardNUMANode: number(i), v1alpha1.StandardPCIeRoot: text(fmt.Sprintf("pci0000:%02d", i)),
				v1alpha1.StandardPCIBusID: text(fmt.Sprintf("0000:%02d:00.0", i)),
			}})
		}
		for i := range 2 {
			ours = append(ours, resourceapi.Device{Name: fmt.Sprintf("ticket-%d-infiniband", i), Attributes: attributes{
				"type": text("group"), "linkType": text("infiniband"), "active": flag(true),
				"rateGbps": number(400 * adapters), "adapters": number(adapters),
				"group": text("infiniband"), "scope": text("node"), "default": flag(true), "preferred": flag(true),
			}})
		}
		gpu := resourceapi.Device{
			Name:       "gpu-0",
			Attributes: attributes{"productName": text("H100"), v1alpha1.StandardPCIeRoot: text("pci0000:00")},
		}
		s.Slices = append(s.Slices, slice(v1alpha1.DriverName, name, ours...), slice(GPUs, name, gpu))
	}
	return s
}

func slice(driver, node string, devices ...resourceapi.Device) resourceapi.ResourceSlice {
	return resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: node + "-" + driver},
		Spec: resourceapi.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: resourceapi.ResourcePool{
			Name: node, ResourceSliceCount: 1,
		}, Devices: devices},
	}
}

// TakeDown makes one of a node's adapters inactive, and with it the group.
func TakeDown(s cluster.State, node, adapter int) {
	devices := s.Slices[2*node].Spec.Devices
	for _, i := range []int{adapter, len(devices) - 2, len(devices) - 1} {
		devices[i].Attributes["active"] = flag(false)
	}
	devices[adapter].Attributes["inactiveReason"] = text("PortDown")
}

// Serve has a node's driver hand all its adapters out as an extended resource, of which the Node has some healthy units
// of 8.
func Serve(s cluster.State, node int, name corev1.ResourceName, healthy int64) {
	devices, status := s.Slices[2*node].Spec.Devices, &s.Nodes[node].Status
	for i := range len(devices) - 2 {
		devices[i].Attributes["extendedResources"] = text(string(name))
	}
	status.Capacity = corev1.ResourceList{name: resource.MustParse("8")}
	status.Allocatable[name] = *resource.NewQuantity(healthy, resource.DecimalSI)
}

// Held returns a claim, of the name of its one Pod, that holds one of our devices.
func Held(pod, node, device string) resourceapi.ResourceClaim {
	return resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: pod},
		Spec: resourceapi.ResourceClaimSpec{
			Devices: resourceapi.DeviceClaim{
				Requests: []resourceapi.DeviceRequest{deviceclass.Request("fabric", deviceclass.RDMA)},
			},
		},
		Status: resourceapi.ResourceClaimStatus{
			ReservedFor: []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: pod, UID: "1"}},
			Allocation: &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
				Results: []resourceapi.DeviceRequestAllocationResult{{
					Request: "fabric", Driver: v1alpha1.DriverName, Pool: node, Device: device,
				}},
			}},
		},
	}
}
