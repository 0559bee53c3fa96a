package claims

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// This file treats the units of an extended resource as a claim. The kubelet names no Pod when it asks for
// them, and never says that they are free again.

// Allocate grants a container its units, and returns their CDI device. Whoever had the same units before has ended.
func (p *Preparer) Allocate(ctx context.Context, units store.Units) (string, error) {
	unlock, err := p.Store.LockClaim(ctx, units.UID())
	if err != nil {
		return "", err
	}
	defer unlock()
	return p.allocate(ctx, units)
}

func (p *Preparer) allocate(ctx context.Context, units store.Units) (string, error) {
	snapshot, err := p.Watcher.Confirmed(ctx)
	if err != nil {
		return "", err
	}
	record := store.Record{UID: units.UID(), Units: units}
	if record.Grant, err = p.planUnits(units, snapshot); err != nil {
		return "", err
	}
	if err := p.admit(ctx, record); err != nil {
		return "", err
	}
	if _, err := p.Specs.Write(ctx, &record); err != nil {
		return "", errors.Join(err, p.forget(ctx, record.UID))
	}
	return cdi.ID(string(record.UID), record.Requests[0].CDIName()), nil
}

func (p *Preparer) planUnits(units store.Units, snapshot *watch.Snapshot) (grant.Grant, error) {
	return grant.ForUnits(snapshot.Offer.Resource(units.Resource), units.IDs, p.policy(snapshot))
}

// Adopt makes a record for held units that have no good one: another plugin gave them out, or it was damaged.
func (p *Preparer) Adopt(ctx context.Context, units store.Units, lookUp PodLookup) error {
	unlock, err := p.Store.LockClaim(ctx, units.UID())
	if err != nil {
		return err
	}
	defer unlock()
	if record, err := p.Store.Get(units.UID()); record != nil || err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	// A record without its Pod outlives it by timeToBeListed, if the resource is removed before the next Settle.
	if units.Pod.UID, err = lookUp(ctx, units.Pod.Namespace, units.Pod.Name); err != nil {
		// The adapters are held all the same. Settle asks again, and reports the error.
		units.Pod = store.Pod{}
	}
	_, err = p.allocate(ctx, units)
	return err
}

// PodLookup returns the UID of the Pod that has a name and has not ended, or "".
type PodLookup func(ctx context.Context, namespace, name string) (types.UID, error)

// Units that the kubelet has never listed may be an init container's, which can take this long to fetch a model.
const timeToBeListed = time.Hour

// Settle notes who holds the units of a record, or takes its grant away if nobody does. Held are those
// that the kubelet lists. That list lacks init containers, and is empty for a while after a restart.
func (p *Preparer) Settle(
	ctx context.Context, record store.Record, held []store.Units, lookUp PodLookup,
) (released bool, err error) {
	var holder store.Units
	if i := slices.IndexFunc(held, record.Units.Overlaps); i >= 0 {
		holder = held[i]
	}
	known := record.Units.Pod
	switch {
	case holder.Pod.Name != "" && holder.Pod == store.Pod{Namespace: known.Namespace, Name: known.Name}:
		return false, nil
	case holder.Pod.Name != "" && (known.Name == "" || holder.UID() == record.UID):
		if holder.Pod.UID, err = lookUp(ctx, holder.Pod.Namespace, holder.Pod.Name); err != nil {
			return false, err
		}
		return false, p.ifUnchanged(ctx, record, func() error {
			record.Units.Pod = holder.Pod
			return p.Store.Put(record)
		})
	case known.Name != "":
		if uid, err := lookUp(ctx, known.Namespace, known.Name); err != nil || uid != "" && uid == known.UID {
			return false, err
		}
	default:
		// An init container may have them. A grant that the units would get again is in nobody's way.
		if now, _ := p.planUnits(record.Units, p.Watcher.Current()); reflect.DeepEqual(now, record.Grant) {
			return false, nil
		}
	}
	err = p.ifUnchanged(ctx, record, func() error {
		if known.Name == "" && p.Store.Age(record.UID) < timeToBeListed {
			return nil
		}
		released = true
		return p.forget(ctx, record.UID)
	})
	return released, err
}

// ifUnchanged does nothing if the units have been allocated again meanwhile.
func (p *Preparer) ifUnchanged(ctx context.Context, record store.Record, change func() error) error {
	unlock, err := p.Store.LockClaim(ctx, record.UID)
	if err != nil {
		return err
	}
	defer unlock()
	now, err := p.Store.Get(record.UID)
	if err == nil && reflect.DeepEqual(now, &record) {
		err = change()
	}
	if err != nil {
		return fmt.Errorf("%s %v: %w", record.Units.Resource, record.Units.IDs, err)
	}
	return nil
}

// DropDamaged removes the damaged records of units. Held ones have been adopted before.
func (p *Preparer) DropDamaged(ctx context.Context) (err error) {
	damaged, _ := p.Unreadable()
	for _, uid := range slices.DeleteFunc(damaged, func(uid types.UID) bool { return !store.IsOfUnits(uid) }) {
		unlock, lockErr := p.Store.LockClaim(ctx, uid)
		if lockErr != nil {
			return lockErr
		}
		if _, readErr := p.Store.Get(uid); errors.Is(readErr, store.ErrDamaged) {
			err = errors.Join(err, p.forget(ctx, uid))
		}
		unlock()
	}
	return err
}
