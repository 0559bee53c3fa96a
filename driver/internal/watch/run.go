package watch

import (
	"context"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
)

// The kernel sends no event when a port fails. Waking up is most of what an idle driver costs, so this is as long as
// lets a failure reach the slice within a second.
const pollInterval = 900 * time.Millisecond

// Run keeps the snapshot current until ctx ends, and scans at least once in each interval. It calls reload at each
// poll, which may change the config.
func (w *Watcher) Run(ctx context.Context, interval time.Duration, reload func(context.Context)) {
	go func() { klog.FromContext(ctx).V(1).Info("No kernel events", "err", inventory.WatchEvents(ctx, w.Wake)) }()
	ticker := time.NewTicker(min(interval, pollInterval))
	defer ticker.Stop()
	var errorLog loop.ErrorLog
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.woken:
		case now := <-ticker.C:
			reload(ctx)
			if !w.isDue(now, interval) {
				continue
			}
		}
		_, err := w.Fresh(ctx)
		errorLog.Update(ctx, err, "Cannot read the adapters; trying again")
		w.problem.Store(&err)
	}
}

// Problem returns why the last scan of Run has failed, or nil.
func (w *Watcher) Problem() error { return ptr.Deref(w.problem.Load(), nil) }

func (w *Watcher) isDue(now time.Time, interval time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return now.Sub(w.last.started) >= interval || !w.last.due.IsZero() && now.After(w.last.due) ||
		w.Current().Config != w.options.Config() || w.scanner.PortsDigest() != w.last.ports
}

// Follow calls work with the current snapshot, and again when there is a newer one, when woken rings, and after
// the pause that work returns, until ctx ends.
func (w *Watcher) Follow(ctx context.Context, woken loop.Notifier, work func(*Snapshot) time.Duration) {
	for ctx.Err() == nil {
		snapshot := w.Current()
		pause := work(snapshot)
		select {
		case <-ctx.Done():
		case <-snapshot.Superseded():
		case <-woken:
		case <-time.After(pause):
		}
	}
}

// Close lets go of the files that are kept open between looks.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scanner.Close()
}
