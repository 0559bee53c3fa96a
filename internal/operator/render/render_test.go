package render_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

var rewrite = flag.Bool("rewrite", false, "rewrite testdata/examples.yaml")

func settings() render.Options {
	return render.Options{BackendNamespace: "fabric", ProbeImage: "probe:1"}
}

const chat = `
metadata: {name: chat, namespace: team}
spec:
  model: {name: org/model, volume: {persistentVolumeClaim: {claimName: weights}}}
  engine: {type: vLLM, image: "engine:1"}
  kvCache: {remote: {address: "store:50051", protocol: RDMA}}
  roles:
  - {name: a, gpus: {count: 2}, fabric: {access: Required}}
`

const pool = `
metadata: {name: pool}
spec:
  image: "store:1"
  transport: {protocol: RDMA}
  members: [{name: all, capacity: 1Gi}]
  allowedNamespaces: {matchLabels: {team: a}}
`

// edit is pairs of a text in a document, and what replaces it.
type edit []string

func (e edit) and(more edit) edit { return append(append(edit{}, e...), more...) }

func inRole(fields string) edit { return edit{"fabric: {access", fields + ", fabric: {access"} }
func inPod(fields string) edit  { return inRole("podTemplate: {spec: {" + fields + "}}") }
func inEngine(fields string) edit {
	return inPod("containers: [{name: engine, " + fields + "}]")
}
func inCache(fields string) edit { return edit{"kvCache: {", "kvCache: {" + fields + ", "} }

func toSGLang() edit { return edit{"vLLM", "SGLang"} }
func toTCP() edit    { return edit{"RDMA", "TCP", "Required", "None"} }
func toSplit() edit {
	return edit{"{name: a,", "{name: a, type: Prefill,", "Required}}\n", "Required}}\n  - {name: d, type: Decode, gpus: {count: 2}, fabric: {access: Required}}\n"}
}

func parsed[T any](t *testing.T, document string, e edit) *T {
	t.Helper()
	for i := 0; i < len(e); i += 2 {
		require.Contains(t, document, e[i])
		document = strings.Replace(document, e[i], e[i+1], 1)
	}
	object := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(document), object), document)
	return object
}

func modelObjects(t *testing.T, e edit) []render.Object {
	t.Helper()
	objects, err := render.Model(parsed[v1alpha1.ModelDeployment](t, chat, e), nil, settings())
	require.NoError(t, err)
	return objects
}

func backendObjects(t *testing.T, e edit) []render.Object {
	t.Helper()
	objects, err := render.Backend(parsed[v1alpha1.KVCacheBackend](t, pool, e), settings())
	require.NoError(t, err)
	return objects
}

func named[T render.Object](t *testing.T, objects []render.Object, name string) (found T) {
	t.Helper()
	for _, object := range objects {
		if typed, ok := object.(T); ok && object.GetName() == name {
			return typed
		}
	}
	require.Failf(t, "not rendered", "%T %s", found, name)
	return found
}

func envOf(pod corev1.PodSpec) map[string]string {
	values := map[string]string{}
	for _, variable := range pod.Containers[0].Env {
		values[variable.Name] = variable.Value
	}
	return values
}

func commandOf(pod corev1.PodSpec) string { return strings.Join(pod.Containers[0].Args, " ") }

// The golden file shows a review what a change does to a Pod. `go test -run TestExamples -rewrite` writes it.
func TestExamples(t *testing.T) {
	read := func(name string) string {
		data, err := os.ReadFile("../../../deployments/examples/" + name)
		require.NoError(t, err)
		return string(data)
	}
	backend := parsed[v1alpha1.KVCacheBackend](t, read("kvcache-backend.yaml"), nil)
	store, err := render.Backend(backend, settings())
	require.NoError(t, err)
	binding := &v1alpha1.Binding{Backend: backend.Name, RemoteStore: render.Store(backend, settings())}
	engines, err := render.Model(parsed[v1alpha1.ModelDeployment](t, read("model-deployment.yaml"), nil), binding, settings())
	require.NoError(t, err)

	var all []byte
	for _, object := range append(store, engines...) {
		manifest, err := render.Manifest(object)
		require.NoError(t, err)
		document, err := yaml.Marshal(manifest)
		require.NoError(t, err)
		all = append(append(all, "---\n"...), document...)
	}
	const golden = "testdata/examples.yaml"
	if *rewrite {
		require.NoError(t, os.WriteFile(golden, all, 0o600))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(want), string(all))
}
