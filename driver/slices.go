package driver

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/driver/internal/publish"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// slicer turns snapshots into the node's slices. It writes and logs only when something has changed.
type slicer struct {
	*node

	name      string
	client    kubernetes.Interface
	publisher *publish.Publisher
	features  features
	woken     loop.Notifier
	lastError atomic.Pointer[error]

	// These belong to the goroutine that calls run.
	published *resourceslice.DriverResources
	notes     []offer.Note
}

func newSlicer(n *node, client kubernetes.Interface, name string) *slicer {
	s := &slicer{node: n, name: name, client: client, woken: loop.NewNotifier()}
	s.lastError.Store(new(error))
	s.publisher = publish.New(client, v1alpha1.DriverName, name, func(err error) {
		s.features.observe(err)
		s.woken.Notify()
	})
	return s
}

// problem returns why the slices are not kept current, or nil.
func (s *slicer) problem() error { return cmp.Or(*s.lastError.Load(), s.publisher.Problem()) }

// holdersLeft looks again where the slices depend on who holds what: an adapter may have waited
// to become exclusive or shared, and a taint evicts holders only.
func (s *slicer) holdersLeft() {
	snapshot := s.watcher.Current()
	if snapshot.Config.HasExclusiveRule() || slices.ContainsFunc(snapshot.Offer.Adapters, func(a offer.Adapter) bool {
		return a.Exclusive
	}) {
		s.watcher.Wake()
	}
	if snapshot.Config.EvictOnFailure {
		s.woken.Notify()
	}
}

func (s *slicer) run(ctx context.Context, interval time.Duration) {
	go s.publisher.Run(ctx)
	var errorLog loop.ErrorLog
	s.watcher.Follow(ctx, s.woken, func(snapshot *watch.Snapshot) time.Duration {
		err := s.publish(ctx, snapshot)
		s.lastError.Store(&err)
		errorLog.Update(ctx, err, "Cannot publish the devices; trying again")
		if err != nil {
			return retryInterval
		}
		if !snapshot.Config.EvictOnFailure {
			// All else that the slices depend on wakes this loop.
			return time.Hour
		}
		return interval
	})
}

func (s *slicer) publish(ctx context.Context, snapshot *watch.Snapshot) error {
	logger := klog.FromContext(ctx)
	o := snapshot.Shown.Offer
	for _, note := range o.Notes {
		if !slices.Contains(s.notes, note) {
			logger.Info(note.String())
		}
	}
	s.notes = o.Notes

	var resources resourceslice.DriverResources
	if len(o.Adapters)+len(o.Groups) > 0 {
		if err := s.features.learn(ctx, s.client, s.name); err != nil {
			return err
		}
		if !snapshot.KnowsCordons {
			return fmt.Errorf("node %s has not been read yet, and may have cordons", s.name)
		}
		o.Taints, o.SchedulingOnly = s.features.taints, s.specs.SchedulingOnly
		if snapshot.Config.EvictOnFailure {
			records, _ := s.store.Records()
			o.Evicting = failedForHolders(snapshot.Shown, records)
		}
		var pool resourceslice.Pool
		for _, devices := range o.Slices(s.features.sharing) {
			pool.Slices = append(pool.Slices, resourceslice.Slice{Devices: devices})
		}
		resources.Pools = map[string]resourceslice.Pool{s.name: pool}
	}
	if reflect.DeepEqual(s.published, &resources) {
		return nil
	}
	s.published = &resources
	s.publisher.Set(resources)
	inactive := []string{}
	for _, a := range o.Adapters {
		if !a.Available() {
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
