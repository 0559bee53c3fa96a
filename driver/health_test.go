package driver_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	healthpb "k8s.io/kubelet/pkg/apis/dra-health/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/kubelet"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func freeAddress(t *testing.T) string {
	address, err := kubelet.FreeAddress(t.Context())
	require.NoError(t, err)
	return address
}

// awaitPage returns the page once it has the status and the texts.
func awaitPage(t *testing.T, url string, status int, texts ...string) (page string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+url, nil)
		response, err := http.DefaultClient.Do(request)
		require.NoError(collect, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		page = string(body)
		assert.Equal(collect, status, response.StatusCode)
		for _, text := range texts {
			assert.Contains(collect, page, text)
		}
	}, patience, tick)
	return page
}

// heldClaim returns a claim for the group, and a Pod with an init container "a…" and a main one "b…".
func (m *machine) heldClaim() (*resourceapi.ResourceClaim, *corev1.Pod) {
	pods := m.Client.CoreV1().Pods(m.namespace("any"))
	pod, err := pods.Create(m.t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "holder"}, Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "probe", Image: "x"}}, Containers: []corev1.Container{{Name: "main", Image: "x"}},
	}}, metav1.CreateOptions{})
	require.NoError(m.t, err)
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "probe", ContainerID: "containerd://" + strings.Repeat("a", 64)}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", ContainerID: "containerd://" + strings.Repeat("b", 64)}}
	_, err = pods.UpdateStatus(m.t.Context(), pod, metav1.UpdateOptions{})
	require.NoError(m.t, err)
	claim := m.claim([]string{group}, func(claim *resourceapi.ResourceClaim) { claim.Namespace = pod.Namespace })
	claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}}
	return m.setAllocation(claim, claim.Status.Allocation), pod
}

func (m *machine) awaitCondition(claim *resourceapi.ResourceClaim, kind, reason string) (version string) {
	m.t.Helper()
	require.EventuallyWithT(m.t, func(t *assert.CollectT) {
		now, err := m.Client.ResourceV1().ResourceClaims(claim.Namespace).Get(m.t.Context(), claim.Name, metav1.GetOptions{})
		require.NoError(t, err)
		require.Len(t, now.Status.Devices, 1)
		assert.Equal(t, reason, meta.FindStatusCondition(now.Status.Devices[0].Conditions, kind).Reason)
		version = now.ResourceVersion
	}, patience, tick)
	return version
}

func holdersLearnOfAPortThatFails(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	address := freeAddress(t)
	m.sysfs.Write("class/infiniband/mlx5_0/ports/1/counters/port_xmit_data", "25")
	m.sysfs.Write("class/infiniband/mlx5_1/ports/1/hw_counters/rx_drops", "3")
	// No scan is due: the poll of the ports must see it.
	p := m.start("evictOnFailure: true", "--scan-interval=1h", "--health-address", address)
	claim, pod := m.heldClaim()
	p.mustPrepare(claim)
	watching, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	stream, err := healthpb.NewDRAResourceHealthClient(p.conn).NodeWatchResources(watching, &healthpb.NodeWatchResourcesRequest{})
	require.NoError(t, err)
	var last *healthpb.NodeWatchResourcesResponse
	await := func(health healthpb.HealthStatus, reason string, taints, events int) {
		t.Helper()
		defer time.AfterFunc(patience, giveUp).Stop()
		for reported := false; !reported; {
			report, err := stream.Recv()
			require.NoError(t, err, "waiting for the group to be %s; the last report was %v", health, last)
			last = report
			reported = slices.ContainsFunc(report.GetDevices(), func(d *healthpb.DeviceHealth) bool {
				return d.GetDevice().GetDeviceName() == group && d.GetHealth() == health
			})
		}
		m.awaitCondition(claim, v1alpha1.ConditionHealthy, reason)
		m.awaitDevices(func(collect *assert.CollectT, devices map[string]resourceapi.Device) {
			require.Len(collect, devices[group].Taints, taints)
			assert.True(collect, taints == 0 || devices[group].Taints[0].Effect == resourceapi.DeviceTaintEffectNoExecute)
			sent, err := m.Client.CoreV1().Events(pod.Namespace).List(t.Context(), metav1.ListOptions{})
			require.NoError(collect, err)
			assert.Len(collect, sent.Items, events)
		})
	}
	await(healthpb.HealthStatus_HEALTHY, "Active", 0, 0)
	m.sysfs.Write("class/infiniband/mlx5_1/ports/1/state", sysfstree.Down)
	await(healthpb.HealthStatus_UNHEALTHY, "PortDown", 1, 1)
	awaitPage(t, address+"/metrics", http.StatusOK,
		`fabric_dra_devices{state="inactive",type="adapter"} 1`,
		`fabric_dra_port_transmit_bytes_total{adapter="`+first+`",ibdev="mlx5_0",port="1"} 100`,
		`fabric_dra_port_errors_total{adapter="`+second+`",counter="rx_drops",ibdev="mlx5_1",port="1"} 3`,
		`fabric_dra_claim_operation_duration_seconds_count{operation="prepare"} 1`)
	m.sysfs.Write("class/infiniband/mlx5_1/ports/1/state", "4: ACTIVE")
	await(healthpb.HealthStatus_HEALTHY, "Active", 0, 2)
	m.sysfs.Unplug(sysfstree.InfiniBand(1))
	await(healthpb.HealthStatus_UNHEALTHY, "DeviceMissing", 1, 3)
	m.sysfs.Add(sysfstree.InfiniBand(1))
	await(healthpb.HealthStatus_HEALTHY, "Active", 0, 4)
}

