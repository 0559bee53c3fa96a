// Package cacheuse tells from a Mooncake leader's counters whether writes to its store succeed. It has no client and no
// clock.
package cacheuse

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// The reasons of CacheInUse.
const (
	WritesSucceed  = "WritesSucceed"
	WritesFail     = "WritesFail"
	SomeWritesFail = "SomeWritesFail"
	NoWrites       = "NoWrites"
	NoAnswer       = "NoAnswer"
	NotWatched     = "NotWatched"
	SharedStore    = "SharedStore"
)

const (
	// A verdict is of the writes in this time before the last one, and stands for memory after that.
	window, memory = time.Minute, 10 * time.Minute
	// One answer may be lost.
	silentAfter = 3
	// Some writes fail whenever a member leaves.
	failingShare = 0.1
)

// writes are counted by keys.
type writes struct {
	// A client ends a write once it has moved the bytes, and revokes it if it could not. One that is left is discarded
	// later.
	ended, revoked float64
	// refused found no room.
	refused float64
}

func (w writes) plus(other writes, sign float64) writes {
	return writes{w.ended + sign*other.ended, w.revoked + sign*other.revoked, w.refused + sign*other.refused}
}

// Reading is one look at a leader.
type Reading struct {
	writes
	allocated, capacity int64
}

// Parse reads the leader's /metrics, which leaves out what is 0.
func Parse(page string) Reading {
	values := map[string]float64{}
	for line := range strings.Lines(page) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			values[strings.TrimPrefix(fields[0], "master_")], _ = strconv.ParseFloat(fields[1], 64)
		}
	}
	return Reading{
		writes: writes{
			ended: values["put_end_requests_total"] - values["put_end_failures_total"] +
				values["batch_put_end_items_total"] - values["batch_put_end_failed_items_total"],
			revoked: values["put_revoke_requests_total"] + values["batch_put_revoke_items_total"] +
				values["put_start_discard_cnt"],
			refused: values["put_start_alloc_failures_total"],
		},
		allocated: int64(values["allocated_bytes"]), capacity: int64(values["total_capacity_bytes"]),
	}
}

type interval struct {
	writes
	end time.Time
}

// Track follows one store. The zero value has seen nothing.
type Track struct {
	last *Reading
	// intervals have writes, and end within window of the last.
	intervals []interval
	// compared means that there have been two readings.
	compared bool
	// forgotten means that the writes up to the next reading do not count.
	forgotten bool
	silences  int
}

// See takes a reading.
func (t *Track) See(r Reading, now time.Time) {
	if t.last != nil && !t.forgotten {
		since := r.plus(t.last.writes, -1)
		// The leader has restarted.
		if since.ended < 0 || since.revoked < 0 || since.refused < 0 {
			since, t.intervals = r.writes, nil
		}
		if since != (writes{}) {
			t.intervals = append(slices.DeleteFunc(t.intervals, func(i interval) bool {
				return now.Sub(i.end) > window
			}), interval{since, now})
		} else if n := len(t.intervals); n > 0 && now.Sub(t.intervals[n-1].end) > memory {
			t.intervals = nil
		}
		t.compared = true
	}
	t.last, t.silences, t.forgotten = &r, 0, false
}

// ForgetWrites starts the count anew, from the next reading.
func (t *Track) ForgetWrites() { t.intervals, t.forgotten = nil, true }

// Miss notes that the leader has not answered.
func (t *Track) Miss() {
	t.silences++
	if t.silences >= silentAfter {
		*t = Track{silences: silentAfter}
	}
}

// Verdict is what a status shows. It holds no count, so that it changes only when something else does.
type Verdict struct {
	// Condition has no reason while there is nothing to tell yet.
	Condition metav1.Condition
	// Used is -1 if it is not known.
	Used int64
}

// Quantity is nil if the use is not known.
func (v Verdict) Quantity() *resource.Quantity {
	if v.Used < 0 {
		return nil
	}
	return resource.NewQuantity(v.Used, resource.BinarySI)
}

const (
	transferCauses = "a client may use another transport or Mooncake release than the members, " +
		"have failed to register its GPU memory " +
		"(as without nvidia-peermem), or have no path to a member; see the engines' logs"
	roomCause = "the leader finds no room for them; see that the members are ready, and add capacity"
)

// Verdict judges the store as a whole: the counters do not say who has written.
func (t *Track) Verdict() Verdict {
	if t.silences >= silentAfter {
		return Verdict{Is(metav1.ConditionUnknown, NoAnswer,
			"the leader's admin port does not answer the operator; see that the leader is ready, "+
				"and that no policy keeps the operator from it"), -1}
	}
	if !t.compared {
		return Verdict{}
	}
	var sum writes
	for _, i := range t.intervals {
		sum = sum.plus(i.writes, 1)
	}
	cause := "the bytes do not reach a member: " + transferCauses
	if sum.refused > sum.revoked {
		cause = roomCause
	}
	v := Verdict{Used: roundUp(t.last.allocated, t.last.capacity/100)}
	switch failed := sum.revoked + sum.refused; {
	case len(t.intervals) == 0:
		v.Condition = Is(metav1.ConditionUnknown, NoWrites,
			"the leader has counted no write of late; a client of another Mooncake release may not get that far")
	case sum.ended == 0:
		v.Condition = Is(metav1.ConditionFalse, WritesFail, "every recent write to the store has failed; "+cause)
	case failed >= failingShare*(failed+sum.ended):
		v.Condition = Is(metav1.ConditionFalse, SomeWritesFail,
			"a tenth or more of the recent writes to the store have failed; "+cause)
	default:
		v.Condition = Is(metav1.ConditionTrue, WritesSucceed, "recent writes to the store have succeeded")
	}
	return v
}

// roundUp rounds to a power of two that is no larger than step.
func roundUp(value, step int64) int64 {
	unit := int64(1) << (bits.Len64(uint64(max(1, step))) - 1)
	return (max(0, value) + unit - 1) / unit * unit
}

// Is returns a CacheInUse.
func Is(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: v1alpha1.ConditionCacheInUse, Status: status, Reason: reason, Message: message}
}

// OfDeployment says of one of a backend's deployments what the backend's own condition can.
func OfDeployment(backend *v1alpha1.KVCacheBackend) metav1.Condition {
	c := meta.FindStatusCondition(backend.Status.Conditions, v1alpha1.ConditionCacheInUse)
	if c == nil {
		return Is(metav1.ConditionUnknown, "Waiting",
			fmt.Sprintf("backend %q has not been looked at yet", backend.Name))
	}
	message := fmt.Sprintf("backend %q: %s", backend.Name, c.Message)
	// Where no write succeeds, none of this deployment's does.
	if backend.Status.Deployments > 1 && (c.Reason == WritesSucceed || c.Reason == SomeWritesFail) {
		return Is(metav1.ConditionUnknown, SharedStore,
			"other deployments use the store too, and its counters do not say whose writes they are; "+message)
	}
	return Is(c.Status, c.Reason, message)
}
