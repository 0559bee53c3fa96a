package diagnose

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// mismatch finds the selector, count or constraint that no node can meet, even idle and with every port up.
func (s *Scheduler) mismatch(ctx context.Context, claims []*resourceapi.ResourceClaim, nodes []*corev1.Node) *Verdict {
	devices := s.mended.devicesOn("")
	for _, node := range nodes {
		devices = append(devices, s.mended.devicesOn(node.Name)...)
	}
	for _, claim := range claims {
		for _, r := range claim.Spec.Devices.Requests {
			var causes []*Verdict
			alternatives := requestsOf(claim, r)
			for _, alternative := range alternatives {
				causes = append(causes, s.unmatched(ctx, alternative, devices))
			}
			if len(causes) == 0 || slices.Contains(causes, nil) {
				continue
			}
			v := causes[0].Because("the Pod may run on %d of %d nodes", len(nodes), len(s.state.Nodes))
			if byNUMANode[alternatives[0].class] != "" && len(claim.Spec.Devices.Constraints) > 0 {
				return s.cannotAlign(ctx, v, claims, nodes,
					"a node publishes its adapters by PCIe root or NUMA node only "+
						"with the DRAConsumableCapacity feature, and on a machine that tells them; "+
						"turn the feature on, "+
						"or do not align")
			}
			return v
		}
	}
	return s.unmetConstraint(ctx, claims, nodes)
}

// Matching returns the devices that an existing class would select if every port were up.
func (s *Scheduler) Matching(ctx context.Context, class string) (devices []cluster.Published) {
	for _, own := range s.mended.slices {
		devices = append(devices, cluster.State{Slices: own}.Published()...)
	}
	devices, _ = s.selected(ctx, request{class: class}, devices)
	return devices
}

// selected returns the devices that pass a request's selectors; if none does, also the selector that stopped the last.
func (s *Scheduler) selected(
	ctx context.Context, r request, devices []cluster.Published,
) ([]cluster.Published, *Verdict) {
	class, _ := s.classes.Get(r.class)
	for i, selector := range slices.Concat(class.Spec.Selectors, r.selectors) {
		expression := ptr.Deref(selector.CEL, resourceapi.CELDeviceSelector{}).Expression
		program := s.cel.GetOrCompile(expression)
		before := devices
		devices = passing(ctx, program, devices)
		if len(devices) > 0 {
			continue
		}
		expression = strings.Join(strings.Fields(expression), " ")
		if own := i - len(class.Spec.Selectors); own >= 0 {
			return nil,
				New(NoDeviceMatches, s.causeOf(r), "selectors[%d] of %s rules out every device of its class", own, r).
					Because("none of the %d devices that came so far passes %s", len(before), expression).
					Advise("correct the selector; `kubectl fabric devices -o wide` shows what there is")
		}
		v := New(NoDeviceMatches, s.causeOf(r),
			"class %s, of %s, matches no device on the nodes that the Pod may run on", r.class, r).
			Because("none of their %d devices passes %s", len(before), expression).
			Advise("claim another class, change the Pod's node selector, or check that the class's driver runs there")
		if v.Cause == Fabric {
			v.Fix += "; `kubectl fabric devices` shows what there is, " +
				"and `kubectl fabric doctor` why a node has nothing"
		}
		if links := linkTypes(before); v.Cause == Fabric && links != "" {
			v = v.Because("their adapters are %s", links)
			if r.class != deviceclass.NodeRDMA {
				v.Fix = "for rails of any link type, claim " + deviceclass.NodeRDMA + "; or " + v.Fix
			}
		}
		return nil, v
	}
	return devices, nil
}

func linkTypes(devices []cluster.Published) string {
	links := sets.New[string]()
	for _, p := range devices {
		if p.IsAdapter() {
			links.Insert(p.Text(v1alpha1.AttributeLinkType))
		}
	}
	return strings.Join(sets.List(links), " and ")
}

// passing asks once about a device that like nodes share.
func passing(
	ctx context.Context, program cel.CompilationResult, devices []cluster.Published,
) (passed []cluster.Published) {
	answers := map[*resourceapi.Device]bool{}
	for _, p := range devices {
		if program.Error != nil || ctx.Err() != nil {
			return nil
		}
		if _, known := answers[p.Device]; !known {
			answers[p.Device], _, _ = program.DeviceMatches(ctx, cel.Device{
				Driver: p.Driver, AllowMultipleAllocations: p.AllowMultipleAllocations, Attributes: p.Attributes,
				Capacity: p.Capacity,
			})
		}
		if answers[p.Device] {
			passed = append(passed, p)
		}
	}
	return passed
}

