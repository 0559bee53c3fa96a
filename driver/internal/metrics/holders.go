package metrics

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// holding is a Pod that has an adapter through a claim, or an extended resource, whose name then stands for the
// claim's.
type holding struct{ adapter, namespace, claim, pod string }

func holdings(state State) map[holding]bool {
	all := map[holding]bool{}
	for _, record := range state.Units {
		for adapter := range record.Holds() {
			all[holding{adapter, record.Units.Pod.Namespace, record.Units.Resource, record.Units.Pod.Name}] = true
		}
	}
	for _, h := range state.Holders {
		for adapter := range h.Holds() {
			for _, pod := range h.Pods {
				all[holding{adapter, h.Namespace, h.Name, pod}] = true
			}
		}
	}
	return all
}

var uses = map[metav1.ConditionStatus]string{
	metav1.ConditionTrue: "used", metav1.ConditionFalse: "unused", metav1.ConditionUnknown: "unknown",
}

func (s sink) addHolderCounts(state State) {
	byUse := map[metav1.ConditionStatus]int{}
	for _, h := range state.Holders {
		if len(h.Holds()) > 0 { // Admin access is for watching.
			byUse[h.InUse]++
		}
	}
	for status, use := range uses {
		s.gauge("claims", "Prepared claims, by whether their Pods hold verbs objects.", byUse[status], "use", use)
	}

	pods := map[string]int{}
	for h := range holdings(state) {
		pods[h.adapter]++
	}
	for adapter, count := range pods {
		s.gauge("adapter_pods",
			"Pods that are granted an adapter, once for each claim or extended resource; absent if there are none.",
			count, "adapter", adapter)
	}
}

func (s sink) addResources(state State) {
	held := map[string]int{}
	for _, record := range state.Units {
		held[record.Units.Resource] += len(record.Units.IDs)
	}
	for _, r := range state.Offer.Resources {
		healthy := r.Healthy()
		for name, count := range map[string]int{"healthy": healthy, "unhealthy": len(r.Units()) - healthy} {
			s.gauge("extended_resource_units", "Units of an extended resource that the driver serves.", count,
				"resource", r.Name, "state", name)
		}
		s.gauge("extended_resource_units_held", "Units of an extended resource that containers hold.", held[r.Name],
			"resource", r.Name)
	}
}

func (s sink) addHolderNames(state State) {
	for h := range holdings(state) {
		s.gauge("adapter_holder", "1 for each Pod that is granted an adapter. Only with --metrics-tenant-names.", 1,
			"adapter", h.adapter, "holder_namespace", h.namespace, "holder_claim", h.claim, "holder_pod", h.pod)
	}
}
