// Package watch owns the driver's one view of its node. It alone reads the hardware and asks whether anything has
// changed; everybody else reads its snapshots.
package watch

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/health"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/driver/internal/rails"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
)

// Snapshot is the node at one time. It is never changed.
type Snapshot struct {
	// Generation counts the changes, from 1.
	Generation uint64
	Config     *config.Driver
	// Inventory and Offer are what there is, and what grants are made from.
	Inventory inventory.Inventory
	Offer     offer.Offer
	// Shown is what the cluster is told. It differs while the recovery of a flapping link is held back.
	Shown health.View
	// KnowsCordons is false until the Node has been read.
	KnowsCordons bool

	superseded chan struct{}
}

// Superseded is closed when there is a newer snapshot.
func (s *Snapshot) Superseded() <-chan struct{} { return s.superseded }

// Options say what to watch.
type Options struct {
	Node, BootID, SysfsRoot string
	// Config returns the same pointer until the config changes.
	Config func() *config.Driver
	Store  store.Store
	// Cordons returns nil while they are not known.
	Cordons func() map[string]v1alpha1.Cordon
	// CounterInterval is the shortest time between two readings of the ports' counters, each of which asks the
	// firmware.
	CounterInterval time.Duration
}

// Watcher makes snapshots. Its methods may be called concurrently.
type Watcher struct {
	options Options
	current atomic.Pointer[Snapshot]
	problem atomic.Pointer[error]
	woken   loop.Notifier

	mu      sync.Mutex
	scanner *inventory.Scanner
	// machine tells one fake machine from another; it is empty for the real one.
	machine string
	history []inventory.Adapter
	pinned  []string
	damper  health.Damper
	monitor health.Monitor
	counted time.Time
	last    look
}

// look is a scan.
type look struct {
	// started is zero if there has been none of this tree. confirmed is when its devices was last seen to hold.
	started, confirmed time.Time
	devices, ports     string
	// due is when a recovery that is held back, from a failure or a degradation, will have lasted.
	due time.Time
}

// New returns a watcher that has not looked yet.
func New(options Options) *Watcher {
	return &Watcher{
		options: options, woken: loop.NewNotifier(), scanner: inventory.NewScanner(options.SysfsRoot),
		history: options.Store.History(options.BootID),
	}
}

// Current returns the newest snapshot without looking. It is nil before the first look.
func (w *Watcher) Current() *Snapshot { return w.current.Load() }

// Fresh returns a snapshot from a scan that started after the call did. Concurrent callers share one.
func (w *Watcher) Fresh(ctx context.Context) (*Snapshot, error) {
	called := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last.started.After(called) {
		return w.Current(), nil
	}
	return w.scan(ctx)
}

// Confirmed returns a snapshot whose config, names and device numbers hold now. It spares a Pod's start the scan,
// which reads some 30 files for each adapter. Which ports have failed, and the netdevs' names, may be out of date.
func (w *Watcher) Confirmed(ctx context.Context) (*Snapshot, error) {
	called := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last.started.IsZero() || w.Current().Config != w.options.Config() {
		return w.scan(ctx)
	}
	// In a burst, one look serves all who have waited for it.
	if looked := time.Now(); w.last.confirmed.After(called) {
		return w.Current(), nil
	} else if w.last.devices == w.scanner.DevicesDigest() {
		w.last.confirmed = looked
		return w.Current(), nil
	}
	return w.scan(ctx)
}

// Wake asks for a scan soon.
func (w *Watcher) Wake() { w.woken.Notify() }

// Pin withholds an adapter that the kernel has refused to move.
func (w *Watcher) Pin(adapter string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pinned = append(w.pinned, adapter)
	w.last = look{}
	w.Wake()
}

// Use exchanges the sysfs tree; the earlier one is not read again. A tree of another machine has no past.
func (w *Watcher) Use(sysfsRoot, machine string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scanner.Close()
	w.scanner = inventory.NewScanner(sysfsRoot)
	w.last = look{}
	if machine != w.machine {
		w.machine = machine
		w.history = w.options.Store.History(w.options.BootID + machine)
		w.damper = health.Damper{}
		w.monitor = health.Monitor{}
	}
	w.Wake()
}

func (w *Watcher) scan(ctx context.Context) (*Snapshot, error) {
	// Taken first, so that a change during the scan shows.
	now := look{started: time.Now(), devices: w.scanner.DevicesDigest(), ports: w.scanner.PortsDigest()}
	inv, err := w.scanner.Scan()
	if err != nil {
		return nil, err
	}
	for i, a := range inv.Adapters {
		inv.Adapters[i].Pinned = a.Pinned || slices.Contains(w.pinned, a.Name)
	}
	cfg := w.options.Config()
	inv = inv.WithHistory(w.history)
	inv = rails.Settle(inv, offer.Excluded(inv, *cfg))
	holds := w.holds(cfg)
	seen := health.Look{Now: now.started, Config: cfg, Cordons: w.options.Cordons(), Exclusive: holds.Exclusive}
	if now.started.Sub(w.counted) >= w.options.CounterInterval {
		seen.Counters = w.scanner.Counters(inv, health.CounterNames)
		w.counted = now.started
	}
	inv, cleared := w.monitor.Apply(inv, seen)
	w.remember(ctx, inv.History())

	next := &Snapshot{
		Config: cfg, Inventory: inv, Offer: offer.Build(inv, *cfg, holds), KnowsCordons: seen.Cordons != nil,
	}
	next.Shown = health.View{Node: w.options.Node, Inventory: inv, Offer: next.Offer}
	inv, now.due = w.damper.Apply(inv, now.started)
	if !now.due.IsZero() {
		next.Shown.Inventory = inv
		next.Shown.Offer = offer.Build(inv, *cfg, holds)
	}
	now.due = health.Sooner(now.due, cleared)
	w.last = now
	return w.replace(next), nil
}

// replace keeps the current snapshot if the next says the same.
func (w *Watcher) replace(next *Snapshot) *Snapshot {
	earlier := w.Current()
	if earlier != nil {
		next.Generation, next.superseded = earlier.Generation, earlier.superseded
		if earlier.Config == next.Config && reflect.DeepEqual(earlier, next) {
			return earlier
		}
		defer close(earlier.superseded)
	}
	next.Generation++
	next.superseded = make(chan struct{})
	w.current.Store(next)
	return next
}

func (w *Watcher) remember(ctx context.Context, history []inventory.Adapter) {
	if reflect.DeepEqual(history, w.history) {
		return
	}
	w.history = history
	if err := w.options.Store.PutHistory(ctx, w.options.BootID+w.machine, history); err != nil {
		klog.FromContext(ctx).
			Error(err, "Cannot save which ports have had a link; a restart will forget those that are down")
	}
}

// holds reads the many shared records only where they matter.
func (w *Watcher) holds(cfg *config.Driver) offer.Holds {
	records, _ := w.options.Store.List(store.Exclusive)
	if cfg.HasExclusiveRule() {
		records, _ = w.options.Store.Records()
	}
	var holds offer.Holds
	for _, record := range records {
		holds.Add(record.Holds())
	}
	return holds
}
