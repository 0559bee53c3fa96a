// Package capacity advertises an extended resource in a Node's status. That grants nothing, so it is for fake nodes
// only.
package capacity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Annotation names the key that is ours, and is written in one patch with it. Managed fields
// would not do: a kubelet that starts sets the key to 0, and so becomes its manager.
const Annotation = v1alpha1.DriverName + "/fake-capacity"

// ErrForeign means that the wanted key was there before us.
var ErrForeign = errors.New("something else advertises it; remove that, and then the key from the Node's status")

// Resource is what a node should advertise; the zero value is nothing.
type Resource struct {
	Name  corev1.ResourceName
	Count int64
}

// In a merge patch, null removes a key.
type (
	quantities map[corev1.ResourceName]*resource.Quantity
	patch      struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
		Status struct {
			Capacity    quantities `json:"capacity"`
			Allocatable quantities `json:"allocatable"`
		} `json:"status"`
	}
)

// plan returns the keys to change, and the annotation's new value.
func plan(node *corev1.Node, want Resource) (changes quantities, owned *string, err error) {
	changes = quantities{}
	ours := corev1.ResourceName(node.Annotations[Annotation])
	present, exists := node.Status.Capacity[want.Name]
	if exists && ours != want.Name {
		want, err = Resource{}, fmt.Errorf("%s is left alone: %w", want.Name, ErrForeign)
	}
	if ours != "" && ours != want.Name {
		changes[ours] = nil
	}
	if want.Name == "" {
		return changes, nil, err
	}
	if present.CmpInt64(want.Count) != 0 {
		changes[want.Name] = resource.NewQuantity(want.Count, resource.DecimalSI)
	}
	return changes, new(string(want.Name)), err
}

// Converge makes a node advertise want and no other key of ours. It writes only if something
// differs, and fails with a conflict if node is out of date.
func Converge(ctx context.Context, nodes corev1client.NodeInterface, node *corev1.Node, want Resource) error {
	changes, owned, foreign := plan(node, want)
	if len(changes) == 0 {
		return foreign
	}
	var p patch
	p.Metadata.ResourceVersion = node.ResourceVersion
	p.Metadata.Annotations = map[string]*string{Annotation: owned}
	p.Status.Capacity, p.Status.Allocatable = changes, changes
	data, err := json.Marshal(p)
	if err == nil {
		_, err = nodes.Patch(ctx, node.Name, types.MergePatchType, data, metav1.PatchOptions{}, "status")
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("patch the status of node %s: %w", node.Name, err)
	}
	return foreign
}

// WithdrawAll removes our key from every node, and goes on past one that fails.
func WithdrawAll(ctx context.Context, nodes corev1client.NodeInterface) error {
	list, err := nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	for _, listed := range list.Items {
		if listed.Annotations[Annotation] == "" {
			continue
		}
		err = errors.Join(err, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			node, err := nodes.Get(ctx, listed.Name, metav1.GetOptions{})
			if err == nil {
				return Converge(ctx, nodes, node, Resource{})
			} else if apierrors.IsNotFound(err) {
				return nil
			}
			return err
		}))
	}
	return err
}
