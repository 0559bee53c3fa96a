package why

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// request is a claim's request, or one of its alternatives.
type request struct {
	name, class string
	selectors   []resourceapi.DeviceSelector
	count       int
}

func requestsOf(claim *resourceapi.ResourceClaim, r resourceapi.DeviceRequest) (alternatives []request) {
	name := fmt.Sprintf("request %s of claim %s", r.Name, claim.Name)
	if e := r.Exactly; e != nil {
		return []request{{name, e.DeviceClassName, e.Selectors, max(1, int(e.Count))}}
	}
	for _, sub := range r.FirstAvailable {
		alternatives = append(alternatives, request{"alternative " + sub.Name + " in " + name, sub.DeviceClassName, sub.Selectors, max(1, int(sub.Count))})
	}
	return alternatives
}

func allRequests(claims []*resourceapi.ResourceClaim) (all []request) {
	for _, claim := range claims {
		for _, r := range claim.Spec.Devices.Requests {
			all = append(all, requestsOf(claim, r)...)
		}
	}
	return all
}

const gaveUp = "on some nodes the search was given up after %s, so this is not certain"

// Explain returns why the claims can be allocated on none of the nodes, or nil if they can.
func (s *Scheduler) Explain(ctx context.Context, claims []*resourceapi.ResourceClaim, nodes []*corev1.Node) *Verdict {
	if v := s.missingClass(claims); v != nil || len(claims) == 0 || len(nodes) == 0 {
		return v
	}
	node, err := fitting(ctx, s.actual, claims, nodes)
	if node != nil {
		return nil
	}
	// A search that ran out of time among the free devices can still succeed among all.
	if givenUp := errors.Is(err, context.DeadlineExceeded); err == nil || givenUp {
		if node, err = fitting(ctx, s.idle, claims, nodes); node != nil && givenUp {
			return s.taken(ctx, claims, node).because(gaveUp, searchTime)
		} else if node != nil {
			return s.taken(ctx, claims, node)
		}
	}
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		if node, err = fitting(ctx, s.mended, claims, nodes); node != nil {
			return s.down(node)
		}
	}
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return verdict(NoDeviceMatches, "the allocator fails on the claim").because("it says: %v", err).
			fix("correct the claim; a selector must test an attribute with has() before it reads one that some devices lack")
	}
	if v := s.unmatchedRequest(ctx, claims, nodes); v != nil {
		return v
	}
	if v := s.unmetConstraint(ctx, claims, nodes); v != nil {
		return v
	}
	v := verdict(NoDeviceMatches, "each request matches devices, but no node can serve all of them at once, even when idle").
		fix("ask for fewer devices, or for a group instead of single adapters; also look for device taints and capacity requests")
	if err != nil {
		v.because(gaveUp, searchTime)
	}
	return v
}

func (s *Scheduler) missingClass(claims []*resourceapi.ResourceClaim) *Verdict {
	for _, r := range allRequests(claims) {
		_, err := s.classes.Get(r.class)
		if err == nil {
			continue
		}
		v := verdict(NoSuchClass, "%v", err).because("%s names it", r.name)
		var ours []string
		for _, class := range s.classes {
			if cluster.IsOurClass(class) {
				ours = append(ours, class.Name)
			}
		}
		if len(ours) == 0 {
			return v.because("the cluster has no class of %s", v1alpha1.DriverName).fix("install the chart")
		}
		return v.because("the fabric's classes are %s", strings.Join(ours, ", ")).fix("name one that exists, or turn this one on in the chart's classes")
	}
	return nil
}

func (s *Scheduler) taken(ctx context.Context, claims []*resourceapi.ResourceClaim, node *corev1.Node) *Verdict {
	v := verdict(AllTaken, "the devices that fit are all held; on %s, for one, the Pod would get them if they were free", node.Name).
		fix("end one of the holders, or add nodes; to share adapters, claim a node-* group or raise maxHolders in the DriverConfig")
	var devices, holders []string
	for _, r := range allRequests(claims) {
		matching, _ := s.funnel(ctx, r, s.devices[node.Name])
		for _, p := range matching {
			if name := cmp.Or(p.Text(v1alpha1.AttributeIBDev), p.Name); len(s.holders[p.ID()]) > 0 && !slices.Contains(devices, name) {
				devices = append(devices, name)
				for _, holder := range s.holders[p.ID()] {
					holders = append(holders, holder.Names()...)
				}
			}
		}
	}
	slices.Sort(holders)
	if len(devices) > 0 {
		v.because("on %s, these hold %s: %s", node.Name, cluster.Some(devices), cluster.Some(slices.Compact(holders)))
	}
	return v
}

func (s *Scheduler) down(node *corev1.Node) *Verdict {
	var adapters []string
	for _, p := range s.devices[node.Name] {
		if p.IsAdapter() && !p.Is(v1alpha1.AttributeActive) {
			adapters = append(adapters, p.Text(v1alpha1.AttributeIBDev))
		}
	}
	v := NoActivePort(node.Name, adapters)
	if len(adapters) == 0 {
		v = verdict(Reason(v1alpha1.ReasonDeviceMissing), "on %s, the group is inactive since an adapter is gone", node.Name).
			fix("look at the logs of the node's driver and kernel")
	}
	return v.because("the allocator finds no devices now, and finds them on %s once its devices are taken to be active", node.Name)
}

