package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
)

// features are what the cluster turned out to support.
type features struct {
	// These belong to the goroutine that calls learn.
	sharing offer.Sharing
	taints  bool

	capacityDropped, taintsDropped atomic.Bool
}

// learn asks with a dry run. An API server without a feature drops its fields in silence, and a
// real slice would go live with room for one holder.
func (f *features) learn(ctx context.Context, client kubernetes.Interface, nodeName string) error {
	sharing := f.sharing
	if sharing == "" {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		sample := newSlice(nodeName, 1, []resourceapi.Device{offer.Sample()})
		kept, err := client.ResourceV1().ResourceSlices().Create(ctx, &sample,
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return fmt.Errorf("try a ResourceSlice (Kubernetes 1.34 or newer is needed): %w", err)
		}
		sharing = offer.Tickets
		f.taints = len(kept.Spec.Devices[0].Taints) > 0
		if ptr.Deref(kept.Spec.Devices[0].AllowMultipleAllocations, false) {
			sharing = offer.ConsumableCapacity
		}
	}
	if f.capacityDropped.Load() {
		sharing = offer.Tickets
	}
	if sharing == offer.Tickets && f.sharing != sharing {
		klog.FromContext(ctx).
			Info("The cluster lacks the DRAConsumableCapacity feature: node groups are published as tickets, " +
				"NUMA and PCIe groups not at all, and an adapter has one direct holder whatever its maxHolders")
	}
	f.sharing = sharing
	f.taints = f.taints && !f.taintsDropped.Load()
	return nil
}

// observe takes the errors of the slice controller: API servers can disagree, as during an upgrade.
func (f *features) observe(err error) {
	if dropped, ok := errors.AsType[*resourceslice.DroppedFieldsError](err); ok {
		f.capacityDropped.CompareAndSwap(false, slices.Contains(dropped.DisabledFeatures(), "DRAConsumableCapacity"))
		f.taintsDropped.CompareAndSwap(false, slices.Contains(dropped.DisabledFeatures(), "DRADeviceTaints"))
	}
}
