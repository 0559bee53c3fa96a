package condition

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

func TestUnusedNeedsTheKernelsWordAndTheGrace(t *testing.T) {
	start := time.Unix(1e9, 0)
	after := func(elapsed time.Duration, statuses ...metav1.ConditionStatus) Workloads {
		claim := new(resourceapi.ResourceClaim)
		e := diagnose.Pod{Claims: map[string]*resourceapi.ResourceClaim{"fabric": claim}, Pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{render.LabelComponent: render.Engine}},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(start)}}},
		}}
		for _, status := range statuses {
			claim.Status.Devices = append(claim.Status.Devices,
				resourceapi.AllocatedDeviceStatus{Driver: v1alpha1.DriverName, Conditions: []metav1.Condition{{Type: v1alpha1.ConditionInUse, Status: status}}})
		}
		return Workloads{Pods: []diagnose.Pod{e}, OnFabric: true, Grace: time.Minute, Now: start.Add(elapsed)}
	}
	assert.Equal(t, "Waiting", after(time.Second, "False").FabricInUse().Reason)
	assert.Equal(t, 59*time.Second, after(time.Second, "False").GraceLeft())
	assert.Equal(t, "Unused", after(time.Minute, "False").FabricInUse().Reason)
	assert.Equal(t, "Waiting", after(time.Hour, "False", "Unknown").FabricInUse().Reason)
	assert.Equal(t, "Waiting", after(time.Hour).FabricInUse().Reason)
	assert.Equal(t, "InUse", after(time.Hour, "False", "True").FabricInUse().Reason)

	replica := after(time.Hour, "False")
	worker := replica.Pods[0]
	worker.Labels[render.LabelRoleType] = "worker"
	worker.Annotations = map[string]string{"leaderworkerset.sigs.k8s.io/leader-name": "leader"}
	leader := after(time.Hour, "True").Pods[0]
	leader.Name, replica.Pods = "leader", append(replica.Pods, leader)
	assert.Equal(t, "Unused", replica.FabricInUse().Reason)
	leader.Status.Conditions[0].LastTransitionTime = metav1.NewTime(replica.Now)
	assert.Equal(t, "Waiting", replica.FabricInUse().Reason, "a worker's time starts when its leader is ready")
	leader.Status.Conditions = nil
	assert.Equal(t, "Waiting", replica.FabricInUse().Reason)
}
