package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// TypeExtendedResource is that of a Device which is in no slice.
const TypeExtendedResource v1alpha1.DeviceType = "extendedResource"

// Resource is an extended resource that a node's driver serves as a device plugin.
type Resource struct {
	Node     *corev1.Node
	Name     string
	Adapters []Published
	// Capacity counts the units that the kubelet knows of, and Allocatable the healthy ones.
	Capacity, Allocatable int64
}

// Inactive returns the adapters that take no new holder.
func (r Resource) Inactive() []Published {
	return slices.DeleteFunc(slices.Clone(r.Adapters), func(a Published) bool { return a.Is(v1alpha1.AttributeActive) })
}

// Serves tells whether the driver hands an adapter out as an extended resource.
func (p Published) Serves(resource string) bool {
	return p.IsAdapter() && v1alpha1.ListsResource(p.Text(v1alpha1.AttributeExtendedResources), resource)
}

// AdaptersOfResources returns, by node, the adapters that are handed out as any extended resource.
func (s State) AdaptersOfResources() map[string][]Published {
	adapters := map[string][]Published{}
	for _, p := range s.Published() {
		if p.IsAdapter() && p.Text(v1alpha1.AttributeExtendedResources) != "" {
			adapters[p.Node] = append(adapters[p.Node], p)
		}
	}
	return adapters
}

// Resources returns those of the state's nodes.
func (s State) Resources() (resources []Resource) {
	adapters := s.AdaptersOfResources()
	for i, node := range s.Nodes {
		// The Node has the names of which an attribute has only digests.
		var names []string
		for name := range node.Status.Capacity {
			names = append(names, string(name))
		}
		for _, a := range adapters[node.Name] {
			names = append(names, strings.Split(a.Text(v1alpha1.AttributeExtendedResources), ",")...)
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			own := slices.DeleteFunc(slices.Clone(adapters[node.Name]), func(a Published) bool {
				return !a.Serves(name)
			})
			if len(own) > 0 && strings.Contains(name, "/") {
				capacity := node.Status.Capacity[corev1.ResourceName(name)]
				allocatable := node.Status.Allocatable[corev1.ResourceName(name)]
				resources = append(resources, Resource{&s.Nodes[i], name, own, capacity.Value(), allocatable.Value()})
			}
		}
	}
	return resources
}

// UnitsOf returns how much a Pod asks for of each extended resource, but for those that a class has turned into a
// claim.
func UnitsOf(pod *corev1.Pod) map[string]int64 {
	units := map[string]int64{}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		units[string(name)] = amount.Value()
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		for _, mapping := range status.RequestMappings {
			delete(units, mapping.ResourceName)
		}
	}
	maps.DeleteFunc(units, func(name string, count int64) bool {
		return count == 0 || !strings.Contains(name, "/") || strings.Contains(name, "kubernetes.io/")
	})
	return units
}

// Holder returns nil unless the Pod holds units of the resource.
func (r Resource) Holder(pod *corev1.Pod) *Holder {
	if pod.Spec.NodeName != r.Node.Name || podstate.HasEnded(pod) {
		return nil
	}
	units := UnitsOf(pod)[r.Name]
	if units == 0 {
		return nil
	}
	return &Holder{Namespace: pod.Namespace, Pods: []string{pod.Name}, Units: units}
}

// Device describes the resource, with no holders.
func (r Resource) Device() Device {
	first := r.Adapters[0]
	d := Device{
		Node: r.Node.Name, Name: r.Name, Type: TypeExtendedResource,
		LinkType: v1alpha1.LinkType(first.Text(v1alpha1.AttributeLinkType)),
		Active:   r.Allocatable > 0, Fake: first.Is(v1alpha1.AttributeFake), Adapters: int64(len(r.Adapters)),
		MaxHolders: r.Capacity, Holders: []Holder{},
	}
	for _, a := range r.Adapters {
		d.RateGbps += a.Number(v1alpha1.AttributeRateGbps)
	}
	return d
}

// Taken counts the places on a device that are held.
func (d Device) Taken() (places int64) {
	for _, holder := range d.Holders {
		places += cmp.Or(holder.Units, 1)
	}
	return places
}
