package diagnose

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/cel"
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
	// held is by pool.
	held    map[cluster.ID][]resourceapi.DeviceRequestAllocationResult
	holders func() map[cluster.ID][]cluster.Holder
	// In fabricIdle nobody holds our devices, and in idle any. Mended is idle, with every port up.
	actual, fabricIdle, idle, mended world
}

// NewScheduler keeps the state, which must not change.
func NewScheduler(state cluster.State) *Scheduler {
	asItIs := slicesByNode(state.Slices)
	held := map[cluster.ID][]resourceapi.DeviceRequestAllocationResult{}
	for i := range state.Claims {
		for _, result := range cluster.Results(&state.Claims[i]) {
			pool := cluster.ID{Driver: result.Driver, Pool: result.Pool}
			held[pool] = append(held[pool], result)
		}
	}
	return &Scheduler{
		state: state, classes: state.Classes, held: held, holders: sync.OnceValue(state.Holders),
		cel:        cel.NewCache(100, cel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true}),
		actual:     world{asItIs, func(string) bool { return true }},
		fabricIdle: world{asItIs, func(driver string) bool { return driver != v1alpha1.DriverName }},
		idle:       world{slices: asItIs},
		mended:     world{slices: slicesByNode(mend(state.Slices))},
	}
}

// nodesFor returns the nodes that a Pod selects, and that its allocated claims allow.
func (s *Scheduler) nodesFor(p Pod) (tolerated, tainted []*corev1.Node) {
	affinity := nodeaffinity.GetRequiredNodeAffinity(p.Pod)
	claims := p.claims()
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
		advertised := slices.ContainsFunc(s.state.Nodes, func(n corev1.Node) bool {
			return !n.Status.Allocatable.Name(name, "").IsZero()
		})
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
		Spec: resourceapi.ResourceClaimSpec{
			Devices: resourceapi.DeviceClaim{
				Requests: []resourceapi.DeviceRequest{deviceclass.Request("fabric", class)},
			},
		},
	}
}
