package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
)

// Prepare grants an allocated claim its adapters, and returns the grant with the inventory that
// its spec was written from. A claim that has a record keeps its grant, and gets a fresh spec.
func (n *Node) Prepare(ctx context.Context, claim *resourceapi.ResourceClaim) (grant.Grant, inventory.Inventory, error) {
	unlock, err := n.Store.LockClaim(ctx, claim.UID)
	if err != nil {
		return grant.Grant{}, inventory.Inventory{}, err
	}
	defer unlock()
	inv, err := n.inventoryForGrant(ctx)
	if err != nil {
		return grant.Grant{}, inv, err
	}
	g, err := n.prepare(ctx, claim, inv)
	if err == nil {
		return g, inv, nil
	}
	// The last scan may have met a device that was still being set up, and the kubelet's next try is a minute away.
	if fresh, scanErr := n.Inventory(ctx); scanErr == nil && !reflect.DeepEqual(fresh, inv) {
		inv = fresh
		g, err = n.prepare(ctx, claim, inv)
	}
	return g, inv, err
}

func (n *Node) prepare(ctx context.Context, claim *resourceapi.ResourceClaim, inv inventory.Inventory) (grant.Grant, error) {
	record, err := n.currentRecord(ctx, claim, inv)
	if err != nil {
		return grant.Grant{}, err
	}
	isNew := record == nil
	if isNew {
		record = &store.Record{UID: claim.UID, Namespace: claim.Namespace, Name: claim.Name}
		if record.Grant, err = n.plan(claim, inv); err != nil || len(record.Requests) == 0 {
			return record.Grant, err
		}
		for _, r := range record.Requests {
			if err := n.checkDeliverable(r, inv); err != nil {
				return record.Grant, fmt.Errorf("request %s: %w", r.Name, err)
			}
		}
	}
	if err := n.checkNamespace(ctx, *record); err != nil {
		return record.Grant, err
	}
	devices, err := n.edits(record, inv)
	if err != nil {
		return record.Grant, err
	}

	// The record comes first: after a crash a spec is made again from it, but a spec alone
	// would open adapters that nobody is known to hold.
	if isNew {
		err = n.admit(ctx, *record)
	}
	if err == nil && record.OnePod() {
		err = n.openTenancy(ctx, claim)
	}
	if err == nil {
		err = n.Specs.Write(string(claim.UID), devices)
	}
	if err != nil && isNew {
		err = errors.Join(err, n.forget(ctx, claim.UID))
	}
	return record.Grant, err
}

// currentRecord returns the record of the claim's present allocation, and clears any other.
func (n *Node) currentRecord(ctx context.Context, claim *resourceapi.ResourceClaim, inv inventory.Inventory) (*store.Record, error) {
	record, err := n.Store.Get(claim.UID)
	switch {
	case errors.Is(err, store.ErrDamaged):
		return n.rebuild(ctx, claim, inv)
	case err != nil || record == nil || record.Allocation == grant.Fingerprint(claim.Status.Allocation.Devices):
		return record, err
	}
	return nil, n.forget(ctx, claim.UID)
}

func (n *Node) plan(claim *resourceapi.ResourceClaim, inv inventory.Inventory) (grant.Grant, error) {
	// Shared holders are left to admit, which can name them.
	exclusive, _ := n.Store.List(store.Exclusive)
	cfg := n.Config()
	policy := grant.Policy{Pool: n.Name, Ceiling: cfg.Ceiling, NoHook: n.Specs.HookPath == "", Limits: cfg.Limits, NRI: n.NRI != nil}
	return grant.Plan(claim.Status.Allocation.Devices, n.offerForGrant(inv, cfg, holdsOf(exclusive)), policy)
}

func (n *Node) checkNamespace(ctx context.Context, record store.Record) error {
	needed := record.NamespaceLabels()
	if len(needed) == 0 {
		return nil
	}
	labels, err := n.NamespaceLabels(ctx, record.Namespace)
	if err != nil {
		return fmt.Errorf("read the labels of namespace %s: %w", record.Namespace, err)
	}
	for _, label := range slices.Sorted(maps.Keys(needed)) {
		if labels[label] != "true" {
			return fmt.Errorf("its class grants %s, and namespace %s is not labelled %s=true; "+
				"ask an administrator for the label, or use another class", needed[label], record.Namespace, label)
		}
	}
	return nil
}

// admit stores a new record unless it would give an exclusive adapter a second holder.
// The scheduler should never ask for that, but a force-deleted Pod may still be running.
func (n *Node) admit(ctx context.Context, record store.Record) error {
	unlock, err := n.Store.LockAdapters(ctx, record.Holds())
	if err != nil {
		return err
	}
	defer unlock()

	shelves := []store.Shelf{store.Exclusive}
	if record.Exclusive() {
		shelves = append(shelves, store.Shared)
	}
	var others []store.Record
	for _, shelf := range shelves {
		readable, unreadable := n.Store.List(shelf)
		if others = append(others, readable...); unreadable != nil {
			if err := n.unreadableRival(shelf, record.Holds()); err != nil {
				return err
			}
		}
	}
	for _, other := range others {
		if adapter, clash := record.Clash(other.Grant); clash {
			// The holder may be another tenant's, so its name stays in the log.
			klog.FromContext(ctx).Info("Refusing a second holder", "adapter", adapter, "holder", klog.KRef(other.Namespace, other.Name))
			return fmt.Errorf("adapter %s is exclusive, and the claim with UID %s still holds it; this Pod starts once that claim's Pods are gone",
				adapter, other.UID)
		}
	}
	return n.Store.Put(record)
}

// Unprepare takes a claim's grant away. It needs neither the hardware nor a record.
func (n *Node) Unprepare(ctx context.Context, uid types.UID) error {
	unlock, err := n.Store.LockClaim(ctx, uid)
	if err != nil {
		return err
	}
	defer unlock()
	// A newer driver's record may stand for more than this one knows how to undo.
	if _, err := n.Store.Get(uid); err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	return n.forget(ctx, uid)
}

func (n *Node) forget(ctx context.Context, uid types.UID) error {
	if err := n.Specs.Remove(string(uid)); err != nil {
		return err
	}
	if err := n.closeTenancy(ctx, uid); err != nil {
		return err
	}
	return n.Store.Delete(uid)
}
