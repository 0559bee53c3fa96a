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
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/internal/allocator"
)

// allocateAll runs the scheduler's allocator with one claim after another, and returns the
// devices that they got until one got none.
func allocateAll(t *testing.T, o Offer, sharing Sharing, request resourceapi.DeviceRequest) []string {
	t.Helper()
	var c allocator.Cluster
	for _, class := range append(deviceclass.Builtin(), deviceclass.ForGroup("storage")) {
		c.Classes = append(c.Classes, *class)
	}
	publish := func(driver string, count int, devices []resourceapi.Device) {
		c.Slices = append(c.Slices, resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(len(c.Slices))}, Spec: resourceapi.ResourceSliceSpec{
			Driver: driver, NodeName: new("node"), Devices: devices, Pool: resourceapi.ResourcePool{Name: "node", ResourceSliceCount: int64(count)},
		}})
	}
	// A device with none of our attributes must not make a selector fail.
	publish("a-gpu.example.com", 1, []resourceapi.Device{{Name: "gpu-0"}})
	ours := o.Slices(sharing)
	for _, devices := range ours {
		publish(v1alpha1.DriverName, len(ours), devices)
	}

	compiled := cel.NewCache(20, cel.Features{})
	var devices []string
	for len(devices) < 1000 {
		a, err := allocator.New(t.Context(), c, structured.Features{ConsumableCapacity: sharing == ConsumableCapacity}, compiled)
		require.NoError(t, err)
		claim := &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{request}}}}
		results, err := a.Allocate(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}, []*resourceapi.ResourceClaim{claim})
		require.NoError(t, err)
		if len(results) == 0 {
			break
		}
		result := results[0].Devices.Results[0]
		_, err = o.Resolve(result.Device)
		require.NoError(t, err)
		devices = append(devices, result.Device)
		c.Held = append(c.Held, result)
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
adapters: [{selector: 'true', maxHolders: 2}]
groups: [{name: storage, selector: 'true', default: true, maxHolders: 3}]`, Holds{})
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
