package why

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cli/audit"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// This file judges Pods that ask for an extended resource, and have no claim for it.

// NeedsSuppliers is true for a Pod that may get adapters from a device plugin.
func NeedsSuppliers(pod *corev1.Pod) bool {
	for name := range cluster.UnitsOf(pod) {
		if !strings.HasSuffix(name, "/gpu") {
			return true
		}
	}
	return false
}

// servedTo returns the driver's resources that a Pod asks for, on the nodes that it selects.
func servedTo(pod *corev1.Pod, suppliers cluster.State) []cluster.Resource {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	asked := cluster.UnitsOf(pod)
	suppliers.Nodes = slices.DeleteFunc(slices.Clone(suppliers.Nodes), func(node corev1.Node) bool {
		selected, _ := affinity.Match(&node)
		return !selected && node.Name != pod.Spec.NodeName
	})
	return slices.DeleteFunc(suppliers.Resources(), func(r cluster.Resource) bool { return asked[r.Name] == 0 })
}

// blameResource is for a resource such as rdma/ib that no class serves, which to the scheduler and the kubelet is like
// any other.
func blameResource(
	p diagnose.Pod, v *diagnose.Verdict, reaches []audit.Reach, served []cluster.Resource,
) *diagnose.Verdict {
	isRefused := strings.HasSuffix(p.Status.Reason, "AdmissionError") || strings.HasPrefix(p.Status.Reason, "OutOf")
	for _, reach := range reaches {
		if reach.Way != audit.ExtendedResource || !strings.Contains(v.Message, reach.What) {
			continue
		}
		if isRefused {
			v = v.Advise("a Pod that the kubelet has refused is never tried again, so make a new one; "+
				"`kubectl fabric devices %s` shows whether the node has %s now", p.Spec.NodeName, reach.What)
			v.Cause = diagnose.Fabric
		} else if v.Reason == diagnose.Unschedulable {
			v = v.Advise("`kubectl fabric devices` shows who holds %s, "+
				"and `kubectl fabric doctor` whether the nodes can offer it", reach.What)
			v.Cause = diagnose.Fabric
			v = cmp.Or(withheld(p, reach.What, served), v)
		}
	}
	return v
}

// withheld finds a node that would have enough units if they were healthy.
func withheld(p diagnose.Pod, name string, served []cluster.Resource) *diagnose.Verdict {
	asked := cluster.UnitsOf(p.Pod)[name]
	for _, r := range served {
		inactive := r.Inactive()
		if r.Name == name && len(inactive) > 0 && r.Allocatable < asked && asked <= r.Capacity {
			return diagnose.Inactive(r.Node, inactive).
				Because("%s has %d healthy units of %s, and the Pod asks for %d", r.Node.Name,
					r.Allocatable, name, asked)
		}
	}
	return nil
}

// ofUnits is the verdict on a Pod that holds units of the driver's resources, and has no fault.
func ofUnits(p diagnose.Pod, served []cluster.Resource) *diagnose.Verdict {
	if podstate.HasEnded(p.Pod) {
		return p.End()
	}
	r := served[0]
	v := diagnose.New(diagnose.Unproven, diagnose.Unknown,
		"the Pod holds %s, which the driver serves on %s; only a claim tells whether its adapters are used",
		r.Name, r.Node.Name).
		Advise("run fabric-probe in it; if it is older than the driver's takeover of %s, "+
			"restart it to get the memlock limit", r.Name)
	if r.Adapters[0].Is(v1alpha1.AttributeFake) {
		v = diagnose.New(diagnose.Fake, diagnose.Unknown,
			"the Pod holds %s of fake devices, which move no bytes", r.Name)
	}
	for _, r := range served {
		// Where no unit is healthy, or too few are, the Pod has one of the others.
		isSure := cluster.UnitsOf(p.Pod)[r.Name] > r.Allocatable
		for _, a := range r.Adapters {
			troubles := cluster.Troubles([]cluster.Published{a}, r.Node.Annotations)
			hold := cluster.HoldOfPod(p.Pod, a)
			if len(troubles) == 0 || hold == cluster.HoldsNot {
				continue
			}
			if t := troubles[0]; (isSure || hold == cluster.Holds) && (t.Down || t.Degraded != nil) {
				t.Cordon = nil
				return diagnose.New(diagnose.Reason(t.Reason()), diagnose.Fabric, "on %s, %s", t.Node, troubles[0]).
					Because("the Pod holds %s", r.Name).Advise("%s", t.Fix())
			}
			v = v.Because("%s, and the Pod may have it", troubles[0])
		}
	}
	return p.CitingProbe(v)
}

// unserved finds a resource that the kubelet has passed over, as it does with one that no plugin has ever registered.
func unserved(p diagnose.Pod, reaches []audit.Reach, suppliers cluster.State) *diagnose.Verdict {
	i := slices.IndexFunc(suppliers.Nodes, func(n corev1.Node) bool { return n.Name == p.Spec.NodeName })
	if i < 0 {
		return nil
	}
	for _, reach := range reaches {
		_, isKnown := suppliers.Nodes[i].Status.Capacity[corev1.ResourceName(reach.What)]
		if reach.Way == audit.ExtendedResource && !isKnown && cluster.UnitsOf(p.Pod)[reach.What] > 0 {
			return diagnose.New(diagnose.NotServed, diagnose.Fabric,
				"container %s asks for %s and gets no device, since nothing on %s serves it", reach.Container,
				reach.What, p.Spec.NodeName).
				Because("the Node does not advertise it, and only the scheduler can turn it into a claim, "+
					"which spec.nodeName skips").
				Advise("replace spec.nodeName with a nodeSelector, "+
					"or have %s listed in the chart's driver.config.extendedResources", reach.What)
		}
	}
	return nil
}
