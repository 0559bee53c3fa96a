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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/internal/operator/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// observed is what runs for a backend or a deployment.
type observed struct {
	diagnose.Workloads

	workloads []workload
	// templates are those that a Pod names, terminating or not.
	templates []string
	// poll means that a Pod may be held up by something that no watch tells of.
	poll bool
}

// workload is a Deployment or a DaemonSet.
type workload struct {
	client.Object

	wanted, ready int32
	// rolledOut means that no Pod of an earlier template is left, or can still be made.
	rolledOut bool
}

func (o *operator) observe(ctx context.Context, owner client.Object, kinds []client.Object, rendered []render.Object) (seen observed, err error) {
	seen.Grace, seen.Now = o.grace, time.Now()
	var pods corev1.PodList
	namespace := cmp.Or(owner.GetNamespace(), o.options.BackendNamespace)
	if err := o.client.List(ctx, &pods, client.MatchingFields{byLabel: labelKey(owner)}, client.InNamespace(namespace)); err != nil {
		return seen, err
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for i := range pods.Items {
		pod := &pods.Items[i]
		for _, claim := range pod.Spec.ResourceClaims {
			seen.templates = append(seen.templates, ptr.Deref(claim.ResourceClaimTemplateName, ""))
		}
		if pod.DeletionTimestamp == nil && !podstate.HasEnded(pod) {
			seen.Pods = append(seen.Pods, diagnose.Evidence{Pod: pod})
		}
	}
	if err := o.gather(ctx, namespace, &seen); err != nil {
		return seen, err
	}

	for _, class := range render.Classes(rendered) {
		if err := o.client.Get(ctx, client.ObjectKey{Name: class}, &resourceapi.DeviceClass{}); apierrors.IsNotFound(err) {
			seen.MissingClasses = append(seen.MissingClasses, class)
		} else if err != nil {
			return seen, err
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
	return seen, err
}

// gather adds to each Pod its claim and, if any Pod may be waiting for a cause that only they tell, its Events.
func (o *operator) gather(ctx context.Context, namespace string, seen *observed) error {
	seen.poll = slices.ContainsFunc(seen.Pods, func(e diagnose.Evidence) bool { return diagnose.NeedsEvents(e.Pod) })
	byPod := map[types.UID][]corev1.Event{}
	for _, reason := range diagnose.EventReasons() {
		var events corev1.EventList
		if seen.poll {
			if err := o.live.List(ctx, &events, client.InNamespace(namespace), client.MatchingFields{"reason": reason}); err != nil {
				return err
			}
		}
		for _, event := range events.Items {
			byPod[event.InvolvedObject.UID] = append(byPod[event.InvolvedObject.UID], event)
		}
	}
	for i := range seen.Pods {
		e, claim := &seen.Pods[i], new(resourceapi.ResourceClaim)
		e.Events = byPod[e.Pod.UID]
		if err := o.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: diagnose.ClaimName(e.Pod)}, claim); err == nil {
			e.Claim = claim
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		if e.NeedsTopology() {
			var err error
			if e.Topology, err = o.topology.get(ctx, o.live); err != nil {
				return err
			}
			seen.poll = true
		}
	}
	return nil
}

func asWorkload(object client.Object) (workload, bool) {
	switch w := object.(type) {
	case *appsv1.Deployment:
		s, wanted := w.Status, ptr.Deref(w.Spec.Replicas, 1)
		return workload{w, wanted, s.ReadyReplicas, s.ObservedGeneration == w.Generation && s.UpdatedReplicas == wanted && s.Replicas == wanted}, true
	case *appsv1.DaemonSet:
		s := w.Status
		return workload{w, s.DesiredNumberScheduled, s.NumberReady, s.ObservedGeneration == w.Generation && s.UpdatedNumberScheduled == s.DesiredNumberScheduled}, true
	}
	return workload{}, false
}

func behind(workloads []workload, rendered []render.Object) (reasons []string) {
	for _, object := range rendered {
		if _, runsPods := asWorkload(object); runsPods && !slices.ContainsFunc(workloads, func(w workload) bool { return w.GetName() == object.GetName() }) {
			reasons = append(reasons, object.GetName()+" is being created")
		}
	}
	for _, w := range workloads {
		if w.ready < w.wanted {
			reasons = append(reasons, fmt.Sprintf("%s has %d of %d Pods ready%s", w.GetName(), w.ready, w.wanted, whyNoPod(w.Object)))
		} else if !w.rolledOut {
			reasons = append(reasons, w.GetName()+" is rolling out")
		}
	}
	slices.Sort(reasons)
	return reasons
}

// whyNoPod quotes a refusal of the Pods themselves, as by Pod Security or a quota.
func whyNoPod(object client.Object) string {
	if deployment, ok := object.(*appsv1.Deployment); ok {
		for _, c := range deployment.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure {
				return ": " + c.Message
			}
		}
	}
	return ""
}

// inUse keeps an old claim template while a Pod names it, or an old ReplicaSet could still make one that does.
func (seen observed) inUse(object client.Object) bool {
	_, isTemplate := object.(*resourceapi.ResourceClaimTemplate)
	return isTemplate && (slices.Contains(seen.templates, object.GetName()) || slices.ContainsFunc(seen.workloads, func(w workload) bool {
		return strings.HasPrefix(object.GetName(), w.GetName()+"-") && (!w.rolledOut || namesTemplate(w.Object, object.GetName()))
	}))
}

// namesTemplate covers the moment when the cache still has the workload as it was before the apply.
func namesTemplate(object client.Object, template string) bool {
	var claims []corev1.PodResourceClaim
	switch w := object.(type) {
	case *appsv1.Deployment:
		claims = w.Spec.Template.Spec.ResourceClaims
	case *appsv1.DaemonSet:
		claims = w.Spec.Template.Spec.ResourceClaims
	}
	return slices.ContainsFunc(claims, func(c corev1.PodResourceClaim) bool { return ptr.Deref(c.ResourceClaimTemplateName, "") == template })
}
