package condition

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// FabricHealthy returns a Node's condition from its slices, and whether the Node has another.
// A node that has never published a device gets none.
func FabricHealthy(
	node *corev1.Node, published []resourceapi.ResourceSlice, now metav1.Time,
) (next corev1.NodeCondition, changed bool) {
	var was corev1.NodeCondition
	for _, c := range node.Status.Conditions {
		if c.Type == v1alpha1.NodeConditionFabricHealthy {
			was = c
		}
	}
	isPartial := func(s resourceapi.ResourceSlice) bool {
		return s.Spec.Pool.Generation != published[0].Spec.Pool.Generation ||
			s.Spec.Pool.ResourceSliceCount != int64(len(published))
	}
	if len(published) == 0 && was.Type == "" || slices.ContainsFunc(published, isPartial) {
		return was, false
	}
	next = corev1.NodeCondition{
		Type: v1alpha1.NodeConditionFabricHealthy, LastHeartbeatTime: now, LastTransitionTime: now,
	}
	next.Status, next.Reason, next.Message = judgeNode(node, published)
	if next.Status == was.Status {
		next.LastTransitionTime = was.LastTransitionTime
	}
	return next, next.Status != was.Status || next.Reason != was.Reason || next.Message != was.Message
}

func judgeNode(
	node *corev1.Node, published []resourceapi.ResourceSlice,
) (status corev1.ConditionStatus, reason, message string) {
	devices := cluster.State{Slices: published}.Published()
	isSilent := func(p cluster.Published) bool { return !p.TellsHealth() }
	switch troubles := cluster.Troubles(devices, node.Annotations); {
	case len(published) == 0:
		return corev1.ConditionUnknown, "NotPublished", "the node's driver publishes no device; it may be down"
	case slices.ContainsFunc(devices, isSilent):
		return corev1.ConditionUnknown, "NotPublished",
			"the node's driver does not publish its adapters' health; upgrade it"
	case len(troubles) == 0:
		return corev1.ConditionTrue, "Healthy", "no adapter has lost its link, or is degraded"
	// A tool that mends nodes must not act on a cable that somebody is replacing.
	case troubles[0].Reason() == cluster.ReasonCordoned:
		return corev1.ConditionTrue, cluster.ReasonCordoned, cluster.Describe(troubles)
	default:
		return corev1.ConditionFalse, troubles[0].Reason(), cluster.Describe(troubles)
	}
}
