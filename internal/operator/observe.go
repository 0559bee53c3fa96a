package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/condition"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// observed is what runs for a backend or a deployment.
type observed struct {
	condition.Workloads

	workloads []workload
	// terminating Pods are not among Pods.
	terminating []*corev1.Pod
	// templates are those that a Pod names, terminating or not.
	templates []string
	// overQuota are the roles of which a ResourceQuota refuses Pods.
	overQuota []string
	// poll means that a Pod may be held up by something that no watch tells of.
	poll bool
}

// workload is a Deployment, a DaemonSet or a LeaderWorkerSet, whose counts are of replicas.
type workload struct {
	client.Object

	wanted, ready int32
	// rolledOut means that no Pod of an earlier template is left, or can still be made.
	rolledOut bool
}

func (o *operator) observe(
	ctx context.Context, owner client.Object, kinds []client.Object, rendered []render.Object,
) (seen observed, err error) {
	seen.Grace = o.grace
	seen.Now = time.Now()
	var pods corev1.PodList
	namespace := cmp.Or(owner.GetNamespace(), o.options.BackendNamespace)
	if err := o.client.List(ctx, &pods, client.MatchingFields{byLabel: labelKey(owner)},
		client.InNamespace(namespace)); err != nil {
		return seen, err
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for i := range pods.Items {
		pod := &pods.Items[i]
		for _, claim := range pod.Spec.ResourceClaims {
			seen.templates = append(seen.templates, ptr.Deref(claim.ResourceClaimTemplateName, ""))
		}
		switch {
		case podstate.HasEnded(pod):
		case pod.DeletionTimestamp != nil:
			seen.terminating = append(seen.terminating, pod)
		default:
			seen.Pods = append(seen.Pods, diagnose.Pod{Pod: pod})
		}
	}
	for _, kind := range kinds {
		if _, runsPods := asWorkload(kind); runsPods {
			owned, listErr := o.listOwned(ctx, owner, kind)
			err = errors.Join(err, listErr)
			for _, object := range owned {
				w, _ := asWorkload(object)
				seen.workloads = append(seen.workloads, w)
			}
		}
	}
	seen.Behind = behind(seen.workloads, rendered)
	if err != nil {
		return seen, err
	}
	if seen.Faults, err = o.missingClasses(ctx, rendered); err != nil {
		return seen, err
	}
	err = o.gather(ctx, namespace, &seen)
	return seen, err
}

func asWorkload(object client.Object) (workload, bool) {
	switch w := object.(type) {
	case *appsv1.Deployment:
		s := w.Status
		wanted := ptr.Deref(w.Spec.Replicas, 1)
		return workload{
			w, wanted, s.ReadyReplicas,
			s.ObservedGeneration == w.Generation && s.UpdatedReplicas == wanted && s.Replicas == wanted,
		}, true
	case *appsv1.DaemonSet:
		s := w.Status
		return workload{
			w, s.DesiredNumberScheduled, s.NumberReady,
			s.ObservedGeneration == w.Generation && s.UpdatedNumberScheduled == s.DesiredNumberScheduled,
		}, true
	case *lws.LeaderWorkerSet:
		s := w.Status
		wanted := ptr.Deref(w.Spec.Replicas, 1)
		return workload{
			w, wanted, s.ReadyReplicas,
			s.ObservedGeneration == w.Generation && s.UpdatedReplicas == wanted && s.Replicas == wanted,
		}, true
	}
	return workload{}, false
}

func behind(workloads []workload, rendered []render.Object) (reasons []string) {
	for _, object := range rendered {
		_, runsPods := asWorkload(object)
		if runsPods && !slices.ContainsFunc(workloads, func(w workload) bool {
			return w.GetName() == object.GetName()
		}) {
			reasons = append(reasons, object.GetName()+" is being created")
		}
	}
	for _, w := range workloads {
		if w.ready < w.wanted {
			unit := "Pods"
			if _, isSet := w.Object.(*lws.LeaderWorkerSet); isSet {
				unit = "replicas"
			}
			reasons = append(reasons, fmt.Sprintf("%s has %d of %d %s ready", w.GetName(), w.ready, w.wanted, unit))
		} else if !w.rolledOut {
			reasons = append(reasons, w.GetName()+" is rolling out")
		}
	}
	slices.Sort(reasons)
	return reasons
}

// inUse keeps an old claim template while a Pod names it, or an old ReplicaSet could still make one that does.
func (seen observed) inUse(object client.Object) bool {
	_, isTemplate := object.(*resourceapi.ResourceClaimTemplate)
	return isTemplate && (slices.Contains(seen.templates, object.GetName()) ||
		slices.ContainsFunc(seen.workloads, func(w workload) bool {
			return strings.HasPrefix(object.GetName(), w.GetName()+"-") &&
				(!w.rolledOut || namesTemplate(w.Object, object.GetName()))
		}))
}

// namesTemplate covers the moment when the cache still has the workload as it was before the apply.
func namesTemplate(object client.Object, template string) bool {
	return slices.ContainsFunc(podSpecOf(object).ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return ptr.Deref(c.ResourceClaimTemplateName, "") == template
	})
}
