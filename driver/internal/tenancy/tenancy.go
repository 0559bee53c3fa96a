// Package tenancy delivers what CDI cannot: cgroup rules, limits, and a Pod's interfaces. It knows which Pod has a
// claim that is for one Pod at a time.
package tenancy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/network"
	"github.com/fabric-dra/fabric-dra/driver/internal/specs"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// Options say what the node has.
type Options struct {
	BootID  string
	Store   store.Store
	Watcher *watch.Watcher
	Specs   *specs.Writer
	// Network is nil if the driver cannot enter network namespaces.
	Network *network.Host
	// HasNRI means that there is a plugin, connected or not.
	HasNRI, HasRDMACgroup bool
}

// Manager keeps the node's tenancies. Its methods may be called concurrently.
type Manager struct {
	Options

	// Changed rings when a Pod has got or lost its interfaces.
	Changed loop.Notifier
	runtime atomic.Pointer[Runtime]
}

// New returns a manager that is not connected to the runtime.
func New(options Options) *Manager {
	m := &Manager{Options: options, Changed: loop.NewNotifier()}
	m.runtime.Store(&Runtime{Err: errors.New("it is starting")})
	return m
}

// withTenancy calls work under the tenancy's lock; with nil if the claim has none.
func (m *Manager) withTenancy(ctx context.Context, claim types.UID, work func(*store.Tenancy) error) error {
	unlock, err := m.Store.LockTenancy(ctx, claim)
	if err != nil {
		return err
	}
	defer unlock()
	t, err := m.Store.Tenancy(claim)
	if errors.Is(err, store.ErrDamaged) {
		klog.FromContext(ctx).
			Error(err, "What was done to a Pod's network is lost; check the host's interfaces and leases", "uid", claim)
	} else if err != nil {
		return err
	}
	return work(t)
}

// Open notes the Pods that may come for a claim.
func (m *Manager) Open(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	return m.withTenancy(ctx, claim.UID, func(t *store.Tenancy) error {
		if t == nil {
			t = new(store.Tenancy)
		}
		t.Candidates = nil
		for _, pod := range claim.Status.ReservedFor {
			t.Candidates = append(t.Candidates, pod.UID)
		}
		return m.Store.PutTenancy(claim.UID, *t)
	})
}

// Close takes back all that a claim's tenant has.
func (m *Manager) Close(ctx context.Context, claim types.UID) error {
	return m.withTenancy(ctx, claim, func(t *store.Tenancy) error {
		if t != nil {
			if err := m.undo(ctx, *t); err != nil {
				return err
			}
		}
		return m.Store.DeleteTenancy(claim)
	})
}

// Tenancies returns the readable ones, by claim.
func (m *Manager) Tenancies() map[types.UID]store.Tenancy {
	all := map[types.UID]store.Tenancy{}
	claims, _ := m.Store.Tenancies()
	for _, claim := range claims {
		if t, err := m.Store.Tenancy(claim); err == nil && t != nil {
			all[claim] = *t
		}
	}
	return all
}

// HasEnded tells whether the namespace that a tenant's interfaces or devices were in is gone.
func (m *Manager) HasEnded(t store.Tenancy) bool {
	return m.Network != nil && t.HasChanges() && m.Network.HasEnded(*t.Sandbox)
}

// Enter gives a new Pod its interfaces before any of its containers starts. A Pod that was not
// known at Prepare gets them with its first container that names the claim.
func (m *Manager) Enter(ctx context.Context, sandbox network.Sandbox) (err error) {
	for claim, t := range m.Tenancies() {
		if slices.Contains(t.Candidates, types.UID(sandbox.PodUID)) {
			if record, _ := m.Store.Get(claim); record != nil {
				err = errors.Join(err, m.occupy(ctx, *record, sandbox))
			}
		}
	}
	return err
}

// Leave takes back what a sandbox has, and frees its claims for another Pod.
func (m *Manager) Leave(ctx context.Context, sandboxID string) (err error) {
	has := func(t *store.Tenancy) bool { return t != nil && t.Sandbox != nil && t.Sandbox.ID == sandboxID }
	for claim, t := range m.Tenancies() {
		if has(&t) {
			err = errors.Join(err, m.withTenancy(ctx, claim, func(t *store.Tenancy) error {
				if !has(t) {
					return nil
				}
				return m.vacate(ctx, claim, t)
			}))
		}
	}
	return err
}

