// Package node joins the pure packages to one machine: its sysfs, its records and its CDI folder.
package node

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/network"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
)

// Node prepares claims on one machine. Its methods may be called concurrently.
type Node struct {
	Name   string
	BootID string
	// Config returns the present one, which is replaced and never changed.
	Config func() *config.Driver
	// Scan and Stamp are never called concurrently. While Stamp stays the same, a scan is good for grants.
	Scan  func() (inventory.Inventory, error)
	Stamp func() string
	Store store.Store
	Specs cdi.Dir
	// SchedulingOnly leaves the device nodes out of fake grants.
	SchedulingOnly bool
	// NamespaceLabels is asked only about claims whose class needs a label.
	NamespaceLabels func(ctx context.Context, namespace string) (map[string]string, error)
	// NRI tells why a grant that needs it cannot be delivered now. It is nil if there is no plugin.
	NRI func(hasCgroupRules bool) error
	// Network is nil if the driver cannot enter network namespaces.
	Network       *network.Host
	HasRDMACgroup bool
	// Changed is called when a Pod has got or lost its interfaces.
	Changed func()

	lastOffer atomic.Pointer[builtOffer]

	mu          sync.Mutex
	pinned      []string
	scanStarted time.Time
	stamp       string
	// confirmed is when the stamp was last seen to hold.
	confirmed time.Time
	scanned   inventory.Inventory
	history   []inventory.Adapter
}

// Inventory returns a scan that started after the call did. Concurrent callers share one.
func (n *Node) Inventory(ctx context.Context) (inventory.Inventory, error) {
	called := time.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.scanStarted.After(called) {
		return n.scanned, nil
	}
	return n.scan(ctx)
}

// inventoryForGrant spares a Pod's start the scan, which reads some 25 files for each adapter,
// unless the hardware has changed. Which ports have failed may be out of date.
func (n *Node) inventoryForGrant(ctx context.Context) (inventory.Inventory, error) {
	// A Pod's interfaces depend on the netdevs' names, which the stamp does not follow.
	if n.Network != nil {
		return n.Inventory(ctx)
	}
	called := time.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	// In a burst, one look serves all who have waited for it.
	if n.confirmed.After(called) {
		return n.scanned, nil
	}
	if looked := time.Now(); n.stamp == n.Stamp() {
		n.confirmed = looked
		return n.scanned, nil
	}
	return n.scan(ctx)
}

// pin withholds an adapter that the kernel has refused to move.
func (n *Node) pin(adapter string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pinned, n.stamp, n.confirmed = append(n.pinned, adapter), "", time.Time{}
}

func (n *Node) scan(ctx context.Context) (inventory.Inventory, error) {
	// Taken first, so that a change during the scan shows.
	started, stamp := time.Now(), n.Stamp()
	inv, err := n.Scan()
	if err != nil {
		return inv, err
	}
	for i, a := range inv.Adapters {
		inv.Adapters[i].Pinned = a.Pinned || slices.Contains(n.pinned, a.Name)
	}
	// Another profile is another machine, with no past.
	boot := n.BootID + inv.Machine
	if n.scanStarted.IsZero() || inv.Machine != n.scanned.Machine {
		n.history = n.Store.History(boot)
	}
	n.scanStarted, n.stamp, n.scanned = started, stamp, inv.WithHistory(n.history)

	if history := n.scanned.History(); !reflect.DeepEqual(history, n.history) {
		n.history = history
		if err := n.Store.PutHistory(ctx, boot, history); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot save which ports have been active; a restart will forget those that are down")
		}
	}
	return n.scanned, nil
}

// Offer returns what the node should publish for an inventory.
func (n *Node) Offer(inv inventory.Inventory) offer.Offer {
	records, _ := n.Store.List(store.Exclusive)
	cfg := n.Config()
	if cfg.HasExclusiveRule() {
		records, _ = n.Records()
	}
	o := offer.Build(inv, *cfg, holdsOf(records))
	o.SchedulingOnly = n.SchedulingOnly
	return o
}

// builtOffer is an offer with all that it was built from.
type builtOffer struct {
	offer.Offer

	inv   inventory.Inventory
	cfg   *config.Driver
	holds offer.Holds
}

// offerForGrant builds none if nothing has changed since the last grant.
func (n *Node) offerForGrant(inv inventory.Inventory, cfg *config.Driver, holds offer.Holds) offer.Offer {
	last := n.lastOffer.Load()
	if last == nil || last.cfg != cfg || !reflect.DeepEqual(last.inv, inv) || !reflect.DeepEqual(last.holds, holds) {
		last = &builtOffer{offer.Build(inv, *cfg, holds), inv, cfg, holds}
		n.lastOffer.Store(last)
	}
	return last.Offer
}

// Records returns the readable records, and an error for the others.
func (n *Node) Records() ([]store.Record, error) {
	exclusive, exclusiveErr := n.Store.List(store.Exclusive)
	shared, sharedErr := n.Store.List(store.Shared)
	return append(exclusive, shared...), errors.Join(exclusiveErr, sharedErr)
}

func holdsOf(records []store.Record) offer.Holds {
	holds := offer.Holds{Exclusive: sets.New[string](), Shared: sets.New[string]()}
	for _, record := range records {
		for adapter, exclusive := range record.Holds() {
			if exclusive {
				holds.Exclusive.Insert(adapter)
			} else {
				holds.Shared.Insert(adapter)
			}
		}
	}
	return holds
}
