package publish

import (
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/dynamic-resource-allocation/resourceslice"
)

// queue is the controller's. That calls AddAfter for each change to a slice, so we learn of one that the garbage
// collector has deleted, without a watch of our own or the right to watch Nodes.
type queue struct {
	workqueue.TypedRateLimitingInterface[string]

	pace         *pace
	sliceChanged func()
	started      time.Time
}

func newQueue(sliceChanged func()) *queue {
	p := &pace{
		TypedRateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[string](5*time.Millisecond,
			30*time.Second),
	}
	return &queue{workqueue.NewTypedRateLimitingQueue(p), p, sliceChanged, time.Now()}
}

// In an upgrade two drivers write the same slices, and the controller undoes the other's change after half a minute.
// The new driver does so sooner, or the old one's last write would outlive it. The old one's delay paces them both.
const takeoverPeriod, takeoverDelay = 2 * time.Minute, time.Second

func (q *queue) AddAfter(pool string, delay time.Duration) {
	q.sliceChanged()
	if delay == resourceslice.DefaultSyncDelay && time.Since(q.started) < takeoverPeriod {
		delay = takeoverDelay
	}
	q.TypedRateLimitingInterface.AddAfter(pool, delay)
}

// pace backs off from a server that refuses or is busy. Trying one that is away costs it nothing, and until it is
// told of a link that has failed, the scheduler gives that link out.
type pace struct {
	workqueue.TypedRateLimiter[string]

	isAway atomic.Bool
}

const awayInterval = 300 * time.Millisecond

func (p *pace) observe(err error) {
	answer, hasAnswered := errors.AsType[*apierrors.StatusError](err)
	p.isAway.Store(!hasAnswered || answer.Status().Code == http.StatusBadGateway ||
		answer.Status().Code == http.StatusServiceUnavailable)
}

func (p *pace) When(pool string) time.Duration {
	if p.isAway.Load() {
		return wait.Jitter(awayInterval, 0.5)
	}
	return p.TypedRateLimiter.When(pool)
}
