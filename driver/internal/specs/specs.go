// Package specs derives the CDI specs of prepared claims from their records and the node's present device numbers.
package specs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// Writer keeps the CDI folder. Its methods may be called concurrently.
type Writer struct {
	Dir     cdi.Dir
	Store   store.Store
	Watcher *watch.Watcher
	// SchedulingOnly leaves the device nodes out of fake grants.
	SchedulingOnly bool
}

// Write gives a stored record its spec, and returns the snapshot that the spec agrees with. The caller holds the
// claim's lock. Any snapshot after that one finds the record in SyncAll.
func (w *Writer) Write(ctx context.Context, record *store.Record) (*watch.Snapshot, error) {
	snapshot, err := w.Watcher.Confirmed(ctx)
	if err != nil {
		return nil, err
	}
	devices, err := w.edits(record, snapshot.Inventory)
	if err != nil {
		return nil, err
	}
	return snapshot, w.Dir.Write(string(record.UID), devices)
}

// SyncAll makes the CDI folder agree with the records and the node. The kubelet does not
// prepare again when a container restarts, and by then a device number may be another adapter's.
// It goes on past a claim that fails.
func (w *Writer) SyncAll(ctx context.Context) error {
	withSpec, specsErr := w.Dir.Claims()
	shared, sharedErr := w.Store.Claims(store.Shared)
	exclusive, exclusiveErr := w.Store.Claims(store.Exclusive)
	errs := []error{specsErr, sharedErr, exclusiveErr}

	uids := sets.New(shared...).Insert(exclusive...)
	for _, uid := range withSpec {
		uids.Insert(types.UID(uid))
	}
	for _, uid := range sets.List(uids) {
		if err := w.Sync(ctx, uid); err != nil {
			errs = append(errs, fmt.Errorf("claim %s: %w", uid, err))
		}
	}
	return errors.Join(errs...)
}

// Sync is SyncAll for one claim.
func (w *Writer) Sync(ctx context.Context, uid types.UID) error {
	unlock, err := w.Store.LockClaim(ctx, uid)
	if err != nil {
		return err
	}
	defer unlock()
	// Under the lock, so that an older snapshot never overwrites a newer one's spec.
	snapshot, err := w.Watcher.Confirmed(ctx)
	if err != nil {
		return err
	}
	inv := snapshot.Inventory
	// No spec is better than one whose numbers may be another adapter's.
	record, err := w.Store.Get(uid)
	if err != nil {
		spec, _ := w.Dir.Read(string(uid))
		if slices.ContainsFunc(spec, func(d cdi.Device) bool { return grant.IsStale(d, inv) }) {
			err = errors.Join(err, w.Dir.Remove(string(uid)))
		}
		return err
	}
	if record == nil {
		return w.Dir.Remove(string(uid))
	}
	devices, missing := w.edits(record, inv)
	if len(devices) == 0 {
		return errors.Join(missing, w.Dir.Remove(string(uid)))
	}
	if err := w.Dir.Write(string(uid), devices); err != nil {
		return errors.Join(missing, err, w.Dir.Remove(string(uid)))
	}
	return missing
}

// edits lets a claim that was prepared before the hook was turned off keep its devices.
func (w *Writer) edits(record *store.Record, inv inventory.Inventory) ([]cdi.Device, error) {
	devices, err := record.Edits(inv)
	for i := range devices {
		if w.Dir.HookPath == "" {
			devices[i].Memlock = nil
		}
		if w.SchedulingOnly {
			devices[i] = grant.WithoutFakeNodes(devices[i])
		}
	}
	return devices, err
}
