package node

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
)

// SyncSpecs makes the CDI folder agree with the records and an inventory. The kubelet does not
// prepare again when a container restarts, and by then a device number may be another adapter's.
// It goes on past a claim that fails.
func (n *Node) SyncSpecs(ctx context.Context, inv inventory.Inventory) error {
	withSpec, specsErr := n.Specs.Claims()
	shared, sharedErr := n.Store.Claims(store.Shared)
	exclusive, exclusiveErr := n.Store.Claims(store.Exclusive)
	errs := []error{specsErr, sharedErr, exclusiveErr}

	uids := sets.New(shared...).Insert(exclusive...)
	for _, uid := range withSpec {
		uids.Insert(types.UID(uid))
	}
	for _, uid := range sets.List(uids) {
		if err := n.syncSpec(ctx, uid, inv); err != nil {
			errs = append(errs, fmt.Errorf("claim %s: %w", uid, err))
		}
	}
	return errors.Join(errs...)
}

func (n *Node) syncSpec(ctx context.Context, uid types.UID, inv inventory.Inventory) error {
	unlock, err := n.Store.LockClaim(ctx, uid)
	if err != nil {
		return err
	}
	defer unlock()
	// No spec is better than one whose numbers may be another adapter's.
	record, err := n.Store.Get(uid)
	if err != nil {
		if spec, _ := n.Specs.Read(string(uid)); slices.ContainsFunc(spec, func(d cdi.Device) bool { return grant.IsStale(d, inv) }) {
			err = errors.Join(err, n.Specs.Remove(string(uid)))
		}
		return err
	}
	if record == nil {
		return n.Specs.Remove(string(uid))
	}
	devices, missing := n.edits(record, inv)
	if len(devices) == 0 {
		return errors.Join(missing, n.Specs.Remove(string(uid)))
	}
	if err := n.Specs.Write(string(uid), devices); err != nil {
		return errors.Join(missing, err, n.Specs.Remove(string(uid)))
	}
	return missing
}

// edits lets a claim that was prepared before the hook was turned off keep its devices.
func (n *Node) edits(record *store.Record, inv inventory.Inventory) ([]cdi.Device, error) {
	devices, err := record.Edits(inv)
	for i := range devices {
		if n.Specs.HookPath == "" {
			devices[i].Memlock = nil
		}
		if n.SchedulingOnly {
			devices[i] = grant.WithoutFakeNodes(devices[i])
		}
	}
	return devices, err
}
