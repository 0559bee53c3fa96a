package diagnose

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// Pod is a Pod and what belongs to it.
type Pod struct {
	*corev1.Pod

	// Claims are those that exist, by the keys of ClaimNames.
	Claims map[string]*resourceapi.ResourceClaim
	// Events are needed only where NeedsEvents says so, and Search only where NeedsSearch does.
	Events []corev1.Event
	Search Search
}

// No entry of spec.resourceClaims can have this name.
const extendedResources = "(extended resources)"

// ClaimNames maps what a Pod calls its claims to the objects' names, as far as they have one yet.
func ClaimNames(pod *corev1.Pod) map[string]string {
	names := map[string]string{}
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			names[claim.Name] = *claim.ResourceClaimName
		}
	}
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.ResourceClaimName != nil {
			names[status.Name] = *status.ResourceClaimName
		}
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		names[extendedResources] = status.ResourceClaimName
	}
	return names
}

// Fault follows the Pod's way from its claims to its containers, and stops at the first thing in that way.
// The verdict is Waiting where that will pass by itself, and nil where there is nothing.
func (p Pod) Fault() *Verdict {
	steps := []func() *Verdict{p.failedProbe, p.refusedStart, p.unhealthy, p.notRunning}
	if p.IsStarting() {
		steps = slices.Insert(steps, 2, p.missingClaim, p.unscheduled, p.noSandbox)
	}
	for _, step := range steps {
		if v := step(); v != nil {
			return v
		}
	}
	return nil
}

// IsStarting is true until the Pod has its sandbox, and so its claims, prepared, and its volumes.
func (p Pod) IsStarting() bool {
	return p.Status.Phase != corev1.PodRunning && !podstate.HasEnded(p.Pod) && !podstate.HasSandbox(p.Pod)
}

// NeedsEvents is true while the Pod could be held up by something that only a warning Event tells of.
func (p Pod) NeedsEvents() bool {
	return p.IsStarting() && (p.Spec.NodeName != "" || p.missingClaim() != nil)
}

func (p Pod) missingClaim() *Verdict {
	i := slices.IndexFunc(p.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return p.Claims[c.Name] == nil
	})
	if i < 0 {
		return nil
	}
	claim := p.Spec.ResourceClaims[i]
	if name := ClaimNames(p.Pod)[claim.Name]; name != "" {
		return New(ClaimMissing, Unknown, "ResourceClaim %s does not exist", name).
			Because("the Pod's claim %q stands for it", claim.Name).
			Advise("create it in namespace %s, or correct the name", p.Namespace)
	}
	refusal := podstate.LatestEvent(p.Events, eventNoClaim).Message
	if refusal == "" {
		return New(Waiting, Unknown, "the claim %q has not been made from its template yet", claim.Name).
			Advise("if this lasts, look at kube-controller-manager")
	}
	// The controller records none of a Pod's claims until it has made all, so its Event says which one failed.
	if j := slices.IndexFunc(p.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return namesClaim(refusal, c.Name)
	}); j >= 0 {
		claim = p.Spec.ResourceClaims[j]
	}
	cause := Unknown
	if class := classOverQuota(refusal); isOurName(class) || class == "" && claim.Name == render.ClaimName {
		cause = Fabric
	}
	template := ptr.Deref(claim.ResourceClaimTemplateName, "")
	return New(ClaimMissing, cause, "no claim could be made from the template %s: %s", template, refusal).
		Advise("create the template, or lift the quota or policy that is named; the claim is then made by itself")
}

// isOurName is true for the chart's classes of adapters.
func isOurName(class string) bool {
	return strings.HasSuffix(class, "."+v1alpha1.DriverName) && class != v1alpha1.FakeGPUDriver
}

// claims returns each of the Pod's claims once, in a fixed order.
func (p Pod) claims() []*resourceapi.ResourceClaim {
	byName := map[string]*resourceapi.ResourceClaim{}
	for _, claim := range p.Claims {
		byName[claim.Name] = claim
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *resourceapi.ResourceClaim) int {
		return strings.Compare(a.Name, b.Name)
	})
}

// HoldsFabric tells whether any claim of the Pod was allocated one of our devices.
func (p Pod) HoldsFabric() bool { return slices.ContainsFunc(p.claims(), holdsFabric) }

// IsForFabric tells whether a claim holds one of our devices, or while it holds none, names one of our classes.
func IsForFabric(claim *resourceapi.ResourceClaim) bool {
	if claim.Status.Allocation != nil {
		return holdsFabric(claim)
	}
	return slices.ContainsFunc(allRequests(claim), func(r request) bool { return isOurName(r.class) })
}

func holdsFabric(claim *resourceapi.ResourceClaim) bool {
	return slices.Contains(driversOf(claim), v1alpha1.DriverName)
}

func driversOf(claims ...*resourceapi.ResourceClaim) (drivers []string) {
	for _, claim := range claims {
		for _, result := range ptr.Deref(claim.Status.Allocation, resourceapi.AllocationResult{}).Devices.Results {
			drivers = append(drivers, result.Driver)
		}
	}
	slices.Sort(drivers)
	return slices.Compact(drivers)
}
