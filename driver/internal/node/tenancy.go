package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/network"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
)

// withTenancy calls work under the tenancy's lock; with nil if the claim has none.
func (n *Node) withTenancy(ctx context.Context, claim types.UID, work func(*store.Tenancy) error) error {
	unlock, err := n.Store.LockTenancy(ctx, claim)
	if err != nil {
		return err
	}
	defer unlock()
	t, err := n.Store.Tenancy(claim)
	if errors.Is(err, store.ErrDamaged) {
		klog.FromContext(ctx).Error(err, "What was done to a Pod's network is lost; check the host's interfaces and leases", "uid", claim)
	} else if err != nil {
		return err
	}
	return work(t)
}

func (n *Node) openTenancy(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	return n.withTenancy(ctx, claim.UID, func(t *store.Tenancy) error {
		if t == nil {
			t = new(store.Tenancy)
		}
		t.Candidates = nil
		for _, pod := range claim.Status.ReservedFor {
			t.Candidates = append(t.Candidates, pod.UID)
		}
		return n.Store.PutTenancy(claim.UID, *t)
	})
}

func (n *Node) closeTenancy(ctx context.Context, claim types.UID) error {
	return n.withTenancy(ctx, claim, func(t *store.Tenancy) error {
		if t != nil {
			if err := n.undo(ctx, *t); err != nil {
				return err
			}
		}
		return n.Store.DeleteTenancy(claim)
	})
}

// Tenancies returns the readable ones, by claim.
func (n *Node) Tenancies() map[types.UID]store.Tenancy {
	all := map[types.UID]store.Tenancy{}
	claims, _ := n.Store.Tenancies()
	for _, claim := range claims {
		if t, err := n.Store.Tenancy(claim); err == nil && t != nil {
			all[claim] = *t
		}
	}
	return all
}

// HasEnded tells whether the namespace that a tenant's interfaces or devices were in is gone.
func (n *Node) HasEnded(t store.Tenancy) bool {
	return n.Network != nil && t.Furnished() && n.Network.HasEnded(*t.Sandbox)
}

// Enter gives a new Pod its interfaces before any of its containers starts. A Pod that was not
// known at Prepare gets them with its first container that names the claim.
func (n *Node) Enter(ctx context.Context, sandbox network.Sandbox) (err error) {
	for claim, t := range n.Tenancies() {
		if slices.Contains(t.Candidates, types.UID(sandbox.PodUID)) {
			if record, _ := n.Store.Get(claim); record != nil {
				err = errors.Join(err, n.occupy(ctx, *record, sandbox))
			}
		}
	}
	return err
}

// Leave takes back what a sandbox has, and frees its claims for another Pod.
func (n *Node) Leave(ctx context.Context, sandboxID string) (err error) {
	has := func(t *store.Tenancy) bool { return t != nil && t.Sandbox != nil && t.Sandbox.ID == sandboxID }
	for claim, t := range n.Tenancies() {
		if has(&t) {
			err = errors.Join(err, n.withTenancy(ctx, claim, func(t *store.Tenancy) error {
				if !has(t) {
					return nil
				}
				return n.vacate(ctx, claim, t)
			}))
		}
	}
	return err
}

