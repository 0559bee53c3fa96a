package diagnose

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/allocator"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// Scheduler runs the scheduler's own allocator on a cluster as it is, and as it could be.
type Scheduler struct {
	state   cluster.State
	classes allocator.Classes
	cel     *cel.Cache
	holders map[cluster.ID][]cluster.Holder
	// devices are by node, and mendedDevices the same with every port up.
	devices, mendedDevices map[string][]cluster.Published
	// In fabricIdle nobody holds our devices, and in idle any. Mended is idle, with every port up.
	actual, fabricIdle, idle, mended structured.Allocator
}

// NewScheduler turns on every feature: an API server stores no field of one that it lacks.
func NewScheduler(ctx context.Context, state cluster.State) (*Scheduler, error) {
	mended := mend(state)
	s := &Scheduler{
		state: state, classes: state.Classes, holders: state.Holders(), devices: byNode(state), mendedDevices: byNode(mended),
		cel: cel.NewCache(100, cel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true}),
	}
	features := structured.Features{
		AdminAccess: true, CompatibilityGroups: true, ConsumableCapacity: true, DerivedAttributes: true, DeviceBindingAndStatus: true, DeviceTaints: true,
		FractionalCapacityRange: true, ListTypeAttributes: true, OptionalNodeOperations: true, PartitionableDevices: true, PrioritizedList: true,
	}
	var held, heldOfOthers []resourceapi.DeviceRequestAllocationResult
	for i := range state.Claims {
		for _, result := range cluster.Results(&state.Claims[i]) {
			if held = append(held, result); result.Driver != v1alpha1.DriverName {
				heldOfOthers = append(heldOfOthers, result)
			}
		}
	}
	var problems []error
	build := func(published []resourceapi.ResourceSlice, held []resourceapi.DeviceRequestAllocationResult) structured.Allocator {
		a, err := allocator.New(ctx, allocator.Cluster{Classes: s.classes, Slices: published, Held: held}, features, s.cel)
		problems = append(problems, err)
		return a
	}
	s.actual, s.fabricIdle = build(state.Slices, held), build(state.Slices, heldOfOthers)
	s.idle, s.mended = build(state.Slices, nil), build(mended.Slices, nil)
	return s, errors.Join(problems...)
}

func byNode(state cluster.State) map[string][]cluster.Published {
	devices := map[string][]cluster.Published{}
	for _, p := range state.Published() {
		devices[p.Node] = append(devices[p.Node], p)
	}
	return devices
}

func mend(state cluster.State) cluster.State {
	state.Slices = slices.Clone(state.Slices)
	for i, slice := range state.Slices {
		isDown := func(d resourceapi.Device) bool { return !cluster.Published{Device: &d}.Is(v1alpha1.AttributeActive) }
		if slice.Spec.Driver != v1alpha1.DriverName || !slices.ContainsFunc(slice.Spec.Devices, isDown) {
			continue
		}
		state.Slices[i] = *slice.DeepCopy()
		for j := range slice.Spec.Devices {
			if device := &state.Slices[i].Spec.Devices[j]; device.Attributes != nil {
				device.Attributes[v1alpha1.AttributeActive], device.Taints = resourceapi.DeviceAttribute{BoolValue: new(true)}, nil
			}
		}
	}
	return state
}

// The scheduler gives up on a node after 10 seconds; a search that can succeed takes milliseconds.
const searchTime = 2 * time.Second

// fitting returns the first node on which the claims can be allocated. Where there is none, the
// error is DeadlineExceeded if a search was given up; the third such ends them all.
func fitting(ctx context.Context, a structured.Allocator, claims []*resourceapi.ResourceClaim, nodes []*corev1.Node) (*corev1.Node, error) {
	var givenUp []error
	for _, node := range nodes {
		if ctx.Err() != nil {
			return nil, ctx.Err()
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

// nodesFor returns the nodes that a Pod selects, and that its allocated claims allow.
func (s *Scheduler) nodesFor(p Pod) (tolerated, tainted []*corev1.Node) {
	affinity, claims := nodeaffinity.GetRequiredNodeAffinity(p.Pod), p.claims()
	for _, node := range allocator.Pointers(s.state.Nodes) {
		selected, _ := affinity.Match(node)
		for _, claim := range claims {
			if a := claim.Status.Allocation; selected && a != nil && a.NodeSelector != nil {
				selected, _ = schedulinghelpers.MatchNodeSelectorTerms(node, a.NodeSelector)
			}
		}
		if _, repels := untolerated(p.Pod, node); selected && repels {
			tainted = append(tainted, node)
		} else if selected {
			tolerated = append(tolerated, node)
		}
	}
	return tolerated, tainted
}

func untolerated(pod *corev1.Pod, node *corev1.Node) (corev1.Taint, bool) {
	return schedulinghelpers.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, true)
}

// claimsForResources returns what the scheduler makes of extended resources that classes serve.
func (s *Scheduler) claimsForResources(pod *corev1.Pod) (claims []*resourceapi.ResourceClaim) {
	for _, class := range s.classes {
		name := corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, ""))
		advertised := slices.ContainsFunc(s.state.Nodes, func(n corev1.Node) bool { return !n.Status.Allocatable.Name(name, "").IsZero() })
		for _, c := range pod.Spec.Containers {
			if count := c.Resources.Limits.Name(name, "").Value(); count > 0 && !advertised {
				claim := ClaimFor(string(name), class.Name)
				claim.Spec.Devices.Requests[0].Exactly.Count = count
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

// ClaimFor returns a claim of one device of a class.
func ClaimFor(name, class string) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{deviceclass.Request("fabric", class)}}},
	}
}
