package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/failover"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

type models struct {
	*operator

	// sets is the watch on LeaderWorkerSets.
	sets *lateWatch
}

func backendRef(md *v1alpha1.ModelDeployment) string {
	if md.Spec.KVCache == nil || md.Spec.KVCache.BackendRef == nil {
		return ""
	}
	return string(md.Spec.KVCache.BackendRef.Name)
}

func (r models) Reconcile(ctx context.Context, md *v1alpha1.ModelDeployment) (reconcile.Result, error) {
	if md.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	binding, mismatch, err := r.bind(ctx, md)
	if err != nil {
		return reconcile.Result{}, err
	}
	options, lack, err := r.findAddons(ctx, md)
	if err != nil {
		return reconcile.Result{}, err
	}
	rendered, refusal := admission.RenderModel(md, binding, options)
	if binding == nil {
		refusal = admission.Join(refusal, mismatch)
	}
	refusal = admission.Join(refusal, lack)
	if refusal != nil {
		rendered = nil
	}
	kinds := r.kinds()
	seen, err := r.observe(ctx, md, kinds, rendered)
	if err != nil {
		return reconcile.Result{}, err
	}
	// To take a changed backend is the owner's act too, and is not in the spec.
	sameStore := binding == nil || md.Status.Binding != nil && *binding == *md.Status.Binding
	waiting, err := r.holdBack(ctx, md, rendered, sameStore && hasSeen(md, md.Status.Conditions))
	if err != nil {
		return reconcile.Result{}, err
	}
	var pairRecheck time.Duration
	waiting.progress, pairRecheck = keepAPair(md, rendered, seen)
	rendered, recheck, err := r.adjustBudgets(ctx, md, rendered, seen)
	if err != nil {
		return reconcile.Result{}, err
	}
	if refusal == nil {
		if refusal, err = r.converge(ctx, md, kinds, rendered, seen); err != nil {
			return reconcile.Result{}, err
		}
	}
	if refusal != nil {
		if recheck, err = r.keepBudgets(ctx, md, seen); err != nil {
			return reconcile.Result{}, err
		}
	}

	// The status is written even if this fails.
	failoverRecheck, failoverErr := r.failOver(ctx, md, seen)
	before := md.DeepCopy()
	if refusal == nil {
		md.Status.URL = render.URL(md)
		md.Status.Binding = binding
	}
	now := r.describe(ctx, md, seen, waiting, refusal, mismatch)
	if err := errors.Join(failoverErr, r.report(ctx, before, md, &md.Status.Conditions, now)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{
		RequeueAfter: podstate.Sooner(next(seen, refusal).RequeueAfter, recheck, failoverRecheck, pairRecheck),
	}, nil
}

// describe fills the status in, and returns its conditions.
func (r models) describe(
	ctx context.Context, md *v1alpha1.ModelDeployment, seen observed, waiting update,
	refusal, mismatch *admission.Refusal,
) []metav1.Condition {
	md.Status.Roles = roleStatuses(md, seen)
	md.Status.HostNetwork = false
	for _, e := range seen.Pods {
		md.Status.HostNetwork = md.Status.HostNetwork || e.Spec.HostNetwork
	}
	seen.OnFabric = slices.ContainsFunc(md.Spec.Roles, func(role v1alpha1.Role) bool {
		return role.Fabric.Access == v1alpha1.AccessRequired
	})
	now := append(conditions(seen, refusal), r.cacheInUse(ctx, md),
		waiting.condition(md, md.Status.Conditions, seen, refusal))
	if mismatch != nil {
		now = append(slices.DeleteFunc(now, func(c metav1.Condition) bool {
			return c.Type == v1alpha1.ConditionFabricReady
		}),
			falseCondition(v1alpha1.ConditionFabricReady, mismatch))
	}
	return now
}

// bind returns the binding to render, and what is wrong with the backend as it is now. Only the
// deployment's owner rolls its Pods: whatever happens to the backend, an unchanged spec keeps the
// binding that it has. If there is a mismatch and no binding, there is nothing to render.
func (r models) bind(ctx context.Context, md *v1alpha1.ModelDeployment) (*v1alpha1.Binding, *admission.Refusal, error) {
	name := backendRef(md)
	held := md.Status.Binding
	if name == "" {
		return nil, nil, nil
	}
	wasBound := held != nil && held.Backend == name
	if !wasBound || held.ObservedGeneration != md.Generation {
		held = nil
	}

	backend := new(v1alpha1.KVCacheBackend)
	namespace := new(corev1.Namespace)
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, backend)
	if apierrors.IsNotFound(err) || backend.DeletionTimestamp != nil && !wasBound {
		return held, &admission.Refusal{Reason: "NoSuchBackend",
			Message: fmt.Sprintf("spec.kvCache.backendRef: KVCacheBackend %q does not exist or is being deleted; "+
				"create it, or name another", name)}, nil
	}
	if err == nil {
		err = r.client.Get(ctx, client.ObjectKey{Name: md.Namespace}, namespace)
	}
	if err != nil {
		return nil, nil, err
	}
	// What counts is what runs: a backend's spec may have been refused, or not be looked at yet.
	applied := appliedOf(backend)
	if applied.store.Address == "" || held == nil && applied.generation != backend.Generation {
		return held, &admission.Refusal{
			Reason:  "BackendNotReady",
			Message: fmt.Sprintf("the spec of backend %q has not been applied; see its conditions", name),
		}, nil
	}
	backend.Spec.Transport = applied.store.Transport
	if mismatch := admission.Binding(md, backend, namespace); mismatch != nil {
		return held, mismatch, nil
	}

	current := &v1alpha1.Binding{Backend: name, RemoteStore: applied.store, ObservedGeneration: md.Generation}
	generation := strconv.FormatInt(backend.Generation, 10)
	if held != nil && *held != *current && md.Annotations[v1alpha1.AnnotationBackendGeneration] != generation {
		return held, &admission.Refusal{Reason: "BackendChanged", Message: fmt.Sprintf(
			"backend %q now uses %s at %s, and these engines were set up for an earlier transport or address; "+
				"to roll them, annotate this deployment with %s=%s",
			name, current.Protocol, current.Address, v1alpha1.AnnotationBackendGeneration, generation)}, nil
	}
	return current, nil, nil
}

