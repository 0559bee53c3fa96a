package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/fabric-dra/fabric-dra/driver/internal/claims"
)

// repairer finds the claims of damaged records, so that those can be made again.
type repairer struct {
	claims   *claims.Preparer
	client   kubernetes.Interface
	repaired func()

	listed time.Time
	// toRepair has the claim of each damaged record; nil for one that was not found.
	toRepair map[types.UID]*resourceapi.ResourceClaim
}

// The search for a damaged record's claim lists every claim of the cluster.
const repairInterval = 10 * time.Minute

func (r *repairer) repair(ctx context.Context, damaged []types.UID) (err error) {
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
		} else if repairErr := r.claims.Repair(ctx, claim); repairErr != nil {
			err = errors.Join(err, repairErr)
		} else {
			delete(r.toRepair, uid)
			r.repaired()
		}
	}
	return err
}

// find has only the UIDs to go by, since the names were in the records.
func (r *repairer) find(ctx context.Context, uids []types.UID) (map[types.UID]*resourceapi.ResourceClaim, error) {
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
		options.Continue = page.Continue
		if options.Continue == "" {
			return found, nil
		}
	}
}
