package driver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/metrics"
	"github.com/fabric-dra/fabric-dra/internal/hook"
)

// plugin adapts the node to the upstream helper. An error fails its own claim alone, and the
// kubelet shows it in the Pod's events.
type plugin struct {
	*node

	slices   *slicer
	reporter *reporter
	metrics  *metrics.Metrics
	fail     context.CancelCauseFunc
}

func (p *plugin) PrepareResourceClaims(
	ctx context.Context, claims []*resourceapi.ResourceClaim,
) (map[types.UID]kubeletplugin.PrepareResult, error) {
	defer p.reporter.claimsChanged()
	return inParallel(claims, func(claim *resourceapi.ResourceClaim) (types.UID, kubeletplugin.PrepareResult) {
		logger := klog.FromContext(ctx).WithValues("claim", klog.KObj(claim), "uid", claim.UID)
		started := time.Now()
		devices, err := p.prepare(ctx, claim)
		p.metrics.Observe(metrics.Prepare, started, err)
		if err != nil {
			logger.Error(err, "Cannot prepare")
			err = fmt.Errorf("prepare claim %s: %w", klog.KObj(claim), err)
			return claim.UID, kubeletplugin.PrepareResult{Err: hook.GrantRefused.Mark(err)}
		}
		logger.V(1).Info("Prepared")
		return claim.UID, kubeletplugin.PrepareResult{Devices: devices}
	}), nil
}

func (p *plugin) prepare(ctx context.Context, claim *resourceapi.ResourceClaim) ([]kubeletplugin.Device, error) {
	if err := checkMetadataPath(claim); err != nil {
		return nil, err
	}
	prepared, err := p.claims.Prepare(ctx, claim)
	return preparedDevices(claim.UID, prepared.Grant, prepared.Inventory), err
}

func (p *plugin) UnprepareResourceClaims(
	ctx context.Context, claims []kubeletplugin.NamespacedObject,
) (map[types.UID]error, error) {
	defer p.slices.holdersLeft()
	defer p.reporter.claimsChanged()
	return inParallel(claims, func(claim kubeletplugin.NamespacedObject) (types.UID, error) {
		logger := klog.FromContext(ctx).WithValues("claim", klog.KRef(claim.Namespace, claim.Name), "uid", claim.UID)
		started := time.Now()
		err := p.claims.Unprepare(ctx, claim.UID)
		p.metrics.Observe(metrics.Unprepare, started, err)
		if err != nil {
			logger.Error(err, "Cannot unprepare")
			return claim.UID, fmt.Errorf("unprepare claim %s: %w", claim.NamespacedName, err)
		}
		logger.V(1).Info("Unprepared")
		return claim.UID, nil
	}), nil
}

func (p *plugin) HandleError(ctx context.Context, err error, message string) {
	if errors.Is(err, kubeletplugin.ErrRecoverable) {
		// The helper retries by itself.
		klog.FromContext(ctx).Error(err, message)
	} else {
		p.fail(fmt.Errorf("%s: %w", message, err))
	}
}

func preparedDevices(claim types.UID, g grant.Grant, inv inventory.Inventory) []kubeletplugin.Device {
	var devices []kubeletplugin.Device
	for _, request := range g.Requests {
		for _, device := range request.Devices {
			devices = append(devices, kubeletplugin.Device{
				// Without a request, the kubelet would give the device to every container of the claim.
				Requests:     []string{request.Name},
				PoolName:     device.Pool,
				DeviceName:   device.Name,
				ShareID:      device.ShareID,
				CDIDeviceIDs: []string{cdi.ID(string(claim), request.CDIName())},
				Metadata:     metadataOf(device, inv),
			})
		}
	}
	return devices
}

func inParallel[Claim, Result any](claims []Claim, work func(Claim) (types.UID, Result)) map[types.UID]Result {
	results := make(map[types.UID]Result, len(claims))
	var mu sync.Mutex
	var workers sync.WaitGroup
	do := func(claim Claim) {
		uid, result := work(claim)
		mu.Lock()
		defer mu.Unlock()
		results[uid] = result
	}
	for i, claim := range claims {
		// Most calls have one claim, which need not wait for another thread to wake.
		if i == len(claims)-1 {
			do(claim)
		} else {
			workers.Go(func() { do(claim) })
		}
	}
	workers.Wait()
	return results
}
