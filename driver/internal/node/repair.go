package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
)

// Unreadable returns the claims whose records are damaged, and how many others cannot be read.
func (n *Node) Unreadable() (damaged []types.UID, others int) {
	shared, _ := n.Store.Claims(store.Shared)
	exclusive, _ := n.Store.Claims(store.Exclusive)
	for _, uid := range slices.Concat(shared, exclusive) {
		if _, err := n.Store.Get(uid); errors.Is(err, store.ErrDamaged) {
			damaged = append(damaged, uid)
		} else if err != nil {
			others++
		}
	}
	return damaged, others
}

// Repair makes a damaged record again from its claim. It prepares no claim that has been unprepared meanwhile.
func (n *Node) Repair(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	unlock, err := n.Store.LockClaim(ctx, claim.UID)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := n.Store.Get(claim.UID); !errors.Is(err, store.ErrDamaged) || claim.Status.Allocation == nil {
		return err
	}
	inv, err := n.Inventory(ctx)
	if err == nil {
		_, err = n.prepare(ctx, claim, inv)
	}
	return err
}

// rebuild skips the checks of a new grant, which this one has passed and its Pods may be using.
// The config may have changed since, so what has survived counts for more: the spec names the
// adapters, and the shelf tells that they were exclusive.
func (n *Node) rebuild(ctx context.Context, claim *resourceapi.ResourceClaim, inv inventory.Inventory) (*store.Record, error) {
	g, err := n.plan(claim, inv)
	if err == nil && len(g.Requests) == 0 {
		err = errors.New("it has no device of this driver any more; delete its Pods")
	}
	if err != nil {
		return nil, fmt.Errorf("make its damaged record again: %w", err)
	}
	spec, _ := n.Specs.Read(string(claim.UID))
	exclusive, _ := n.Store.Claims(store.Exclusive)
	lostExclusivity := slices.Contains(exclusive, claim.UID) && !g.Exclusive()
	for _, r := range g.Requests {
		if i := slices.IndexFunc(spec, func(d cdi.Device) bool { return d.Name == r.CDIName() }); i >= 0 && len(r.Devices) == 1 {
			r.Devices[0].Adapters = grant.AdaptersOf(spec[i])
		}
		for i, d := range r.Devices {
			r.Devices[i].Exclusive = d.Exclusive || lostExclusivity && slices.Contains(d.Adapters, d.Name)
		}
	}
	record := store.Record{UID: claim.UID, Namespace: claim.Namespace, Name: claim.Name, Grant: g}
	if err := n.Store.SetAside(claim.UID); err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("A damaged record is set aside, and made again from its claim", "claim", klog.KObj(claim))
	return &record, n.Store.Put(record)
}

// unreadableRival returns why a record on a shelf that cannot be read may hold one of some adapters.
// Its spec tells; without one, it may hold any.
func (n *Node) unreadableRival(shelf store.Shelf, adapters map[string]bool) error {
	uids, _ := n.Store.Claims(shelf)
	for _, uid := range uids {
		if _, unreadable := n.Store.Get(uid); unreadable != nil {
			spec, err := n.Specs.Read(string(uid))
			if err != nil && slices.Contains(slices.Collect(maps.Values(adapters)), true) || slices.ContainsFunc(grant.AdaptersOf(spec...), func(name string) bool {
				exclusive, wanted := adapters[name]
				return wanted && (exclusive || shelf == store.Exclusive)
			}) {
				return fmt.Errorf("cannot tell whether its adapters are free: %w; delete that claim's Pods", unreadable)
			}
		}
	}
	return nil
}
