// Package claims turns allocated claims into grants, and takes them back: plan, record, spec.
package claims

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/specs"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/tenancy"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// Preparer serves the kubelet's calls. Its methods may be called concurrently.
type Preparer struct {
	Node    string
	Store   store.Store
	Watcher *watch.Watcher
	Specs   *specs.Writer
	Tenants *tenancy.Manager
	// NamespaceLabels is asked only about claims whose class needs a label.
	NamespaceLabels func(ctx context.Context, namespace string) (map[string]string, error)
}

// Prepared is a grant, and the inventory that its spec was written from.
type Prepared struct {
	grant.Grant

	Inventory inventory.Inventory
}

// Prepare grants an allocated claim its adapters. A claim that has a record keeps its grant, and gets a fresh spec.
func (p *Preparer) Prepare(ctx context.Context, claim *resourceapi.ResourceClaim) (Prepared, error) {
	unlock, err := p.Store.LockClaim(ctx, claim.UID)
	if err != nil {
		return Prepared{}, err
	}
	defer unlock()
	look := p.Watcher.Confirmed
	// A Pod's interfaces depend on the netdevs' names, which only a scan follows.
	if p.Tenants.Network != nil {
		look = p.Watcher.Fresh
	}
	snapshot, err := look(ctx)
	if err != nil {
		return Prepared{}, err
	}
	prepared, err := p.prepare(ctx, claim, snapshot)
	if err == nil {
		return prepared, nil
	}
	// The last scan may have met a device that was still being set up, and the kubelet's next try is a minute away.
	if fresh, scanErr := p.Watcher.Fresh(ctx); scanErr == nil && fresh.Generation != snapshot.Generation {
		return p.prepare(ctx, claim, fresh)
	}
	return prepared, err
}

func (p *Preparer) prepare(
	ctx context.Context, claim *resourceapi.ResourceClaim, snapshot *watch.Snapshot,
) (Prepared, error) {
	record, err := p.currentRecord(ctx, claim, snapshot)
	if err != nil {
		return Prepared{}, err
	}
	isNew := record == nil
	if isNew {
		record, err = p.newRecord(claim, snapshot)
		if err != nil || len(record.Requests) == 0 {
			return Prepared{}, err
		}
	}
	if err := p.checkNamespace(ctx, *record); err != nil {
		return Prepared{}, err
	}

	// The record comes first: after a crash a spec is made again from it, but a spec alone
	// would open adapters that nobody is known to hold.
	if isNew {
		err = p.admit(ctx, *record)
	}
	if err == nil && record.OnePod() {
		err = p.Tenants.Open(ctx, claim)
	}
	if err == nil {
		snapshot, err = p.Specs.Write(ctx, record)
	}
	if err == nil {
		return Prepared{record.Grant, snapshot.Inventory}, nil
	}
	if isNew {
		err = errors.Join(err, p.forget(ctx, claim.UID))
	}
	return Prepared{}, err
}

func (p *Preparer) newRecord(claim *resourceapi.ResourceClaim, snapshot *watch.Snapshot) (*store.Record, error) {
	g, err := p.plan(claim, snapshot)
	if err != nil {
		return nil, err
	}
	for _, r := range g.Requests {
		if err := p.Tenants.Check(r, snapshot); err != nil {
			return nil, fmt.Errorf("request %s: %w", r.Name, err)
		}
	}
	return &store.Record{UID: claim.UID, Namespace: claim.Namespace, Name: claim.Name, Grant: g}, nil
}

// currentRecord returns the record of the claim's present allocation, and clears any other.
func (p *Preparer) currentRecord(
	ctx context.Context, claim *resourceapi.ResourceClaim, snapshot *watch.Snapshot,
) (*store.Record, error) {
	record, err := p.Store.Get(claim.UID)
	switch {
	case errors.Is(err, store.ErrDamaged):
		return p.rebuild(ctx, claim, snapshot)
	case err != nil || record == nil || record.Allocation == grant.Fingerprint(claim.Status.Allocation.Devices):
		return record, err
	}
	return nil, p.forget(ctx, claim.UID)
}

func (p *Preparer) plan(claim *resourceapi.ResourceClaim, snapshot *watch.Snapshot) (grant.Grant, error) {
	return grant.Plan(claim.Status.Allocation.Devices, snapshot.Offer, p.policy(snapshot))
}

func (p *Preparer) policy(snapshot *watch.Snapshot) grant.Policy {
	cfg := snapshot.Config
	return grant.Policy{
		Pool: p.Node, Ceiling: cfg.Ceiling, NoHook: p.Specs.Dir.HookPath == "", Limits: cfg.Limits,
		NRI: p.Tenants.HasNRI,
	}
}

func (p *Preparer) checkNamespace(ctx context.Context, record store.Record) error {
	needed := record.NamespaceLabels()
	if len(needed) == 0 {
		return nil
	}
	labels, err := p.NamespaceLabels(ctx, record.Namespace)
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
func (p *Preparer) admit(ctx context.Context, record store.Record) error {
	unlock, err := p.Store.LockAdapters(ctx, record.Holds())
	if err != nil {
		return err
	}
	defer unlock()

	folders := []store.Folder{store.Exclusive}
	if record.Exclusive() {
		folders = append(folders, store.Shared)
	}
	var others []store.Record
	for _, folder := range folders {
		readable, unreadable := p.Store.List(folder)
		others = append(others, readable...)
		if unreadable != nil {
			if err := p.unreadableRival(folder, record.Holds()); err != nil {
				return err
			}
		}
	}
	for _, other := range others {
		if adapter, clash := record.Clash(other.Grant); clash {
			// The holder may be another tenant's, so its name stays in the log.
			holder := cmp.Or(klog.KRef(other.Namespace, other.Name),
				klog.KRef(other.Units.Pod.Namespace, other.Units.Pod.Name))
			klog.FromContext(ctx).Info("Refusing a second holder", "adapter", adapter, "holder", holder)
			return fmt.Errorf("adapter %s is exclusive, and the claim with UID %s still holds it; "+
				"this Pod starts once that claim's Pods are gone",
				adapter, other.UID)
		}
	}
	return p.Store.Put(record)
}

// Unprepare takes a claim's grant away. It needs neither the hardware nor a record.
func (p *Preparer) Unprepare(ctx context.Context, uid types.UID) error {
	unlock, err := p.Store.LockClaim(ctx, uid)
	if err != nil {
		return err
	}
	defer unlock()
	// A newer driver's record may stand for more than this one knows how to undo.
	if _, err := p.Store.Get(uid); err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	return p.forget(ctx, uid)
}

func (p *Preparer) forget(ctx context.Context, uid types.UID) error {
	if err := p.Specs.Dir.Remove(string(uid)); err != nil {
		return err
	}
	if err := p.Tenants.Close(ctx, uid); err != nil {
		return err
	}
	return p.Store.Delete(uid)
}
