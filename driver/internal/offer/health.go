package offer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

func (o *Offer) noteHealth(a inventory.Adapter) {
	note := func(format string, args ...any) {
		o.Notes = append(o.Notes, Note{fmt.Sprintf("adapter %q", a.IBDev), fmt.Sprintf(format, args...)})
	}
	for _, d := range a.Degraded {
		note("degraded by %s: %s; %s", d.Cause, d.Detail, d.Cause.Fix())
	}
	if a.Cordon != nil {
		note("%s", a.Cordon)
	}
	if len(a.Saturated) > 0 {
		note("its errors are unknown, since %s has stopped at its maximum; reset it with `perfquery -R`",
			strings.Join(a.Saturated, " and "))
	}
}

// Degraded tells whether any member is.
func (g Group) Degraded() bool {
	return slices.ContainsFunc(g.Members, func(a inventory.Adapter) bool { return len(a.Degraded) > 0 })
}

// forSelectors describes an adapter to the config as it should be, so that none leaves its group by being degraded or
// cordoned.
func (a Adapter) forSelectors() config.Attributes {
	a.Degraded = nil
	a.Withheld = false
	a.Cordon = nil
	a.Ports = slices.Clone(a.Ports)
	for i, port := range a.Ports {
		a.Ports[i].RateMbps = max(port.RateMbps, cmp.Or(port.AcceptedMbps, port.BestMbps))
	}
	return a.attributes()
}

func (a Adapter) inactiveReason() v1alpha1.InactiveReason {
	switch {
	case !a.Active() && !a.WasActive() && !a.RailReason.IsRail():
		return v1alpha1.InactiveNoLink
	case !a.Active():
		return v1alpha1.InactivePortDown
	case a.Cordon != nil:
		return v1alpha1.InactiveCordoned
	case a.Withheld:
		return v1alpha1.InactiveDegraded
	}
	return ""
}

func (a Adapter) addHealth(attributes config.Attributes) {
	attributes[v1alpha1.AttributeDegraded] = resourceapi.DeviceAttribute{BoolValue: new(len(a.Degraded) > 0)}
	attributes[v1alpha1.AttributeCordoned] = resourceapi.DeviceAttribute{BoolValue: new(a.Cordon != nil)}
	addText(attributes, v1alpha1.AttributeInactiveReason, string(a.inactiveReason()))
	if len(a.Degraded) == 0 {
		return
	}
	var causes []string
	for _, d := range a.Degraded {
		causes = append(causes, string(d.Cause))
	}
	addText(attributes, v1alpha1.AttributeDegradedBy, strings.Join(causes, ","))
	addText(attributes, v1alpha1.AttributeDegradedDetail,
		fmt.Sprintf("%.*s", resourceapi.DeviceAttributeMaxValueLength, a.Degraded[0].Detail))
	addText(attributes, v1alpha1.AttributeDegradedSince, a.Degraded[0].Time())
}

func (g Group) addHealth(attributes config.Attributes) {
	isCordoned := slices.ContainsFunc(g.Members, func(a inventory.Adapter) bool { return a.Cordon != nil })
	attributes[v1alpha1.AttributeDegraded] = resourceapi.DeviceAttribute{BoolValue: new(g.Degraded())}
	attributes[v1alpha1.AttributeCordoned] = resourceapi.DeviceAttribute{BoolValue: &isCordoned}
	addMissing(attributes, filter(g.Members, func(a inventory.Adapter) bool { return a.Gone }))
}

func addMissing(attributes config.Attributes, gone []inventory.Adapter) {
	for len(ibdevsOf(gone)) > resourceapi.DeviceAttributeMaxValueLength {
		gone = gone[:len(gone)-1]
	}
	addText(attributes, v1alpha1.AttributeMissing, ibdevsOf(gone))
}
