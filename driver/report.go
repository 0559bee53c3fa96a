package driver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fabric-dra/fabric-dra/driver/internal/claimstatus"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/metrics"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/usage"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// reporter keeps the claims' status current. It has a loop of its own, so that a slow API server
// does not hold up the specs, nor many claims the slices.
type reporter struct {
	*node

	client    kubernetes.Interface
	sysfsRoot string
	// waking is true while a timer runs for claimsChanged.
	waking atomic.Bool

	mu         sync.Mutex
	holders    []claimstatus.Holder
	units      []store.Record
	unreadable int
}

// The second is for a node on which every claim is in use, where news is rare.
const usageInterval, steadyInterval = 10 * time.Second, 30 * time.Second

// claimsChanged brings the next report forward, but not into the burst of Pods that may be starting.
func (r *reporter) claimsChanged() {
	if r.waking.CompareAndSwap(false, true) {
		time.AfterFunc(usageInterval, func() {
			r.waking.Store(false)
			r.tenants.Changed.Notify()
		})
	}
}

func (r *reporter) run(ctx context.Context, interval time.Duration) {
	statuses := claimstatus.Reporter{Client: r.client}
	repairs := repairer{claims: r.claims, client: r.client, repaired: r.watcher.Wake}
	var ofStatus, ofRecords loop.ErrorLog
	r.watcher.Follow(ctx, r.tenants.Changed, func(snapshot *watch.Snapshot) time.Duration {
		records, unreadable := r.store.Records()
		records = store.OfClaims(records)
		facts := claimstatus.Facts{View: snapshot.Shown, Records: records, Tenancies: r.tenants.Tenancies()}
		if len(records) > 0 {
			facts.Cgroups = usage.Find(r.sysfsRoot)
		}
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		count := 0
		if unreadable != nil {
			damaged, others := r.claims.Unreadable()
			count = len(damaged) + others
			unreadable = errors.Join(unreadable, repairs.repair(limited, slices.DeleteFunc(damaged, store.IsOfUnits)))
		}
		holders, err := statuses.Report(limited, facts)
		ofRecords.Update(ctx, unreadable, "Some records cannot be read")
		ofStatus.Update(ctx, err, "Cannot write the status of some claims; trying again")
		r.mu.Lock()
		defer r.mu.Unlock()
		r.holders, r.unreadable = holders, count
		isUnused := func(h claimstatus.Holder) bool { return h.InUse != metav1.ConditionTrue }
		if err != nil || unreadable != nil || slices.ContainsFunc(holders, isUnused) {
			return min(interval, usageInterval)
		}
		return min(interval, steadyInterval)
	})
}

func (r *reporter) setUnits(held []store.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.units = held
}

func (r *reporter) state() metrics.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	return metrics.State{
		View: r.watcher.Current().Shown, Holders: r.holders, Units: r.units, UnreadableRecords: r.unreadable,
		ConfigValid: !r.config.invalid.Load(), NRIConnected: r.tenants.RuntimeProblem(false) == nil,
	}
}