// occupy makes the sandbox the claim's one tenant.
func (n *Node) occupy(ctx context.Context, record store.Record, sandbox network.Sandbox) error {
	moved := false
	err := n.withTenancy(ctx, record.UID, func(t *store.Tenancy) error {
		switch {
		case t == nil:
			return errors.New("it is not prepared; delete the Pod")
		case t.Sandbox == nil:
		case t.Sandbox.ID == sandbox.ID && t.Complete:
			return nil
		case t.Sandbox.PodUID != sandbox.PodUID && t.BootID == n.BootID && !n.HasEnded(*t):
			return fmt.Errorf("it is for one Pod at a time, and Pod %s has it; give each Pod its own claim, with a ResourceClaimTemplate", t.Sandbox.Name)
		default:
			if err := n.vacate(ctx, record.UID, t); err != nil {
				return err
			}
		}
		// The Pod's other claims choose names in the same namespace.
		unlock, err := n.Store.LockFile(ctx, "sandbox/"+sandbox.ID)
		if err != nil {
			return err
		}
		defer unlock()
		t.Sandbox, t.BootID = &sandbox, n.BootID
		err = n.furnish(ctx, record, t)
		if t.Complete, moved = err == nil, len(t.MovedDevices) > 0; err == nil {
			err = n.Store.PutTenancy(record.UID, *t)
		}
		if err != nil {
			// Also when the deadline was the cause.
			return errors.Join(err, n.vacate(context.WithoutCancel(ctx), record.UID, t))
		}
		n.Changed()
		return nil
	})
	if err == nil && moved {
		// The kernel makes a moved device's verbs node anew.
		var inv inventory.Inventory
		if inv, err = n.Inventory(ctx); err == nil {
			err = n.syncSpec(ctx, record.UID, inv)
		}
	}
	return err
}

func linkFor(wanted grant.Interface, inv inventory.Inventory) network.Link {
	adapter, _ := inv.Find(wanted.Adapter)
	return network.Link{Interface: v1alpha1.Interface{Adapter: wanted.Adapter}, Mode: wanted.Mode, Parent: adapter.Netdev, IPAM: wanted.IPAM}
}

var errNoNetwork = errors.New("this driver cannot enter network namespaces; set the chart's network.enabled")

func (n *Node) furnish(ctx context.Context, record store.Record, t *store.Tenancy) error {
	var toMove []string
	for _, r := range record.Requests {
		if r.MovesAdapters {
			toMove = append(toMove, r.Adapters()...)
		}
	}
	if t.Sandbox.NetNS == "" || len(toMove)+len(record.Interfaces()) == 0 {
		return nil
	}
	if n.Network == nil {
		return errNoNetwork
	}
	inv, err := n.Inventory(ctx)
	if err != nil {
		return err
	}
	for i, wanted := range record.Interfaces() {
		link, err := n.Network.Plan(*t.Sandbox, linkFor(wanted, inv))
		if err != nil {
			return err
		}
		t.Links = append(t.Links, link)
		if err = n.Store.PutTenancy(record.UID, *t); err == nil {
			t.Links[i], err = n.Network.Attach(ctx, *t.Sandbox, link)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range toMove {
		adapter, _ := inv.Find(name)
		t.MovedDevices = append(t.MovedDevices, adapter.IBDev)
		if err = n.Store.PutTenancy(record.UID, *t); err == nil {
			err = n.Network.MoveDevice(*t.Sandbox, adapter.IBDev)
		}
		if errors.Is(err, syscall.EOPNOTSUPP) {
			n.pin(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) vacate(ctx context.Context, claim types.UID, t *store.Tenancy) error {
	if err := n.undo(ctx, *t); err != nil {
		return err
	}
	*t = store.Tenancy{Candidates: t.Candidates}
	defer n.Changed()
	return n.Store.PutTenancy(claim, *t)
}

func (n *Node) undo(ctx context.Context, t store.Tenancy) (err error) {
	if !t.Furnished() {
		return nil
	}
	if n.Network == nil {
		return errNoNetwork
	}
	// A reboot has undone all but the leases.
	rebooted := t.BootID != n.BootID
	for _, ibdev := range t.MovedDevices {
		if !rebooted {
			err = errors.Join(err, n.Network.ReturnDevice(*t.Sandbox, ibdev))
		}
	}
	for _, link := range t.Links {
		if rebooted {
			err = errors.Join(err, n.Network.Release(ctx, *t.Sandbox, link))
		} else {
			err = errors.Join(err, n.Network.Detach(ctx, *t.Sandbox, link))
		}
	}
	return err
}
