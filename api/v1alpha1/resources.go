package v1alpha1

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// ExtendedResource is a resource such as rdma/ib, which the driver serves to the kubelet as a device plugin.
type ExtendedResource struct {
	// Name is what Pods ask for in their limits, such as `rdma/ib`.
	Name string `json:"name"`
	// Unit is `group`, where any amount gives all the adapters, or `adapter`, where an amount of 4 gives 4 of them.
	Unit ResourceUnit `json:"unit"`
	// Count is how many units of `group` the node has: 1 to 10000, and 64 by default.
	Count *int `json:"count,omitempty"`
	// Group names the group that has the adapters; by default the preferred one, which is never EFA.
	Group string `json:"group,omitempty"`
	// Selector is a CEL expression that picks the adapters, in place of a group. It passes over those
	// that are no rails and have not been active since boot.
	Selector string `json:"selector,omitempty"`
	// Management adds the adapters' management files: `umad` or `issm`. None by default.
	Management []ManagementNode `json:"management,omitzero"`
}

// ResourceUnit is what a Pod gets for an extended resource.
type ResourceUnit string

// The units.
const (
	UnitGroup   ResourceUnit = "group"
	UnitAdapter ResourceUnit = "adapter"
)

// The most that Kubernetes lets an attribute hold.
const maxAttribute = 64

// ResourceList returns the value of AttributeExtendedResources. Nine names always fit, and more may be left out.
func ResourceList(names []string) string {
	if list := strings.Join(names, ","); len(list) <= maxAttribute {
		return list
	}
	var digests []string
	for _, name := range names[:min(len(names), 9)] {
		digests = append(digests, digestOf(name))
	}
	return strings.Join(digests, ",")
}

// ListsResource tells whether a value of AttributeExtendedResources has a name.
func ListsResource(list, name string) bool {
	entries := strings.Split(list, ",")
	return list != "" && (slices.Contains(entries, name) || slices.Contains(entries, digestOf(name)))
}

func digestOf(name string) string { return fmt.Sprintf("%.3x", sha256.Sum256([]byte(name))) }

// The limits of a DriverConfig's extended resources: how many there may be, and the count of one.
const (
	MaxExtendedResources = 32
	MaxUnits             = 10000
)
