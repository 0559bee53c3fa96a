package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// Search finds out why a Pod that NeedsSearch has no devices.
func (s *Scheduler) Search(ctx context.Context, p Pod) Search {
	claims := append(p.pending(), s.claimsForResources(p.Pod)...)
	for _, claim := range claims {
		isDropped := func(serial string) bool { return slices.Contains(s.state.Dropped, serial) }
		if slices.ContainsFunc(cluster.SerialsIn(&claim.Spec.Devices), isDropped) {
			return Search{Err: fmt.Errorf("claim %s names a serial number, and those were not read", claim.Name)}
		}
	}
	tolerated, tainted := s.nodesFor(p)
	v := s.Explain(ctx, claims, tolerated)
	if v != nil && (v.Reason == NoDeviceMatches || v.Reason == CannotAlign) {
		if node, _ := s.fitting(ctx, s.mended, claims, tainted); node != nil {
			taint, _ := untolerated(p.Pod, node)
			v = New(Unschedulable, Other,
				"the Pod does not tolerate the nodes that have its devices: %s has the taint %s",
				node.Name, taint.ToString()).Advise("give the Pod a toleration, or remove the taint")
		}
	}
	return Search{v, ctx.Err()}
}

// Explain returns why the claims can be allocated on none of the nodes, or nil if they can.
func (s *Scheduler) Explain(ctx context.Context, claims []*resourceapi.ResourceClaim, nodes []*corev1.Node) *Verdict {
	requests := allRequests(claims...)
	if v := s.missingClass(requests); v != nil || len(claims) == 0 || len(nodes) == 0 {
		return v
	}
	// A search that ran out of time among fewer devices can still succeed among more.
	givenUp := false
	qualified := func(v *Verdict) *Verdict {
		if v != nil && givenUp {
			v = v.Because("on some nodes the search was given up after %s, so this is not certain", searchTime)
		}
		return v
	}
	for _, step := range []struct {
		world   world
		verdict func(*corev1.Node) *Verdict
	}{
		{s.actual, func(*corev1.Node) *Verdict { return nil }},
		{s.fabricIdle, func(node *corev1.Node) *Verdict { return s.taken(ctx, requests, node, Fabric) }},
		{s.idle, func(node *corev1.Node) *Verdict { return s.taken(ctx, requests, node, Other) }},
		{s.mended, s.down},
	} {
		switch node, err := s.fitting(ctx, step.world, claims, nodes); {
		case node != nil:
			return qualified(step.verdict(node))
		case errors.Is(err, context.DeadlineExceeded):
			givenUp = true
		case err != nil:
			return New(NoDeviceMatches, causeOfAll(requests, s.isOurs), "the allocator fails on the claim: %v", err).
				Advise("correct the claim; a selector must test an attribute with has() " +
					"before it reads one that some devices lack")
		}
	}
	if v := s.mismatch(ctx, claims, nodes); v != nil {
		return v
	}
	return qualified(New(NoDeviceMatches, causeOfAll(requests, s.isOurs),
		"each request matches devices, but no node can serve all of them at once, even when idle").
		Advise("ask for fewer devices, or for a group instead of single adapters; " +
			"also look for device taints and capacity requests"))
}

func (s *Scheduler) isOurs(r request) bool {
	class, err := s.classes.Get(r.class)
	return err == nil && (cluster.IsOurClass(*class) || isOurName(r.class))
}

func (s *Scheduler) causeOf(r request) Cause {
	if s.isOurs(r) {
		return Fabric
	}
	return Other
}

func (s *Scheduler) missingClass(requests []request) *Verdict {
	for _, r := range requests {
		if _, err := s.classes.Get(r.class); err == nil {
			continue
		}
		var ours []string
		for _, class := range s.classes {
			if cluster.IsOurClass(class) {
				ours = append(ours, class.Name)
			}
		}
		v := MissingClass(r.name, r.class)
		if len(ours) == 0 {
			return v.Because("the cluster has no class of %s", v1alpha1.DriverName).Advise("install the chart")
		}
		return v.Because("the fabric's classes are %s", strings.Join(ours, ", "))
	}
	return nil
}

// taken names the holders of our devices, or of other drivers'.
func (s *Scheduler) taken(ctx context.Context, requests []request, node *corev1.Node, cause Cause) *Verdict {
	var classes, devices, holders []string
	holdersOf := s.holders()
	for _, r := range requests {
		if s.causeOf(r) != cause {
			continue
		}
		classes = append(classes, r.class)
		matching, _ := s.selected(ctx, r, s.actual.devicesOn(node.Name))
		for _, p := range matching {
			for _, holder := range holdersOf[p.ID()] {
				devices = append(devices, cmp.Or(p.Text(v1alpha1.AttributeIBDev), p.Name))
				holders = append(holders, holder.Names()...)
			}
		}
	}
	some := func(names []string) string { return cluster.Some(slices.Compact(slices.Sorted(slices.Values(names)))) }
	v := New(AllTaken, cause,
		"too many devices of %s are held; on %s, for one, the Pod would get them if they were free",
		cmp.Or(some(classes), "its classes"), node.Name).Advise("end one of the holders, or add nodes")
	if cause == Fabric {
		v.Fix += "; to share adapters, claim a node-* group or raise maxHolders in the DriverConfig"
	}
	if len(devices) > 0 {
		v = v.Because("on %s, these hold %s: %s", node.Name, some(devices), some(holders))
	}
	return v
}

func (s *Scheduler) down(node *corev1.Node) *Verdict {
	return Inactive(node, s.actual.devicesOn(node.Name)).
		Because("the claims would fit on %s if its devices were active", node.Name)
}

// Inactive is the verdict on those of a node's devices that take no new claim.
func Inactive(node *corev1.Node, devices []cluster.Published) *Verdict {
	var dark []string
	devices = slices.DeleteFunc(slices.Clone(devices), func(p cluster.Published) bool {
		return !p.Ours() || p.Is(v1alpha1.AttributeActive)
	})
	for _, p := range devices {
		if p.IsAdapter() {
			dark = append(dark, p.Text(v1alpha1.AttributeIBDev))
		}
	}
	troubles := cluster.Troubles(devices, node.Annotations)
	switch {
	case len(troubles) > 0 && troubles[0].Reason() != cluster.ReasonDown:
		return New(Reason(troubles[0].Reason()), Fabric, "on %s, %s", node.Name, cluster.Describe(troubles)).
			Advise("%s", troubles[0].Fix())
	case len(troubles) > 0:
		dark = nil
		for _, t := range troubles {
			if t.Down {
				dark = append(dark, t.Adapter)
			}
		}
	case len(dark) == 0:
		return New(DeviceMissing, Fabric, "on %s, the group is inactive since an adapter is gone", node.Name).
			Advise("look at the logs of the node's driver and kernel")
	}
	return New(PortDown, Fabric, "on %s, no port is active on %s", node.Name, cluster.Some(dark)).
		Advise(cluster.MendPort)
}
