package operator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/cacheuse"
	"github.com/fabric-dra/fabric-dra/internal/operator/condition"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

const (
	leaderTimeout = 10 * time.Second
	maxPageBytes  = 4 << 20
)

// leaders reads the counters of each backend's leader. It runs beside the reconcilers, which never wait for one.
type leaders struct {
	cache     client.Reader
	namespace string
	interval  time.Duration
	// changed gets each backend that has a new verdict.
	changed chan event.GenericEvent

	mu     sync.Mutex
	stores map[types.UID]*store
}

type store struct {
	cacheuse.Track

	isAsked bool
	// deployments is how many were bound while the writes were counted.
	deployments int32
}

// Start is the manager's call.
func (l *leaders) Start(ctx context.Context) error {
	if l.interval > 0 {
		wait.UntilWithContext(ctx, l.askAll, l.interval)
	}
	return nil
}

func (l *leaders) askAll(ctx context.Context) {
	var backends v1alpha1.KVCacheBackendList
	if err := l.cache.List(ctx, &backends); err != nil {
		log.FromContext(ctx).Error(err, "Cannot list the backends")
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	earlier := l.stores
	l.stores = map[types.UID]*store{}
	for _, backend := range backends.Items {
		s := earlier[backend.UID]
		if s == nil {
			s = &store{deployments: backend.Status.Deployments}
		}
		l.stores[backend.UID] = s
		if !s.isAsked {
			s.isAsked = true
			go l.ask(ctx, &backend, s)
		}
	}
}

func (l *leaders) ask(ctx context.Context, backend *v1alpha1.KVCacheBackend, s *store) {
	page, err := l.read(ctx, backend)
	l.mu.Lock()
	before := s.Verdict()
	if err == nil {
		s.See(cacheuse.Parse(page), time.Now())
	} else {
		log.FromContext(ctx).V(1).Info("A leader does not answer", "backend", backend.Name, "err", err)
		s.Miss()
	}
	s.isAsked = false
	after := s.Verdict()
	l.mu.Unlock()
	if after != before {
		select {
		case l.changed <- event.GenericEvent{Object: backend}:
		case <-ctx.Done():
		}
	}
}

func (l *leaders) read(ctx context.Context, backend *v1alpha1.KVCacheBackend) (string, error) {
	var pods corev1.PodList
	err := l.cache.List(ctx, &pods, client.InNamespace(l.namespace), client.MatchingFields{byLabel: labelKey(backend)},
		client.MatchingLabels{render.LabelComponent: render.Leader})
	i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool {
		return podstate.IsReady(&pod) && pod.Status.PodIP != ""
	})
	if i < 0 {
		return "", errors.Join(err, errors.New("no leader is ready"))
	}
	ctx, cancel := context.WithTimeout(ctx, leaderTimeout)
	defer cancel()
	address := net.JoinHostPort(pods.Items[i].Status.PodIP, fmt.Sprint(render.AdminPort(backend)))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return "", err
	}
	// With no client around it, it takes no proxy and follows no redirect.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	page, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxPageBytes))
	return string(page), err
}

// describe sets the store's use in a backend's status, and returns its CacheInUse. An operator that has just started
// keeps what is there.
func (l *leaders) describe(backend *v1alpha1.KVCacheBackend) metav1.Condition {
	if l.interval <= 0 {
		backend.Status.Used = nil
		return cacheuse.Is(metav1.ConditionUnknown, cacheuse.NotWatched,
			"the operator reads no leader's counters; set the chart's operator.cacheInterval")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.stores[backend.UID]
	// The writes of one that has left must not be credited to one that stays, so the count and the verdict change in
	// one status.
	if s != nil && s.deployments != backend.Status.Deployments {
		s.deployments = backend.Status.Deployments
		s.ForgetWrites()
	}
	if s != nil && s.Verdict().Condition.Reason != "" {
		backend.Status.Used = s.Verdict().Quantity()
		return s.Verdict().Condition
	}
	if stored := meta.FindStatusCondition(backend.Status.Conditions, v1alpha1.ConditionCacheInUse); stored != nil {
		return *stored
	}
	return cacheuse.Is(metav1.ConditionUnknown, condition.ReasonWaiting,
		"the leader's counters have not been read twice yet")
}

// cacheInUse is a deployment's.
func (r models) cacheInUse(ctx context.Context, md *v1alpha1.ModelDeployment) metav1.Condition {
	backend := new(v1alpha1.KVCacheBackend)
	switch {
	case md.Spec.KVCache == nil:
		return cacheuse.Is(metav1.ConditionUnknown, condition.ReasonNotRequested, "no store is declared")
	case md.Spec.KVCache.Remote != nil:
		return cacheuse.Is(metav1.ConditionUnknown, cacheuse.NotWatched,
			"the operator does not read the counters of a remote store")
	case md.Status.Binding == nil ||
		r.client.Get(ctx, client.ObjectKey{Name: md.Status.Binding.Backend}, backend) != nil:
		return cacheuse.Is(metav1.ConditionUnknown, condition.ReasonWaiting, "no backend is bound")
	}
	return cacheuse.OfDeployment(backend)
}
