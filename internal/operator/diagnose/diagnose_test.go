package diagnose

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/standard"
)

func TestAlignmentIsJudgedOnThePodsOwnNodesAndGPUs(t *testing.T) {
	var published []resourceapi.ResourceSlice
	var nodes []metav1.PartialObjectMetadata
	for node, gpuRoot := range map[string]string{"dgx": "a", "gb300": "b"} {
		nodes = append(nodes, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: node, Labels: map[string]string{"kind": node}}})
		for driver, root := range map[string]string{v1alpha1.DriverName: "a", "nic.example.com": "a", "gpu.example.com": gpuRoot} {
			published = append(published, resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{Driver: driver, NodeName: &node, Devices: []resourceapi.Device{{
				Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{standard.PCIeRoot: {StringValue: &root}, "scope": {StringValue: new("pcieRoot")}},
			}}}})
		}
	}
	why := func(kind string) string {
		devices := deviceclass.AlignedClaim("gpu.example.com", 1, v1alpha1.ProtocolRDMA, v1alpha1.AlignPCIeRoot)
		return Evidence{
			Pod:   &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: map[string]string{"kind": kind}}},
			Claim: &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: devices}}, Topology: new(TopologyOf(published, nodes)),
		}.whyUnaligned()
	}
	assert.Empty(t, why("dgx"))
	assert.Contains(t, why("gb300"), "does a GPU share a PCIe root")
	assert.Contains(t, why("other"), "needs the DRAConsumableCapacity feature")
}

func TestUnusedNeedsTheKernelsWordAndTheGrace(t *testing.T) {
	start := time.Unix(1e9, 0)
	after := func(elapsed time.Duration, statuses ...metav1.ConditionStatus) Workloads {
		e := Evidence{Claim: new(resourceapi.ResourceClaim), Pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{render.LabelComponent: render.Engine}},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(start)}}},
		}}
		for _, status := range statuses {
			e.Claim.Status.Devices = append(e.Claim.Status.Devices,
				resourceapi.AllocatedDeviceStatus{Driver: v1alpha1.DriverName, Conditions: []metav1.Condition{{Type: v1alpha1.ConditionInUse, Status: status}}})
		}
		return Workloads{Pods: []Evidence{e}, OnFabric: true, Grace: time.Minute, Now: start.Add(elapsed)}
	}
	assert.Equal(t, "Waiting", after(time.Second, "False").FabricInUse().Reason)
	assert.Equal(t, 59*time.Second, after(time.Second, "False").GraceLeft())
	assert.Equal(t, ReasonUnused, after(time.Minute, "False").FabricInUse().Reason)
	assert.Equal(t, "Waiting", after(time.Hour, "False", "Unknown").FabricInUse().Reason)
	assert.Equal(t, "Waiting", after(time.Hour).FabricInUse().Reason)
	assert.Equal(t, "InUse", after(time.Hour, "False", "True").FabricInUse().Reason)
}

func fabricPod() *corev1.Pod {
	return &corev1.Pod{
		Spec:   corev1.PodSpec{InitContainers: []corev1.Container{{Name: render.ProbeContainer}}},
		Status: corev1.PodStatus{ResourceClaimStatuses: []corev1.PodResourceClaimStatus{{Name: render.ClaimName, ResourceClaimName: new("claim")}}},
	}
}

func TestOnlyTheOperatorsAffinityMeansTheWrongZone(t *testing.T) {
	reason := func(key, label string) string {
		pod := fabricPod()
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{label: render.Member}}},
		}}}
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "2 node(s) didn't match pod affinity rules."},
		}
		return Evidence{Pod: pod}.Problem().Reason
	}
	assert.Equal(t, ReasonWrongZone, reason(corev1.LabelTopologyZone, render.LabelComponent))
	assert.Equal(t, ReasonUnschedulable, reason(corev1.LabelHostname, render.LabelComponent))
	assert.Equal(t, ReasonUnschedulable, reason(corev1.LabelTopologyZone, "team"))
}

func TestAGrantThatIsStillBeingSetUpIsNoProblem(t *testing.T) {
	problem := func(message string) *Finding {
		pod := fabricPod()
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Message: message}}}}
		return Evidence{Pod: pod}.Problem()
	}
	assert.Nil(t, problem("fabric-dra: its grant is still being set up; the container starts at the kubelet's next try"))
	assert.Equal(t, ReasonGrantRefused, problem("fabric-dra: another Pod has it").Reason)
	assert.Equal(t, ReasonNotRunning, problem("no such image").Reason)
}
