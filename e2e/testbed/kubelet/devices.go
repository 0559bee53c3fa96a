package kubelet

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// DeviceManager is a stand-in for the part of a kubelet of 1.34 that serves device plugins. Like that, it knows
// one plugin for each resource, and drops it when any plugin of that name hangs up.
type DeviceManager struct {
	pluginapi.UnimplementedRegistrationServer
	podresourcesapi.UnimplementedPodResourcesListerServer

	t      *testing.T
	dir    string
	server *grpc.Server

	mu      sync.Mutex
	plugins map[string]*grpc.ClientConn
	all     []*grpc.ClientConn
	units   map[string][]*pluginapi.Device
	// held has the containers' units, by Pod and resource.
	held map[[2]string]map[string][]string
}

// StartDeviceManager serves in a kubelet's root folder until the test ends.
func StartDeviceManager(t *testing.T, kubeletDir string) *DeviceManager {
	m := &DeviceManager{t: t, dir: kubeletDir, held: map[[2]string]map[string][]string{}}
	m.start()
	t.Cleanup(m.stop)
	return m
}

func (m *DeviceManager) start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.server = grpc.NewServer()
	m.plugins = map[string]*grpc.ClientConn{}
	m.units = map[string][]*pluginapi.Device{}
	pluginapi.RegisterRegistrationServer(m.server, m)
	podresourcesapi.RegisterPodResourcesListerServer(m.server, m)
	for _, name := range []string{"device-plugins", "pod-resources"} {
		dir := filepath.Join(m.dir, name)
		require.NoError(m.t, os.MkdirAll(dir, 0o750))
		sockets, _ := filepath.Glob(dir + "/*.sock")
		for _, socket := range sockets {
			_ = os.Remove(socket)
		}
		listener, err := new(net.ListenConfig).Listen(m.t.Context(), "unix", filepath.Join(dir, "kubelet.sock"))
		require.NoError(m.t, err)
		go func(server *grpc.Server) { _ = server.Serve(listener) }(m.server)
	}
}

func (m *DeviceManager) stop() {
	m.server.Stop()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, conn := range m.all {
		_ = conn.Close()
	}
}

// Restart keeps who holds what, as the checkpoint does, and forgets the plugins and their sockets.
func (m *DeviceManager) Restart() {
	m.stop()
	m.start()
}

// Register is the kubelet's call.
func (m *DeviceManager) Register(_ context.Context, request *pluginapi.RegisterRequest) (*pluginapi.Empty, error) {
	name := request.GetResourceName()
	conn, err := dial(filepath.Join(m.dir, "device-plugins", request.GetEndpoint()))
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plugins[name] = conn
	m.all = append(m.all, conn)
	plugins, units := m.plugins, m.units
	go func() {
		stream, err := pluginapi.NewDevicePluginClient(conn).ListAndWatch(context.Background(), new(pluginapi.Empty))
		for err == nil {
			var list *pluginapi.ListAndWatchResponse
			list, err = stream.Recv()
			m.mu.Lock()
			units[name] = list.GetDevices()
			m.mu.Unlock()
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if current := plugins[name]; current != nil {
			_ = current.Close()
			delete(plugins, name)
			delete(units, name)
		}
	}()
	return new(pluginapi.Empty), nil
}

// Units returns those of a resource, and whether a plugin serves it.
func (m *DeviceManager) Units(resource string) (units []*pluginapi.Device, isServed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	units, isListed := m.units[resource]
	return units, isListed && m.plugins[resource] != nil
}

// KeepUnits replaces a resource's units, as a kubelet of 1.37 keeps those of a later plugin that has gone.
func (m *DeviceManager) KeepUnits(resource string, units ...*pluginapi.Device) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.units[resource] = units
}

func (m *DeviceManager) healthy(resource string) (ids []string) {
	for _, unit := range m.units[resource] {
		if unit.GetHealth() == pluginapi.Healthy {
			ids = append(ids, unit.GetID())
		}
	}
	return ids
}

// Admit gives a Pod's container the free units that the plugin prefers, and returns their CDI devices.
func (m *DeviceManager) Admit(namespace, pod, resource string, count int) (devices []string, err error) {
	m.mu.Lock()
	free := m.healthy(resource)
	conn := m.plugins[resource]
	for _, resources := range m.held {
		free = slices.DeleteFunc(free, func(id string) bool { return slices.Contains(resources[resource], id) })
	}
	m.mu.Unlock()
	if conn == nil || len(free) < count {
		return nil, fmt.Errorf("requested number of devices unavailable for %s: %d of %d", resource, len(free), count)
	}
	plugin := pluginapi.NewDevicePluginClient(conn)
	preferred, err := plugin.GetPreferredAllocation(m.t.Context(), &pluginapi.PreferredAllocationRequest{
		ContainerRequests: []*pluginapi.ContainerPreferredAllocationRequest{{
			AvailableDeviceIDs: free, AllocationSize: int32(count),
		}},
	})
	if err != nil {
		return nil, err
	}
	ids := preferred.GetContainerResponses()[0].GetDeviceIDs()
	allocated, err := plugin.Allocate(m.t.Context(),
		&pluginapi.AllocateRequest{ContainerRequests: []*pluginapi.ContainerAllocateRequest{{DevicesIds: ids}}})
	if err != nil {
		return nil, err
	}
	for _, device := range allocated.GetContainerResponses()[0].GetCdiDevices() {
		devices = append(devices, device.GetName())
	}
	m.Hold(namespace, pod, resource, ids...)
	return devices, nil
}

// Hold lists a Pod as having some units, whoever gave them; without any, as having ended.
func (m *DeviceManager) Hold(namespace, pod, resource string, ids ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held[[2]string{namespace, pod}] = (map[string][]string{resource: ids})
	if len(ids) == 0 {
		delete(m.held, [2]string{namespace, pod})
	}
}

// List is the PodResources API's call. It has an entry for each unit.
func (m *DeviceManager) List(
	context.Context, *podresourcesapi.ListPodResourcesRequest,
) (*podresourcesapi.ListPodResourcesResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	response := new(podresourcesapi.ListPodResourcesResponse)
	for pod, resources := range m.held {
		container := &podresourcesapi.ContainerResources{Name: "main"}
		for resource, ids := range resources {
			for _, id := range ids {
				container.Devices = append(container.Devices, &podresourcesapi.ContainerDevices{
					ResourceName: resource, DeviceIds: []string{id},
				})
			}
		}
		response.PodResources = append(response.PodResources,
			&podresourcesapi.PodResources{
				Namespace: pod[0], Name: pod[1], Containers: []*podresourcesapi.ContainerResources{container},
			})
	}
	return response, nil
}

// GetAllocatableResources is the PodResources API's call.
func (m *DeviceManager) GetAllocatableResources(
	context.Context, *podresourcesapi.AllocatableResourcesRequest,
) (*podresourcesapi.AllocatableResourcesResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	response := new(podresourcesapi.AllocatableResourcesResponse)
	for resource := range maps.Keys(m.units) {
		response.Devices = append(response.Devices, &podresourcesapi.ContainerDevices{
			ResourceName: resource, DeviceIds: m.healthy(resource),
		})
	}
	return response, nil
}
