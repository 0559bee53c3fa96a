package why

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/diagnose"
)

// Owner is a KVCacheBackend or a ModelDeployment.
type Owner struct {
	// Object is its kind and name.
	Object     string
	Generation int64
	Conditions []metav1.Condition
	// Pods are the verdicts on its members or engines.
	Pods []Verdict
}

// Judge prefers a Pod's verdict, which has the evidence, to the operator's summary of it.
func (o Owner) Judge() Verdict {
	v := o.judge()
	v.Object = o.Object
	return *v
}

func (o Owner) judge() *Verdict {
	accepted, fabric := meta.FindStatusCondition(o.Conditions, v1alpha1.ConditionAccepted), meta.FindStatusCondition(o.Conditions, v1alpha1.ConditionFabricReady)
	switch {
	case accepted == nil || accepted.ObservedGeneration != o.Generation:
		return verdict(Waiting, "the operator has not seen this spec yet").fix("if this lasts, check that fabric-operator runs")
	case accepted.Status == metav1.ConditionFalse:
		return ofCondition(accepted)
	case fabric != nil && fabric.Reason == diagnose.ReasonNotRequested:
		return verdict(NoClaim, "%s", fabric.Message).because("its spec has no protocol but TCP").fix("set the protocol to RDMA or EFA, and fabric.access of each role to Required")
	}
	if v := o.ofPods(Reason.Faulty); v != nil {
		return v
	}
	for _, c := range o.Conditions {
		if c.Status == metav1.ConditionFalse && (c.Reason != string(Waiting) || len(o.Pods) == 0) {
			return ofCondition(&c)
		}
	}
	if v := o.ofPods(Reason.Undecided); v != nil {
		return v
	}
	if len(o.Pods) == 0 {
		return verdict(Unproven, "it has no member or engine").fix("raise its replicas, or widen its nodeSelector")
	}
	v := verdict(AllWell, "%d of %[1]d Pods hold verbs objects on their adapters, and no port is down", len(o.Pods))
	for _, c := range o.Conditions {
		v.because("%s=%s: %s", c.Type, c.Status, c.Message)
	}
	return v
}

func ofCondition(c *metav1.Condition) *Verdict {
	return verdict(Reason(c.Reason), "%s", c.Message).because("the operator has set %s=%s", c.Type, c.Status)
}

func (o Owner) ofPods(wanted func(Reason) bool) *Verdict {
	i := slices.IndexFunc(o.Pods, func(v Verdict) bool { return wanted(v.Reason) })
	if i < 0 {
		return nil
	}
	v := o.Pods[i]
	alike := slices.DeleteFunc(slices.Clone(o.Pods), func(other Verdict) bool { return other.Reason != v.Reason })
	v.Message = v.Object + ": " + v.Message
	v.Evidence = append([]string{fmt.Sprintf("%d of %d Pods have this verdict", len(alike), len(o.Pods))}, v.Evidence...)
	return &v
}
