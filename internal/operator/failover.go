package operator

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/failover"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// The routers' annotation has a manager of its own, as after `kubectl rollout restart`, so that an apply keeps it.
const failoverManager = client.FieldOwner(render.Manager + "-failover")

// failOver carries out each role's fabric.onFailure. It returns how soon to look again, or 0.
func (r models) failOver(ctx context.Context, md *v1alpha1.ModelDeployment, seen observed) (time.Duration, error) {
	wanted := map[string]int{}
	for _, role := range roleStatuses(md, seen) {
		wanted[role.Name] = int(role.Replicas)
	}
	plan := failover.Decide(md.Spec.Roles, wanted, seen.Pods, seen.Now)
	if r.serviceIgnoresLabel(ctx, md) {
		plan.TakeOut = nil
	}
	var errs []error
	for _, p := range plan.PutBack {
		errs = append(errs, r.relabel(ctx, md, p.Pod, false, seen.Now))
	}
	for _, p := range plan.TakeOut {
		errs = append(errs, r.relabel(ctx, md, p.Pod, true, seen.Now))
	}
	for _, p := range plan.Evict {
		eviction := &policyv1.Eviction{
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(p.UID))},
		}
		switch err := r.client.SubResource("eviction").Create(ctx, p.Pod, eviction); {
		case err == nil:
			r.events.Eventf(md, p.Pod, corev1.EventTypeWarning, "Evicted", "Evict",
				"Pod %s is evicted from %s, where its adapter has failed", p.Name, p.Spec.NodeName)
		case apierrors.IsTooManyRequests(err):
			plan.Recheck = podstate.Sooner(plan.Recheck, 10*time.Second)
		default:
			errs = append(errs, client.IgnoreNotFound(err))
		}
	}
	return plan.Recheck, errors.Join(append(errs, r.replaceRouters(ctx, md, seen, plan.RoutersSince))...)
}

// serviceIgnoresLabel is true for a Service that has not been applied since an upgrade, as while the spec is refused.
func (r models) serviceIgnoresLabel(ctx context.Context, md *v1alpha1.ModelDeployment) bool {
	var service corev1.Service
	err := r.client.Get(ctx, client.ObjectKey{Namespace: md.Namespace, Name: render.Name(md.Name)}, &service)
	return err == nil && service.Spec.Selector[render.LabelComponent] == render.Engine &&
		service.Spec.Selector[render.LabelRoleType] == ""
}

func (r models) relabel(
	ctx context.Context, md *v1alpha1.ModelDeployment, pod *corev1.Pod, out bool, now time.Time,
) error {
	changed := pod.DeepCopy()
	changed.Labels[render.LabelRoleType] = failover.RoleType(pod, out)
	kind := corev1.EventTypeNormal
	reason := "BackInService"
	note := "Pod %s on %s gets requests again"
	delete(changed.Annotations, failover.AnnotationOutSince)
	if out {
		kind = corev1.EventTypeWarning
		reason = "OutOfService"
		note = "Pod %s gets no requests, since its adapter on %s has failed"
		metav1.SetMetaDataAnnotation(&changed.ObjectMeta, failover.AnnotationOutSince, now.UTC().Format(time.RFC3339))
	}
	err := r.client.Patch(ctx, changed, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{}),
		failoverManager)
	// On a conflict the cache was behind, and its catching up brings us here again.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil {
		r.events.Eventf(md, pod, kind, reason, "Relabel", note, pod.Name, pod.Spec.NodeName)
	}
	return err
}

func (r models) replaceRouters(ctx context.Context, md *v1alpha1.ModelDeployment, seen observed, since string) error {
	for _, w := range seen.workloads {
		routers, ok := w.Object.(*appsv1.Deployment)
		if !ok || routers.Name != render.Name(md.Name, render.Router) ||
			since <= routers.Spec.Template.Annotations[failover.AnnotationOutSince] {
			continue
		}
		changed := routers.DeepCopy()
		metav1.SetMetaDataAnnotation(&changed.Spec.Template.ObjectMeta, failover.AnnotationOutSince, since)
		return client.IgnoreNotFound(r.client.Patch(ctx, changed, client.MergeFrom(routers), failoverManager))
	}
	return nil
}
