package driver

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/driver/internal/claimstatus"
	"github.com/fabric-dra/fabric-dra/driver/internal/health"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/metrics"
	"github.com/fabric-dra/fabric-dra/driver/internal/node"
	"github.com/fabric-dra/fabric-dra/driver/internal/usage"
)

// reporter keeps the claims' status current. It has a loop of its own, so that a slow API server
// does not hold up the specs, nor many claims the slices.
type reporter struct {
	node      *node.Node
	client    kubernetes.Interface
	publisher *publisher
	sysfsRoot string
	woken     loop.Bell

	mu         sync.Mutex
	holders    []claimstatus.Holder
	unreadable int
}

const usageInterval = 10 * time.Second

func (r *reporter) run(ctx context.Context, interval time.Duration) {
	statuses := claimstatus.Reporter{Client: r.client}
	repairs := repairer{node: r.node, client: r.client, repaired: r.publisher.woken.Ring}
	var ofStatus, ofRecords loop.Complaint
	for ctx.Err() == nil {
		changed := r.publisher.nextView()
		if view := r.publisher.view.Load(); view != nil {
			records, unreadable := r.node.Records()
			facts := claimstatus.Facts{View: *view, Records: records, Tenancies: r.node.Tenancies()}
			if len(records) > 0 {
				facts.Cgroups = usage.Find(r.sysfsRoot)
			}
			limited, cancel := context.WithTimeout(ctx, time.Minute)
			count := 0
			if unreadable != nil {
				damaged, others := r.node.Unreadable()
				count, unreadable = len(damaged)+others, errors.Join(unreadable, repairs.repair(limited, damaged))
			}
			holders, err := statuses.Report(limited, facts)
			cancel()
			ofRecords.Update(ctx, unreadable, "Some records cannot be read")
			ofStatus.Update(ctx, err, "Cannot write the status of some claims; trying again")
			r.mu.Lock()
			r.holders, r.unreadable = holders, count
			r.mu.Unlock()
		}
		select {
		case <-ctx.Done():
		case <-r.woken:
		case <-changed:
		case <-time.After(min(interval, usageInterval)):
		}
	}
}

func (r *reporter) state() metrics.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	return metrics.State{
		View: ptr.Deref(r.publisher.view.Load(), health.View{}), Holders: r.holders, UnreadableRecords: r.unreadable,
		ConfigValid: !r.publisher.config.invalid.Load(), NRIConnected: r.node.NRI != nil && r.node.NRI(false) == nil,
	}
}
