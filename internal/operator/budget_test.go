package operator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

func (e env) aBudgetNeverBlocksForEver(t *testing.T) {
	ns := e.namespace(t)
	e.mustApply(t, ns, withRole("replicas: 6"))
	template := e.engines(t, ns, "x-a")
	allows := func(want int) *policyv1.PodDisruptionBudget {
		return await(t, e, ns, "x-a", func(t *assert.CollectT, b *policyv1.PodDisruptionBudget) {
			assert.Equal(t, want, b.Spec.MaxUnavailable.IntValue())
		})
	}
	failing := func(name, node string, condition corev1.PodConditionType, since time.Duration) {
		pod := e.startPod(t, ns, name, template, node)
		pod.Status.Conditions = []corev1.PodCondition{{Type: condition, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(time.Now().Add(-since))}}
		require.NoError(t, e.Status().Update(t.Context(), pod))
	}
	allows(1)
	failing("loading", "node-a", corev1.PodReady, 20*time.Minute)
	failing("waiting", "", corev1.PodScheduled, time.Minute)
	failing("crashing", "node-a", corev1.PodReady, time.Hour)
	allows(2)
	// Nothing but time passes for this one.
	failing("no-gpu", "", corev1.PodScheduled, 10*time.Minute-2*time.Second)
	allows(3)

	engines := await[appsv1.Deployment](t, e, ns, "x-a")
	engines.Status.Conditions = []appsv1.DeploymentCondition{
		{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour))},
	}
	require.NoError(t, e.Status().Update(t.Context(), engines))
	ours := allows(5)

	// What runs is still looked after while the spec is refused.
	e.mustApply(t, ns, withRole("replicas: 6, podTemplate: {spek: {}}"))
	e.awaitModel(t, ns, "x", v1alpha1.ConditionAccepted, "InvalidSpec")

	theirs := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "theirs"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
	}
	require.NoError(t, e.Create(t.Context(), theirs))
	e.awaitGone(t, ours)
	require.NoError(t, e.Delete(t.Context(), theirs))
	allows(5)
}
