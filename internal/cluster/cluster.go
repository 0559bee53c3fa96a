// Package cluster reads devices, and who holds them, out of API objects. It has no client.
package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// State is as much of a cluster as a command has read.
type State struct {
	Nodes   []corev1.Node
	Slices  []resourceapi.ResourceSlice
	Classes []resourceapi.DeviceClass
	Claims  []resourceapi.ResourceClaim
	// Dropped names the attributes that the slices have lost.
	Dropped []string
}

// ID names a device in the whole cluster.
type ID struct{ Driver, Pool, Name string }

// Published is a device of any driver.
type Published struct {
	*resourceapi.Device

	Driver, Pool string
	// Node is empty for a device that belongs to no single node.
	Node string
}

// ID returns what a claim's allocation calls the device.
func (p Published) ID() ID { return ID{p.Driver, p.Pool, p.Name} }

// Ours tells whether fabric-dra publishes the device.
func (p Published) Ours() bool { return p.Driver == v1alpha1.DriverName }

// IsAdapter is true for our adapters, and false for our groups.
func (p Published) IsAdapter() bool {
	return p.Ours() && p.Text(v1alpha1.AttributeType) == string(v1alpha1.TypeAdapter)
}

// Text returns an attribute of any type as text, or "". Of a list it returns the first value.
func (p Published) Text(name resourceapi.QualifiedName) string {
	switch a := p.Attributes[name]; {
	case a.IntValue != nil:
		return strconv.FormatInt(*a.IntValue, 10)
	case len(a.IntValues) > 0:
		return strconv.FormatInt(a.IntValues[0], 10)
	case len(a.StringValues) > 0:
		return a.StringValues[0]
	case a.BoolValue != nil:
		return strconv.FormatBool(*a.BoolValue)
	default:
		return ptr.Deref(cmp.Or(a.StringValue, a.VersionValue), "")
	}
}

// Is returns a boolean attribute, or false.
func (p Published) Is(name resourceapi.QualifiedName) bool {
	return ptr.Deref(p.Attributes[name].BoolValue, false)
}

// Number returns an integer attribute, or 0.
func (p Published) Number(name resourceapi.QualifiedName) int64 {
	return ptr.Deref(p.Attributes[name].IntValue, 0)
}

// Published leaves out slices that a newer generation of their pool has replaced.
func (s State) Published() []Published {
	newest, count := map[ID]int64{}, 0
	for _, slice := range s.Slices {
		count += len(slice.Spec.Devices)
		pool := ID{Driver: slice.Spec.Driver, Pool: slice.Spec.Pool.Name}
		newest[pool] = max(newest[pool], slice.Spec.Pool.Generation)
	}
	all := make([]Published, 0, count)
	for _, slice := range s.Slices {
		spec := slice.Spec
		if spec.Pool.Generation < newest[ID{Driver: spec.Driver, Pool: spec.Pool.Name}] {
			continue
		}
		for i := range spec.Devices {
			all = append(all, Published{
				&spec.Devices[i], spec.Driver, spec.Pool.Name,
				ptr.Deref(cmp.Or(spec.NodeName, spec.Devices[i].NodeName), ""),
			})
		}
	}
	return all
}

// Holder is a claim that takes a place on a device, or a Pod that takes Units of an extended resource.
type Holder struct {
	Namespace string   `json:"namespace"`
	Claim     string   `json:"claim"`
	Pods      []string `json:"pods,omitempty"`
	Units     int64    `json:"units,omitempty"`
}

// Names lists the holder's Pods with their namespace, or the claim if it has none.
func (h Holder) Names() []string {
	if len(h.Pods) == 0 {
		return []string{"claim " + h.Namespace + "/" + h.Claim}
	}
	names := make([]string, len(h.Pods))
	for i, pod := range h.Pods {
		names[i] = h.Namespace + "/" + pod
	}
	return names
}

// Holders has one entry for each place that is taken. Admin access takes none.
func (s State) Holders() map[ID][]Holder {
	holders := map[ID][]Holder{}
	for i := range s.Claims {
		claim := &s.Claims[i]
		holder := Holder{Namespace: claim.Namespace, Claim: claim.Name}
		for _, consumer := range claim.Status.ReservedFor {
			if consumer.Resource == "pods" {
				holder.Pods = append(holder.Pods, consumer.Name)
			}
		}
		for _, result := range Results(claim) {
			if id := (ID{result.Driver, result.Pool, result.Device}); !ptr.Deref(result.AdminAccess, false) {
				holders[id] = append(holders[id], holder)
			}
		}
	}
	return holders
}

// Results returns the devices that a claim was allocated.
func Results(claim *resourceapi.ResourceClaim) []resourceapi.DeviceRequestAllocationResult {
	if claim.Status.Allocation == nil {
		return nil
	}
	return claim.Status.Allocation.Devices.Results
}

// IsOurClass tells whether a class selects by this driver's name, as all of the chart's do.
func IsOurClass(class resourceapi.DeviceClass) bool {
	return slices.ContainsFunc(class.Spec.Selectors, func(s resourceapi.DeviceSelector) bool {
		return s.CEL != nil && (strings.Contains(s.CEL.Expression, `"`+v1alpha1.DriverName+`"`) ||
			strings.Contains(s.CEL.Expression, "'"+v1alpha1.DriverName+"'"))
	})
}

// Some joins the first few names, and counts the rest.
func Some(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
