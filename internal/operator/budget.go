package operator

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// How long a drain waits for a Pod: to get a node, as from an autoscaler, and then to load its model.
const (
	schedulingPatience = 10 * time.Minute
	startPatience      = 35 * time.Minute
)

// adjustBudgets keeps the rendered disruption budgets from blocking a drain for ever. It returns the objects
// to apply, and how soon that may change without an event, or 0.
func (r models) adjustBudgets(
	ctx context.Context, owner client.Object, rendered []render.Object, seen observed,
) ([]render.Object, time.Duration, error) {
	var existing policyv1.PodDisruptionBudgetList
	if err := r.client.List(ctx, &existing, client.InNamespace(owner.GetNamespace())); err != nil {
		return nil, 0, err
	}
	others := slices.DeleteFunc(existing.Items, func(b policyv1.PodDisruptionBudget) bool {
		return b.Labels[render.LabelManagedBy] == render.Manager
	})

	var kept []render.Object
	var recheck time.Duration
	for _, object := range rendered {
		if budget, ok := object.(*policyv1.PodDisruptionBudget); ok {
			// Kubernetes never evicts a Pod that has two budgets.
			if hasBudget(others, budget.Name, render.Template(workloadNamed(rendered, budget.Name)).Labels) {
				continue
			}
			stuck, wait := stuckPods(budget, seen)
			budget.Spec.MaxUnavailable = new(intstr.FromInt(1 + stuck))
			recheck = podstate.Sooner(recheck, wait)
		}
		kept = append(kept, object)
	}
	return kept, recheck, nil
}

// keepBudgets goes on adjusting the budgets of what runs while the spec is refused.
func (r models) keepBudgets(ctx context.Context, owner client.Object, seen observed) (time.Duration, error) {
	var running []render.Object
	for _, w := range seen.workloads {
		running = append(running, w.Object, render.DisruptionBudget(w.Object))
	}
	adjusted, recheck, err := r.adjustBudgets(ctx, owner, running, seen)
	if err != nil {
		return 0, err
	}
	budgets := slices.DeleteFunc(adjusted, func(object render.Object) bool { return render.Template(object) != nil })
	_, err = r.converge(ctx, owner, []client.Object{&policyv1.PodDisruptionBudget{}}, budgets, seen)
	return recheck, err
}

func hasBudget(budgets []policyv1.PodDisruptionBudget, name string, pod labels.Set) bool {
	return slices.ContainsFunc(budgets, func(b policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		return b.Name == name || err == nil && selector.Matches(pod)
	})
}

// stuckPods counts the Pods that a drain should no longer wait for, and says when the next will be one.
func stuckPods(budget *policyv1.PodDisruptionBudget, seen observed) (stuck int, recheck time.Duration) {
	count := func(pods int, since metav1.Time, patience time.Duration) {
		if left := patience - seen.Now.Sub(since.Time); left > 0 {
			recheck = podstate.Sooner(recheck, left)
		} else {
			stuck += pods
		}
	}
	existing := 0
	for _, e := range seen.Pods {
		if !labels.SelectorFromSet(budget.Spec.Selector.MatchLabels).Matches(labels.Set(e.Labels)) {
			continue
		}
		existing++
		if e.Spec.NodeName == "" {
			count(1, podstate.Since(e.Pod, corev1.PodScheduled), schedulingPatience)
		} else if !podstate.IsReady(e.Pod) {
			count(1, podstate.Since(e.Pod, corev1.PodReady), startPatience)
		}
	}
	// Pods that cannot even be made, as under a quota.
	for _, w := range seen.workloads {
		if deployment, ok := w.Object.(*appsv1.Deployment); ok && deployment.Name == budget.Name {
			for _, c := range deployment.Status.Conditions {
				if c.Type == appsv1.DeploymentReplicaFailure {
					count(max(0, int(w.wanted)-existing), c.LastTransitionTime, schedulingPatience)
				}
			}
		}
	}
	return stuck, recheck
}
