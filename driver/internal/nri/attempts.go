package nri

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/fabric-dra/fabric-dra/driver/internal/tenancy"
	"github.com/fabric-dra/fabric-dra/internal/hook"
)

// attempts let work outlast a request. The runtime drops a plugin that is slow to answer, but the
// kubelet retries a container that a plugin has refused, and the retry collects the result.
type attempts struct {
	mu      sync.Mutex
	running map[attemptKey]*attempt
}

type attemptKey struct{ sandbox, container string }

type attempt struct {
	done     chan struct{}
	delivery tenancy.Delivery
	err      error
}

var errSlow = notYet("its grant is still being set up")

// notYet is a refusal that passes by itself.
func notYet(why string) error {
	return hook.GrantPending.Mark(errors.New(why + "; the container starts at the kubelet's next try"))
}

func (as *attempts) await(
	key attemptKey, patience time.Duration, work func() (tenancy.Delivery, error),
) (tenancy.Delivery, error) {
	as.mu.Lock()
	a := as.running[key]
	if a == nil {
		a = &attempt{done: make(chan struct{})}
		if as.running == nil {
			as.running = map[attemptKey]*attempt{}
		}
		as.running[key] = a
		go func() {
			defer close(a.done)
			a.delivery, a.err = work()
		}()
	}
	as.mu.Unlock()
	select {
	case <-a.done:
		as.forget(func(k attemptKey) bool { return k == key })
		return a.delivery, a.err
	case <-time.After(patience):
		return tenancy.Delivery{}, errSlow
	}
}

func (as *attempts) forget(which func(attemptKey) bool) {
	as.mu.Lock()
	defer as.mu.Unlock()
	maps.DeleteFunc(as.running, func(key attemptKey, _ *attempt) bool { return which(key) })
}
