package operator

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// scrapeExample returns the page for two backends, one of them without a status yet, and three deployments.
func scrapeExample(t *testing.T, leads, tenantNames bool) string {
	t.Helper()
	deployment := func(namespace string, status metav1.ConditionStatus, reason string) *v1alpha1.ModelDeployment {
		md := &v1alpha1.ModelDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "chatbot"}}
		md.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: status, Reason: reason, Message: "Pod chatbot-0"}}
		return md
	}
	pool := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "pool"}, Status: v1alpha1.KVCacheBackendStatus{
		ReadyMembers: 2, WantedMembers: 3, Capacity: new(resource.MustParse("2Ki")),
		Conditions: []metav1.Condition{{Type: "AnyType", Status: "False", Reason: "StillBound", Message: "team-a/chatbot"}},
	}}
	kinds := runtime.NewScheme()
	require.NoError(t, v1alpha1.AddToScheme(kinds))
	cache := fake.NewClientBuilder().WithScheme(kinds).WithObjects(
		pool, &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "new"}},
		deployment("team-a", "True", "Ready"), deployment("team-b", "True", "Ready"), deployment("team-c", "False", "Waiting"),
	).Build()

	elected := make(chan struct{})
	handler := metricsHandler(t.Context(), cache, elected, tenantNames)
	if leads {
		close(elected)
	}
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, response.Code, response.Body.String())
	return response.Body.String()
}

func TestMetricsShowTheStatus(t *testing.T) {
	page := scrapeExample(t, true, false)
	for _, line := range []string{
		`fabric_dra_backend_condition{backend="pool",reason="StillBound",status="False",type="AnyType"} 1`,
		`fabric_dra_backend_ready_members{backend="pool"} 2`,
		`fabric_dra_backend_wanted_members{backend="pool"} 3`,
		`fabric_dra_backend_capacity_bytes{backend="pool"} 2048`,
		`fabric_dra_backend_ready_members{backend="new"} 0`,
		`fabric_dra_model_deployments 3`,
		`fabric_dra_model_deployments_by_condition{reason="Ready",status="True",type="Ready"} 2`,
		`fabric_dra_model_deployments_by_condition{reason="Waiting",status="False",type="Ready"} 1`,
	} {
		assert.Contains(t, page, "\n"+line+"\n")
	}
}

func TestMetricsNameTenantsOnlyIfAsked(t *testing.T) {
	assert.NotRegexp(t, "team-|chatbot", scrapeExample(t, true, false))
	assert.Contains(t, scrapeExample(t, true, true), `fabric_dra_model_deployment_condition{deployment="chatbot",`+
		`deployment_namespace="team-c",reason="Waiting",status="False",type="Ready"} 1`)
}

func TestMetricsOfAStandbyCountNoObject(t *testing.T) {
	page := scrapeExample(t, false, true)
	assert.NotContains(t, page, "fabric_dra_")
	assert.Contains(t, page, "go_goroutines")
}
