package operator_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/cacheuse"
)

// leadWith makes a backend whose leader's admin port is a handler on loopback.
func (e env) leadWith(t *testing.T, name string, admin http.HandlerFunc) {
	server := httptest.NewServer(admin)
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	e.mustApply(t, "", backendDoc(name, "TCP", fmt.Sprintf("allowedNamespaces: {}, ports: {admin: %d}", server.Listener.Addr().(*net.TCPAddr).Port)))
	template := await[appsv1.Deployment](t, e, system, "kvcache-"+name).Spec.Template
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: system, Name: name, Labels: template.Labels}, Spec: template.Spec}
	require.NoError(t, e.Create(t.Context(), pod))
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "127.0.0.1", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	require.NoError(t, e.Status().Update(t.Context(), pod))
}

func TestCacheInUse(t *testing.T) {
	e := start(t)
	e.cacheInterval = 100 * time.Millisecond
	e.runOperator(t)
	e.awaitBackend(t, "tcp", v1alpha1.ConditionCacheInUse, cacheuse.NoAnswer)
	// More than there are reconcilers.
	for n := range 5 {
		e.leadWith(t, fmt.Sprint("slow", n), func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	}
	var counter atomic.Value
	var asked, counted atomic.Int64
	var isIdle atomic.Bool
	counter.Store("ping")
	e.leadWith(t, "counted", func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		if !isIdle.Load() {
			counted.Add(1)
		}
		fmt.Fprintf(w, "master_allocated_bytes 1048576\nmaster_%s_requests_total %d\n", counter.Load(), counted.Load())
	})
	ns := e.namespace(t)
	e.mustApply(t, ns, deploymentDoc("first", "kvCache: {backendRef: {name: counted}}", "{name: a}"))
	e.awaitModel(t, ns, "first", v1alpha1.ConditionCacheInUse, cacheuse.NoWrites)
	counter.Store("put_revoke")
	assert.Equal(t, metav1.ConditionFalse, e.awaitModel(t, ns, "first", v1alpha1.ConditionCacheInUse, cacheuse.WritesFail).Status)
	counter.Store("put_end")
	assert.Equal(t, metav1.ConditionTrue, e.awaitModel(t, ns, "first", v1alpha1.ConditionCacheInUse, cacheuse.WritesSucceed).Status)
	e.mustApply(t, ns, deploymentDoc("second", "kvCache: {backendRef: {name: counted}}", "{name: a}"))
	e.awaitModel(t, ns, "first", v1alpha1.ConditionCacheInUse, cacheuse.SharedStore)

	before := await[v1alpha1.KVCacheBackend](t, e, "", "counted")
	assert.Equal(t, "1Mi", before.Status.Used.String())
	awaitReadings := func() {
		since := asked.Load()
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Greater(t, asked.Load(), since+10) }, patience, tick)
	}
	awaitReadings()
	assert.Equal(t, before, await[v1alpha1.KVCacheBackend](t, e, "", "counted"), "counts that grow write nothing")

	// The writes may all have been those of the one that leaves.
	isIdle.Store(true)
	awaitReadings()
	require.NoError(t, e.Delete(t.Context(), await[v1alpha1.ModelDeployment](t, e, ns, "second")))
	alone := await(t, e, "", "counted", func(t *assert.CollectT, b *v1alpha1.KVCacheBackend) { assert.EqualValues(t, 1, b.Status.Deployments) })
	assert.Equal(t, cacheuse.NoWrites, meta.FindStatusCondition(alone.Status.Conditions, v1alpha1.ConditionCacheInUse).Reason)
	e.awaitModel(t, ns, "first", v1alpha1.ConditionCacheInUse, cacheuse.NoWrites)

	operator := await[appsv1.Deployment](t, e, system, "fabric-dra-operator").Spec.Template.Labels
	assert.True(t, e.reaches(t, peer{system, operator}, "tcp", 9003))
	assert.False(t, e.reaches(t, peer{ns, operator}, "tcp", 9003))
}
