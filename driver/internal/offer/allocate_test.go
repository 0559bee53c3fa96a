package offer

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/testbed/sysfstree"
)

type classLister struct {
	resourcelisters.DeviceClassLister
}

func (l classLister) List() ([]*resourceapi.DeviceClass, error) {
	return l.DeviceClassLister.List(labels.Everything())
}

// allocateAll runs the scheduler's allocator with one claim after another, and returns the
// devices that they got until one got none.
func allocateAll(t *testing.T, o Offer, sharing Sharing, request resourceapi.DeviceRequest) []string {
	t.Helper()
	classes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for _, class := range append(deviceclass.Builtin(), deviceclass.ForGroup("storage")) {
		require.NoError(t, classes.Add(class))
	}
	slice := func(driver string, count int, devices []resourceapi.Device) *resourceapi.ResourceSlice {
		return &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{
			Driver: driver, NodeName: new("node"), Devices: devices, Pool: resourceapi.ResourcePool{Name: "node", ResourceSliceCount: int64(count)},
		}}
	}
	// A device with none of our attributes must not make a selector fail.
	published := []*resourceapi.ResourceSlice{slice("a-gpu.example.com", 1, []resourceapi.Device{{Name: "gpu-0"}})}
	ours := o.Slices(sharing)
	for i, devices := range ours {
		published = append(published, slice(v1alpha1.DriverName, len(ours), devices))
		published[i+1].Name = fmt.Sprint(i)
	}

	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	compiled := cel.NewCache(20, cel.Features{})
	var devices []string
	for len(devices) < 1000 {
		allocator, err := structured.NewAllocator(t.Context(), structured.Features{ConsumableCapacity: sharing == ConsumableCapacity},
			state, classLister{resourcelisters.NewDeviceClassLister(classes)}, published, compiled)
		require.NoError(t, err)
		claim := &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{request}}}}
		results, err := allocator.Allocate(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}, []*resourceapi.ResourceClaim{claim})
		require.NoError(t, err)
		if len(results) == 0 {
			break
		}
		result := results[0].Devices.Results[0]
		_, err = o.Resolve(result.Device)
		require.NoError(t, err)
		devices = append(devices, result.Device)
		if id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device); result.ShareID == nil {
			state.AllocatedDevices.Insert(id)
		} else {
			state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
	return devices
}

func TestWhatEachClassGets(t *testing.T) {
	o := build(t, scan(t, gpuNode(t)), "", Holds{})
	infiniBand := []string{"pci-0000-10-00-0", "pci-0000-11-00-0", "pci-0000-12-00-0", "pci-0000-14-00-0", "pci-0000-15-00-0"}
	shared := func(devices ...string) []string { return slices.Repeat(devices, 64) }
	want := map[string][]string{
		deviceclass.RDMA:           append([]string{"pci-0000-16-00-0"}, infiniBand...),
		deviceclass.InfiniBand:     infiniBand,
		deviceclass.RoCE:           {"pci-0000-16-00-0"},
		deviceclass.EFA:            {"pci-0000-17-00-0"},
		deviceclass.NodeRDMA:       shared("node-infiniband"),
		deviceclass.NodeInfiniBand: shared("node-infiniband"),
		deviceclass.NodeRoCE:       shared("node-roce"),
		deviceclass.NodeEFA:        shared("node-efa"),
		deviceclass.NUMARDMA:       shared("numa-0-infiniband", "numa-1-infiniband"),
		deviceclass.NUMAEFA:        shared("numa-1-efa"),
		deviceclass.PCIeRDMA:       shared("pcie-0000-10-infiniband", "pcie-0000-12-infiniband", "pcie-0000-14-infiniband"),
		deviceclass.PCIeEFA:        shared("pcie-0000-16-efa"),
	}
	for _, class := range deviceclass.Builtin() {
		assert.ElementsMatch(t, want[class.Name], allocateAll(t, o, ConsumableCapacity, deviceclass.Request("r", class.Name)), class.Name)
	}
}

func TestHoldersWithAndWithoutConsumableCapacity(t *testing.T) {
	o := build(t, scan(t, sysfstree.New(t, sysfstree.RoCE(0))), `
adapters: [{selector: true, maxHolders: 2}]
groups: [{name: storage, selector: true, default: true, maxHolders: 3}]`, Holds{})
	for class, want := range map[string][2]int{"storage.fabric-dra.io": {3, 3}, deviceclass.RDMA: {2, 1}, deviceclass.NUMARDMA: {3, 0}} {
		assert.Len(t, allocateAll(t, o, ConsumableCapacity, deviceclass.Request("r", class)), want[0], class)
		assert.Len(t, allocateAll(t, o, Tickets, deviceclass.Request("r", class)), want[1], class)
	}
}

func TestAClaimTakesExactlyOnePlace(t *testing.T) {
	o := build(t, scan(t, sysfstree.New(t, sysfstree.RoCE(0))), "", Holds{})
	for amount, want := range map[string]int{"0": 64, "1": 64, "2": 0, "64": 0} {
		request := deviceclass.Request("r", deviceclass.NodeRDMA)
		request.Exactly.Capacity = &resourceapi.CapacityRequirements{Requests: map[resourceapi.QualifiedName]resource.Quantity{"holders": resource.MustParse(amount)}}
		assert.Len(t, allocateAll(t, o, ConsumableCapacity, request), want, amount)
	}
}
