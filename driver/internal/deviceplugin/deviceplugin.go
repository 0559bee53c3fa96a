// Package deviceplugin serves extended resources to the kubelet. It is only a front: the units come from the
// node's snapshot, and their grants from the code that serves claims.
package deviceplugin

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
	"github.com/fabric-dra/fabric-dra/internal/hook"
)

// service answers the kubelet for one resource, during one registration.
type service struct {
	pluginapi.UnimplementedDevicePluginServer
	Options

	name string
	// watched rings when the kubelet starts to follow the units, and lost when it stops.
	watched, lost loop.Notifier
}

func (*service) GetDevicePluginOptions(context.Context, *pluginapi.Empty) (*pluginapi.DevicePluginOptions, error) {
	return pluginOptions(), nil
}

// pluginOptions lacks PreStartRequired, with which no container could restart while the driver is down.
func pluginOptions() *pluginapi.DevicePluginOptions {
	return &pluginapi.DevicePluginOptions{GetPreferredAllocationAvailable: true}
}

func (s *service) ListAndWatch(_ *pluginapi.Empty, stream pluginapi.DevicePlugin_ListAndWatchServer) (err error) {
	defer s.lost.Notify()
	ctx, stop := context.WithCancel(stream.Context())
	defer stop()
	var sent *[]offer.Unit
	s.Watcher.Follow(ctx, nil, func(snapshot *watch.Snapshot) time.Duration {
		switch units := snapshot.Shown.Offer.Resource(s.name).Units(); {
		// While no unit was healthy, nothing could show that the kubelet had dropped us. So register again.
		case sent != nil && !anyHealthy(*sent) && anyHealthy(units):
			stop()
		case sent == nil || !reflect.DeepEqual(*sent, units):
			sent = &units
			err = stream.Send(listOf(units))
			if err != nil {
				stop()
			}
			s.watched.Notify()
		}
		return time.Hour
	})
	return err
}

func anyHealthy(units []offer.Unit) bool {
	return slices.ContainsFunc(units, func(u offer.Unit) bool { return u.Healthy })
}

func listOf(units []offer.Unit) *pluginapi.ListAndWatchResponse {
	list := new(pluginapi.ListAndWatchResponse)
	for _, unit := range units {
		device := &pluginapi.Device{ID: unit.ID, Health: pluginapi.Unhealthy}
		if unit.Healthy {
			device.Health = pluginapi.Healthy
		}
		if unit.NUMANode != nil {
			device.Topology = &pluginapi.TopologyInfo{Nodes: []*pluginapi.NUMANode{{ID: *unit.NUMANode}}}
		}
		list.Devices = append(list.Devices, device)
	}
	return list
}

func (s *service) GetPreferredAllocation(
	_ context.Context, request *pluginapi.PreferredAllocationRequest,
) (*pluginapi.PreferredAllocationResponse, error) {
	resource := s.Watcher.Current().Offer.Resource(s.name)
	response := new(pluginapi.PreferredAllocationResponse)
	for _, c := range request.GetContainerRequests() {
		ids := resource.Prefer(c.GetAvailableDeviceIDs(), c.GetMustIncludeDeviceIDs(), int(c.GetAllocationSize()))
		response.ContainerResponses = append(response.ContainerResponses,
			&pluginapi.ContainerPreferredAllocationResponse{DeviceIDs: ids})
	}
	return response, nil
}

// Allocate's answer is stored by the kubelet, for as long as the Pod lives. So it names a CDI device, and no number.
func (s *service) Allocate(
	ctx context.Context, request *pluginapi.AllocateRequest,
) (*pluginapi.AllocateResponse, error) {
	response := new(pluginapi.AllocateResponse)
	for _, c := range request.GetContainerRequests() {
		device, err := s.Grant(ctx, store.UnitsOf(s.name, c.GetDevicesIds()))
		if err != nil {
			return nil, hook.GrantRefused.Mark(fmt.Errorf("allocate %s: %w", s.name, err))
		}
		response.ContainerResponses = append(response.ContainerResponses,
			&pluginapi.ContainerAllocateResponse{CdiDevices: []*pluginapi.CDIDevice{{Name: device}}})
	}
	return response, nil
}
