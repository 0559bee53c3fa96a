package health

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
)

// View is a node's hardware as it is published.
type View struct {
	Node      string
	Inventory inventory.Inventory
	Offer     offer.Offer
}

// Of judges a device that stands for some adapters. A group bears as many failures as its minActive allows.
func (v View) Of(device string, adapters []string) metav1.Condition {
	verdict := func(status metav1.ConditionStatus, reason, format string, args ...any) metav1.Condition {
		return metav1.Condition{
			Type: v1alpha1.ConditionHealthy, Status: status, Reason: reason, Message: fmt.Sprintf(format, args...),
		}
	}
	var failures []metav1.Condition
	var moved, degraded, cordoned string
	for _, name := range adapters {
		i := v.Inventory.Index(name)
		a := inventory.Adapter{IBDev: name, Gone: true}
		if i >= 0 {
			a = v.Inventory.Adapters[i]
		}
		switch {
		case a.Gone:
			failures = append(failures, verdict(metav1.ConditionFalse, string(v1alpha1.ReasonDeviceMissing),
				"adapter %s of node %s is gone", a.IBDev, v.Node))
		case a.Moved:
			moved = a.IBDev
		case !a.Active():
			failures = append(failures, verdict(metav1.ConditionFalse, string(v1alpha1.ReasonPortDown),
				"adapter %s of node %s has no active port", a.IBDev, v.Node))
		case len(a.Degraded) > 0:
			degraded = cmp.Or(degraded, fmt.Sprintf("adapter %s of node %s is %s", a.IBDev, v.Node, a.Degradations()))
		case a.Cordon != nil:
			cordoned = cmp.Or(cordoned, fmt.Sprintf("adapter %s of node %s is %s", a.IBDev, v.Node, a.Cordon))
		}
	}
	switch {
	case len(failures) > 0 && len(adapters)-len(failures) >= v.Offer.MinActive(device, len(adapters)):
		return verdict(metav1.ConditionTrue, v1alpha1.ReasonDegraded, "%s; the group's minActive allows that",
			failures[0].Message)
	case len(failures) > 1:
		return verdict(metav1.ConditionFalse, failures[0].Reason, "%s, and %d more have failed", failures[0].Message,
			len(failures)-1)
	case len(failures) == 1:
		return failures[0]
	case degraded != "":
		return verdict(metav1.ConditionTrue, v1alpha1.ReasonLinkDegraded, "%s", degraded)
	case cordoned != "":
		return verdict(metav1.ConditionTrue, v1alpha1.ReasonCordoned, "%s", cordoned)
	case moved != "":
		return verdict(metav1.ConditionUnknown, "Moved",
			"adapter %s is in the Pod's network namespace, where the driver cannot see its ports", moved)
	}
	return verdict(metav1.ConditionTrue, "Active", "every adapter has an active port")
}
