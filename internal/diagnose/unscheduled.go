package diagnose

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// Search is what Scheduler.Search has found.
type Search struct {
	// Verdict is nil if the devices are there to be had.
	Verdict *Verdict
	// Err is why there was no search, or none to its end.
	Err error
}

// NeedsSearch is true where the scheduler names the Pod's devices, which need not be the cause.
func (p Pod) NeedsSearch() bool {
	return p.IsStarting() && p.Spec.NodeName == "" && p.missingClaim() == nil && rejectionOf(p.Pod).isOfDevices()
}

// pending returns the claims that have no devices yet. Each has the Pod's name for it, which its siblings share.
func (p Pod) pending() (claims []*resourceapi.ResourceClaim) {
	seen := map[string]bool{}
	for _, entry := range p.Spec.ResourceClaims {
		if claim := *p.Claims[entry.Name]; claim.Status.Allocation == nil && !seen[claim.Name] {
			seen[claim.Name] = true
			claim.Name = entry.Name
			claims = append(claims, &claim)
		}
	}
	return claims
}

func (p Pod) unscheduled() *Verdict {
	said := rejectionOf(p.Pod)
	pending := p.pending()
	var gates []string
	for _, gate := range p.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	switch {
	case p.Spec.NodeName != "" && len(pending) > 0:
		return New(Unschedulable, Other, "spec.nodeName skips the scheduler, and only the scheduler allocates claims").
			Because("the Pod is bound to %s, and claim %s has no allocation", p.Spec.NodeName, pending[0].Name).
			Advise("replace spec.nodeName with a nodeSelector on %s", corev1.LabelHostname)
	case p.Spec.NodeName != "":
		return nil
	case slices.Contains(gates, "kueue.x-k8s.io/admission"):
		return New(WaitingForQuota, Other, "Kueue has not admitted its replica from the queue %q",
			p.Labels[render.LabelQueue]).
			Advise("wait, or see what is lacking with `kubectl describe workloads --namespace %s`", p.Namespace)
	case len(gates) > 0:
		return New(Waiting, Other, "the Pod is held at the scheduling gate %s", strings.Join(gates, ", ")).
			Advise("look at whatever set the gate, such as a queue")
	case said == "":
		return New(Waiting, Unknown, "the scheduler has not judged the Pod yet").
			Advise("if this lasts, check that the scheduler %s runs", p.Spec.SchedulerName)
	}
	return p.rejected(said).Because("the scheduler says: %s", said)
}

func (p Pod) rejected(said rejection) *Verdict {
	switch obstacles := said.obstacles(); {
	case said.isOfDevices() && p.Search.Err != nil:
		return p.unsearched(said).Because("the cluster's devices were not searched: %v", p.Search.Err)
	case said.isOfDevices() && p.Search.Verdict != nil:
		return p.Search.Verdict
	case said.isOfDevices() && obstacles == "":
		return New(NoDeviceFree, Unknown, "the scheduler has found no devices for the Pod, although some seem free").
			Advise("wait for its next try; if this lasts, look for a DeviceTaintRule")
	case said.isOfPorts():
		return New(PortConflict, Other, "another Pod on the node has its host port").
			Advise("give one of them another port")
	case said.isOfPodAffinity() && p.isHeldInZone() && strings.Contains(obstacles, ", "):
		return New(Unschedulable, Unknown,
			"EFA holds the Pod in the zone of its peers, and no node takes it: %s", obstacles).
			Advise("make room in that zone, or ask for less")
	case said.isOfPodAffinity() && p.isHeldInZone():
		return New(WrongZone, Fabric, "EFA does not cross zones, and the node is not in that of the Pod's peers").
			Advise("choose nodes of one zone, and check that they have the label %s", corev1.LabelTopologyZone)
	case obstacles != "" && said.isOfTaints():
		// Only the tainted nodes may have what the others lack.
		return New(Unschedulable, Other,
			"some nodes have a taint that the Pod does not tolerate, and the others do not take it: %s", said).
			Advise("tolerate the taint if it is meant to run there; else ask for less, make room, " +
				"or supply what is missing")
	case obstacles != "":
		return New(Unschedulable, Other, "no node that could serve the Pod takes it: %s", obstacles).
			Advise("ask for less, make room, or supply what is missing")
	}
	return New(Unschedulable, Other,
		"the Pod's node selector, node affinity and tolerations leave it no node: %s", said).
		Advise("correct them, or the nodes' labels and taints")
}

// unsearched has only the scheduler's word. It blames the fabric only if a search could not have found otherwise.
func (p Pod) unsearched(said rejection) *Verdict {
	if name, class := said.missingClass(); class != "" {
		return MissingClass(name, class)
	}
	cause := Unknown
	if requests := allRequests(p.pending()...); said.obstacles() == "" && !said.isOfTaints() {
		cause = causeOfAll(requests, request.seemsOurs)
	}
	return New(NoDeviceFree, cause, "the scheduler finds no free, active devices that fit: %s", said).
		Advise("someone who may read all nodes and claims learns more from `kubectl fabric why`")
}

// isHeldInZone tells the operator's affinity from one of another kind in the podTemplate.
func (p Pod) isHeldInZone() bool {
	a := p.Spec.Affinity
	if a == nil || a.PodAffinity == nil || p.Claims[render.ClaimName] == nil {
		return false
	}
	return slices.ContainsFunc(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		func(t corev1.PodAffinityTerm) bool {
			return t.TopologyKey == corev1.LabelTopologyZone && t.LabelSelector != nil &&
				t.LabelSelector.MatchLabels[render.LabelComponent] != ""
		})
}
