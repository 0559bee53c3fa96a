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

// state is ordered from worst to best.
type state int

const (
	gone state = iota
	down
	up
)

func stateOf(a inventory.Adapter) state {
	switch {
	case a.Gone:
		return gone
	case !a.Active():
		return down
	}
	return up
}

type track struct {
	shown inventory.Adapter
	hold  time.Duration
	// state is the true one, which it has had from since.
	state state
	since time.Time
}

// Apply returns the inventory to publish, and when to call again even if nothing changes; zero for never.
func (d *Damper) Apply(inv inventory.Inventory, now time.Time) (damped inventory.Inventory, again time.Time) {
	earlier := d.adapters
	d.adapters = map[string]*track{}
	inv.Adapters = slices.Clone(inv.Adapters)
	for i, a := range inv.Adapters {
		t := earlier[a.Name]
		if t == nil {
			t = &track{shown: a, state: stateOf(a), since: now}
		}
		again = Sooner(again, t.observe(a, now))
		t.shown.Cordon = a.Cordon
		d.adapters[a.Name], inv.Adapters[i] = t, t.shown
	}
	return inv, again
}

// observe returns when a change for the better will have lasted; zero if none is held back.
func (t *track) observe(a inventory.Adapter, now time.Time) time.Time {
	if state := stateOf(a); state != t.state {
		if t.state == up && now.Sub(t.since) > forgiveAfter {
			t.hold = 0
		}
		t.state, t.since = state, now
	}
	if t.state > stateOf(t.shown) && t.shown.WasActive() {
		if due := t.since.Add(t.hold); now.Before(due) {
			return due
		}
		t.hold = min(max(2*t.hold, firstHold), longestHold)
	}
	t.shown = a
	return time.Time{}
}
