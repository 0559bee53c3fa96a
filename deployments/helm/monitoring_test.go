package helm

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

const monitored = "monitoring: {podMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}"

func TestMonitoringIsOptional(t *testing.T) {
	for _, kind := range []string{"PodMonitor", "PrometheusRule", "ConfigMap"} {
		assert.Empty(t, render[unstructured.Unstructured](t, "", kind))
		object := render[unstructured.Unstructured](t, monitored, kind)["fabric-dra"]
		assert.Equal(t, "prometheus", object.GetLabels()["release"], kind)
	}
	assert.True(t, json.Valid([]byte(render[corev1.ConfigMap](t, monitored, "ConfigMap")["fabric-dra"].Data["fabric-dra.json"])))
}

func TestTheOperatorIsMonitoredOnlyIfItRuns(t *testing.T) {
	for _, kind := range []string{"PodMonitor", "PrometheusRule"} {
		assert.Contains(t, render[unstructured.Unstructured](t, monitored, kind), "fabric-dra-operator")
		without := render[unstructured.Unstructured](t, monitored+"\noperator: {enabled: false}", kind)
		assert.NotContains(t, without, "fabric-dra-operator")
		assert.Contains(t, without, "fabric-dra")
	}
}

func TestTheOperatorsPodMonitorFindsItsMetrics(t *testing.T) {
	pod := render[appsv1.Deployment](t, monitored, "Deployment")["fabric-dra-operator"].Spec.Template
	monitor := render[unstructured.Unstructured](t, monitored, "PodMonitor")["fabric-dra-operator"].Object
	selector, _, _ := unstructured.NestedStringMap(monitor, "spec", "selector", "matchLabels")
	assert.Equal(t, pod.Labels, selector)
	endpoints, _, _ := unstructured.NestedSlice(monitor, "spec", "podMetricsEndpoints")
	assert.Equal(t, []any{map[string]any{"port": "metrics"}}, endpoints)
	assert.Contains(t, pod.Spec.Containers[0].Ports, corev1.ContainerPort{Name: "metrics", ContainerPort: 8080})
	assert.Contains(t, pod.Spec.Containers[0].Args, "--metrics-address=:8080")
}

func TestMonitoringNamesTenantsOnlyIfAsked(t *testing.T) {
	for values, want := range map[string]bool{"": false, monitored: false, "monitoring: {tenantNames: true}": true} {
		for _, pod := range []corev1.PodSpec{
			render[appsv1.DaemonSet](t, values, "DaemonSet")["fabric-dra-driver"].Spec.Template.Spec,
			render[appsv1.Deployment](t, values, "Deployment")["fabric-dra-operator"].Spec.Template.Spec,
		} {
			c := pod.Containers[0]
			assert.Equal(t, want, slices.Contains(c.Args, "--metrics-tenant-names"), "%s with %q", c.Name, values)
		}
	}
}

func TestTheAlertsPassPromtool(t *testing.T) {
	cache, err := tools.Open(io.Discard)
	require.NoError(t, err)
	promtool, err := cache.Promtool(t.Context())
	require.NoError(t, err)
	for _, name := range []string{"alerts", "operator-alerts"} {
		for verb, file := range map[string]string{"check": "fabric-dra/files/%s.yaml", "test": "testdata/%s_test.yaml"} {
			assert.NoError(t, tools.Run(tools.Command(t.Context(), promtool, verb, "rules", fmt.Sprintf(file, name))))
		}
	}
}

func TestAlertsAndDashboardNameOnlyDefaultMetrics(t *testing.T) {
	read := func(pattern string) string {
		var all strings.Builder
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			all.Write(text)
		}
		return all.String()
	}
	reference := read("../../docs/reference/metrics.md")
	require.Contains(t, reference, "Only with --metrics-tenant-names")
	used := regexp.MustCompile(`fabric_dra_\w+`).FindAllString(read("fabric-dra/files/*"), -1)
	require.NotEmpty(t, used)
	for _, name := range used {
		row := regexp.MustCompile("(?m)^. `" + strings.TrimSuffix(name, "_bucket") + "`.*").FindString(reference)
		assert.NotEmpty(t, row, name)
		assert.NotContains(t, row, "--metrics-tenant-names")
	}
}

func TestTheDashboardsLabelIsADefault(t *testing.T) {
	for labels, want := range map[string]string{"{}": "1", "{grafana_dashboard: fabric}": "fabric"} {
		dashboard := render[corev1.ConfigMap](t, "monitoring: {dashboard: true, labels: "+labels+"}", "ConfigMap")["fabric-dra"]
		assert.Equal(t, want, dashboard.Labels["grafana_dashboard"])
	}
}
