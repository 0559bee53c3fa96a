package claims

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// Unreadable returns the claims whose records are damaged, and how many others cannot be read.
func (p *Preparer) Unreadable() (damaged []types.UID, others int) {
	shared, _ := p.Store.Claims(store.Shared)
	exclusive, _ := p.Store.Claims(store.Exclusive)
	for _, uid := range slices.Concat(shared, exclusive) {
		if _, err := p.Store.Get(uid); errors.Is(err, store.ErrDamaged) {
			damaged = append(damaged, uid)
		} else if err != nil {
			others++
		}
	}
	return damaged, others
}

// DropUnwritten removes the records that a power cut has left empty. Without a spec no container can have started
// from one, and the kubelet's next Prepare then passes every check of a new grant.
func (p *Preparer) DropUnwritten(ctx context.Context) error {
	uids, err := p.Store.Claims(store.Shared)
	for _, uid := range uids {
		if p.Store.IsUnwritten(uid) {
			err = errors.Join(err, p.dropUnwritten(ctx, uid))
		}
	}
	return err
}

func (p *Preparer) dropUnwritten(ctx context.Context, uid types.UID) error {
	unlock, err := p.Store.LockClaim(ctx, uid)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := p.Specs.Dir.Read(string(uid)); errors.Is(err, fs.ErrNotExist) && p.Store.IsUnwritten(uid) {
		return p.Store.Delete(uid)
	}
	return nil
}

// Repair makes a damaged record again from its claim. It prepares no claim that has been unprepared meanwhile.
func (p *Preparer) Repair(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	unlock, err := p.Store.LockClaim(ctx, claim.UID)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := p.Store.Get(claim.UID); !errors.Is(err, store.ErrDamaged) || claim.Status.Allocation == nil {
		return err
	}
	snapshot, err := p.Watcher.Fresh(ctx)
	if err == nil {
		_, err = p.prepare(ctx, claim, snapshot)
	}
	return err
}

// rebuild skips the checks of a new grant, which this one has passed and its Pods may be using.
// The config may have changed since, so what has survived counts for more: the spec names the
// adapters, and the folder tells that they were exclusive.
func (p *Preparer) rebuild(
	ctx context.Context, claim *resourceapi.ResourceClaim, snapshot *watch.Snapshot,
) (*store.Record, error) {
	g, err := p.plan(claim, snapshot)
	if err == nil && len(g.Requests) == 0 {
		err = errors.New("it has no device of this driver any more; delete its Pods")
	}
	if err != nil {
		return nil, fmt.Errorf("make its damaged record again: %w", err)
	}
	spec, _ := p.Specs.Dir.Read(string(claim.UID))
	exclusive, _ := p.Store.Claims(store.Exclusive)
	lostExclusivity := slices.Contains(exclusive, claim.UID) && !g.Exclusive()
	for _, r := range g.Requests {
		if i := slices.IndexFunc(spec, func(d cdi.Device) bool {
			return d.Name == r.CDIName()
		}); i >= 0 && len(r.Devices) == 1 {
			r.Devices[0].Adapters = grant.AdaptersOf(spec[i])
		}
		for i, d := range r.Devices {
			r.Devices[i].Exclusive = d.Exclusive || lostExclusivity && slices.Contains(d.Adapters, d.Name)
		}
	}
	record := store.Record{UID: claim.UID, Namespace: claim.Namespace, Name: claim.Name, Grant: g}
	if err := p.Store.SetAside(claim.UID); err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("A damaged record is set aside, and made again from its claim",
		"claim", klog.KObj(claim))
	return &record, p.Store.Put(record)
}

// unreadableRival returns why a record in a folder that cannot be read may hold one of some adapters.
// Its spec tells; without one, it may hold any.
func (p *Preparer) unreadableRival(folder store.Folder, adapters map[string]bool) error {
	uids, _ := p.Store.Claims(folder)
	for _, uid := range uids {
		if _, unreadable := p.Store.Get(uid); unreadable != nil {
			spec, err := p.Specs.Dir.Read(string(uid))
			if err != nil && slices.Contains(slices.Collect(maps.Values(adapters)), true) ||
				slices.ContainsFunc(grant.AdaptersOf(spec...), func(name string) bool {
					exclusive, wanted := adapters[name]
					return wanted && (exclusive || folder == store.Exclusive)
				}) {
				return fmt.Errorf("cannot tell whether its adapters are free: %w; delete that claim's Pods", unreadable)
			}
		}
	}
	return nil
}
