package inventory

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
	"github.com/fabric-dra/fabric-dra/internal/smallfile"
)

// Counter names one of a port's standard counters.
type Counter struct {
	Adapter string
	Port    int
	Name    string
}

// Counters reads some counters of each port that has been active, and leaves out those that it lacks.
func (s *Scanner) Counters(inv Inventory, names []string) map[Counter]uint64 {
	counts := map[Counter]uint64{}
	for _, a := range inv.Adapters {
		// The counters of a virtual function are not those of a cable.
		if !a.WasActive() || a.Gone || a.Moved || a.VirtualFunction || a.LinkType() == v1alpha1.LinkEFA {
			continue
		}
		for _, port := range a.UsedPorts() {
			for _, name := range names {
				path := ibsysfs.Open(s.root, a.IBDev).Path("ports", strconv.Itoa(port.Number), "counters", name)
				if count, found := s.counters.Read(path); found {
					counts[Counter{a.Name, port.Number, name}] = count
				}
			}
		}
	}
	return counts
}

// CounterReader reads counters, and does not soon ask again for one that is refused: each refusal can be a line in
// the kernel's log. The zero value is ready.
type CounterReader struct {
	// refused has the time of each path's last refusal.
	refused sync.Map
}

// A refusal may also have come from a firmware that was restarting.
const askAgainAfter = time.Hour

// Read returns false for a counter that is missing or refused.
func (r *CounterReader) Read(path string) (uint64, bool) {
	if when, found := r.refused.Load(path); found && time.Since(when.(time.Time)) < askAgainAfter {
		return 0, false
	}
	var buffer [32]byte
	text, err := smallfile.Read(path, buffer[:])
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.refused.Store(path, time.Now())
	}
	count, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return count, err == nil
}