func (s *Scheduler) unmatched(ctx context.Context, r request, devices []cluster.Published) *Verdict {
	matching, stopped := s.selected(ctx, r, devices)
	if stopped != nil {
		return stopped
	}
	onNode, most := map[string]int{}, 0
	for _, p := range matching {
		onNode[p.Node]++
		if p.Node != "" {
			most = max(most, onNode[p.Node])
		}
	}
	most += onNode[""]
	if most >= r.count {
		return nil
	}
	v := New(NoDeviceMatches, s.causeOf(r), "%s asks for %d devices, and no node has more than %d that match",
		r, r.count, most)
	if v.Cause == Fabric {
		return v.Advise("lower the count; for all of a node's adapters, claim one device of a node-* class")
	}
	return v.Advise("lower the count")
}

func copies(
	claims []*resourceapi.ResourceClaim, change func(*resourceapi.DeviceClaim),
) (changed []*resourceapi.ResourceClaim) {
	for i, claim := range claims {
		changed = append(changed, claim.DeepCopy())
		change(&changed[i].Spec.Devices)
	}
	return changed
}

// unmetConstraint adds the constraints one by one, until the claims no longer fit.
func (s *Scheduler) unmetConstraint(
	ctx context.Context, claims []*resourceapi.ResourceClaim, nodes []*corev1.Node,
) *Verdict {
	relaxed := copies(claims, func(devices *resourceapi.DeviceClaim) { devices.Constraints = nil })
	node, _ := s.fitting(ctx, s.mended, relaxed, nodes)
	if node == nil {
		return nil
	}
	for i, claim := range claims {
		for j, constraint := range claim.Spec.Devices.Constraints {
			relaxed[i].Spec.Devices.Constraints = claim.Spec.Devices.Constraints[:j+1]
			if fits, _ := s.fitting(ctx, s.mended, relaxed, nodes); fits != nil {
				node = fits
				continue
			}
			rule := "be equal in"
			attribute := ptr.Deref(constraint.MatchAttribute, "")
			if constraint.DistinctAttribute != nil {
				rule, attribute = "differ in", *constraint.DistinctAttribute
			}
			requests := allRequests(claim)
			which := cmp.Or(strings.Join(constraint.Requests, " and "), "all requests")
			v := New(NoDeviceMatches, causeOfAll(requests, s.isOurs),
				"constraints[%d] of claim %s cannot be met: the devices of %s must %s %s", j, claim.Name, which,
				rule, attribute).
				Because("without it the claim would fit on %s; a device that lacks the attribute never meets it",
					node.Name)
			fix := "remove the constraint, or align by another attribute; " +
				"`kubectl fabric topology " + node.Name + "` shows what the devices share"
			if (attribute == v1alpha1.StandardPCIeRoot || attribute == v1alpha1.StandardNUMANode) &&
				slices.ContainsFunc(requests, s.isOurs) {
				return s.cannotAlign(ctx, v, claims, nodes, fix)
			}
			return v.Advise("%s", fix)
		}
	}
	return nil
}

// byNUMANode has the classes of a group's parts, and for each the one that aligns by NUMA node.
var byNUMANode = map[string]string{
	deviceclass.PCIeRDMA: deviceclass.NUMARDMA, deviceclass.NUMARDMA: deviceclass.NUMARDMA,
	deviceclass.PCIeEFA: deviceclass.NUMAEFA, deviceclass.NUMAEFA: deviceclass.NUMAEFA,
}

// cannotAlign gives the fix, unless the claims would fit by NUMA node.
func (s *Scheduler) cannotAlign(
	ctx context.Context, v *Verdict, claims []*resourceapi.ResourceClaim, nodes []*corev1.Node, fix string,
) *Verdict {
	looser := copies(claims, func(devices *resourceapi.DeviceClaim) {
		for _, r := range devices.Requests {
			if e := r.Exactly; e != nil {
				e.DeviceClassName = cmp.Or(byNUMANode[e.DeviceClassName], e.DeviceClassName)
			}
		}
		for _, c := range devices.Constraints {
			if ptr.Deref(c.MatchAttribute, "") == v1alpha1.StandardPCIeRoot {
				*c.MatchAttribute = v1alpha1.StandardNUMANode
			}
		}
	})
	if node, _ := s.fitting(ctx, s.mended, looser, nodes); node != nil {
		fix = "the devices do share NUMA nodes, so match " + v1alpha1.StandardNUMANode + " with a numa-* class; " +
			"in a ModelDeployment, set fabric.alignWith to " + string(v1alpha1.AlignNUMANode)
	}
	v.Reason, v.Cause, v.Fix = CannotAlign, Fabric, fix
	return v
}
