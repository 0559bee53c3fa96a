package diagnose

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// Workloads is the state of all that one backend or deployment runs.
type Workloads struct {
	Pods []Evidence
	// OnFabric means that the spec asks for a grant.
	OnFabric       bool
	MissingClasses []string
	// Behind describes each workload that lacks up-to-date, ready Pods.
	Behind []string
	// Grace is how long before Now a Pod must have turned Ready for its holding nothing to count.
	Grace time.Duration
	Now   time.Time
}

// Findings returns the problems of the Pods, in their order.
func (w Workloads) Findings() []Finding {
	var findings []Finding
	for _, e := range w.Pods {
		if f := e.Problem(); f != nil {
			findings = append(findings, *f)
		}
	}
	return findings
}

// FabricReady is True only on proof.
func (w Workloads) FabricReady() metav1.Condition {
	is := conditionOf(v1alpha1.ConditionFabricReady)
	if !w.OnFabric {
		return is(metav1.ConditionTrue, ReasonNotRequested, "no fabric is declared; any KV traffic uses TCP")
	}
	if len(w.MissingClasses) > 0 {
		return is(metav1.ConditionFalse, ReasonNoSuchClass, "there is no DeviceClass %s; enable it in the chart, or name another", w.MissingClasses[0])
	}
	if findings := slices.DeleteFunc(w.Findings(), func(f Finding) bool { return !f.OfFabric }); len(findings) > 0 {
		return is(metav1.ConditionFalse, findings[0].Reason, "%s", summary(findings))
	}
	proven := 0
	for _, e := range w.Pods {
		if f := e.inconclusive(); f != nil {
			return is(metav1.ConditionUnknown, f.Reason, "%s", f)
		}
		if e.Proven() {
			proven++
		}
	}
	if needed := w.needFabric(); proven < needed || needed == 0 {
		return is(metav1.ConditionUnknown, ReasonWaiting, "%d of %d Pods have moved bytes through their grant", proven, needed)
	}
	return is(metav1.ConditionTrue, "Proven", "%d of %[1]d Pods have moved bytes through their grant", proven)
}

// needFabric also counts Pods of an earlier spec that have no grant.
func (w Workloads) needFabric() (n int) {
	for _, e := range w.Pods {
		if component := e.Pod.Labels[render.LabelComponent]; component == render.Member || component == render.Engine {
			n++
		}
	}
	return n
}

// Ready names the first cause that is known.
func (w Workloads) Ready() metav1.Condition {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse}
	switch findings := w.Findings(); {
	case len(w.Behind) == 0:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, "Ready", "every Pod is up to date and ready"
	case len(findings) > 0:
		ready.Reason, ready.Message = findings[0].Reason, summary(findings)
	default:
		ready.Reason, ready.Message = ReasonWaiting, w.Behind[0]
	}
	return ready
}

func summary(findings []Finding) string {
	if more := len(findings) - 1; more > 0 {
		return fmt.Sprintf("%s (and %d more Pods)", findings[0], more)
	}
	return findings[0].String()
}

func conditionOf(kind string) func(status metav1.ConditionStatus, reason, format string, args ...any) metav1.Condition {
	return func(status metav1.ConditionStatus, reason, format string, args ...any) metav1.Condition {
		return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
}
