package diagnose

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// ReasonUnused means that a Pod serves and holds nothing: it has most likely fallen back to TCP.
const ReasonUnused = "Unused"

// deviceCondition returns the condition of the first of the claim's devices that has it with a status.
func (e Evidence) deviceCondition(kind string, status metav1.ConditionStatus) *metav1.Condition {
	if e.Claim == nil {
		return nil
	}
	for _, d := range e.Claim.Status.Devices {
		if c := meta.FindStatusCondition(d.Conditions, kind); d.Driver == v1alpha1.DriverName && c != nil && c.Status == status {
			return c
		}
	}
	return nil
}

func (e Evidence) isInUse() bool {
	return e.deviceCondition(v1alpha1.ConditionInUse, metav1.ConditionTrue) != nil
}

// idleSince is when a Pod that is known to hold nothing turned Ready, or let go if that was later; zero for other Pods.
func (e Evidence) idleSince() time.Time {
	idle := e.deviceCondition(v1alpha1.ConditionInUse, metav1.ConditionFalse)
	if idle == nil || !podstate.IsReady(e.Pod) || e.isInUse() || e.deviceCondition(v1alpha1.ConditionInUse, metav1.ConditionUnknown) != nil {
		return time.Time{}
	}
	ready := slices.IndexFunc(e.Pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	return slices.MaxFunc([]time.Time{e.Pod.Status.Conditions[ready].LastTransitionTime.Time, idle.LastTransitionTime.Time}, time.Time.Compare)
}

// FabricInUse is False only on the kernel's word.
func (w Workloads) FabricInUse() metav1.Condition {
	is := conditionOf(v1alpha1.ConditionFabricInUse)
	if !w.OnFabric {
		return is(metav1.ConditionUnknown, ReasonNotRequested, "no fabric is declared")
	}
	var unused []Finding
	using := 0
	for _, e := range w.Pods {
		if since := e.idleSince(); !since.IsZero() && w.Now.Sub(since) >= w.Grace {
			unused = append(unused, Finding{Pod: e.Pod, Message: "it is Ready and holds no verbs object on its adapters, so its traffic does not use the fabric; " +
				"look in its log for a fallback to TCP, and check that its image has the RDMA libraries"})
		}
		if e.isInUse() {
			using++
		}
	}
	switch needed := w.needFabric(); {
	case len(unused) > 0:
		return is(metav1.ConditionFalse, ReasonUnused, "%s", summary(unused))
	case using < needed || needed == 0:
		return is(metav1.ConditionUnknown, ReasonWaiting, "%d of %d Pods are known to hold verbs objects", using, needed)
	}
	return is(metav1.ConditionTrue, "InUse", "%d of %[1]d Pods hold verbs objects", using)
}

// GraceLeft is the time until the next idle Pod's grace ends; 0 if there is none.
func (w Workloads) GraceLeft() (soonest time.Duration) {
	for _, e := range w.Pods {
		if since := e.idleSince(); !since.IsZero() {
			if left := w.Grace - w.Now.Sub(since); left > 0 && (soonest == 0 || left < soonest) {
				soonest = left
			}
		}
	}
	return soonest
}
