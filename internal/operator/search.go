package operator

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// What searches may cost, whatever tenants ask for. Past that, a verdict has only the scheduler's word.
const (
	// A view lasts listingShare times as long as it took to list, within these bounds.
	viewLifetime, longestLifetime = 20 * time.Second, time.Minute
	listingShare                  = 10
	timePerListing                = time.Minute
	timePerView                   = 4 * time.Second
	timePerSearch                 = 2 * time.Second
)

// searches finds out why Pods have no devices. A cluster's nodes, slices and claims are too many to keep whole,
// so they are listed while some Pod waits, and then forgotten.
type searches struct {
	list func(context.Context) (cluster.State, error)

	mu   sync.Mutex
	view *view
}

// view is one listing, and what has been found in it.
type view struct {
	scheduler *diagnose.Scheduler
	err       error
	spent     time.Duration
	found     map[siblings]diagnose.Search
}

// siblings are Pods that one template has made for the same nodes.
type siblings struct{ controller, revision, node string }

func (s *searches) get(ctx context.Context, p diagnose.Pod) diagnose.Search {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view == nil {
		s.view = &view{found: map[siblings]diagnose.Search{}}
		started := time.Now()
		s.view.scheduler, s.view.err = s.listCluster(ctx)
		time.AfterFunc(min(max(viewLifetime, listingShare*time.Since(started)), longestLifetime), s.forget)
	}
	key := siblings{string(p.UID), p.Labels["controller-revision-hash"], podstate.Node(p.Pod)}
	if owner := metav1.GetControllerOf(p.Pod); owner != nil {
		key.controller = string(owner.UID)
	}
	if _, known := s.view.found[key]; !known {
		s.view.found[key] = s.view.search(ctx, p)
	}
	return s.view.found[key]
}

func (s *searches) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view = nil
}

func (v *view) search(ctx context.Context, p diagnose.Pod) diagnose.Search {
	if v.err != nil || v.spent >= timePerView {
		return diagnose.Search{Err: cmp.Or(v.err, context.DeadlineExceeded)}
	}
	ctx, cancel := context.WithTimeout(ctx, timePerSearch)
	defer cancel()
	started := time.Now()
	found := v.scheduler.Search(ctx, p)
	v.spent += time.Since(started)
	return found
}

func (s *searches) listCluster(ctx context.Context) (*diagnose.Scheduler, error) {
	ctx, cancel := context.WithTimeout(ctx, timePerListing)
	defer cancel()
	state, err := s.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the cluster's devices: %w", err)
	}
	return diagnose.NewScheduler(state), nil
}
