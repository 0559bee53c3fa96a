package podstate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestOnlyAPinNamesTheNodeOfAPendingPod(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Affinity: PinTo("a")}}
	assert.Equal(t, "a", Node(pod))

	required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	required.NodeSelectorTerms = append(required.NodeSelectorTerms, *required.NodeSelectorTerms[0].DeepCopy())
	assert.Equal(t, "a", Node(pod))
	required.NodeSelectorTerms[1].MatchFields[0].Values[0] = "b"
	assert.Empty(t, Node(pod), "either of two")

	required.NodeSelectorTerms = required.NodeSelectorTerms[:1]
	required.NodeSelectorTerms[0].MatchFields[0].Operator = corev1.NodeSelectorOpNotIn
	assert.Empty(t, Node(pod), "any but one")

	pod.Spec.NodeName = "c"
	assert.Equal(t, "c", Node(pod))
}
