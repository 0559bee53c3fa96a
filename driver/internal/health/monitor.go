package health

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
)

// How long a cause must have been gone for the adapter to be healthy again. A state is read, and errors come in bursts.
const (
	stateHold = 20 * time.Second
	eventHold = 10 * time.Minute
)

// Monitor finds the adapters that are degraded. The zero value is ready.
type Monitor struct {
	// absent has the time from which a cause that is still shown has not been seen.
	absent   map[finding]time.Time
	lowered  map[portID]lowered
	counters counters
}

type finding struct {
	adapter string
	cause   v1alpha1.DegradedCause
}

// Look is what is known beside the inventory.
type Look struct {
	Now     time.Time
	Config  *config.Driver
	Cordons map[string]v1alpha1.Cordon
	// Counters is nil if they were not read this time.
	Counters map[inventory.Counter]uint64
	// Exclusive names the adapters that a Pod has to itself.
	Exclusive sets.Set[string]
}

// Apply marks the adapters that are degraded, withheld or cordoned. What they were before comes with the inventory's
// history. It also returns when to call again even if nothing changes; zero for never.
func (m *Monitor) Apply(inv inventory.Inventory, look Look) (marked inventory.Inventory, again time.Time) {
	inv.Adapters = slices.Clone(inv.Adapters)
	for i, a := range inv.Adapters {
		if cordon, found := look.Cordons[a.Name]; found {
			inv.Adapters[i].Cordon = &cordon
		}
	}
	slow := m.slowRates(inv, offer.ExpectedRates(inv, *look.Config), look.Now)
	m.counters.observe(inv, look)
	earlier := m.absent
	m.absent = map[finding]time.Time{}
	for i := range inv.Adapters {
		a := &inv.Adapters[i]
		seen := map[v1alpha1.DegradedCause]string{
			v1alpha1.CauseRate: slow[a.Name], v1alpha1.CausePCIe: a.SlowHop,
			v1alpha1.CauseErrors: m.counters.errors[a.Name], v1alpha1.CauseFlapping: m.counters.flaps[a.Name],
		}
		was := a.Degraded
		a.Degraded, a.Saturated, a.Withheld = nil, m.counters.saturated[a.Name], false
		for _, cause := range v1alpha1.DegradedCauses() {
			d := inventory.Degradation{Cause: cause, Since: look.Now.Unix()}
			isShown := false
			if j := slices.IndexFunc(was, func(d inventory.Degradation) bool { return d.Cause == cause }); j >= 0 {
				d, isShown = was[j], true
			}
			switch key := (finding{a.Name, cause}); {
			case seen[cause] != "" && a.WasActive():
				d.Detail = seen[cause]
			case !isShown:
				continue
			// A counter that has stopped at its maximum does not say that the errors have.
			case cause == v1alpha1.CauseErrors && slices.ContainsFunc(a.Saturated, func(name string) bool {
				return d.Detail == tooMany(name)
			}):
			default:
				since, known := earlier[key]
				if !known {
					since = look.Now
				}
				due := since.Add(holdOf(cause))
				if !look.Now.Before(due) {
					continue
				}
				m.absent[key] = since
				again = Sooner(again, due)
			}
			a.Degraded = append(a.Degraded, d)
			a.Withheld = a.Withheld || slices.Contains(look.Config.Withhold, cause)
		}
	}
	return inv, again
}

func holdOf(cause v1alpha1.DegradedCause) time.Duration {
	if cause == v1alpha1.CauseRate || cause == v1alpha1.CausePCIe {
		return stateHold
	}
	return eventHold
}

// Sooner takes zero for never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
