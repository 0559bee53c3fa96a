package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// What searches may cost, whatever tenants ask for. Past that, a verdict has only the scheduler's word.
const (
	viewLifetime  = 20 * time.Second
	timePerView   = 4 * time.Second
	timePerSearch = 2 * time.Second
	// maxViewed is for each kind of object.
	maxViewed = 3000
)

// searches finds out why Pods have no devices. A cluster's nodes, slices and claims are too many to keep whole,
// so they are listed while some Pod waits, and then forgotten.
type searches struct {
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

func (s *searches) get(ctx context.Context, live client.Reader, p diagnose.Pod) diagnose.Search {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view == nil {
		s.view = &view{found: map[siblings]diagnose.Search{}}
		s.view.scheduler, s.view.err = listCluster(ctx, live)
		time.AfterFunc(viewLifetime, s.forget)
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

func listCluster(ctx context.Context, live client.Reader) (*diagnose.Scheduler, error) {
	var (
		nodes     corev1.NodeList
		published resourceapi.ResourceSliceList
		classes   resourceapi.DeviceClassList
		claims    resourceapi.ResourceClaimList
	)
	for _, list := range []client.ObjectList{&published, &claims, &nodes, &classes} {
		if err := live.List(ctx, list, client.Limit(maxViewed)); err != nil {
			return nil, fmt.Errorf("list the cluster's devices: %w", err)
		}
		if list.GetContinue() != "" {
			return nil, errors.New("the cluster is too large")
		}
	}
	return diagnose.NewScheduler(ctx, cluster.State{
		Nodes: nodes.Items, Slices: published.Items, Classes: classes.Items, Claims: claims.Items,
	})
}
