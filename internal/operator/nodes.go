package operator

import (
	"context"
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/operator/condition"
)

// nodes writes the condition FabricHealthy. The drivers cannot: they may not write to a Node.
type nodes struct{ *operator }

const byNode = "node"

func nodeOf(slice client.Object) string {
	return ptr.Deref(slice.(*resourceapi.ResourceSlice).Spec.NodeName, "")
}

func (o *operator) watchNodes(ctx context.Context, mgr manager.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &resourceapi.ResourceSlice{}, byNode,
		func(slice client.Object) []string { return []string{nodeOf(slice)} })
	if err != nil {
		return err
	}
	itsNode := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, slice client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: nodeOf(slice)}}}
	})
	return builder.ControllerManagedBy(mgr).For(&corev1.Node{}).Watches(&resourceapi.ResourceSlice{}, itsNode).
		Complete(reconcile.AsReconciler(o.client, nodes{o}))
}

func (r nodes) Reconcile(ctx context.Context, node *corev1.Node) (reconcile.Result, error) {
	var published resourceapi.ResourceSliceList
	if err := r.client.List(ctx, &published, client.MatchingFields{byNode: node.Name}); err != nil {
		return reconcile.Result{}, err
	}
	next, changed := condition.FabricHealthy(node, published.Items, metav1.Now())
	if !changed {
		return reconcile.Result{}, nil
	}
	var patch struct {
		Status struct {
			Conditions []corev1.NodeCondition `json:"conditions"`
		} `json:"status"`
	}
	patch.Status.Conditions = []corev1.NodeCondition{next}
	data, err := json.Marshal(patch)
	if err == nil {
		err = r.client.Status().Patch(ctx, node, client.RawPatch(types.StrategicMergePatchType, data))
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

// slimNode keeps the cordons and our condition. Whole Nodes would be most of the operator's memory.
func slimNode(object any) (any, error) {
	node, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	slim := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion,
	}}
	maps.DeleteFunc(node.Annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, v1alpha1.CordonPrefix)
	})
	if len(node.Annotations) > 0 {
		slim.Annotations = node.Annotations
	}
	for _, c := range node.Status.Conditions {
		if c.Type == v1alpha1.NodeConditionFabricHealthy {
			slim.Status.Conditions = []corev1.NodeCondition{c}
		}
	}
	return slim, nil
}

// slimSlice keeps the devices that are in trouble, or one that does not tell.
func slimSlice(object any) (any, error) {
	slice, ok := object.(*resourceapi.ResourceSlice)
	if !ok {
		return object, nil
	}
	slim := &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: slice.Name, UID: slice.UID, ResourceVersion: slice.ResourceVersion},
		Spec: resourceapi.ResourceSliceSpec{
			Driver: slice.Spec.Driver, NodeName: slice.Spec.NodeName, Pool: slice.Spec.Pool,
		},
	}
	for _, device := range slice.Spec.Devices {
		p := cluster.Published{Device: &device, Driver: slice.Spec.Driver}
		if !p.TellsHealth() && len(slim.Spec.Devices) == 0 || len(cluster.Troubles([]cluster.Published{p}, nil)) > 0 {
			slim.Spec.Devices = append(slim.Spec.Devices, device)
		}
	}
	return slim, nil
}
