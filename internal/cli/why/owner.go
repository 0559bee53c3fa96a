package why

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/condition"
)

// Owner is a KVCacheBackend or a ModelDeployment.
type Owner struct {
	// Object is its kind and name.
	Object     string
	Generation int64
	Conditions []metav1.Condition
	// Pods are the verdicts on its members or engines.
	Pods []diagnose.Verdict
}

// Judge prefers a Pod's verdict, which has the evidence, to the operator's summary of it.
func (o Owner) Judge() diagnose.Verdict {
	v := o.judge()
	for _, c := range o.Conditions {
		if v.Reason == diagnose.AllWell || isAside(c) && c.Status == metav1.ConditionFalse {
			v = v.Because("%s=%s: %s", c.Type, c.Status, c.Message)
		}
	}
	v.Object = o.Object
	return *v
}

// isAside is true for the conditions that can be False while everything works.
func isAside(c metav1.Condition) bool {
	return c.Type == v1alpha1.ConditionUpToDate || c.Type == v1alpha1.ConditionNetworkPolicyReady
}

func (o Owner) judge() *diagnose.Verdict {
	accepted := meta.FindStatusCondition(o.Conditions, v1alpha1.ConditionAccepted)
	fabric := meta.FindStatusCondition(o.Conditions, v1alpha1.ConditionFabricReady)
	ready := meta.FindStatusCondition(o.Conditions, v1alpha1.ConditionReady)
	notReady := ready != nil && ready.Status == metav1.ConditionFalse
	onTCP := fabric != nil && fabric.Reason == condition.ReasonNotRequested
	switch {
	case accepted == nil || accepted.ObservedGeneration != o.Generation:
		return diagnose.New(diagnose.Waiting, diagnose.Unknown, "the operator has not seen this spec yet").
			Advise("if this lasts, check that fabric-operator runs")
	case accepted.Status == metav1.ConditionFalse:
		return ofCondition(*accepted, fabric)
	case onTCP && notReady && ready.Reason != condition.ReasonWaiting:
		return ofCondition(*ready, fabric)
	case onTCP:
		return diagnose.New(diagnose.NoClaim, diagnose.Unknown, "%s", fabric.Message).
			Because("its spec has no protocol but TCP").
			Advise("set the protocol to RDMA or EFA, and fabric.access of each role to Required")
	}
	if v := o.ofPods(diagnose.Reason.Faulty); v != nil {
		return v
	}
	for _, c := range o.Conditions {
		if c.Status == metav1.ConditionFalse && !isAside(c) &&
			(c.Reason != condition.ReasonWaiting || len(o.Pods) == 0) {
			return ofCondition(c, fabric)
		}
	}
	if v := o.ofPods(diagnose.Reason.Undecided); v != nil {
		return v
	}
	// The engines are well, and their router is not.
	if notReady {
		return ofCondition(*ready, fabric)
	}
	if len(o.Pods) == 0 {
		return diagnose.New(diagnose.Unproven, diagnose.Unknown, "it has no member or engine").
			Advise("raise its replicas, or widen its nodeSelector")
	}
	return diagnose.New(diagnose.AllWell, diagnose.Unknown,
		"%d of %[1]d Pods hold verbs objects on their adapters, and no port is down", len(o.Pods))
}

func ofCondition(c metav1.Condition, fabric *metav1.Condition) *diagnose.Verdict {
	v := diagnose.New(diagnose.Reason(c.Reason), diagnose.Unknown, "%s", c.Message)
	isOfFabric := fabric != nil && fabric.Status == metav1.ConditionFalse && fabric.Reason == c.Reason
	if v.Reason == diagnose.PodsRefused {
		v.Cause = diagnose.Other
	} else if isOfFabric && c.Type != v1alpha1.ConditionAccepted {
		v.Cause = diagnose.Fabric
	}
	return v.Because("the operator has set %s=%s", c.Type, c.Status)
}

func (o Owner) ofPods(wanted func(diagnose.Reason) bool) *diagnose.Verdict {
	i := slices.IndexFunc(o.Pods, func(v diagnose.Verdict) bool { return wanted(v.Reason) })
	if i < 0 {
		return nil
	}
	v := o.Pods[i]
	alike := slices.DeleteFunc(slices.Clone(o.Pods), func(other diagnose.Verdict) bool {
		return other.Reason != v.Reason
	})
	v.Message = v.Object + ": " + v.Message
	v.Evidence = append([]string{fmt.Sprintf("%d of %d Pods have this verdict", len(alike), len(o.Pods))},
		v.Evidence...)
	return &v
}

// WithReplica gives a Pod that has no fault the first of another in its replica, without which it cannot work.
func WithReplica(own diagnose.Verdict, replica []diagnose.Verdict) diagnose.Verdict {
	for _, v := range replica {
		// A leader need not use the fabric itself.
		if v.Reason.Faulty() && v.Reason != diagnose.NoClaim {
			v.Object, v.Message = own.Object, v.Object+" of the same replica: "+v.Message
			return *v.Because("by itself, this Pod is %s: %s", own.Reason, own.Message)
		}
	}
	return own
}
