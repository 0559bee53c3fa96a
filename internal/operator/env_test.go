package operator_test

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/internal/cli"
	"github.com/fabric-dra/fabric-dra/internal/operator"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

const (
	patience, tick = time.Minute, 50 * time.Millisecond
	system         = "fabric"
	uncounted      = "uncounted"
)

var aside = regexp.MustCompile("/(leases|events|" + uncounted + ")")

func options() render.Options { return render.Options{BackendNamespace: system, ProbeImage: "probe:1"} }

// env is a real API server with the chart installed, and the operator running with the chart's RBAC.
// There is no other controller, so tests play those of Pods and claims.
type env struct {
	client.Client

	server apiserver.Server
	// writes counts the operator's requests that are not reads, its Lease and Events aside.
	writes    *atomic.Int64
	lastWrite *atomic.Value
	// probe is the image that the next operator is given.
	probe         string
	cacheInterval time.Duration
}

func TestOperator(t *testing.T) {
	e := start(t)
	stop := e.runOperator(t)
	for name, test := range map[string]func(*testing.T){
		"every combination":  e.everyCombination,
		"refusals":           e.refusalsAreTheSameEverywhere,
		"late refusals":      e.whatAdmissionCannotSeeIsReported,
		"members":            e.membersGetTheFabricThroughAClaim,
		"alignment":          e.alignedClaims,
		"QoS class":          e.theProbeKeepsAPodGuaranteed,
		"names and text":     e.longNamesAndOddTextWork,
		"backend changes":    e.aBackendNeverRollsEngines,
		"refused backend":    e.deploymentsBindToWhatRuns,
		"member updates":     e.aBadUpdateDoesNotEatTheStore,
		"removed settings":   e.removedSettingsGo,
		"late backend":       e.aLateBackendIsChecked,
		"deletion":           e.deletionWaitsForTheBound,
		"drift":              e.driftIsRepaired,
		"autoscaling":        e.anAutoscalerKeepsItsReplicas,
		"claim templates":    e.anOldTemplateGoesWhenUnused,
		"fabric conditions":  e.fabricReadyNamesTheCause,
		"network policy":     e.theStoreIsClosedByDefault,
		"budgets":            e.aBudgetNeverBlocksForEver,
		"several Pods":       e.aLeaderWorkerSetIsTakenUpLate,
		"allowed namespaces": e.selectorsMatchAsInKubernetes,
	} {
		t.Run(name, test)
	}

	// Once it has settled, a new operator must write nothing for all of the above, while it is shown to be working.
	before := int64(-1)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		earlier := before
		before = e.writes.Load()
		assert.Equal(t, earlier, before, "the operator's writes, three seconds apart; the last was %s", e.lastWrite.Load())
	}, patience, 3*time.Second)
	require.Positive(t, before)
	stop()
	e.runOperator(t)
	e.mustApply(t, "default", deploymentDoc(uncounted, "", "{name: a}"))
	e.awaitModel(t, "default", uncounted, v1alpha1.ConditionAccepted, "Applied")
	if !assert.Never(t, func() bool { return e.writes.Load() > before }, 3*time.Second, tick) {
		t.Log("the last write was", e.lastWrite.Load())
	}
}

func start(t *testing.T) env {
	server := apiserver.Start(t, "")
	_, err := server.Tools.Helm(t.Context(), "", "install", "release", server.Tools.Chart(),
		"--namespace", system, "--create-namespace", "--kubeconfig", server.Kubeconfig)
	require.NoError(t, err)

	kinds := runtime.NewScheme()
	require.NoError(t, scheme.AddToScheme(kinds))
	require.NoError(t, v1alpha1.AddToScheme(kinds))
	require.NoError(t, lws.AddToScheme(kinds))
	c, err := client.New(server.Config, client.Options{Scheme: kinds})
	require.NoError(t, err)
	e := env{Client: c, server: server, writes: new(atomic.Int64), lastWrite: new(atomic.Value), probe: options().ProbeImage}
	for _, backend := range []string{"TCP", "RDMA", "EFA"} {
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			assert.NoError(collect, e.apply(t, "", backendDoc(strings.ToLower(backend), backend, "allowedNamespaces: {}")))
		}, patience, tick)
	}
	e.awaitRefusal(t, "default", deploymentDoc("x", "kvCache: {backendRef: {name: efa}}", "{name: a}"), "does not ask for the fabric")
	return e
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (e env) runOperator(t *testing.T) (stop func()) {
	config := rest.CopyConfig(e.server.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + system + ":fabric-dra-operator"
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			// A dry run stores nothing; it is how a refused spec is tried again.
			if r.Method != http.MethodGet && !aside.MatchString(r.URL.Path) && !r.URL.Query().Has("dryRun") {
				e.lastWrite.Store(r.Method + " " + r.URL.Path)
				e.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	settings := operator.Options{Options: options(), LeaderElection: true, CacheInterval: e.cacheInterval}
	settings.ProbeImage = e.probe
	go func() { ended <- operator.Run(ctx, config, settings) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-ended)
	})
	t.Cleanup(stop)
	return stop
}

func backendDoc(name, protocol, more string, members ...string) string {
	if len(members) == 0 {
		members = []string{"{name: all, capacity: 1Gi}"}
	}
	return "{apiVersion: fabric-dra.io/v1alpha1, kind: KVCacheBackend, metadata: {name: " + name + "}, spec: {image: store, transport: {protocol: " +
		protocol + "}, members: [" + strings.Join(members, ", ") + "], " + more + "}}"
}

