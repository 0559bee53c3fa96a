package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/allocator"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// The scheduler gives up on a node after 10 seconds; a search that can succeed takes milliseconds.
const searchTime = 2 * time.Second

// An API server stores no field of a feature that it lacks, so all can be on.
var features = structured.Features{
	AdminAccess: true, CompatibilityGroups: true, ConsumableCapacity: true, DerivedAttributes: true,
	DeviceBindingAndStatus: true, DeviceTaints: true, FractionalCapacityRange: true, ListTypeAttributes: true,
	OptionalNodeOperations: true, PartitionableDevices: true, PrioritizedList: true,
}

// world is the cluster's devices, as they are or as they could be.
type world struct {
	// slices are by node. Under "" are those of no single node.
	slices map[string][]resourceapi.ResourceSlice
	// counts tells whose devices are held; nobody's if it is nil.
	counts func(driver string) bool
}

func slicesByNode(all []resourceapi.ResourceSlice) map[string][]resourceapi.ResourceSlice {
	byNode, nodeOfPool := map[string][]resourceapi.ResourceSlice{}, map[cluster.ID]string{}
	for _, slice := range all {
		pool := poolOf(slice)
		node := ptr.Deref(slice.Spec.NodeName, "")
		// The allocator takes a pool only whole.
		if earlier, known := nodeOfPool[pool]; known && earlier != node {
			node = ""
		}
		nodeOfPool[pool] = node
	}
	for _, slice := range all {
		node := nodeOfPool[poolOf(slice)]
		byNode[node] = append(byNode[node], slice)
	}
	return byNode
}

// devicesOn returns a node's own devices, or with "" those of no single node.
func (w world) devicesOn(node string) []cluster.Published {
	devices := cluster.State{Slices: w.slices[node]}.Published()
	if node != "" {
		devices = append(devices, cluster.State{Slices: w.slices[""]}.Published()...)
	}
	return slices.DeleteFunc(devices, func(p cluster.Published) bool { return p.Node != node })
}

func poolOf(slice resourceapi.ResourceSlice) cluster.ID {
	return cluster.ID{Driver: slice.Spec.Driver, Pool: slice.Spec.Pool.Name}
}

// mend returns the slices with every port up.
func mend(all []resourceapi.ResourceSlice) []resourceapi.ResourceSlice {
	all = slices.Clone(all)
	mended := map[*resourceapi.Device][]resourceapi.Device{}
	isDown := func(d resourceapi.Device) bool { return !cluster.Published{Device: &d}.Is(v1alpha1.AttributeActive) }
	for i, slice := range all {
		if slice.Spec.Driver != v1alpha1.DriverName || !slices.ContainsFunc(slice.Spec.Devices, isDown) {
			continue
		}
		// Nodes that share a list go on sharing one.
		list := &slice.Spec.Devices[0]
		if mended[list] == nil {
			mended[list] = slice.Spec.DeepCopy().Devices
			for j := range mended[list] {
				if device := &mended[list][j]; device.Attributes != nil {
					device.Attributes[v1alpha1.AttributeActive] = resourceapi.DeviceAttribute{BoolValue: new(true)}
					device.Taints = nil
				}
			}
		}
		all[i].Spec.Devices = mended[list]
	}
	return all
}

// fitting returns the first node on which the claims can be allocated. Where there is none, the
// error is DeadlineExceeded if a search was given up; the third such ends them all.
func (s *Scheduler) fitting(
	ctx context.Context, w world, claims []*resourceapi.ResourceClaim, nodes []*corev1.Node,
) (*corev1.Node, error) {
	var givenUp []error
	tried := map[string]bool{}
	for _, node := range nodes {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		view, likeness := s.viewFrom(w, node.Name)
		if tried[likeness] {
			continue
		}
		tried[likeness] = true
		a, err := allocator.New(ctx, view, features, s.cel)
		if err != nil {
			return nil, err
		}
		search, cancel := context.WithTimeout(ctx, searchTime)
		results, err := a.Allocate(search, node, claims)
		cancel()
		switch {
		case len(results) > 0:
			return node, nil
		case errors.Is(err, context.DeadlineExceeded) && len(givenUp) < 2:
			givenUp = append(givenUp, err)
		case err != nil && !errors.Is(err, structured.ErrFailedAllocationOnNode):
			return nil, err
		}
	}
	return nil, errors.Join(givenUp...)
}

// viewFrom returns what can matter to one node, and a text that is equal for nodes on which the allocator must answer
// alike.
func (s *Scheduler) viewFrom(w world, node string) (view allocator.Cluster, likeness string) {
	view = allocator.Cluster{Classes: s.classes, Slices: slices.Concat(w.slices[node], w.slices[""])}
	var facts []string
	// pools maps each to its first slice.
	pools := map[cluster.ID]resourceapi.ResourceSlice{}
	for _, slice := range view.Slices {
		spec := slice.Spec
		pool := poolOf(slice)
		// Only the names of a node's own pools are left out of the text.
		place := ""
		if pool.Pool != node {
			place = pool.Pool
		}
		if _, known := pools[pool]; !known {
			pools[pool] = slice
			if w.counts != nil && w.counts(pool.Driver) {
				view.Held = append(view.Held, s.held[pool]...)
				facts = append(facts, describeHeld(place, s.held[pool])...)
			}
		}
		facts = append(facts, fmt.Sprintf("%s %s %p %d %d", pool.Driver, place, spec.Devices,
			spec.Pool.ResourceSliceCount, spec.Pool.Generation-pools[pool].Spec.Pool.Generation))
		if len(spec.SharedCounters)+len(spec.SkipNodeOperations) > 0 ||
			ptr.Deref(spec.NodeName, "") != node && !ptr.Deref(spec.AllNodes, false) {
			facts = append(facts, node)
		}
	}
	slices.Sort(facts)
	return view, strings.Join(facts, "\n")
}

func describeHeld(place string, held []resourceapi.DeviceRequestAllocationResult) (facts []string) {
	for _, r := range held {
		fact := fmt.Sprint(r.Driver, " ", place, " ", r.Device, " ", r.ShareID == nil, " ",
			ptr.Deref(r.AdminAccess, false))
		facts = append(facts, fact)
		for name, amount := range r.ConsumedCapacity {
			facts = append(facts, fact+" "+string(name)+" "+amount.String())
		}
	}
	return facts
}
