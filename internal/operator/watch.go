package operator

import (
	"context"
	"errors"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/cacheuse"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// The cache's indexes.
const (
	// byLabel finds a backend or deployment by the label of its objects, and those objects by it.
	byLabel = "label"
	// byBackend finds the deployments that name a backend or are still bound to it.
	byBackend = "backend"
)

// labelKey is the same for a backend or deployment and for all of its objects.
func labelKey(object client.Object) string {
	labels := object.GetLabels()
	switch object.(type) {
	case *v1alpha1.KVCacheBackend:
		labels = render.BackendLabel(object.GetName())
	case *v1alpha1.ModelDeployment:
		labels = render.ModelLabel(object.GetName())
	}
	if name, ok := labels[v1alpha1.LabelModelDeployment]; ok {
		return object.GetNamespace() + "/" + name
	}
	return labels[v1alpha1.LabelBackend]
}

func labelKeys(object client.Object) []string { return []string{labelKey(object)} }

func backendsOf(object client.Object) (names []string) {
	md := object.(*v1alpha1.ModelDeployment)
	if name := backendRef(md); name != "" {
		names = append(names, name)
	}
	if md.Status.Binding != nil {
		names = append(names, md.Status.Binding.Backend)
	}
	return slices.Compact(names)
}

func index(ctx context.Context, mgr manager.Manager) error {
	indexer := mgr.GetFieldIndexer()
	err := indexer.IndexField(ctx, &v1alpha1.ModelDeployment{}, byBackend, backendsOf)
	indexed := map[reflect.Type]bool{}
	for _, kind := range slices.Concat(backendKinds(), modelKinds(), []client.Object{
		&corev1.Pod{}, &v1alpha1.ModelDeployment{}, &v1alpha1.KVCacheBackend{},
	}) {
		if !indexed[reflect.TypeOf(kind)] {
			indexed[reflect.TypeOf(kind)] = true
			err = errors.Join(err, indexer.IndexField(ctx, kind, byLabel, labelKeys))
		}
	}
	return err
}

// enqueue reconciles the items of a list that an event selects.
func (o *operator) enqueue(
	empty client.ObjectList, selects func(client.Object) client.ListOption,
) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(
		ctx context.Context, changed client.Object,
	) (requests []reconcile.Request) {
		list := empty.DeepCopyObject().(client.ObjectList)
		err := errors.Join(o.client.List(ctx, list, selects(changed), client.UnsafeDisableDeepCopy),
			meta.EachListItem(list, func(item runtime.Object) error {
				requests = append(requests, reconcile.Request{
					NamespacedName: client.ObjectKeyFromObject(item.(client.Object)),
				})
				return nil
			}))
		if err != nil {
			log.FromContext(ctx).Error(err, "Cannot tell whom a change concerns")
		}
		return requests
	})
}

func withLabel(changed client.Object) client.ListOption {
	return client.MatchingFields{byLabel: labelKey(changed)}
}

// controller watches what both kinds depend on.
func (o *operator) controller(
	mgr manager.Manager, kind client.Object, list client.ObjectList, owned []client.Object,
) *builder.Builder {
	all := o.enqueue(list, func(client.Object) client.ListOption { return &client.ListOptions{} })
	b := builder.ControllerManagedBy(mgr).For(kind).Watches(&resourceapi.DeviceClass{}, all)
	for _, child := range append(owned, &corev1.Pod{}, &resourceapi.ResourceClaim{}) {
		b = b.Watches(child, o.enqueue(list, withLabel))
	}
	return b
}

func (o *operator) watchModels(ctx context.Context, mgr manager.Manager) error {
	list := &v1alpha1.ModelDeploymentList{}
	naming := o.enqueue(list, func(backend client.Object) client.ListOption {
		return client.MatchingFields{byBackend: backend.GetName()}
	})
	inside := o.enqueue(list, func(namespace client.Object) client.ListOption {
		return client.InNamespace(namespace.GetName())
	})
	beside := o.enqueue(list, func(budget client.Object) client.ListOption {
		return client.InNamespace(budget.GetNamespace())
	})
	foreign := predicate.NewPredicateFuncs(func(budget client.Object) bool {
		return budget.GetLabels()[render.LabelManagedBy] != render.Manager
	})
	reapplied := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		was, is := e.ObjectOld.(*v1alpha1.KVCacheBackend), e.ObjectNew.(*v1alpha1.KVCacheBackend)
		return appliedOf(was) != appliedOf(is) || cacheuse.OfDeployment(was) != cacheuse.OfDeployment(is)
	}}
	r := models{o, new(lateWatch)}
	c, err := o.controller(mgr, &v1alpha1.ModelDeployment{}, list, modelKinds()).
		Watches(&v1alpha1.KVCacheBackend{}, naming,
			builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, reapplied))).
		Watches(&corev1.Namespace{}, inside, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&policyv1.PodDisruptionBudget{}, beside,
			builder.WithPredicates(foreign, predicate.GenerationChangedPredicate{})).
		Build(reconcile.AsReconciler(o.client, r))
	if err != nil {
		return err
	}
	r.sets.start = func(ctx context.Context) error {
		if err := mgr.GetFieldIndexer().IndexField(ctx, &lws.LeaderWorkerSet{}, byLabel, labelKeys); err != nil {
			return err
		}
		return c.Watch(source.Kind[client.Object](mgr.GetCache(), &lws.LeaderWorkerSet{}, o.enqueue(list, withLabel)))
	}
	_, err = r.sets.try(ctx)
	return err
}

func (o *operator) watchBackends(mgr manager.Manager) error {
	served := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, md client.Object) []reconcile.Request {
		if name := needsOf(md.(*v1alpha1.ModelDeployment)).backend; name != "" {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: name}}}
		}
		return nil
	})
	otherNeeds := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return needsOf(e.ObjectOld.(*v1alpha1.ModelDeployment)) != needsOf(e.ObjectNew.(*v1alpha1.ModelDeployment))
	}}
	return o.controller(mgr, &v1alpha1.KVCacheBackend{}, &v1alpha1.KVCacheBackendList{}, backendKinds()).
		WatchesRawSource(source.Channel(o.leaders.changed, &handler.EnqueueRequestForObject{})).
		Watches(&v1alpha1.ModelDeployment{}, served, builder.WithPredicates(otherNeeds)).
		Complete(reconcile.AsReconciler(o.client, backends{o}))
}