func deploymentDoc(name, more string, roles ...string) string {
	return "{apiVersion: fabric-dra.io/v1alpha1, kind: ModelDeployment, metadata: {name: " + name + "}, spec: {model: {name: org/model}, " +
		"engine: {type: vLLM, image: engine}, roles: [" + strings.Join(roles, ", ") + "], " + more + "}}"
}

const asks = "fabric: {access: Required}"

func (e env) namespace(t *testing.T) string {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: map[string]string{"team": "a"}}}
	require.NoError(t, e.Create(t.Context(), namespace))
	return namespace.Name
}

func parse(t *testing.T, namespace, document string) *unstructured.Unstructured {
	object := new(unstructured.Unstructured)
	require.NoError(t, yaml.Unmarshal([]byte(document), object), document)
	if object.GetKind() != v1alpha1.KindKVCacheBackend {
		object.SetNamespace(namespace)
	}
	return object
}

func (e env) apply(t *testing.T, namespace, document string) error {
	return e.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(parse(t, namespace, document)), client.FieldOwner("test"), client.ForceOwnership)
}

// try asks admission, and stores nothing.
func (e env) try(t *testing.T, namespace, document string) error {
	return e.Create(t.Context(), parse(t, namespace, document), client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
}

// mustApply allows for admission's caches.
func (e env) mustApply(t *testing.T, namespace, document string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) { assert.NoError(collect, e.apply(t, namespace, document)) }, patience, tick)
}

func (e env) awaitRefusal(t *testing.T, namespace, document, message string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.ErrorContains(collect, e.try(t, namespace, document), message)
	}, patience, tick)
}

// renderOffline is `kubectl fabric render`, with the three standing backends in its files.
func renderOffline(document string) error {
	for _, protocol := range []string{"TCP", "RDMA", "EFA"} {
		document += "\n---\n" + backendDoc(strings.ToLower(protocol), protocol, "allowedNamespaces: {}")
	}
	return cli.Render(cli.RenderOptions{Files: []string{"-"}, Namespace: "default", Format: "yaml", Operator: options()}, strings.NewReader(document), io.Discard, io.Discard)
}

// await returns an object once it exists and passes check.
func await[T any, P interface {
	*T
	client.Object
}](t *testing.T, e env, namespace, name string, checks ...func(*assert.CollectT, P)) P {
	t.Helper()
	var object P
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		object = new(T)
		require.NoError(collect, e.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, object))
		for _, check := range checks {
			check(collect, object)
		}
	}, patience, tick)
	return object
}

func (e env) awaitGone(t *testing.T, object client.Object) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.ErrorContains(collect, e.Get(t.Context(), client.ObjectKeyFromObject(object), object), "not found")
	}, patience, tick)
}

func requireReason(t *assert.CollectT, object client.Object, conditions []metav1.Condition, kind, reason string) metav1.Condition {
	c := meta.FindStatusCondition(conditions, kind)
	require.NotNil(t, c)
	require.Equal(t, reason, c.Reason, "%+v", conditions)
	require.Equal(t, object.GetGeneration(), c.ObservedGeneration)
	return *c
}

func (e env) awaitModel(t *testing.T, namespace, name, kind, reason string) (c metav1.Condition) {
	t.Helper()
	await(t, e, namespace, name, func(t *assert.CollectT, md *v1alpha1.ModelDeployment) {
		c = requireReason(t, md, md.Status.Conditions, kind, reason)
	})
	return c
}

func (e env) awaitBackend(t *testing.T, name, kind, reason string) (c metav1.Condition) {
	t.Helper()
	await(t, e, "", name, func(t *assert.CollectT, b *v1alpha1.KVCacheBackend) {
		c = requireReason(t, b, b.Status.Conditions, kind, reason)
	})
	return c
}

func (e env) patch(t *testing.T, object client.Object, kind types.PatchType, patch string) {
	t.Helper()
	require.NoError(t, e.Patch(t.Context(), object, client.RawPatch(kind, []byte(patch)), client.FieldOwner("someone")))
}

func (e env) engines(t *testing.T, namespace, name string) corev1.PodTemplateSpec {
	t.Helper()
	return await[appsv1.Deployment](t, e, namespace, name).Spec.Template
}

// claimOf returns what the Pod claims, having checked that the claim is its only way to the fabric.
func (e env) claimOf(t *testing.T, namespace string, pod corev1.PodSpec) resourceapi.DeviceClaim {
	t.Helper()
	for _, volume := range pod.Volumes {
		assert.Nil(t, volume.HostPath)
	}
	for _, c := range append(pod.InitContainers, pod.Containers[0]) {
		assert.Nil(t, c.SecurityContext.Privileged)
		assert.Empty(t, c.SecurityContext.Capabilities.Add)
		assert.Len(t, c.Resources.Claims, len(pod.ResourceClaims), c.Name)
	}
	if len(pod.ResourceClaims) == 0 {
		assert.Empty(t, pod.InitContainers)
		return resourceapi.DeviceClaim{}
	}
	require.Len(t, pod.InitContainers, 1)
	assert.Equal(t, []string{"fabric-probe", "check"}, pod.InitContainers[0].Command)
	return await[resourceapi.ResourceClaimTemplate](t, e, namespace, *pod.ResourceClaims[0].ResourceClaimTemplateName).Spec.Spec.Devices
}

func variables(pod corev1.PodSpec) map[string]string {
	values := map[string]string{}
	for _, variable := range pod.Containers[0].Env {
		values[variable.Name] = variable.Value
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef != nil {
			values[variable.Name] = variable.ValueFrom.FieldRef.FieldPath
		}
	}
	return values
}
