package diagnose

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/standard"
)

// Topology is what the cluster's slices say about matching GPUs with adapters, free or not.
type Topology struct {
	// nodes are those that publish a part of a group.
	nodes   []nodeTopology
	drivers sets.Set[string]
}

type nodeTopology struct {
	node *corev1.Node
	// sharedWith lists, for each attribute, the drivers with a device that equals a part in it.
	sharedWith map[resourceapi.QualifiedName][]string
}

// TopologyOf summarizes slices. Of the nodes it needs the names and labels.
func TopologyOf(published []resourceapi.ResourceSlice, nodes []metav1.PartialObjectMetadata) Topology {
	type place struct {
		node, value string
		attribute   resourceapi.QualifiedName
	}
	topology := Topology{drivers: sets.New[string]()}
	ours, theirs := map[string][]place{}, map[place][]string{}
	for _, slice := range published {
		topology.drivers.Insert(slice.Spec.Driver)
		for _, device := range slice.Spec.Devices {
			for scope, name := range map[v1alpha1.Scope]resourceapi.QualifiedName{v1alpha1.ScopePCIeRoot: standard.PCIeRoot, v1alpha1.ScopeNUMANode: standard.NUMANode} {
				for _, value := range valuesOf(device.Attributes[name]) {
					if p := (place{ptr.Deref(slice.Spec.NodeName, ""), value, name}); slice.Spec.Driver != v1alpha1.DriverName {
						theirs[p] = append(theirs[p], slice.Spec.Driver)
					} else if ptr.Deref(device.Attributes[v1alpha1.AttributeScope].StringValue, "") == string(scope) {
						ours[p.node] = append(ours[p.node], p)
					}
				}
			}
		}
	}
	for _, node := range nodes {
		n := nodeTopology{&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}}, map[resourceapi.QualifiedName][]string{}}
		for _, p := range ours[node.Name] {
			n.sharedWith[p.attribute] = append(n.sharedWith[p.attribute], theirs[p]...)
		}
		if len(ours[node.Name]) > 0 {
			topology.nodes = append(topology.nodes, n)
		}
	}
	return topology
}

// shared returns the attributes that can align the Pod on a node that it selects; nil if none of those has parts.
func (t Topology) shared(pod *corev1.Pod, gpuClass string) (attributes sets.Set[resourceapi.QualifiedName]) {
	selector := nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, n := range t.nodes {
		if selected, _ := selector.Match(n.node); !selected {
			continue
		}
		attributes = attributes.Clone()
		for attribute, drivers := range n.sharedWith {
			// A GPU driver names its class after itself. Of another class, any driver's device may be the GPU.
			if slices.Contains(drivers, gpuClass) || len(drivers) > 0 && !t.drivers.Has(gpuClass) {
				attributes.Insert(attribute)
			}
		}
	}
	return attributes
}

func valuesOf(attribute resourceapi.DeviceAttribute) []string {
	values := append([]string(nil), attribute.StringValues...)
	for _, number := range attribute.IntValues {
		values = append(values, fmt.Sprint(number))
	}
	if attribute.StringValue != nil {
		values = append(values, *attribute.StringValue)
	}
	if attribute.IntValue != nil {
		values = append(values, fmt.Sprint(*attribute.IntValue))
	}
	return values
}

// NeedsTopology is true while the Pod waits for an aligned claim.
func (e Evidence) NeedsTopology() bool {
	return e.Claim != nil && e.Claim.Status.Allocation == nil && len(e.Claim.Spec.Devices.Constraints) > 0 && len(e.Claim.Spec.Devices.Requests) > 0
}

// whyUnaligned returns "" unless no node could serve the claim, however idle.
func (e Evidence) whyUnaligned() string {
	if e.Topology == nil || !e.NeedsTopology() {
		return ""
	}
	wanted := resourceapi.QualifiedName(ptr.Deref(e.Claim.Spec.Devices.Constraints[0].MatchAttribute, ""))
	gpus := ptr.Deref(e.Claim.Spec.Devices.Requests[0].Exactly, resourceapi.ExactDeviceRequest{})
	shared := e.Topology.shared(e.Pod, gpus.DeviceClassName)
	what, fix := "a NUMA node", "check that the GPU driver publishes "+string(wanted)+", or remove fabric.alignWith"
	if wanted == standard.PCIeRoot {
		what = "a PCIe root"
		if shared.Has(standard.NUMANode) {
			fix = "they do share NUMA nodes, so set fabric.alignWith to " + string(v1alpha1.AlignNUMANode)
		}
	}
	switch {
	case shared.Has(wanted):
		return ""
	case shared == nil:
		return "no node that it selects publishes its adapters by NUMA node or PCIe root, which needs the DRAConsumableCapacity feature " +
			"and a machine that tells them; turn the feature on, or remove fabric.alignWith"
	}
	return fmt.Sprintf("on no node that it selects does a GPU share %s with an adapter; %s", what, fix)
}
