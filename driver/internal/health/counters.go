package health

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// allowance is how many errors a good link may count in a period, and where its counter stops.
type allowance struct {
	errors  float64
	period  time.Duration
	ceiling uint64
}

const linkDowned = "link_downed"

// Only the wire raises these. A tenant's program can raise retries, timeouts and discards, so those never count.
var allowances = map[string]allowance{
	"symbol_error":                    {120, time.Hour, 1<<16 - 1},
	"link_error_recovery":             {5, time.Minute, 1<<8 - 1},
	"port_rcv_errors":                 {600, time.Minute, 1<<16 - 1},
	"local_link_integrity_errors":     {0, time.Minute, 1<<4 - 1},
	"excessive_buffer_overrun_errors": {0, time.Minute, 1<<4 - 1},
	linkDowned:                        {ceiling: 1<<8 - 1},
}

// CounterNames are those that a Look should have.
var CounterNames = slices.Sorted(maps.Keys(allowances))

// A link that goes down so often in so short a time is flapping.
const (
	flapCount  = 3
	flapPeriod = 10 * time.Minute
)

// The counters have been read within this time after a netdev has come back from a Pod.
const returnTime = 2 * time.Minute

// counters follows each port's errors and outages.
type counters struct {
	ports map[portID]*portTrack
	// errors and flaps have what the last look has found, and saturated the counters that cannot tell; all by adapter.
	errors, flaps map[string]string
	saturated     map[string][]string
}

type portTrack struct {
	active bool
	// downs are the recent outages, of which sighted have been seen since the counters were read.
	downs   []time.Time
	sighted int
	// steady means that the port has been active since then.
	steady bool
	read   time.Time
	// lent is when a Pod may last have had the port's netdev.
	lent   time.Time
	counts map[string]uint64
	// levels rise with each error, and sink at the allowance's pace.
	levels map[string]float64
}

func tooMany(counter string) string { return counter + " rises too fast" }

func (c *counters) observe(inv inventory.Inventory, look Look) {
	earlier, counts, now := c.ports, look.Counters, look.Now
	c.ports = map[portID]*portTrack{}
	c.errors = map[string]string{}
	c.flaps = map[string]string{}
	c.saturated = map[string][]string{}
	for _, a := range inv.Adapters {
		for _, port := range a.Ports {
			id := portID{a.Name, port.Number}
			t := earlier[id]
			if t == nil {
				t = &portTrack{levels: map[string]float64{}}
			}
			c.ports[id] = t
			t.downs = slices.DeleteFunc(t.downs, func(at time.Time) bool { return now.Sub(at) > flapPeriod })
			before := len(t.downs)
			t.see(port.Active, now)
			if counts != nil {
				if counter := t.count(countsOf(id, counts), now); counter != "" {
					c.errors[a.Name] = tooMany(counter)
				}
			}
			if look.Exclusive.Has(a.Name) && port.LinkType != v1alpha1.LinkInfiniBand {
				t.lent = now
			}
			// A cable swap is no flap. Nor is a netdev's move to a Pod and back, with which its port goes down.
			if a.Cordon != nil || now.Sub(t.lent) < returnTime {
				t.downs = nil
			}
			if len(t.downs) > before && len(t.downs) >= flapCount {
				c.flaps[a.Name] = fmt.Sprintf("down %d times or more in %.0f minutes", flapCount, flapPeriod.Minutes())
			}
			for _, name := range CounterNames {
				if t.counts[name] == allowances[name].ceiling {
					c.saturated[a.Name] = append(c.saturated[a.Name], name)
				}
			}
		}
	}
}

func countsOf(id portID, all map[inventory.Counter]uint64) map[string]uint64 {
	counts := map[string]uint64{}
	for name := range allowances {
		if count, found := all[inventory.Counter{Adapter: id.adapter, Port: id.number, Name: name}]; found {
			counts[name] = count
		}
	}
	return counts
}

func (t *portTrack) see(active bool, now time.Time) {
	if t.active && !active {
		t.downs = append(t.downs, now)
		t.sighted++
	}
	t.active, t.steady = active, t.steady && active
}

// count returns a counter that has passed its allowance, or "".
func (t *portTrack) count(counts map[string]uint64, now time.Time) (exceeded string) {
	// A counter that is lower than before has been reset, and a first reading is of all the time since boot.
	rise := func(name string) uint64 {
		before, known := t.counts[name]
		if !known || counts[name] < before {
			return 0
		}
		return counts[name] - before
	}
	// Outages too short to be seen.
	for range int(min(rise(linkDowned), flapCount+uint64(t.sighted))) - t.sighted {
		t.downs = append(t.downs, now)
	}
	for _, name := range CounterNames {
		allowed := allowances[name]
		// Every link counts errors while it goes down and trains.
		if name == linkDowned || !t.steady || rise(linkDowned) > 0 {
			continue
		}
		sunk := allowed.errors * now.Sub(t.read).Seconds() / allowed.period.Seconds()
		level := max(0, t.levels[name]+float64(rise(name))-sunk)
		if level > allowed.errors && rise(name) > 0 {
			exceeded = name
		}
		t.levels[name] = min(level, allowed.errors)
	}
	t.counts, t.read, t.sighted, t.steady = counts, now, 0, t.active
	return exceeded
}
