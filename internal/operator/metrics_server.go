package operator

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// MetricsOptions say what the operator tells Prometheus.
type MetricsOptions struct {
	// Address is where /metrics is served; nowhere if empty.
	Address string
	// TenantNames adds the series that name ModelDeployments, for whoever can reach the address.
	TenantNames bool
}

const scrapeTimeout = 10 * time.Second

// serveMetrics replaces controller-runtime's server, which would run any number of scrapes at once, for any Pod.
func serveMetrics(ctx context.Context, mgr manager.Manager, options MetricsOptions) error {
	if options.Address == "" {
		return nil
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metricsHandler(ctx, mgr.GetCache(), mgr.Elected(), options.TenantNames))
	return mgr.Add(&manager.Server{
		Name: "metrics",
		Server: &http.Server{
			Addr: options.Address, Handler: mux, ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout,
		},
		ShutdownTimeout: new(2 * scrapeTimeout),
	})
}

// metricsHandler reports the objects only once elected is closed, so that replicas do not count them twice.
func metricsHandler(ctx context.Context, cache client.Reader, elected <-chan struct{}, tenantNames bool) http.Handler {
	objects := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		select {
		case <-elected:
		default:
			return nil, nil
		}
		limited, cancel := context.WithTimeout(ctx, scrapeTimeout)
		defer cancel()
		registry, err := statusMetrics(limited, cache, tenantNames)
		if err != nil {
			return nil, err
		}
		return registry.Gather()
	})
	all := prometheus.Gatherers{runtimemetrics.Registry, objects}
	return promhttp.HandlerFor(all, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}
