// Package listing reads a large cluster in little memory: page by page, and without what nobody looks at.
package listing

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// Decoded, a Pod or a Node takes some 20 KiB, and a slice up to 300 KiB.
const usualPage, slicePage = 125, 20

// pool keeps one copy of each value, under a text that stands for it.
type pool[T any] map[string]T

func (p pool[T]) share(key string, value T) T {
	if earlier, known := p[key]; known {
		return earlier
	}
	p[key] = value
	return value
}

// Lister is a typed client's List.
type Lister[L runtime.Object] func(context.Context, metav1.ListOptions) (L, error)

// Each visits a list's items. Whoever keeps the pointer keeps its whole page.
func Each[T any, L runtime.Object](
	ctx context.Context, list Lister[L], options metav1.ListOptions, visit func(*T),
) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return list(ctx, o) })
	pages.PageSize, pages.PageBufferSize = usualPage, 0
	return pages.EachListItem(ctx, options, func(object runtime.Object) error {
		visit(any(object).(*T))
		return nil
	})
}

// All returns a list's items.
func All[T any, L runtime.Object](
	ctx context.Context, list Lister[L], options metav1.ListOptions,
) (items []T, err error) {
	err = Each(ctx, list, options, func(item *T) {
		any(item).(metav1.Object).SetManagedFields(nil)
		items = append(items, *item)
	})
	return items, err
}

// Nodes leaves out their images and volumes, and every annotation but the cordons.
func Nodes(ctx context.Context, api kubernetes.Interface, options metav1.ListOptions) (nodes []corev1.Node, err error) {
	texts := pool[string]{}
	err = Each(ctx, api.CoreV1().Nodes().List, options, func(n *corev1.Node) {
		slim := corev1.Node{
			ObjectMeta: metav1.ObjectMeta{
				Name: n.Name, Labels: make(map[string]string, len(n.Labels)), Annotations: n.Annotations,
			},
			Spec: n.Spec,
			Status: corev1.NodeStatus{
				Capacity: n.Status.Capacity, Allocatable: n.Status.Allocatable, Conditions: n.Status.Conditions,
				NodeInfo: n.Status.NodeInfo, DeclaredFeatures: n.Status.DeclaredFeatures,
			},
		}
		for key, value := range n.Labels {
			slim.Labels[texts.share(key, key)] = texts.share(value, value)
		}
		maps.DeleteFunc(slim.Annotations, func(key, _ string) bool {
			return !strings.HasPrefix(key, v1alpha1.CordonPrefix)
		})
		nodes = append(nodes, slim)
	})
	return nodes, err
}

// Claims returns who holds what, and the serial numbers that a claim which waits asks about.
func Claims(
	ctx context.Context, api kubernetes.Interface,
) (held []resourceapi.ResourceClaim, asked []string, err error) {
	texts := pool[string]{}
	amounts := pool[map[resourceapi.QualifiedName]resource.Quantity]{}
	err = Each(ctx, api.ResourceV1().ResourceClaims("").List, metav1.ListOptions{}, func(c *resourceapi.ResourceClaim) {
		if c.Status.Allocation == nil {
			asked = append(asked, cluster.SerialsIn(&c.Spec.Devices)...)
			return
		}
		slim := resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}}
		slim.Status.ReservedFor = c.Status.ReservedFor
		slim.Status.Allocation = new(resourceapi.AllocationResult)
		results := slices.Clone(c.Status.Allocation.Devices.Results)
		for i := range results {
			r := &results[i]
			for _, text := range []*string{&r.Request, &r.Driver, &r.Pool, &r.Device} {
				*text = texts.share(*text, *text)
			}
			// Encoding cannot fail, and sorts the keys.
			key, _ := (&resourceapi.DeviceRequestAllocationResult{ConsumedCapacity: r.ConsumedCapacity}).Marshal()
			r.ConsumedCapacity = amounts.share(string(key), r.ConsumedCapacity)
		}
		slim.Status.Allocation.Devices.Results = results
		held = append(held, slim)
	})
	return held, asked, err
}

// Slices leaves out the serial numbers that are not asked for. Like machines then have equal devices, and share one
// list of them.
func Slices(
	ctx context.Context, api kubernetes.Interface, fieldSelector string, asked []string,
) (all []resourceapi.ResourceSlice, err error) {
	lists := pool[[]resourceapi.Device]{}
	options := metav1.ListOptions{FieldSelector: fieldSelector, Limit: slicePage}
	err = Each(ctx, api.ResourceV1().ResourceSlices().List, options, func(s *resourceapi.ResourceSlice) {
		cluster.DropSerials(s.Spec.Devices, asked)
		// Encoding cannot fail, and sorts the attributes.
		key, _ := (&resourceapi.ResourceSliceSpec{Driver: s.Spec.Driver, Devices: s.Spec.Devices}).Marshal()
		s.Spec.Devices = lists.share(string(key), s.Spec.Devices)
		all = append(all, resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Spec: s.Spec})
	})
	return all, err
}

// Options narrow Devices.
type Options struct {
	NodeSelector string
	// ClaimsAsk keeps the serial numbers that waiting claims name. A tenant's claim can then make the state ten times
	// as large.
	ClaimsAsk bool
}

// Devices reads what the scheduler's allocator needs.
func Devices(ctx context.Context, api kubernetes.Interface, options Options) (s cluster.State, err error) {
	var asked []string
	if s.Claims, asked, err = Claims(ctx, api); err != nil {
		return s, err
	}
	if !options.ClaimsAsk {
		asked = nil
	}
	if s.Classes, err = All[resourceapi.DeviceClass](ctx, api.ResourceV1().DeviceClasses().List,
		metav1.ListOptions{}); err != nil {
		return s, err
	}
	for i := range s.Classes {
		asked = append(asked, cluster.SerialsIn(&s.Classes[i].Spec)...)
	}
	if s.Nodes, err = Nodes(ctx, api, metav1.ListOptions{LabelSelector: options.NodeSelector}); err != nil {
		return s, err
	}
	s.Slices, err = Slices(ctx, api, "", asked)
	s.Dropped = cluster.SerialsBut(asked)
	return s, err
}
