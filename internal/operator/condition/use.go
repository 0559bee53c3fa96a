package condition

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// FabricInUse is False only on the kernel's word.
func (w Workloads) FabricInUse() metav1.Condition {
	const kind = v1alpha1.ConditionFabricInUse
	if !w.OnFabric {
		return is(kind, metav1.ConditionUnknown, ReasonNotRequested, "no fabric is declared")
	}
	var unused []Finding
	for _, p := range w.Pods {
		if v, since := w.idle(p); v != nil && w.Now.Sub(since) >= w.Grace {
			unused = append(unused, findingOf(p.Pod, v))
		}
	}
	switch using, needed := w.count(diagnose.Pod.InUse), w.count(needsFabric); {
	case len(unused) > 0:
		return summary(kind, metav1.ConditionFalse, unused)
	case using < needed || needed == 0:
		message := fmt.Sprintf("%d of %d Pods are known to hold verbs objects", using, needed)
		return is(kind, metav1.ConditionUnknown, ReasonWaiting, message)
	default:
		return is(kind, metav1.ConditionTrue, "InUse", fmt.Sprintf("%d of %[1]d Pods hold verbs objects", using))
	}
}

// idle counts a worker's time from when its leader is ready. A worker has no probe, and opens nothing before that.
func (w Workloads) idle(p diagnose.Pod) (*diagnose.Verdict, time.Time) {
	v, since := p.Idle()
	if v == nil || !render.IsWorker(p.Pod) {
		return v, since
	}
	i := slices.IndexFunc(w.Pods, func(leader diagnose.Pod) bool { return leader.Name == render.ReplicaOf(p.Pod) })
	if i < 0 || !podstate.IsReady(w.Pods[i].Pod) {
		return nil, since
	}
	if ready := podstate.Since(w.Pods[i].Pod, corev1.PodReady); ready.After(since) {
		since = ready.Time
	}
	return v, since
}

// GraceLeft is the time until the next idle Pod's grace ends; 0 if there is none.
func (w Workloads) GraceLeft() (soonest time.Duration) {
	for _, p := range w.Pods {
		v, since := w.idle(p)
		if left := w.Grace - w.Now.Sub(since); v != nil && left > 0 {
			soonest = podstate.Sooner(soonest, left)
		}
	}
	return soonest
}