// occupy makes the sandbox the claim's one tenant.
func (m *Manager) occupy(ctx context.Context, record store.Record, sandbox network.Sandbox) error {
	moved := false
	err := m.withTenancy(ctx, record.UID, func(t *store.Tenancy) error {
		switch {
		case t == nil:
			return errors.New("it is not prepared; delete the Pod")
		case t.Sandbox == nil:
		case t.Sandbox.ID == sandbox.ID && t.Complete:
			return nil
		case t.Sandbox.PodUID != sandbox.PodUID && t.BootID == m.BootID && !m.HasEnded(*t):
			return fmt.Errorf("it is for one Pod at a time, and Pod %s has it; give each Pod its own claim, "+
				"with a ResourceClaimTemplate", t.Sandbox.Name)
		default:
			if err := m.vacate(ctx, record.UID, t); err != nil {
				return err
			}
		}
		// The Pod's other claims choose names in the same namespace.
		unlock, err := m.Store.LockFile(ctx, "sandbox/"+sandbox.ID)
		if err != nil {
			return err
		}
		defer unlock()
		t.Sandbox, t.BootID = &sandbox, m.BootID
		err = m.attach(ctx, record, t)
		t.Complete = err == nil
		moved = len(t.MovedDevices) > 0
		if err == nil {
			err = m.Store.PutTenancy(record.UID, *t)
		}
		if err != nil {
			// Also when the deadline was the cause.
			return errors.Join(err, m.vacate(context.WithoutCancel(ctx), record.UID, t))
		}
		m.Changed.Notify()
		return nil
	})
	if err == nil && moved {
		// The kernel makes a moved device's verbs node anew.
		_, err = m.Watcher.Fresh(ctx)
		if err == nil {
			err = m.Specs.Sync(ctx, record.UID)
		}
	}
	return err
}

func linkFor(wanted grant.Interface, inv inventory.Inventory) network.Link {
	adapter, _ := inv.Find(wanted.Adapter)
	return network.Link{
		Interface: v1alpha1.Interface{Adapter: wanted.Adapter}, Mode: wanted.Mode, Parent: adapter.Netdev,
		IPAM: wanted.IPAM,
	}
}

var errNoNetwork = errors.New("this driver cannot enter network namespaces; set the chart's network.enabled")

func (m *Manager) attach(ctx context.Context, record store.Record, t *store.Tenancy) error {
	var toMove []string
	for _, r := range record.Requests {
		if r.MovesAdapters {
			toMove = append(toMove, r.Adapters()...)
		}
	}
	if t.Sandbox.NetNS == "" || len(toMove)+len(record.Interfaces()) == 0 {
		return nil
	}
	if m.Network == nil {
		return errNoNetwork
	}
	snapshot, err := m.Watcher.Fresh(ctx)
	if err != nil {
		return err
	}
	inv := snapshot.Inventory
	for i, wanted := range record.Interfaces() {
		link, err := m.Network.Plan(*t.Sandbox, linkFor(wanted, inv))
		if err != nil {
			return err
		}
		t.Links = append(t.Links, link)
		err = m.Store.PutTenancy(record.UID, *t)
		if err == nil {
			t.Links[i], err = m.Network.Attach(ctx, *t.Sandbox, link)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range toMove {
		adapter, _ := inv.Find(name)
		t.MovedDevices = append(t.MovedDevices, adapter.IBDev)
		err = m.Store.PutTenancy(record.UID, *t)
		if err == nil {
			err = m.Network.MoveDevice(*t.Sandbox, adapter.IBDev)
		}
		if errors.Is(err, syscall.EOPNOTSUPP) {
			m.Watcher.Pin(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) vacate(ctx context.Context, claim types.UID, t *store.Tenancy) error {
	if err := m.undo(ctx, *t); err != nil {
		return err
	}
	*t = store.Tenancy{Candidates: t.Candidates}
	defer m.Changed.Notify()
	return m.Store.PutTenancy(claim, *t)
}

func (m *Manager) undo(ctx context.Context, t store.Tenancy) (err error) {
	if !t.HasChanges() {
		return nil
	}
	if m.Network == nil {
		return errNoNetwork
	}
	// A reboot has undone all but the leases.
	rebooted := t.BootID != m.BootID
	for _, ibdev := range t.MovedDevices {
		if !rebooted {
			err = errors.Join(err, m.Network.ReturnDevice(*t.Sandbox, ibdev))
		}
	}
	for _, link := range t.Links {
		if rebooted {
			err = errors.Join(err, m.Network.Release(ctx, *t.Sandbox, link))
		} else {
			err = errors.Join(err, m.Network.Detach(ctx, *t.Sandbox, link))
		}
	}
	return err
}
