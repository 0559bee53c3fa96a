// Package condition sums the verdicts on Pods up into the conditions of a backend or a deployment.
package condition

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// The reasons that are no fault.
const (
	ReasonNotRequested = "NotRequested"
	ReasonWaiting      = string(diagnose.Waiting)
)

// Workloads is the state of all that one backend or deployment runs.
type Workloads struct {
	Pods []diagnose.Pod
	// Faults are those that need no Pod to show, such as that none can be made.
	Faults []*diagnose.Verdict
	// OnFabric means that the spec asks for a grant.
	OnFabric bool
	// Behind describes each workload that lacks up-to-date, ready Pods.
	Behind []string
	// Grace is how long before Now a Pod must have turned Ready for its holding nothing to count.
	Grace time.Duration
	Now   time.Time
}

// Finding is a verdict as a status shows it. It has no evidence, which may name other tenants' Pods.
type Finding struct {
	// Pod is nil for one of Faults.
	Pod             *corev1.Pod
	Reason, Message string
}

func findingOf(pod *corev1.Pod, v *diagnose.Verdict) Finding {
	message := fmt.Sprintf("%.700s", strings.Join(strings.Fields(v.Message), " "))
	if v.Cause == diagnose.Other {
		message += "; the cause is not the fabric"
	}
	if v.Fix != "" {
		message += "; " + v.Fix
	}
	return Finding{pod, v.Reason.InCondition(pod != nil && pod.Spec.NodeName != ""), message}
}

func (f Finding) String() string {
	if f.Pod == nil {
		return f.Message
	}
	if node := podstate.Node(f.Pod); node != "" {
		return fmt.Sprintf("Pod %s on node %s: %s", f.Pod.Name, node, f.Message)
	}
	return fmt.Sprintf("Pod %s: %s", f.Pod.Name, f.Message)
}

// Findings returns the faults of the Pods, in their order.
func (w Workloads) Findings() []Finding { return w.find(diagnose.Pod.Fault, isFaulty) }

func isFaulty(v *diagnose.Verdict) bool   { return v.Reason.Faulty() }
func isOfFabric(v *diagnose.Verdict) bool { return v.Reason.Faulty() && v.Cause == diagnose.Fabric }

func (w Workloads) find(
	judge func(diagnose.Pod) *diagnose.Verdict, wanted func(*diagnose.Verdict) bool,
) (all []Finding) {
	for _, p := range w.Pods {
		if v := judge(p); v != nil && wanted(v) {
			all = append(all, findingOf(p.Pod, v))
		}
	}
	return all
}

// first sums up the wanted faults: the first of Faults, or else those of the Pods.
func (w Workloads) first(wanted func(*diagnose.Verdict) bool) []Finding {
	if i := slices.IndexFunc(w.Faults, wanted); i >= 0 {
		return []Finding{findingOf(nil, w.Faults[i])}
	}
	return w.find(diagnose.Pod.Fault, wanted)
}

// FabricReady is True only on proof, and False only where the fabric is known to be the cause.
func (w Workloads) FabricReady() metav1.Condition {
	const kind = v1alpha1.ConditionFabricReady
	if !w.OnFabric {
		return is(kind, metav1.ConditionTrue, ReasonNotRequested, "no fabric is declared; any KV traffic uses TCP")
	}
	if faults := w.first(isOfFabric); len(faults) > 0 {
		return summary(kind, metav1.ConditionFalse, faults)
	}
	doubts := append(w.first(func(v *diagnose.Verdict) bool { return v.Reason == diagnose.NoDeviceFree }),
		w.find(diagnose.Pod.Inconclusive, func(*diagnose.Verdict) bool { return true })...)
	if len(doubts) > 0 {
		return summary(kind, metav1.ConditionUnknown, doubts[:1])
	}
	proven := w.count(isProven)
	needed := w.count(needsFabric)
	message := fmt.Sprintf("%d of %d Pods have moved bytes through their grant", proven, needed)
	if proven < needed || needed == 0 {
		return is(kind, metav1.ConditionUnknown, ReasonWaiting, message)
	}
	return is(kind, metav1.ConditionTrue, "Proven", message)
}

func isProven(p diagnose.Pod) bool {
	report, _ := p.Probe()
	return report.Usable && needsFabric(p) && p.HoldsFabric()
}

// needsFabric is also true for Pods of an earlier spec that have no grant.
func needsFabric(p diagnose.Pod) bool {
	component := p.Labels[render.LabelComponent]
	return component == render.Member || component == render.Engine
}

func (w Workloads) count(counts func(diagnose.Pod) bool) (n int) {
	for _, p := range w.Pods {
		if counts(p) {
			n++
		}
	}
	return n
}

// Ready names the first cause that is known.
func (w Workloads) Ready() metav1.Condition {
	const kind = v1alpha1.ConditionReady
	if len(w.Behind) == 0 {
		return is(kind, metav1.ConditionTrue, "Ready", "every Pod is ready, and no rollout is under way")
	}
	causes := w.first(isFaulty)
	if len(causes) == 0 {
		causes = w.first(func(v *diagnose.Verdict) bool { return v.Cause != diagnose.Unknown })
	}
	if len(causes) == 0 {
		return is(kind, metav1.ConditionFalse, ReasonWaiting, w.Behind[0])
	}
	return summary(kind, metav1.ConditionFalse, causes)
}

func summary(kind string, status metav1.ConditionStatus, findings []Finding) metav1.Condition {
	message := findings[0].String()
	if more := len(findings) - 1; more > 0 {
		message += fmt.Sprintf(" (and %d more Pods)", more)
	}
	return is(kind, status, findings[0].Reason, message)
}

func is(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}
