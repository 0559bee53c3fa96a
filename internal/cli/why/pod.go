package why

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/cli/audit"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/operator/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// Pod is a Pod and what belongs to it.
type Pod struct {
	*corev1.Pod

	// Claims are those that exist, by the names that ClaimNames gives.
	Claims map[string]*resourceapi.ResourceClaim
	Events []corev1.Event
	// Scheduler is called only for a Pod that waits for devices, since it needs the whole cluster.
	Scheduler func() (*Scheduler, error)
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

// Judge follows a grant's way from the Pod's spec to the kernel, and stops at the first fault.
func (p Pod) Judge(ctx context.Context) Verdict {
	v := cmp.Or(p.wrongSpec(), p.failedProbe(), p.ended(), p.missingClaim())
	if v == nil {
		v = cmp.Or(p.unscheduled(ctx), p.ungranted(), p.unprepared(), p.unhealthy(), p.notRunning(), p.use())
	}
	v.Object = "Pod " + p.Namespace + "/" + p.Name
	return *v
}

// mayGrant is false only for a claim, or a request of it, that turned out to hold other drivers' devices alone.
func (p Pod) mayGrant(named corev1.ResourceClaim) bool {
	claim := p.Claims[named.Name]
	return claim == nil || claim.Status.Allocation == nil || slices.ContainsFunc(cluster.Results(claim), func(r resourceapi.DeviceRequestAllocationResult) bool {
		return r.Driver == v1alpha1.DriverName && (named.Request == "" || named.Request == resourceclaim.BaseRequestRef(r.Request))
	})
}

// isForFabric tells our claims from those of network drivers, which no container need name.
func isForFabric(claim *resourceapi.ResourceClaim) bool {
	if claim == nil || claim.Status.Allocation != nil {
		return claim != nil && holdsFabric(claim)
	}
	return slices.ContainsFunc(allRequests([]*resourceapi.ResourceClaim{claim}), func(r request) bool { return strings.HasSuffix(r.class, "."+v1alpha1.DriverName) })
}

func holdsFabric(claim *resourceapi.ResourceClaim) bool {
	return slices.ContainsFunc(cluster.Results(claim), func(r resourceapi.DeviceRequestAllocationResult) bool { return r.Driver == v1alpha1.DriverName })
}

const claimIt = "give the Pod a ResourceClaimTemplate for the class " + deviceclass.NodeRDMA + " (on AWS, " + deviceclass.NodeEFA +
	"), and name the claim in the container's resources.claims"

func (p Pod) wrongSpec() *Verdict {
	for _, claim := range p.Spec.ResourceClaims {
		names := func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Resources.Claims, func(r corev1.ResourceClaim) bool { return r.Name == claim.Name && p.mayGrant(r) })
		}
		stays := func(c corev1.Container) bool {
			return names(c) && ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
		}
		if !isForFabric(p.Claims[claim.Name]) || slices.ContainsFunc(p.Spec.Containers, names) || slices.ContainsFunc(p.Spec.InitContainers, stays) {
			continue
		}
		v := verdict(ClaimNotNamed, "the Pod has the claim %q, but no container of its workload names it or its request of the fabric, so none gets an adapter", claim.Name).
			because("spec.resourceClaims lists %q; no entry of spec.containers has its adapters in resources.claims", claim.Name)
		if i := slices.IndexFunc(p.Spec.InitContainers, names); i >= 0 {
			v.because("only the init container %s names it", p.Spec.InitContainers[i].Name)
		}
		return v.fix("add `resources: {claims: [{name: %s}]}` to the container that uses the fabric", claim.Name)
	}

	// A claim of GPUs alone opens no adapter.
	fabricOnly := p.DeepCopy()
	for _, containers := range [][]corev1.Container{fabricOnly.Spec.InitContainers, fabricOnly.Spec.Containers} {
		for i := range containers {
			claims := &containers[i].Resources.Claims
			*claims = slices.DeleteFunc(*claims, func(c corev1.ResourceClaim) bool { return !p.mayGrant(c) })
		}
	}
	if mount, denied := audit.DeniedMount(fabricOnly, audit.Reaches(p.Pod)); denied && p.Status.ExtendedResourceClaimStatus == nil {
		return verdict(MountedNotClaimed, "container %s mounts %s but claims no adapter; the device cgroup refuses the open, and most programs then fall back to TCP", mount.Container, mount.What).
			because("it has a hostPath volume of %s", mount.What).
			because("it names no claim of the fabric, asks for no RDMA resource, and is not privileged").
			fix("remove the hostPath; %s", claimIt)
	}
	return nil
}

