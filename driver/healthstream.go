package driver

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/fabric-dra/fabric-dra/driver/internal/health"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// The kubelet forgets a report after 30 seconds.
const healthInterval = 20 * time.Second

// WatchHealthStatus fills the allocatedResourcesStatus of Pods.
func (p *plugin) WatchHealthStatus(ctx context.Context, reports chan<- kubeletplugin.DeviceHealthReport) error {
	p.watcher.Follow(ctx, nil, func(snapshot *watch.Snapshot) time.Duration {
		records, _ := p.store.Records()
		select {
		case reports <- healthReport(snapshot.Shown, records):
		case <-ctx.Done():
		}
		return healthInterval
	})
	return nil
}

func heldAdapters(records []store.Record) map[string][]string {
	held := map[string][]string{}
	for _, record := range store.OfClaims(records) {
		for _, request := range record.Requests {
			for _, d := range request.Devices {
				// The holders of a device nearly always have the same adapters.
				if known, seen := held[d.Name]; !seen || !slices.Equal(known, d.Adapters) {
					held[d.Name] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known, d.Adapters))))
				}
			}
		}
	}
	return held
}

// failedForHolders leaves out a group that is inactive only because a new config has added a member that is down.
func failedForHolders(view health.View, records []store.Record) (devices []string) {
	for device, adapters := range heldAdapters(records) {
		if view.Of(device, adapters).Status == metav1.ConditionFalse {
			devices = append(devices, device)
		}
	}
	return devices
}

// healthReport covers what is held, even if it is no longer published, and what could be next.
func healthReport(view health.View, records []store.Record) (report kubeletplugin.DeviceHealthReport) {
	adapters := view.Offer.Members()
	maps.Copy(adapters, heldAdapters(records))
	statuses := map[metav1.ConditionStatus]kubeletplugin.HealthStatus{
		metav1.ConditionTrue:  kubeletplugin.HealthStatusHealthy,
		metav1.ConditionFalse: kubeletplugin.HealthStatusUnhealthy,
	}
	for device, members := range adapters {
		verdict := view.Of(device, members)
		report.Devices = append(report.Devices, kubeletplugin.DeviceHealth{
			PoolName: view.Node, DeviceName: device, Health: statuses[verdict.Status], Message: verdict.Message,
			LastUpdated: time.Now(),
		})
	}
	return report
}
