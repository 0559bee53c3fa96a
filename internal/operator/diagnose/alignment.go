package diagnose

import (
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Topology is what the cluster's slices say about matching GPUs with adapters, free or not.
type Topology struct {
	// HasParts means that some node publishes a part of a group.
	HasParts bool
	// Shared holds the attributes in which, on some node, such a part equals another driver's device.
	Shared sets.Set[resourceapi.QualifiedName]
}

const (
	pcieRoot resourceapi.QualifiedName = "resource.kubernetes.io/pcieRoot"
	numaNode resourceapi.QualifiedName = "resource.kubernetes.io/numaNode"
)

// TopologyOf summarizes slices.
func TopologyOf(published []resourceapi.ResourceSlice) Topology {
	type place struct {
		node, value string
		attribute   resourceapi.QualifiedName
	}
	ours, theirs := sets.New[place](), sets.New[place]()
	for _, slice := range published {
		for _, device := range slice.Spec.Devices {
			for scope, name := range map[v1alpha1.Scope]resourceapi.QualifiedName{v1alpha1.ScopePCIeRoot: pcieRoot, v1alpha1.ScopeNUMANode: numaNode} {
				for _, value := range valuesOf(device.Attributes[name]) {
					if p := (place{ptr.Deref(slice.Spec.NodeName, ""), value, name}); slice.Spec.Driver != v1alpha1.DriverName {
						theirs.Insert(p)
					} else if ptr.Deref(device.Attributes[v1alpha1.AttributeScope].StringValue, "") == string(scope) {
						ours.Insert(p)
					}
				}
			}
		}
	}
	topology := Topology{HasParts: len(ours) > 0, Shared: sets.New[resourceapi.QualifiedName]()}
	for p := range ours.Intersection(theirs) {
		topology.Shared.Insert(p.attribute)
	}
	return topology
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
	return e.Claim != nil && e.Claim.Status.Allocation == nil && len(e.Claim.Spec.Devices.Constraints) > 0
}

// whyUnaligned returns "" unless no node could serve the claim, however idle.
func (e Evidence) whyUnaligned() string {
	if e.Topology == nil || !e.NeedsTopology() {
		return ""
	}
	wanted := resourceapi.QualifiedName(ptr.Deref(e.Claim.Spec.Devices.Constraints[0].MatchAttribute, ""))
	what, fix := "a NUMA node", "check that the GPU driver publishes "+string(wanted)+", or remove fabric.alignWith"
	if wanted == pcieRoot {
		what = "a PCIe root"
		if e.Topology.Shared.Has(numaNode) {
			fix = "they do share NUMA nodes, so set fabric.alignWith to " + string(v1alpha1.AlignNUMANode)
		}
	}
	switch {
	case e.Topology.Shared.Has(wanted):
		return ""
	case !e.Topology.HasParts:
		return "no node publishes its adapters by NUMA node or PCIe root, which needs the DRAConsumableCapacity feature " +
			"and a machine that tells them; turn the feature on, or remove fabric.alignWith"
	}
	return fmt.Sprintf("on no node does a GPU share %s with an adapter; %s", what, fix)
}
