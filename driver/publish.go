package driver

import (
	"context"
	"errors"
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

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/health"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/node"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
)

// publisher keeps the node's slices and specs in step with its hardware and config. It writes and
// logs only when something has changed.
type publisher struct {
	node   *node.Node
	client kubernetes.Interface
	config *liveConfig
	pulse  func() string
	woken  loop.Bell

	// These belong to the goroutine that calls run.
	damper    health.Damper
	synced    *inventory.Inventory
	ofSpecs   loop.Complaint
	published *resourceslice.DriverResources
	notes     []offer.Note
	ibdevs    map[string]string

	features  features
	view      atomic.Pointer[health.View]
	viewEnded atomic.Pointer[chan struct{}]
	lastError atomic.Pointer[error]
}

const (
	pulseInterval = 500 * time.Millisecond
	retryInterval = 5 * time.Second
)

func newPublisher(n *node.Node, client kubernetes.Interface, config *liveConfig, pulse func() string) *publisher {
	p := &publisher{node: n, client: client, config: config, pulse: pulse, woken: loop.NewBell()}
	p.lastError.Store(new(errors.New("the devices are not published yet")))
	p.viewEnded.Store(new(make(chan struct{})))
	return p
}

// problem returns why the last attempt to publish failed, or nil.
func (p *publisher) problem() error { return *p.lastError.Load() }

// nextView returns a channel that is closed when the view changes.
func (p *publisher) nextView() <-chan struct{} { return *p.viewEnded.Load() }

// holdersLeft publishes again where the slices depend on who holds what: an adapter may have waited
// to become exclusive or shared, and a taint evicts holders only.
func (p *publisher) holdersLeft() {
	cfg, view := p.config.get(), p.view.Load()
	if cfg.EvictOnFailure || cfg.HasExclusiveRule() || view == nil || slices.ContainsFunc(view.Offer.Adapters, func(a offer.Adapter) bool { return a.Exclusive }) {
		p.woken.Ring()
	}
}

func (p *publisher) run(ctx context.Context, helper *kubeletplugin.Helper, interval time.Duration) {
	var ofSlices loop.Complaint
	ticker := time.NewTicker(min(interval, pulseInterval))
	defer ticker.Stop()
	for ctx.Err() == nil {
		// Taken first, so that a change during the scan is seen at the next tick.
		pulse, due := p.pulse(), time.Now().Add(interval)
		again, err := p.publish(ctx, helper)
		p.lastError.Store(&err)
		ofSlices.Update(ctx, err, "Cannot publish the devices; trying again")
		if err != nil || p.synced == nil {
			again = time.Now().Add(retryInterval)
		}
		if !again.IsZero() && again.Before(due) {
			due = again
		}
		for changed := false; !changed; {
			select {
			case <-ctx.Done():
				return
			case <-p.woken:
				changed = true
			case now := <-ticker.C:
				changed = p.config.reload(ctx) || now.After(due) || p.pulse() != pulse
			}
		}
	}
}

func (p *publisher) refreshSpecs(ctx context.Context) (inventory.Inventory, error) {
	inv, err := p.node.Inventory(ctx)
	if err != nil || reflect.DeepEqual(p.synced, &inv) {
		return inv, err
	}
	if p.synced, err = &inv, p.node.SyncSpecs(ctx, inv); err != nil {
		p.synced = nil
	}
	p.ofSpecs.Update(ctx, err, "Containers of some prepared claims may be unable to restart")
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
	records, _ := p.node.Records()
	if err := rewriteMetadata(ctx, helper, records, inv); err != nil {
		klog.FromContext(ctx).V(1).Info("Some metadata files were not refreshed", "err", err)
	}
}

// publish also returns when a held-back recovery is due.
func (p *publisher) publish(ctx context.Context, helper *kubeletplugin.Helper) (again time.Time, err error) {
	inv, err := p.refreshSpecs(ctx)
	if err != nil {
		return again, err
	}
	p.refreshMetadata(ctx, helper, inv)
	inv, again = p.damper.Apply(inv, time.Now())
	view := &health.View{Node: p.node.Name, Inventory: inv, Offer: p.node.Offer(inv)}
	if !reflect.DeepEqual(p.view.Swap(view), view) {
		close(*p.viewEnded.Swap(new(make(chan struct{}))))
	}
	return again, p.publishSlices(ctx, helper, *view)
}

func (p *publisher) publishSlices(ctx context.Context, helper *kubeletplugin.Helper, view health.View) error {
	logger, o := klog.FromContext(ctx), view.Offer
	for _, note := range o.Notes {
		if !slices.Contains(p.notes, note) {
			logger.Info(note.String())
		}
	}
	p.notes = o.Notes

	var resources resourceslice.DriverResources
	if len(o.Adapters)+len(o.Groups) > 0 {
		if err := p.features.learn(ctx, p.client, p.node.Name); err != nil {
			return err
		}
		if o.Taints = p.features.taints; p.config.get().EvictOnFailure {
			records, _ := p.node.Records()
			o.Evicting = failedForHolders(view, records)
		}
		var pool resourceslice.Pool
		for _, devices := range o.Slices(p.features.sharing) {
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
	inactive := []string{}
	for _, a := range o.Adapters {
		if !a.Active() {
			inactive = append(inactive, a.IBDev)
		}
	}
	logger.Info("Publishing", "adapters", len(o.Adapters), "groups", len(o.Groups), "inactive", inactive)
	return nil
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
