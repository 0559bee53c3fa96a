// Package why gives one verdict on a workload's use of the fabric. To what package diagnose finds, it adds what the
// operator's own Pods cannot get wrong: how a Pod asks for the fabric. It has no client.
package why

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/cli/audit"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// Judge follows a grant's way from the Pod's spec to the kernel, and stops at the first fault.
// Suppliers are the nodes and our slices, where NeedsSuppliers says so and they could be read.
func Judge(p diagnose.Pod, suppliers cluster.State) diagnose.Verdict {
	v := *judge(p, suppliers)
	v.Object = "Pod " + p.Namespace + "/" + p.Name
	v.Reason = v.Reason.InWhy()
	return v
}

func judge(p diagnose.Pod, suppliers cluster.State) *diagnose.Verdict {
	served := servedTo(p.Pod, suppliers)
	var names []string
	for _, r := range served {
		names = append(names, r.Name)
	}
	reaches := audit.Reaches(p.Pod, names...)
	if v := cmp.Or(wrongSpec(p, reaches), unserved(p, reaches, suppliers)); v != nil {
		return v
	}
	hasClaims := len(p.Spec.ResourceClaims) > 0 || p.Status.ExtendedResourceClaimStatus != nil
	switch fault := p.Fault(); {
	case fault != nil && (hasClaims || len(reaches) > 0 || fault.Cause == diagnose.Fabric):
		return blameResource(p, fault, reaches, served)
	case hasClaims && podstate.HasEnded(p.Pod):
		return p.End()
	case p.HoldsFabric():
		return p.Use()
	case len(served) > 0:
		return ofUnits(p, served)
	}
	return ungranted(reaches)
}

// mayGrant is false only for a claim, or a request of it, that turned out to hold other drivers' devices alone.
func mayGrant(p diagnose.Pod, named corev1.ResourceClaim) bool {
	claim := p.Claims[named.Name]
	return claim == nil || claim.Status.Allocation == nil ||
		slices.ContainsFunc(cluster.Results(claim), func(r resourceapi.DeviceRequestAllocationResult) bool {
			return r.Driver == v1alpha1.DriverName &&
				(named.Request == "" || named.Request == resourceclaim.BaseRequestRef(r.Request))
		})
}

const claimIt = "give the Pod a ResourceClaimTemplate for the class " + deviceclass.NodeRDMA + " (on AWS, " +
	deviceclass.NodeEFA +
	"), and name the claim in the container's resources.claims"

func wrongSpec(p diagnose.Pod, reaches []audit.Reach) *diagnose.Verdict {
	for _, claim := range p.Spec.ResourceClaims {
		names := func(c corev1.Container) bool {
			return slices.ContainsFunc(c.Resources.Claims, func(r corev1.ResourceClaim) bool {
				return r.Name == claim.Name && mayGrant(p, r)
			})
		}
		stays := func(c corev1.Container) bool {
			return names(c) && ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
		}
		// No container need name the claim of a network driver.
		isOurs := p.Claims[claim.Name] != nil && diagnose.IsForFabric(p.Claims[claim.Name])
		if !isOurs || slices.ContainsFunc(p.Spec.Containers, names) ||
			slices.ContainsFunc(p.Spec.InitContainers, stays) {
			continue
		}
		v := diagnose.New(diagnose.ClaimNotNamed, diagnose.Fabric,
			"the Pod has the claim %q, but no container of its workload names it or its request of the fabric, "+
				"so none gets an adapter", claim.Name).
			Because("spec.resourceClaims lists %q; no entry of spec.containers has its adapters in resources.claims",
				claim.Name)
		if i := slices.IndexFunc(p.Spec.InitContainers, names); i >= 0 {
			v = v.Because("only the init container %s names it", p.Spec.InitContainers[i].Name)
		}
		return v.Advise("add `resources: {claims: [{name: %s}]}` to the container that uses the fabric", claim.Name)
	}

	// A claim of GPUs alone opens no adapter.
	fabricOnly := p.DeepCopy()
	for _, containers := range [][]corev1.Container{fabricOnly.Spec.InitContainers, fabricOnly.Spec.Containers} {
		for i := range containers {
			claims := &containers[i].Resources.Claims
			*claims = slices.DeleteFunc(*claims, func(c corev1.ResourceClaim) bool { return !mayGrant(p, c) })
		}
	}
	if mount, denied := audit.DeniedMount(fabricOnly, reaches); denied && p.Status.ExtendedResourceClaimStatus == nil {
		return diagnose.New(diagnose.MountedNotClaimed, diagnose.Fabric,
			"container %s mounts %s but claims no adapter; the device cgroup refuses the open, "+
				"and most programs then fall back to TCP", mount.Container, mount.What).
			Because("it has a hostPath volume of %s", mount.What).
			Because("it names no claim of the fabric, asks for no RDMA resource, and is not privileged").
			Advise("remove the hostPath; %s", claimIt)
	}
	return nil
}

// ungranted is for Pods that hold none of our devices.
func ungranted(reaches []audit.Reach) *diagnose.Verdict {
	for _, reach := range reaches {
		if reach.Way == audit.Privileged || reach.Way == audit.ExtendedResource {
			return diagnose.New(diagnose.Unmanaged, diagnose.Unknown,
				"whatever adapters the Pod has, it has past this driver, which cannot see whether they work").
				Because("container %s has %s, and the Pod holds no claim of the fabric", reach.Container, reach).
				Advise("%s", claimIt)
		}
	}
	return diagnose.New(diagnose.NoClaim, diagnose.Unknown,
		"the Pod does not ask for the fabric, so its traffic goes over TCP").
		Because("it holds no claim on a device of %s", v1alpha1.DriverName).Advise("%s", claimIt)
}
