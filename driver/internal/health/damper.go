// Package health judges devices for their holders, and keeps a flapping link from flooding the API server.
package health

import (
	"slices"
	"time"

	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

const (
	// An adapter that fails again must be steady for firstHold, and twice as long each further time.
	firstHold, longestHold = 5 * time.Second, time.Minute
	// After so long without a failure, it has a clean record.
	forgiveAfter = 2 * time.Minute
)

// Damper shows a failure at once, and a recovery once it has lasted. The zero value is ready.
type Damper struct{ adapters map[string]*track }

type track struct {
	// failed is the adapter as it was when it failed; nil while it is shown as it is.
	failed *inventory.Adapter
	hold   time.Duration
	// since is when it last became active; zero while it is not.
	since time.Time
}

// Apply returns the inventory to publish, and when to call again even if nothing changes; zero for never.
func (d *Damper) Apply(inv inventory.Inventory, now time.Time) (damped inventory.Inventory, again time.Time) {
	earlier := d.adapters
	d.adapters, inv.Adapters = map[string]*track{}, slices.Clone(inv.Adapters)
	for i, a := range inv.Adapters {
		t := earlier[a.Name]
		if t == nil {
			t = new(track)
		}
		d.adapters[a.Name] = t
		t.observe(a, now)
		switch {
		case t.failed == nil:
		// An unplugging is news even for an adapter that is down, but can happen only once in a hold.
		case a.Gone:
			t.failed = &a
		case a.Active() || t.failed.Gone && t.hold > 0:
			inv.Adapters[i] = *t.failed
		}
		if due := t.since.Add(t.hold); t.failed != nil && a.Active() && (again.IsZero() || due.Before(again)) {
			again = due
		}
	}
	return inv, again
}

func (t *track) observe(a inventory.Adapter, now time.Time) {
	if !a.Active() {
		if t.failed == nil && a.WasActive() {
			t.failed = &a
		}
		if !t.since.IsZero() && now.Sub(t.since) > forgiveAfter {
			t.hold = 0
		}
		t.since = time.Time{}
		return
	}
	if t.since.IsZero() {
		t.since = now
	}
	if t.failed != nil && now.Sub(t.since) >= t.hold {
		t.failed, t.hold = nil, min(max(2*t.hold, firstHold), longestHold)
	}
}
