// Package operator runs KVCacheBackends and ModelDeployments, and tells each Node of its fabric's health.
package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/listing"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// Options are the operator's settings.
type Options struct {
	render.Options

	// HealthAddress is where /healthz and /readyz are served; nowhere if empty.
	HealthAddress string
	Metrics       MetricsOptions
	// LeaderElection uses a Lease in the BackendNamespace.
	LeaderElection bool
	// InUseGrace is how long a Pod may be Ready and hold no verbs object before FabricInUse is False.
	InUseGrace time.Duration
	// CacheInterval is how often each leader's counters are read; never if 0.
	CacheInterval time.Duration
}

// operator is what the reconcilers share.
type operator struct {
	// client reads from the cache, and live from the API server.
	client   client.Client
	live     client.Reader
	events   events.EventRecorder
	options  render.Options
	searches *searches
	leaders  *leaders
	grace    time.Duration
}

// Run reconciles until ctx ends.
func Run(ctx context.Context, restConfig *rest.Config, options Options) error {
	if len(validation.IsDNS1123Label(options.BackendNamespace)) > 0 {
		return fmt.Errorf("%q is not a namespace; set --namespace or POD_NAMESPACE", options.BackendNamespace)
	}
	if options.ProbeImage == "" {
		return errors.New("set --probe-image to the image that has fabric-probe")
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds), lws.AddToScheme(kinds)); err != nil {
		return err
	}
	mgr, err := manager.New(restConfig, manager.Options{
		Scheme:                        kinds,
		Cache:                         cacheOptions(options.BackendNamespace),
		Metrics:                       metricsserver.Options{BindAddress: "0"}, // See serveMetrics.
		HealthProbeBindAddress:        options.HealthAddress,
		LeaderElection:                options.LeaderElection,
		LeaderElectionID:              render.Manager,
		LeaderElectionNamespace:       options.BackendNamespace,
		LeaderElectionReleaseOnCancel: true,
		// Nothing stops while there is no leader, so ride out an API server's restart.
		LeaseDuration: new(60 * time.Second), RenewDeadline: new(45 * time.Second), RetryPeriod: new(10 * time.Second),
		// Names must be unique only for metrics, and a process may call Run again.
		Controller: config.Controller{MaxConcurrentReconciles: 4, SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	api, err := kubernetes.NewForConfigAndClient(restConfig, mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	list := func(ctx context.Context) (cluster.State, error) { return listing.Devices(ctx, api, listing.Options{}) }
	o := &operator{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder(render.Manager),
		options: options.Options, searches: &searches{list: list}, grace: options.InUseGrace,
		leaders: &leaders{
			cache: mgr.GetClient(), namespace: options.BackendNamespace, interval: options.CacheInterval,
			changed: make(chan event.GenericEvent),
		},
	}
	err = errors.Join(index(ctx, mgr), mgr.Add(o.leaders), o.watchModels(ctx, mgr), o.watchBackends(mgr),
		o.watchNodes(ctx, mgr), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping))
	if err != nil {
		return err
	}
	if err := serveMetrics(ctx, mgr, options.Metrics); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// cacheOptions hold only the operator's own objects, and the few that decide about them.
func cacheOptions(backendNamespace string) cache.Options {
	all := cache.ByObject{Label: labels.Everything()}
	inBackendNamespace := cache.ByObject{Namespaces: map[string]cache.Config{backendNamespace: {}}}
	return cache.Options{
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{render.LabelManagedBy: render.Manager}),
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.KVCacheBackend{}: all, &v1alpha1.ModelDeployment{}: all, &resourceapi.DeviceClass{}: all,
			&corev1.Namespace{}: all,
			&appsv1.DaemonSet{}: inBackendNamespace, &networkingv1.NetworkPolicy{}: inBackendNamespace,
			&policyv1.PodDisruptionBudget{}: all,
			&corev1.Node{}:                  {Label: labels.Everything(), Transform: slimNode},
			&resourceapi.ResourceSlice{}: {
				Label:     labels.Everything(),
				Field:     fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorDriver, v1alpha1.DriverName),
				Transform: slimSlice,
			},
			&corev1.Pod{}:                {Transform: cache.TransformStripManagedFields()},
			&resourceapi.ResourceClaim{}: {Transform: cache.TransformStripManagedFields()},
		},
	}
}

// The kinds that each reconciler renders.
func backendKinds() []client.Object {
	return []client.Object{
		&appsv1.Deployment{}, &appsv1.DaemonSet{}, &corev1.Service{}, &networkingv1.NetworkPolicy{},
		&resourceapi.ResourceClaimTemplate{},
	}
}

func modelKinds() []client.Object {
	return []client.Object{
		&appsv1.Deployment{}, &corev1.Service{}, &corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{},
		&resourceapi.ResourceClaimTemplate{}, &policyv1.PodDisruptionBudget{},
	}
}
