package metrics

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/driver/internal/claimstatus"
)

// holding is a Pod that has an adapter through a claim.
type holding struct{ adapter, namespace, claim, pod string }

func holdings(holders []claimstatus.Holder) map[holding]bool {
	all := map[holding]bool{}
	for _, h := range holders {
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

func (s sink) addHolderCounts(holders []claimstatus.Holder) {
	byUse := map[metav1.ConditionStatus]int{}
	for _, h := range holders {
		if len(h.Holds()) > 0 { // Admin access is for watching.
			byUse[h.InUse]++
		}
	}
	for status, use := range uses {
		s.gauge("claims", "Prepared claims, by whether their Pods hold verbs objects.", byUse[status], "use", use)
	}

	pods := map[string]int{}
	for h := range holdings(holders) {
		pods[h.adapter]++
	}
	for adapter, count := range pods {
		s.gauge("adapter_pods", "Pods that are granted an adapter, once for each claim; absent if there are none.", count,
			"adapter", adapter)
	}
}

func (s sink) addHolderNames(holders []claimstatus.Holder) {
	for h := range holdings(holders) {
		s.gauge("adapter_holder", "1 for each Pod that is granted an adapter. Only with --metrics-tenant-names.", 1,
			"adapter", h.adapter, "holder_namespace", h.namespace, "holder_claim", h.claim, "holder_pod", h.pod)
	}
}
