package helm

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fabric-dra/fabric-dra/internal/testbed/tools"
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

func TestTheAlertsPassPromtool(t *testing.T) {
	cache, err := tools.Open(io.Discard)
	require.NoError(t, err)
	promtool, err := cache.Promtool(t.Context())
	require.NoError(t, err)
	require.NoError(t, tools.Run(tools.Command(t.Context(), promtool, "check", "rules", "fabric-dra/files/alerts.yaml")))
	require.NoError(t, tools.Run(tools.Command(t.Context(), promtool, "test", "rules", "testdata/alerts_test.yaml")))
}

func TestAlertsAndDashboardNameOnlyOurMetrics(t *testing.T) {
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
	source, used := read("../../driver/internal/metrics/*.go"), regexp.MustCompile(`fabric_dra_(\w+)`).FindAllStringSubmatch(read("fabric-dra/files/*"), -1)
	require.NotEmpty(t, used)
	for _, name := range used {
		assert.Contains(t, source, `"`+strings.TrimSuffix(name[1], "_bucket")+`"`)
	}
}

func TestTheDashboardsLabelIsADefault(t *testing.T) {
	for labels, want := range map[string]string{"{}": "1", "{grafana_dashboard: fabric}": "fabric"} {
		dashboard := render[corev1.ConfigMap](t, "monitoring: {dashboard: true, labels: "+labels+"}", "ConfigMap")["fabric-dra"]
		assert.Equal(t, want, dashboard.Labels["grafana_dashboard"])
	}
}
