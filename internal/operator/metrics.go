package operator

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const metricPrefix = "fabric_dra_"

// statusMetrics returns the status of all backends and deployments as it is now.
func statusMetrics(ctx context.Context, cache client.Reader, tenantNames bool) (*prometheus.Registry, error) {
	var backends v1alpha1.KVCacheBackendList
	var deployments v1alpha1.ModelDeploymentList
	err := errors.Join(
		cache.List(ctx, &backends, client.UnsafeDisableDeepCopy),
		cache.List(ctx, &deployments, client.UnsafeDisableDeepCopy))
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(backendMetrics(backends.Items)...)
	registry.MustRegister(deploymentCounts(deployments.Items)...)
	if tenantNames {
		registry.MustRegister(deploymentsByName(deployments.Items))
	}
	return registry, nil
}

// backendMetrics always have names: a backend is the administrator's, and in no namespace.
func backendMetrics(backends []v1alpha1.KVCacheBackend) []prometheus.Collector {
	condition := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: metricPrefix + "backend_condition", Help: "1 for each condition of a KVCacheBackend.",
	}, []string{"backend", "type", "status", "reason"})
	ready := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: metricPrefix + "backend_ready_members", Help: "Members that are ready.",
	}, []string{"backend"})
	wanted := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: metricPrefix + "backend_wanted_members", Help: "Members that should run.",
	}, []string{"backend"})
	capacity := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: metricPrefix + "backend_capacity_bytes", Help: "The memory that the ready members give to the store.",
	}, []string{"backend"})
	used := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: metricPrefix + "backend_used_bytes",
		Help: "What the leader has allocated of that, to within a hundredth.",
	}, []string{"backend"})
	for _, b := range backends {
		if b.Status.Used != nil {
			used.WithLabelValues(b.Name).Set(b.Status.Used.AsApproximateFloat64())
		}
		for _, c := range b.Status.Conditions {
			condition.WithLabelValues(b.Name, c.Type, string(c.Status), c.Reason).Set(1)
		}
		ready.WithLabelValues(b.Name).Set(float64(b.Status.ReadyMembers))
		wanted.WithLabelValues(b.Name).Set(float64(b.Status.WantedMembers))
		if b.Status.Capacity != nil {
			capacity.WithLabelValues(b.Name).Set(b.Status.Capacity.AsApproximateFloat64())
		}
	}
	return []prometheus.Collector{condition, ready, wanted, capacity, used}
}

func deploymentCounts(deployments []v1alpha1.ModelDeployment) []prometheus.Collector {
	all := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: metricPrefix + "model_deployments", Help: "ModelDeployments in the cluster.",
	})
	byCondition := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: metricPrefix + "model_deployments_by_condition", Help: "ModelDeployments that have this condition.",
	}, []string{"type", "status", "reason"})
	all.Set(float64(len(deployments)))
	for _, md := range deployments {
		for _, c := range md.Status.Conditions {
			byCondition.WithLabelValues(c.Type, string(c.Status), c.Reason).Inc()
		}
	}
	return []prometheus.Collector{all, byCondition}
}

// deploymentsByName avoids the label "namespace", which Prometheus sets to the operator's own.
func deploymentsByName(deployments []v1alpha1.ModelDeployment) prometheus.Collector {
	condition := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: metricPrefix + "model_deployment_condition",
		Help: "1 for each condition of a ModelDeployment. Only with --metrics-tenant-names.",
	}, []string{"deployment_namespace", "deployment", "type", "status", "reason"})
	for _, md := range deployments {
		for _, c := range md.Status.Conditions {
			condition.WithLabelValues(md.Namespace, md.Name, c.Type, string(c.Status), c.Reason).Set(1)
		}
	}
	return condition
}