func onlyAWorkloadsObjectsAreUse(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	claim, pod := m.heldClaim()
	p := m.start("")
	p.mustPrepare(claim)
	hold := func(container string, objects int) {
		dir := "fs/cgroup/kubepods/pod" + string(pod.UID)
		for _, file := range []string{dir + "/" + strings.Repeat(container, 64) + "/rdma.current", dir + "/rdma.current"} {
			m.sysfs.Write(file, fmt.Sprintf("mlx5_0 hca_handle=1 hca_object=0\nmlx5_1 hca_handle=1 hca_object=%d", objects))
		}
	}
	m.awaitCondition(claim, v1alpha1.ConditionInUse, "NotVisible")
	hold("a", 4)
	m.awaitCondition(claim, v1alpha1.ConditionInUse, "HoldsNothing")
	hold("b", 4)
	version := m.awaitCondition(claim, v1alpha1.ConditionInUse, "HoldsObjects")

	p.stop()
	address := freeAddress(t)
	m.start("", "--health-address", address)
	awaitPage(t, address+"/metrics", http.StatusOK, `fabric_dra_claims{use="used"} 1`)
	assert.Equal(t, version, m.awaitCondition(claim, v1alpha1.ConditionInUse, "HoldsObjects"), "what is right is not written again")
	hold("b", 0)
	m.awaitCondition(claim, v1alpha1.ConditionInUse, "HoldsNothing")
}

func aChangedConfigTakesEffect(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start(firstIsExclusive)
	claim := m.claim([]string{group})
	p.mustPrepare(claim)
	file := p.cmd.Args[slices.Index(p.cmd.Args, "--config")+1]
	change := func(config string) {
		require.NoError(t, os.WriteFile(file, []byte("apiVersion: fabric-dra.io/v1alpha1\nkind: DriverConfig\n"+config), 0o600))
	}
	change("")
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.Equal(t, new(int64(2)), devices[group].Attributes["adapters"].IntValue)
	})
	assert.Equal(t, onlySecond, m.allowed(p.mustPrepare(claim), ""), "it is not widened")
	change("groups: [{name: all, selector: 'true'}]")
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.Contains(t, devices, "node-all")
	})
	assert.Equal(t, onlySecond, m.allowed(p.mustPrepare(claim), ""), "nor harmed by its group's end")

	change("groups: wrong")
	p.awaitLog("The last good config stays")
	assert.Equal(t, both, m.allowed(p.mustPrepare(m.claim([]string{"node-all"})), ""))
}