// NoActivePort is the verdict on a node's adapters that are down.
func NoActivePort(node string, adapters []string) *Verdict {
	return verdict(PortDown, "on %s, no port is active on %s", node, cluster.Some(adapters)).fix(mendPort)
}

// Matching returns the devices that an existing class would select if every port were up.
func (s *Scheduler) Matching(ctx context.Context, class string) (devices []cluster.Published) {
	for _, own := range s.mendedDevices {
		matching, _ := s.funnel(ctx, request{class: class}, own)
		devices = append(devices, matching...)
	}
	return devices
}

// funnel returns the devices that pass a request's selectors; if none does, also the selector that stopped the last.
func (s *Scheduler) funnel(ctx context.Context, r request, devices []cluster.Published) (passed []cluster.Published, stopped *Verdict) {
	class, _ := s.classes.Get(r.class)
	for i, selector := range slices.Concat(class.Spec.Selectors, r.selectors) {
		expression := ptr.Deref(selector.CEL, resourceapi.CELDeviceSelector{}).Expression
		program, before := s.cel.GetOrCompile(expression), len(devices)
		devices = slices.DeleteFunc(slices.Clone(devices), func(p cluster.Published) bool {
			if program.Error != nil {
				return true
			}
			matches, _, _ := program.DeviceMatches(ctx, cel.Device{Driver: p.Driver, AllowMultipleAllocations: p.AllowMultipleAllocations, Attributes: p.Attributes, Capacity: p.Capacity})
			return !matches
		})
		if len(devices) > 0 {
			continue
		}
		expression = strings.Join(strings.Fields(expression), " ")
		if own := i - len(class.Spec.Selectors); own >= 0 {
			return nil, verdict(NoDeviceMatches, "selectors[%d] of %s rules out every device of its class", own, r.name).
				because("none of the %d devices that came so far passes %s", before, expression).fix("correct the selector; `kubectl fabric devices -o wide` shows what there is")
		}
		return nil, verdict(NoDeviceMatches, "class %s, of %s, matches no device on the nodes that the Pod may run on", r.class, r.name).
			because("none of their %d devices passes %s", before, expression).
			fix("claim another class, or change the Pod's node selector and tolerations; `kubectl fabric devices` shows what there is, and `kubectl fabric doctor` why a node has nothing")
	}
	return devices, nil
}

func (s *Scheduler) unmatchedRequest(ctx context.Context, claims []*resourceapi.ResourceClaim, nodes []*corev1.Node) *Verdict {
	devices := slices.Clone(s.mendedDevices[""])
	for _, node := range nodes {
		devices = append(devices, s.mendedDevices[node.Name]...)
	}
	for _, claim := range claims {
		for _, r := range claim.Spec.Devices.Requests {
			var causes []*Verdict
			for _, alternative := range requestsOf(claim, r) {
				causes = append(causes, s.unmatched(ctx, alternative, devices))
			}
			if len(causes) > 0 && !slices.Contains(causes, nil) {
				return causes[0].because("the Pod may run on %d of %d nodes", len(nodes), len(s.state.Nodes))
			}
		}
	}
	return nil
}

func (s *Scheduler) unmatched(ctx context.Context, r request, devices []cluster.Published) *Verdict {
	matching, stopped := s.funnel(ctx, r, devices)
	if stopped != nil {
		return stopped
	}
	onNode, most := map[string]int{}, 0
	for _, p := range matching {
		if onNode[p.Node]++; p.Node != "" {
			most = max(most, onNode[p.Node])
		}
	}
	if most += onNode[""]; most < r.count {
		return verdict(NoDeviceMatches, "%s asks for %d devices, and no node has more than %d that match", r.name, r.count, most).
			fix("lower the count; for all of a node's adapters, claim one device of a node-* class")
	}
	return nil
}

// unmetConstraint adds the constraints one by one, until the claims no longer fit.
func (s *Scheduler) unmetConstraint(ctx context.Context, claims []*resourceapi.ResourceClaim, nodes []*corev1.Node) *Verdict {
	relaxed := make([]*resourceapi.ResourceClaim, len(claims))
	for i, claim := range claims {
		relaxed[i] = claim.DeepCopy()
		relaxed[i].Spec.Devices.Constraints = nil
	}
	node, _ := fitting(ctx, s.mended, relaxed, nodes)
	if node == nil {
		return nil
	}
	for i, claim := range claims {
		for j, constraint := range claim.Spec.Devices.Constraints {
			relaxed[i].Spec.Devices.Constraints = claim.Spec.Devices.Constraints[:j+1]
			if fits, _ := fitting(ctx, s.mended, relaxed, nodes); fits != nil {
				node = fits
				continue
			}
			rule, attribute := "be equal in", ptr.Deref(constraint.MatchAttribute, "")
			if constraint.DistinctAttribute != nil {
				rule, attribute = "differ in", *constraint.DistinctAttribute
			}
			return verdict(NoDeviceMatches, "constraints[%d] of claim %s cannot be met: the devices of %s must %s %s", j, claim.Name,
				cmp.Or(strings.Join(constraint.Requests, " and "), "all requests"), rule, attribute).
				because("without it the claim would fit on %s; a device that lacks the attribute never meets it", node.Name).
				fix("remove the constraint, or align by another attribute; `kubectl fabric topology %s` shows what the devices share", node.Name)
		}
	}
	return nil
}