func (p Pod) missingClaim() *Verdict {
	names := ClaimNames(p.Pod)
	for _, claim := range p.Spec.ResourceClaims {
		switch refusal := podstate.LatestEvent(p.Events, diagnose.EventNoClaim); {
		case p.Claims[claim.Name] != nil:
		case names[claim.Name] != "":
			return verdict(ClaimMissing, "ResourceClaim %s does not exist", names[claim.Name]).
				because("the Pod's claim %q stands for it", claim.Name).fix("create it in namespace %s, or correct the name", p.Namespace)
		case refusal != "":
			return verdict(ClaimMissing, "no claim could be made from the template %s", ptr.Deref(claim.ResourceClaimTemplateName, "")).
				because("the claim controller says: %s", refusal).fix("create the template, or lift the quota or policy that is named; the claim is then made by itself")
		default:
			return verdict(Waiting, "the claim %q has not been made from its template yet", claim.Name).fix("if this lasts, look at kube-controller-manager")
		}
	}
	return nil
}

func (p Pod) unscheduled(ctx context.Context) *Verdict {
	var pending []*resourceapi.ResourceClaim
	for _, name := range p.Spec.ResourceClaims {
		if claim := p.Claims[name.Name]; claim.Status.Allocation == nil && !slices.ContainsFunc(pending, func(c *resourceapi.ResourceClaim) bool { return c.Name == claim.Name }) {
			pending = append(pending, claim)
		}
	}
	switch {
	case p.Spec.NodeName != "" && len(pending) > 0:
		return verdict(Unschedulable, "spec.nodeName skips the scheduler, and only the scheduler allocates claims").
			because("the Pod is bound to %s, and claim %s has no allocation", p.Spec.NodeName, pending[0].Name).
			fix("replace spec.nodeName with a nodeSelector on %s", corev1.LabelHostname)
	case p.Spec.NodeName != "" || len(p.Spec.ResourceClaims) == 0 && len(audit.Reaches(p.Pod)) == 0:
		return nil
	}

	v := verdict(Unschedulable, "the Pod is not scheduled, and its claims are not the cause").fix("mend what the scheduler names")
	if scheduler, err := p.Scheduler(); err != nil {
		v = verdict(Unschedulable, "the Pod is not scheduled, and the cluster's devices cannot be read").because("%v", err).fix("ask someone who may read them to run this command")
	} else if cause := scheduler.Explain(ctx, append(pending, scheduler.claimsForResources(p.Pod)...), scheduler.nodesFor(p)); cause != nil {
		v = cause
	} else if p.schedulerSays() == "" {
		return verdict(Waiting, "the scheduler has not tried the Pod yet").fix("if this lasts, look at its scheduling gates, its queue and the scheduler")
	}
	if said := p.schedulerSays(); said != "" {
		v.because("the scheduler says: %s", said)
	}
	return v
}

func (p Pod) schedulerSays() string {
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason != corev1.PodReasonSchedulingGated {
			said, _, _ := strings.Cut(c.Message, " preemption:")
			return said
		}
	}
	return ""
}

// ungranted is for Pods that hold none of our devices.
func (p Pod) ungranted() *Verdict {
	if len(p.fabricClaims()) > 0 {
		return nil
	}
	for _, reach := range audit.Reaches(p.Pod) {
		if reach.Way == audit.Privileged || reach.Way == audit.ExtendedResource {
			return verdict(Unmanaged, "whatever adapters the Pod has, it has past this driver, which cannot see whether they work").
				because("container %s has %s, and the Pod holds no claim of the fabric", reach.Container, reach).fix("%s", claimIt)
		}
	}
	return verdict(NoClaim, "the Pod does not ask for the fabric, so its traffic goes over TCP").
		because("it holds no claim on a device of %s", v1alpha1.DriverName).fix("%s", claimIt)
}

func (p Pod) fabricClaims() []*resourceapi.ResourceClaim {
	var claims []*resourceapi.ResourceClaim
	for _, claim := range p.Claims {
		if holdsFabric(claim) {
			claims = append(claims, claim)
		}
	}
	slices.SortFunc(claims, func(a, b *resourceapi.ResourceClaim) int { return strings.Compare(a.Name, b.Name) })
	return claims
}
