package driver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/node"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
)

// publisher keeps the node's slices and specs in step with its hardware. It writes and logs
// only when something has changed.
type publisher struct {
	node   *node.Node
	client kubernetes.Interface

	// These belong to the goroutine that calls run.
	sharing   offer.Sharing
	synced    *inventory.Inventory
	syncError string
	published *resourceslice.DriverResources
	notes     []offer.Note
	ibdevs    map[string]string

	woken           chan struct{}
	capacityDropped atomic.Bool
	lastError       atomic.Pointer[error]
}

func newPublisher(n *node.Node, client kubernetes.Interface) *publisher {
	p := &publisher{node: n, client: client, woken: make(chan struct{}, 1)}
	p.lastError.Store(new(errors.New("the devices are not published yet")))
	return p
}

// problem returns why the last attempt to publish failed, or nil.
func (p *publisher) problem() error { return *p.lastError.Load() }

// wake makes run look at the hardware now.
func (p *publisher) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *publisher) run(ctx context.Context, helper *kubeletplugin.Helper, interval time.Duration) {
	for ctx.Err() == nil {
		err := p.publish(ctx, helper)
		if earlier := *p.lastError.Swap(&err); err != nil && ctx.Err() == nil && fmt.Sprint(earlier) != err.Error() {
			klog.FromContext(ctx).Error(err, "Cannot publish the devices; trying again")
		}
		select {
		case <-ctx.Done():
		case <-p.woken:
		case <-time.After(interval):
		}
	}
}

func (p *publisher) refreshSpecs(ctx context.Context) (inventory.Inventory, error) {
	inv, err := p.node.Inventory(ctx)
	if err != nil || p.syncError == "" && reflect.DeepEqual(p.synced, &inv) {
		return inv, err
	}
	earlier := p.syncError
	p.synced, p.syncError = &inv, ""
	if err := p.node.SyncSpecs(ctx, inv); err != nil {
		if p.syncError = err.Error(); p.syncError != earlier {
			klog.FromContext(ctx).Error(err, "Containers of some prepared claims may be unable to restart")
		}
	}
	return inv, nil
}

func (p *publisher) refreshMetadata(ctx context.Context, helper *kubeletplugin.Helper, inv inventory.Inventory) {
	ibdevs := map[string]string{}
	for _, a := range inv.Adapters {
		ibdevs[a.Name] = a.IBDev
	}
	if maps.Equal(ibdevs, p.ibdevs) {
		return
	}
	p.ibdevs = ibdevs
	// A claim that is being prepared has no file yet, and one with a very long name never has.
	if err := rewriteMetadata(ctx, helper, p.node.Records(), inv); err != nil {
		klog.FromContext(ctx).V(1).Info("Some metadata files were not refreshed", "err", err)
	}
}

func (p *publisher) publish(ctx context.Context, helper *kubeletplugin.Helper) error {
	logger := klog.FromContext(ctx)
	inv, err := p.refreshSpecs(ctx)
	if err != nil {
		return err
	}
	p.refreshMetadata(ctx, helper, inv)
	o := p.node.Offer(inv)
	for _, note := range o.Notes {
		if !slices.Contains(p.notes, note) {
			logger.Info(note.String())
		}
	}
	p.notes = o.Notes

	var resources resourceslice.DriverResources
	if len(o.Adapters)+len(o.Groups) > 0 {
		if err := p.chooseSharing(ctx); err != nil {
			return err
		}
		var pool resourceslice.Pool
		for _, devices := range o.Slices(p.sharing) {
			pool.Slices = append(pool.Slices, resourceslice.Slice{Devices: devices})
		}
		resources.Pools = map[string]resourceslice.Pool{p.node.Name: pool}
	}
	if reflect.DeepEqual(p.published, &resources) {
		return nil
	}
	if err := helper.PublishResources(ctx, *resources.DeepCopy()); err != nil {
		return err
	}
	p.published = &resources
	logger.Info("Publishing", "adapters", len(o.Adapters), "groups", len(o.Groups))
	return nil
}

// chooseSharing asks with a dry run. An API server without the feature drops its fields in
// silence, and a real slice would go live with room for one holder.
func (p *publisher) chooseSharing(ctx context.Context) error {
	sharing := p.sharing
	switch {
	case p.capacityDropped.Load():
		sharing = offer.Tickets
	case sharing == "":
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		sample := newSlice(p.node.Name, 1, []resourceapi.Device{offer.SharedSample()})
		kept, err := p.client.ResourceV1().ResourceSlices().Create(ctx, &sample, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return fmt.Errorf("try a ResourceSlice (Kubernetes 1.34 or newer is needed): %w", err)
		}
		if sharing = offer.Tickets; ptr.Deref(kept.Spec.Devices[0].AllowMultipleAllocations, false) {
			sharing = offer.ConsumableCapacity
		}
	}
	if sharing == offer.Tickets && p.sharing != sharing {
		klog.FromContext(ctx).Info("The cluster lacks the DRAConsumableCapacity feature: node groups are published as tickets, " +
			"NUMA and PCIe groups not at all, and an adapter has one direct holder whatever its maxHolders")
	}
	p.sharing = sharing
	return nil
}

// handleError takes the errors of the helper's slice controller, which retries by itself.
func (p *publisher) handleError(ctx context.Context, err error, message string) {
	// API servers can disagree, as during an upgrade.
	if dropped, ok := errors.AsType[*resourceslice.DroppedFieldsError](err); ok && slices.Contains(dropped.DisabledFeatures(), "DRAConsumableCapacity") {
		p.capacityDropped.Store(true)
	}
	klog.FromContext(ctx).Error(err, message)
}

func newSlice(nodeName string, slicesInPool int, devices []resourceapi.Device) resourceapi.ResourceSlice {
	return resourceapi.ResourceSlice{
		TypeMeta:   metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceSlice"},
		ObjectMeta: metav1.ObjectMeta{GenerateName: v1alpha1.DriverName + "-"},
		Spec: resourceapi.ResourceSliceSpec{
			Driver:   v1alpha1.DriverName,
			NodeName: &nodeName,
			Pool:     resourceapi.ResourcePool{Name: nodeName, Generation: 1, ResourceSliceCount: int64(slicesInPool)},
			Devices:  devices,
		},
	}
}
