package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/cacheuse"
	"github.com/fabric-dra/fabric-dra/internal/operator/condition"
)

func falseCondition(kind string, refusal *admission.Refusal) metav1.Condition {
	return metav1.Condition{
		Type: kind, Status: metav1.ConditionFalse, Reason: refusal.Reason,
		Message: fmt.Sprintf("%.16000s", refusal.Message),
	}
}

// conditions returns Accepted, Ready, FabricReady and FabricInUse, in that order.
func conditions(seen observed, refusal *admission.Refusal) []metav1.Condition {
	all := []metav1.Condition{
		{
			Type: v1alpha1.ConditionAccepted, Status: metav1.ConditionTrue, Reason: "Applied",
			Message: "the spec is applied",
		},
		seen.Ready(), seen.FabricReady(), seen.FabricInUse(),
	}
	if refusal != nil {
		all[0], all[1] = falseCondition(v1alpha1.ConditionAccepted, refusal),
			falseCondition(v1alpha1.ConditionReady, refusal)
		if len(seen.Pods) == 0 {
			all[2] = falseCondition(v1alpha1.ConditionFabricReady, refusal)
		}
	}
	return all
}

// report stores the status if it differs from before's, and sends an Event for each condition
// that has turned False, changed its reason while False, or recovered.
func (o *operator) report(
	ctx context.Context, before, after client.Object, stored *[]metav1.Condition, now []metav1.Condition,
) error {
	var news []metav1.Condition
	for _, c := range now {
		c.ObservedGeneration = after.GetGeneration()
		was := ptr.Deref(meta.FindStatusCondition(*stored, c.Type), metav1.Condition{})
		repeats := slices.ContainsFunc(news, func(n metav1.Condition) bool { return n.Message == c.Message })
		isQuiet := slices.Contains([]string{
			condition.ReasonWaiting, reasonRollingOut, cacheuse.NoWrites, cacheuse.SharedStore,
		}, c.Reason)
		if was.Reason != c.Reason && !isQuiet && !repeats && (c.Status == metav1.ConditionFalse || was.Status != "") {
			news = append(news, c)
		}
		meta.SetStatusCondition(stored, c)
	}
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	// On a conflict the cache was behind, and its catching up brings us here again.
	if err := o.client.Status().Update(ctx, after); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, c := range news {
		kind := corev1.EventTypeWarning
		if c.Status == metav1.ConditionTrue {
			kind = corev1.EventTypeNormal
		}
		o.events.Eventf(after, nil, kind, c.Reason, c.Type, "%s",
			strings.ToValidUTF8(c.Message[:min(len(c.Message), 1000)], ""))
	}
	return nil
}

// next polls for what no watch tells of: Events, and the end of what made the API server refuse.
func next(seen observed, refusal *admission.Refusal) reconcile.Result {
	passing := []string{reasonApplyFailed, reasonNameTaken, reasonNoLeaderWorkerSet, reasonNoSuchQueue}
	if seen.poll || refusal != nil && slices.Contains(passing, refusal.Reason) {
		return reconcile.Result{RequeueAfter: 10 * time.Second}
	}
	return reconcile.Result{RequeueAfter: seen.GraceLeft()}
}
