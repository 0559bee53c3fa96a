// Package podstate reads where a Pod is and how far it has come.
package podstate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PinTo holds a Pod to one node, as a DaemonSet does. spec.nodeName would skip the scheduler, and so the allocation.
func PinTo(node string) *corev1.Affinity {
	return &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
			}}},
		}},
	}
}

// Node returns where a Pod runs, or the one node that it is pinned to.
func Node(pod *corev1.Pod) string {
	a := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || a == nil || a.NodeAffinity == nil ||
		a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	var nodes []string
	for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		// Any one term suffices, so each must name the node.
		if len(term.MatchFields) != 1 || term.MatchFields[0].Operator != corev1.NodeSelectorOpIn {
			return ""
		}
		nodes = append(nodes, term.MatchFields[0].Values...)
	}
	nodes = slices.Compact(nodes)
	if len(nodes) != 1 {
		return ""
	}
	return nodes[0]
}

// HasSandbox means that every claim has been prepared, whatever was said before.
func HasSandbox(pod *corev1.Pod) bool { return isTrue(pod, corev1.PodReadyToStartContainers) }

// HasEnded tells whether the Pod's containers will not run again.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsReady tells whether the Pod's Ready condition is True.
func IsReady(pod *corev1.Pod) bool { return isTrue(pod, corev1.PodReady) }

func isTrue(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == condition && c.Status == corev1.ConditionTrue
	})
}

// LatestEvent returns the newest Event with one of the reasons, or an empty one.
func LatestEvent(events []corev1.Event, reasons ...string) (newest corev1.Event) {
	for _, event := range events {
		if slices.Contains(reasons, event.Reason) && !event.LastTimestamp.Before(&newest.LastTimestamp) {
			newest = event
		}
	}
	return newest
}

// Since is when a condition last changed, or else when the Pod was made.
func Since(pod *corev1.Pod, condition corev1.PodConditionType) metav1.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == condition && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime
		}
	}
	return pod.CreationTimestamp
}

// Sooner returns the shortest pause before some Pod needs another look. It takes 0 for never.
func Sooner(pauses ...time.Duration) (soonest time.Duration) {
	for _, pause := range pauses {
		if soonest == 0 || pause > 0 && pause < soonest {
			soonest = pause
		}
	}
	return soonest
}
