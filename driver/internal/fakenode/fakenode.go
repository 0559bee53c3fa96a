// Package fakenode runs fake mode on one node: it keeps a fake machine, its GPUs and the node's
// capacity in step with what the Node object asks for.
package fakenode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/capacity"
	"github.com/fabric-dra/fabric-dra/driver/internal/fake"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
)

// When a profile's extended resource is advertised as node capacity.
const (
	// CapacityAuto means while no DeviceClass serves the resource.
	CapacityAuto   = "auto"
	CapacityAlways = "always"
	CapacityNever  = "never"
)

// Node is fake mode on one node.
type Node struct {
	Name    string
	Client  kubernetes.Interface
	Library fake.Library
	// Default is the profile of a node without the label; nil for its real hardware.
	Default  *fake.Profile
	Capacity string
	// DevDir is where the machine's device nodes are made; nowhere if empty.
	DevDir string
	// RealRoot is the node's own sysfs, and Use exchanges the one that the driver reads.
	RealRoot string
	Use      func(sysfsRoot, machine string)
	// IsServed is true for a resource that the driver serves as a device plugin, whose capacity the kubelet writes.
	IsServed func(resource string) bool

	nodes, classes cache.Store
	changed        loop.Notifier
	shown          *shape
	// tree is nil for the real hardware.
	tree *fake.Tree

	ofFollowing, ofWish, ofCapacity loop.ErrorLog
}

// shape is what the machine should look like.
type shape struct {
	profile *fake.Profile
	faults  fake.Faults
}

// Start returns once the machine has the shape that its Node asks for.
func (n *Node) Start(ctx context.Context) error {
	nodes := coreinformers.NewFilteredNodeInformer(n.Client, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = "metadata.name=" + n.Name
	})
	classes := resourceinformers.NewDeviceClassInformer(n.Client, 0, nil)
	n.nodes = nodes.GetStore()
	n.classes = classes.GetStore()
	n.changed = loop.NewNotifier()
	notify := func(any) { n.changed.Notify() }
	for _, informer := range []cache.SharedIndexInformer{nodes, classes} {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, now any) { notify(now) },
		})
		if err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
	}
	if !cache.WaitForCacheSync(ctx.Done(), nodes.HasSynced, classes.HasSynced) {
		return context.Cause(ctx)
	}
	return n.reshape(ctx)
}

// Run follows the Node until ctx ends. After each change it calls show with the fake machine's GPUs.
func (n *Node) Run(ctx context.Context, show func([]inventory.GPU)) {
	var published *shape
	// The pause bounds the writes of two drivers that disagree during an upgrade.
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := n.reshape(ctx)
		if err == nil && published != n.shown {
			published = n.shown
			show(n.inventory().GPUs)
		}
		err = errors.Join(err, n.advertise(ctx))
		if !apierrors.IsConflict(err) {
			n.ofFollowing.Update(ctx, err, "Cannot follow the Node; trying again")
		}
		if err == nil {
			select {
			case <-n.changed:
			case <-ctx.Done():
			}
		}
	}, 250*time.Millisecond)
}

// Close removes the fake machine once Run has returned. Until the driver has stopped, it finds no sysfs at all, and not
// half of one.
func (n *Node) Close() {
	if n.tree != nil {
		n.Use(os.DevNull, n.tree.Machine)
		n.tree.Remove()
	}
}

func (n *Node) object() *corev1.Node {
	object, _, _ := n.nodes.GetByKey(n.Name)
	node, _ := object.(*corev1.Node)
	return node
}

func (n *Node) wanted(node *corev1.Node) (shape, error) {
	profile := n.Default
	switch name := node.Labels[v1alpha1.LabelFakeProfile]; {
	case strings.EqualFold(name, v1alpha1.FakeProfileNone):
		profile = nil
	case name != "":
		named, err := n.Library.Named(name)
		profile = &named
		if err != nil {
			// Neither the real hardware nor another profile is what was asked for.
			return shape{profile: &fake.Profile{}}, fmt.Errorf("label %s: %w; until then the node has no device",
				v1alpha1.LabelFakeProfile, err)
		}
	}
	if profile == nil {
		return shape{}, nil
	}
	faults, err := fake.FaultsOf(node.Annotations, *profile)
	return shape{profile, faults}, err
}

func (n *Node) reshape(ctx context.Context) error {
	node := n.object()
	if node == nil && n.shown != nil {
		return nil
	}
	want, err := n.wanted(cmp.Or(node, new(corev1.Node)))
	n.ofWish.Update(ctx, err, "The Node asks for what fake mode cannot give")
	if reflect.DeepEqual(n.shown, &want) {
		return nil
	}
	err = n.become(want)
	if err == nil && n.DevDir != "" {
		err = fake.SyncNodes(n.DevDir, n.inventory())
	}
	if err != nil {
		return err
	}
	n.shown = &want
	if want.profile == nil {
		klog.FromContext(ctx).Info("Fake mode: this node shows its real hardware")
	} else {
		klog.FromContext(ctx).Info("Fake mode: these devices move no bytes",
			"adapters", len(n.inventory().Adapters), "gpus", len(n.inventory().GPUs), "down", want.faults.Down,
			"removed", want.faults.Removed)
	}
	return nil
}

func (n *Node) become(want shape) (err error) {
	var next *fake.Tree
	if want.profile == nil {
		n.Use(n.RealRoot, "")
	} else if next, err = fake.NewTree(*want.profile, want.faults); err == nil {
		n.Use(next.Root, next.Machine)
	} else {
		return err
	}
	n.tree.Remove()
	n.tree = next
	return nil
}

// inventory is empty for the real hardware.
func (n *Node) inventory() inventory.Inventory {
	if n.tree == nil {
		return inventory.Inventory{}
	}
	return n.tree.Inventory
}

func (n *Node) advertise(ctx context.Context) error {
	node := n.object()
	if node == nil {
		return nil
	}
	var want capacity.Resource
	if p := n.shown.profile; p != nil && p.ExtendedResource != nil && n.advertises(p.ExtendedResource.Name) {
		want = capacity.Resource{Name: corev1.ResourceName(p.ExtendedResource.Name), Count: p.ExtendedResource.Count}
	}
	err := capacity.Converge(ctx, n.Client.CoreV1().Nodes(), node, want)
	if err != nil && !errors.Is(err, capacity.ErrForeign) {
		return err
	}
	n.ofCapacity.Update(ctx, err, "Cannot advertise the extended resource")
	return nil
}

// advertises looks at the stored classes: an API server without the feature drops their mapping.
func (n *Node) advertises(name string) bool {
	if n.IsServed(name) {
		return false
	}
	return n.Capacity == CapacityAlways ||
		n.Capacity == CapacityAuto && !slices.ContainsFunc(n.classes.List(), func(class any) bool {
			return ptr.Deref(class.(*resourceapi.DeviceClass).Spec.ExtendedResourceName, "") == name
		})
}
