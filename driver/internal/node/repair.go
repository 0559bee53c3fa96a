package node

import (
	"context"
	"errors"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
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
// Until it succeeds the damaged record stays, and keeps rivals from its adapters.
func (n *Node) rebuild(claim *resourceapi.ResourceClaim, g grant.Grant) error {
	if len(g.Requests) == 0 {
		return errors.New("its record is damaged, and it has no device of this driver any more; delete its Pods")
	}
	if err := n.Store.SetAside(claim.UID); err != nil {
		return err
	}
	return n.Store.Put(store.Record{UID: claim.UID, Namespace: claim.Namespace, Name: claim.Name, Grant: g})
}
