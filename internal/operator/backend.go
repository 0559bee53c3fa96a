package operator

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

const (
	finalizerBound = v1alpha1.DriverName + "/bound-deployments"
	// conditionDeletable is there only while a deletion waits.
	conditionDeletable = "Deletable"
	maxListed          = 32
)

type backends struct{ *operator }

func (r backends) Reconcile(ctx context.Context, backend *v1alpha1.KVCacheBackend) (reconcile.Result, error) {
	bound, err := r.boundTo(ctx, backend.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	deleting := backend.DeletionTimestamp != nil
	if err := r.holdWhileBound(ctx, backend, len(bound) > 0); err != nil || deleting && len(bound) == 0 {
		return reconcile.Result{}, err
	}

	clients := clientsOf(bound)
	rendered, refusal := admission.RenderBackend(backend, r.options)
	r.admit(backend, rendered, clients)
	seen, err := r.observe(ctx, backend, backendKinds(), rendered)
	if err != nil {
		return reconcile.Result{}, err
	}
	waiting, err := r.holdBack(ctx, backend, rendered, hasSeen(backend, backend.Status.Conditions))
	if err != nil {
		return reconcile.Result{}, err
	}
	// In a foreground deletion the garbage collector would remove each object again.
	if refusal == nil && !controllerutil.ContainsFinalizer(backend, metav1.FinalizerDeleteDependents) {
		rollPastUnservedNodes(rendered, seen)
		if refusal, err = r.converge(ctx, backend, backendKinds(), rendered, seen); err != nil {
			return reconcile.Result{}, err
		}
	}

	before := backend.DeepCopy()
	r.describe(backend, &seen, refusal)
	backend.Status.Deployments = int32(len(bound))
	now := append(conditions(seen, refusal), r.leaders.describe(backend),
		waiting.condition(backend, backend.Status.Conditions, seen, refusal),
		networkPolicyReady(backend.Spec, clients, refusal))
	if deleting {
		now = append(now, falseCondition(conditionDeletable, &admission.Refusal{
			Reason: "StillBound", Message: fmt.Sprintf(
				"the deletion waits for %d ModelDeployments; delete them, or bind them elsewhere: %s", len(bound),
				listed(bound)),
		}))
	}
	return next(seen, refusal), r.report(ctx, before, backend, &backend.Status.Conditions, now)
}

// holdWhileBound keeps the finalizer right. A deployment that only names the backend, and was never allowed
// to bind, cannot hold it.
func (r backends) holdWhileBound(ctx context.Context, backend *v1alpha1.KVCacheBackend, bound bool) error {
	var changed bool
	if backend.DeletionTimestamp == nil {
		changed = controllerutil.AddFinalizer(backend, finalizerBound)
	} else if !bound {
		changed = controllerutil.RemoveFinalizer(backend, finalizerBound)
	}
	if !changed {
		return nil
	}
	// A patch, since an update would write the spec back in our spelling, and so change it.
	patch, err := json.Marshal(struct {
		Metadata finalizers `json:"metadata"`
	}{finalizers{backend.ResourceVersion, backend.Finalizers}})
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(r.client.Patch(ctx, backend, client.RawPatch(types.MergePatchType, patch)))
}

type finalizers struct {
	ResourceVersion string   `json:"resourceVersion"`
	Finalizers      []string `json:"finalizers"`
}

// rollPastUnservedNodes lets an update go on although some members can never be scheduled,
// which a DaemonSet counts against what may be unavailable. The count stands still during an
// update, or one that itself cannot be scheduled would go on until no member is left.
func rollPastUnservedNodes(rendered []render.Object, seen observed) {
	findings := seen.Findings()
	for _, object := range rendered {
		set, ok := object.(*appsv1.DaemonSet)
		if !ok {
			continue
		}
		unavailable := 1
		for _, f := range findings {
			if f.Pod.Spec.NodeName == "" &&
				f.Pod.Labels[v1alpha1.LabelMemberSet] == set.Labels[v1alpha1.LabelMemberSet] {
				unavailable++
			}
		}
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{
			MaxUnavailable: new(intstr.FromInt(unavailable)),
		}
		for _, w := range seen.workloads {
			if live, ok := w.Object.(*appsv1.DaemonSet); ok && live.Name == set.Name && !w.rolledOut &&
				live.Spec.UpdateStrategy.RollingUpdate != nil {
				rolling := live.Spec.UpdateStrategy.RollingUpdate
				set.Spec.UpdateStrategy.RollingUpdate.MaxUnavailable = rolling.MaxUnavailable
			}
		}
	}
}

func (r backends) describe(backend *v1alpha1.KVCacheBackend, seen *observed, refusal *admission.Refusal) {
	status := v1alpha1.KVCacheBackendStatus{
		LeaderAddress: backend.Status.LeaderAddress, Transport: backend.Status.Transport,
		Used: backend.Status.Used, Conditions: backend.Status.Conditions,
	}
	if refusal == nil {
		store := render.Store(backend, r.options)
		status.LeaderAddress, status.Transport = store.Address, store.Transport
	}
	for _, w := range seen.workloads {
		if w.GetLabels()[render.LabelComponent] == render.Member {
			status.ReadyMembers += w.ready
			status.WantedMembers += w.wanted
		}
	}
	var capacity int64
	for _, e := range seen.Pods {
		if podstate.IsReady(e.Pod) {
			capacity += render.Capacity(e.Pod)
		}
	}
	status.Capacity = resource.NewQuantity(capacity, resource.BinarySI)
	for _, f := range seen.Findings() {
		if set, isMember := f.Pod.Labels[v1alpha1.LabelMemberSet]; isMember && len(status.UnservedNodes) < maxListed {
			status.UnservedNodes = append(status.UnservedNodes, v1alpha1.UnservedNode{
				Node: podstate.Node(f.Pod), MemberSet: set, Reason: f.Reason, Message: f.Message,
			})
		}
	}
	seen.OnFabric = backend.Spec.Transport.Protocol != v1alpha1.ProtocolTCP
	if status.WantedMembers == 0 {
		seen.Behind = append(seen.Behind,
			"no node runs a member; check the nodeSelector and tolerations of spec.members")
	}
	backend.Status = status
}