// applied is a backend's store as it runs, and the generation that its reconciler last looked at.
type applied struct {
	store      v1alpha1.RemoteStore
	generation int64
}

func appliedOf(backend *v1alpha1.KVCacheBackend) applied {
	accepted := ptr.Deref(meta.FindStatusCondition(backend.Status.Conditions, v1alpha1.ConditionAccepted),
		metav1.Condition{})
	return applied{
		v1alpha1.RemoteStore{Address: backend.Status.LeaderAddress, Transport: backend.Status.Transport},
		accepted.ObservedGeneration,
	}
}

func roleStatuses(md *v1alpha1.ModelDeployment, seen observed) (statuses []v1alpha1.RoleStatus) {
	for _, role := range md.Spec.Roles {
		status := v1alpha1.RoleStatus{Name: role.Name}
		for _, w := range seen.workloads {
			if w.GetLabels()[v1alpha1.LabelRole] != role.Name {
				continue
			}
			// While its size changes, a role has one of each kind.
			if _, isSet := w.Object.(*lws.LeaderWorkerSet); isSet {
				status.LeaderWorkerSet = w.GetName()
			} else {
				status.Deployment = w.GetName()
			}
			status.Replicas = max(status.Replicas, w.wanted)
			status.ReadyReplicas += w.ready
		}
		for _, p := range seen.Pods {
			if p.Labels[v1alpha1.LabelRole] == role.Name && failover.IsOut(p.Pod) {
				status.OutOfService++
			}
		}
		if status.Deployment+status.LeaderWorkerSet != "" {
			statuses = append(statuses, status)
		}
	}
	return statuses
}
