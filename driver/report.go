package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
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

	// These belong to the goroutine that calls run.
	listed time.Time
	// toRepair has the claim of each damaged record; nil for one that was not found.
	toRepair map[types.UID]*resourceapi.ResourceClaim

	mu         sync.Mutex
	holders    []claimstatus.Holder
	unreadable int
}

const (
	usageInterval = 10 * time.Second
	// The search for a damaged record's claim lists every claim of the cluster.
	repairInterval = 10 * time.Minute
)

func (r *reporter) run(ctx context.Context, interval time.Duration) {
	statuses := claimstatus.Reporter{Client: r.client}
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
				count, unreadable = len(damaged)+others, errors.Join(unreadable, r.repair(limited, damaged))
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

func (r *reporter) repair(ctx context.Context, damaged []types.UID) (err error) {
	if slices.ContainsFunc(damaged, func(uid types.UID) bool {
		claim, sought := r.toRepair[uid]
		return !sought || claim == nil && time.Since(r.listed) > repairInterval
	}) {
		if r.toRepair, err = r.find(ctx, damaged); err != nil {
			return err
		}
		r.listed = time.Now()
	}
	for _, uid := range damaged {
		if claim := r.toRepair[uid]; claim == nil {
			continue
		} else if repairErr := r.node.Repair(ctx, claim); repairErr != nil {
			err = errors.Join(err, repairErr)
		} else {
			delete(r.toRepair, uid)
			r.publisher.woken.Ring()
		}
	}
	return err
}

// find has only the UIDs to go by, since the names were in the records.
func (r *reporter) find(ctx context.Context, uids []types.UID) (map[types.UID]*resourceapi.ResourceClaim, error) {
	found := map[types.UID]*resourceapi.ResourceClaim{}
	for _, uid := range uids {
		found[uid] = nil
	}
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := r.client.ResourceV1().ResourceClaims("").List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list the claims: %w", err)
		}
		for _, claim := range page.Items {
			if slices.Contains(uids, claim.UID) {
				found[claim.UID] = &claim
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return found, nil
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
