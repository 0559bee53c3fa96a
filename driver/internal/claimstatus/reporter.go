// Package claimstatus tells the holders of prepared claims of their devices' health, use and
// interfaces. It calls the API server only when something has changed.
package claimstatus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/health"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/usage"
)

// Reporter remembers what it has written. It is not safe for concurrent use.
type Reporter struct {
	Client kubernetes.Interface

	claims  map[types.UID]*known
	cgroups usage.Cgroups
}

// known is what the API server has told us of a claim.
type known struct {
	allocation string
	pods       []resourceapi.ResourceClaimConsumerReference
	// fresh means that pods needs no refresh, and owned that the claim was made for one Pod.
	fresh, owned bool
	// works says of a container's ID whether it is more than an init container.
	works map[string]bool
	// lastUser is the workload that was last seen to hold objects.
	lastUser *usage.Container
	written  []resourceapi.AllocatedDeviceStatus
}

// Facts are what the node knows.
type Facts struct {
	health.View

	Records   []store.Record
	Tenancies map[types.UID]store.Tenancy
	Cgroups   usage.Cgroups

	states map[string]deviceState
}

// Holder is a claim as it was reported.
type Holder struct {
	store.Record

	Pods []string
	// InUse is True if any of its devices is.
	InUse metav1.ConditionStatus
}

// Report brings each claim's status up to date, and goes on past one that fails.
func (r *Reporter) Report(ctx context.Context, facts Facts) (holders []Holder, err error) {
	earlier := r.claims
	podsChanged := !maps.Equal(r.cgroups, facts.Cgroups)
	r.claims = make(map[types.UID]*known, len(facts.Records))
	r.cgroups = facts.Cgroups
	facts.states = map[string]deviceState{}
	holders = slices.Grow(holders, len(facts.Records))
	for _, record := range facts.Records {
		k := earlier[record.UID]
		if k == nil || k.allocation != record.Allocation {
			k = &known{allocation: record.Allocation, works: map[string]bool{}}
		}
		// The kubelet does not tell us of a claim's second Pod.
		k.fresh = k.fresh && (k.owned || !podsChanged)
		r.claims[record.UID] = k
		devices, reportErr := r.report(ctx, record, k, facts)
		if reportErr != nil {
			err = errors.Join(err, fmt.Errorf("claim %s/%s: %w", record.Namespace, record.Name, reportErr))
		}
		holder := Holder{Record: record, InUse: anyInUse(devices)}
		for _, pod := range k.pods {
			holder.Pods = append(holder.Pods, pod.Name)
		}
		holders = append(holders, holder)
	}
	return holders, err
}

func (r *Reporter) report(
	ctx context.Context, record store.Record, k *known, facts Facts,
) ([]resourceapi.AllocatedDeviceStatus, error) {
	var claim *resourceapi.ResourceClaim
	if !k.fresh {
		var err error
		if claim, err = r.get(ctx, record, k); err != nil {
			return nil, err
		}
	}
	devices := describe(record, facts, func(d grant.Device) metav1.Condition {
		return r.inUse(ctx, record.Namespace, k, d, facts)
	})
	if reflect.DeepEqual(devices, k.written) {
		return devices, nil
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if claim == nil {
			claim, err = r.get(ctx, record, k)
		}
		if claim != nil {
			err = r.write(ctx, claim, devices, facts.Node)
			claim = nil
		}
		return err
	})
	if err == nil {
		k.written = devices
	}
	return devices, err
}

// get returns nil if the record's claim or allocation is no more.
func (r *Reporter) get(ctx context.Context, record store.Record, k *known) (*resourceapi.ResourceClaim, error) {
	claim, err := r.Client.ResourceV1().ResourceClaims(record.Namespace).Get(ctx, record.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	// A deallocation empties the status, and the next allocation can be the same.
	k.fresh, k.pods, k.lastUser, k.written = true, nil, nil, nil
	if apierrors.IsNotFound(err) || claim.UID != record.UID || claim.Status.Allocation == nil ||
		grant.Fingerprint(claim.Status.Allocation.Devices) != record.Allocation {
		return nil, nil
	}
	k.pods = slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor),
		func(c resourceapi.ResourceClaimConsumerReference) bool { return c.Resource != "pods" })
	k.owned = len(k.pods) == 1 && slices.ContainsFunc(claim.OwnerReferences, func(o metav1.OwnerReference) bool {
		return o.UID == k.pods[0].UID
	})
	return claim, nil
}
