package operator_test

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/kubelet"
	"github.com/fabric-dra/fabric-dra/internal/operator"
)

// The libraries' series appear only once a real operator has talked to an API server.
func TestMetricsOfARunningOperatorNameNoTenant(t *testing.T) {
	e := start(t)
	address, err := kubelet.FreeAddress(t.Context())
	require.NoError(t, err)
	metrics := operator.MetricsOptions{Address: address}
	config := rest.CopyConfig(e.server.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + system + ":fabric-dra-operator"
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- operator.Run(ctx, config, operator.Options{Options: options(), LeaderElection: true, Metrics: metrics})
	}()
	defer func() {
		cancel()
		assert.NoError(t, <-ended)
	}()

	namespace := e.namespace(t)
	e.mustApply(t, namespace, deploymentDoc("chatbot", "", "{name: a}"))
	var page []byte
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+metrics.Address+"/metrics", nil)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		page, err = io.ReadAll(response.Body)
		require.NoError(t, err)
		for _, series := range []string{
			`fabric_dra_model_deployments_by_condition{reason="Applied",status="True",type="Accepted"} 1`,
			`fabric_dra_backend_condition{backend="tcp",reason="Applied",status="True",type="Accepted"} 1`,
			`controller_runtime_reconcile_errors_total{controller="modeldeployment"}`,
			`workqueue_depth{controller="kvcachebackend"`,
			`rest_client_requests_total{`,
		} {
			require.Contains(t, string(page), series)
		}
	}, patience, tick)
	assert.NotContains(t, string(page), namespace)
	assert.NotContains(t, string(page), "chatbot")
}
