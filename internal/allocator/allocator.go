// Package allocator runs the scheduler's own allocator on objects that were listed.
package allocator

import (
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
)

// Cluster is what the allocator looks at.
type Cluster struct {
	Classes Classes
	Slices  []resourceapi.ResourceSlice
	// Held are the devices of the claims that are allocated.
	Held []resourceapi.DeviceRequestAllocationResult
}

// New returns an allocator that keeps the selectors it has compiled in a cache.
func New(
	ctx context.Context, c Cluster, features structured.Features, compiled *cel.Cache,
) (structured.Allocator, error) {
	state := structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}
	for _, result := range c.Held {
		switch id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device); {
		case ptr.Deref(result.AdminAccess, false):
		case result.ShareID == nil:
			state.AllocatedDevices.Insert(id)
		default:
			state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
	return structured.NewAllocator(ctx, features, state, c.Classes, Pointers(c.Slices), compiled)
}

// Classes are a cluster's, as the allocator asks for them.
type Classes []resourceapi.DeviceClass

// List never fails.
func (c Classes) List() ([]*resourceapi.DeviceClass, error) { return Pointers(c), nil }

// Get returns the class with a name.
func (c Classes) Get(name string) (*resourceapi.DeviceClass, error) {
	if i := slices.IndexFunc(c, func(class resourceapi.DeviceClass) bool { return class.Name == name }); i >= 0 {
		return &c[i], nil
	}
	return nil, fmt.Errorf("there is no DeviceClass %s", name)
}

// Pointers turns a list's items into what the scheduler's libraries take.
func Pointers[T any](values []T) []*T {
	all := make([]*T, len(values))
	for i := range values {
		all[i] = &values[i]
	}
	return all
}
