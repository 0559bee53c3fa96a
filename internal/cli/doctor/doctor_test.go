package doctor

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/clustertest"
)

func healthy() *Facts {
	f := &Facts{State: clustertest.New(3, 2), ServerVersion: "v1.34.3-eks-1", Drivers: map[string]Driver{}, Gates: map[string]bool{
		"DRAConsumableCapacity": true, "DRADeviceTaints": true, "DRAExtendedResource": true, "DRAResourceClaimDeviceStatus": true, "ResourceHealthStatus": true,
	}}
	f.Classes[0].Spec.ExtendedResourceName = new("example.com/fast")
	f.DaemonSets = []appsv1.DaemonSet{{ObjectMeta: metav1.ObjectMeta{Labels: DriverLabels()}}}
	for _, node := range f.Nodes {
		f.Drivers[node.Name] = Driver{NRIConnected: true}
		f.DriverPods = append(f.DriverPods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "driver-" + node.Name}, Spec: corev1.PodSpec{NodeName: node.Name},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		})
	}
	return f
}

func TestEachFaultIsFoundByItsCheckAlone(t *testing.T) {
	advertise := func(f *Facts, name corev1.ResourceName, amount string) {
		f.Nodes[1].Status.Allocatable[name] = resource.MustParse(amount)
	}
	exclusive := func(f *Facts) {
		f.Slices[2].Spec.Devices[0].Attributes["exclusive"] = resourceapi.DeviceAttribute{BoolValue: new(true)}
	}
	problem := func(name string, rail bool) func(*Facts) {
		return func(f *Facts) {
			f.Drivers["node-1"] = ParseDriver(fmt.Sprintf("#\nfabric_dra_adapter_problem{ibdev=\"mlx5_1\",problem=%q,rail=\"%t\"} 1\nfabric_dra_nri_connected 1\n", name, rail))
		}
	}
	set := func(f *Facts, device int, name resourceapi.QualifiedName, value string) {
		f.Slices[2].Spec.Devices[device].Attributes[name] = resourceapi.DeviceAttribute{StringValue: &value}
	}
	oldPlugin := func(f *Facts) {
		set := appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{CurrentNumberScheduled: 1}}
		set.Spec.Template.Spec.Containers = []corev1.Container{{Image: "ghcr.io/mellanox/k8s-rdma-shared-dev-plugin"}}
		f.DaemonSets = append(f.DaemonSets, set)
	}
	nvidia := func(tag string, args []string, env ...corev1.EnvVar) func(*Facts) {
		return func(f *Facts) {
			set := appsv1.DaemonSet{}
			set.Spec.Template.Spec.Containers = []corev1.Container{{Image: "nvcr.io/nvidia/k8s-device-plugin:" + tag, Args: args, Env: env}}
			f.DaemonSets = append(f.DaemonSets, set)
		}
	}
	for i, c := range []struct {
		harm func(*Facts)
		want string
	}{
		{func(*Facts) {}, "^$"},
		{func(f *Facts) { f.ServerVersion = "v1.33.9" }, "^version Failed"},
		{func(f *Facts) { f.Nodes[1].Status.NodeInfo.KubeletVersion = "v1.33.0" }, "^version Failed on node-1:"},
		{func(f *Facts) { f.Gates["DRADeviceTaints"] = false }, "^feature-gates Warning .*DRADeviceTaints"},
		{func(f *Facts) {
			f.Gates = nil
			f.GatesProblem = errors.New("forbidden")
		}, "^feature-gates Unknown .*forbidden"},
		{func(f *Facts) { f.Nodes[1].Status.NodeInfo.ContainerRuntimeVersion = "containerd://1.7.27-k3s1" }, "^cdi Warning on node-1:"},
		{func(f *Facts) { f.Nodes[1].Status.NodeInfo.ContainerRuntimeVersion = "containerd://1.6.20~ds1" }, "^cdi Failed on node-1:"},
		{func(f *Facts) { f.DaemonSets = nil }, "^driver Failed the driver is not installed"},
		{func(f *Facts) { f.DriverPods[1].Status.Conditions = nil }, "^driver Failed on node-1:"},
		{func(f *Facts) { f.DriverPods = f.DriverPods[1:] }, "^driver Warning on node-0:"},
		{func(f *Facts) { f.Drivers["node-1"] = Driver{} }, "^nri Warning on node-1:"},
		{func(f *Facts) { f.Drivers["node-1"] = Driver{NRIConnected: true, ExclusiveNamespaces: true} }, "^namespace-mode Warning on node-1:"},
		{problem("NoSubnetManager", true), "^adapters Failed on node-1: mlx5_1: .*no subnet manager"},
		{problem("NoRDMADevice", false), "^adapters Warning on node-1: mlx5_1: .*no RDMA device"},
		{problem("NoVerbsNode", false), "^adapters Warning on node-1: mlx5_1: .*no verbs node"},
		{problem("NoGID", true), "^adapters Failed on node-1: mlx5_1: .*no usable GID"},
		{func(f *Facts) { advertise(f, "rdma/hca", "63") }, "^$"},
		{exclusive, "^$"},
		{func(f *Facts) { exclusive(f); advertise(f, "rdma/hca", "63") }, "^rival-plugin Warning on node-1:.*rdma/hca"},
		{func(f *Facts) {
			exclusive(f)
			f.Slices[3].Spec.Devices[0].Attributes[v1alpha1.StandardPCIBusID] = resourceapi.DeviceAttribute{StringValue: new("0000:00:00.0")}
		}, "^rival-plugin Failed on node-1:"},
		{nvidia("v0.19.2", nil), "^gpu-plugin Failed"},
		{nvidia("latest", nil), "^gpu-plugin Unknown"},
		{nvidia("v0.19.3", nil), "^$"},
		{nvidia("v0.19.0", nil, corev1.EnvVar{Name: "MOFED_ENABLED", Value: "false"}), "^$"},
		{nvidia("v0.17.0", []string{"--mofed-enabled"}), "^gpu-plugin Failed"},
		{func(f *Facts) { advertise(f, "example.com/fast", "0") }, "^extended-resources Failed on node-1:"},
		{func(f *Facts) { advertise(f, "example.com/fast", "0"); f.ServerVersion = "v1.35.0" }, "^$"},
		{func(f *Facts) { advertise(f, "example.com/fast", "1") }, "^extended-resources Warning on node-1:"},
		{func(f *Facts) { clustertest.Serve(f.State, 1, "rdma/ib", 8) }, "^$"},
		{func(f *Facts) { exclusive(f); clustertest.Serve(f.State, 1, "rdma/ib", 8) }, "^$"},
		{func(f *Facts) { clustertest.Serve(f.State, 1, "rdma/ib", 0) }, "^device-plugin Failed on node-1: the kubelet has no healthy unit"},
		{func(f *Facts) { clustertest.Serve(f.State, 1, "rdma/ib", 8); oldPlugin(f) }, "^device-plugin Warning .*still runs the RDMA shared"},
		{oldPlugin, "^$"},
		{func(f *Facts) {
			clustertest.Serve(f.State, 1, "rdma/ib", 8)
			f.Classes[len(f.Classes)-1].Spec.ExtendedResourceName = new("rdma/ib")
		}, "^device-plugin Failed both"},
		{func(f *Facts) { clustertest.TakeDown(f.State, 1, 0) }, "^links Failed on node-1: mlx5_0 is down"},
		{func(f *Facts) { set(f, 0, "degradedBy", "PCIe"); set(f, 0, "degradedDetail", "x4") }, `^links Failed on node-1: mlx5_0 is degraded .* by PCIe \(x4\)`},
		{func(f *Facts) { set(f, 2, "missing", "mlx5_7") }, "^links Failed on node-1: mlx5_7 is gone"},
		{func(f *Facts) { set(f, 0, "inactiveReason", "NoLink") }, "^$"},
		{func(f *Facts) {
			clustertest.TakeDown(f.State, 1, 0)
			f.Slices[2].Spec.Devices[0].Attributes["cordoned"] = resourceapi.DeviceAttribute{BoolValue: new(true)}
			f.Nodes[1].Annotations = map[string]string{"cordon.fabric-dra.io/pci-0": "new cable"}
		}, `^links Warning on node-1: mlx5_0 is down, and cordoned \(new cable\)`},
		{func(f *Facts) { delete(f.Slices[2].Spec.Devices[0].Attributes, "degraded") }, "^links Unknown on node-1:"},
		{func(f *Facts) { f.Slices[0] = clustertest.New(1, 1).Slices[0] }, "^groups Warning on node-0:.*of 1 adapters"},
		{func(f *Facts) {
			f.Slices[0] = clustertest.New(1, 1).Slices[0]
			f.Nodes[0].Labels[corev1.LabelInstanceTypeStable] = "small"
		}, "^$"},
	} {
		facts := healthy()
		said := ""
		c.harm(facts)
		for _, r := range facts.Examine() {
			if r.Status != OK {
				assert.Empty(t, said, "case %d has a second finding: %+v", i, r)
				said = fmt.Sprint(r.Check, " ", r.Status, " ", r.Message)
			}
		}
		assert.Regexp(t, c.want, said, "case %d", i)
	}
}

func TestThePodsTellWhatTheDaemonSetsWouldHave(t *testing.T) {
	f := healthy()
	f.DaemonSets, f.DaemonSetsProblem = nil, errors.New("forbidden")
	assert.Equal(t, OK, f.driver().Status)
	f.DriverPods[1].Status.Conditions = nil
	assert.Equal(t, Failed, f.driver().Status)
	f.DriverPods = nil
	assert.Equal(t, Unknown, f.driver().Status)
}
