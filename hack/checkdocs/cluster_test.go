package checkdocs

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// cluster is a real API server with the chart, other projects' CRDs, and what the examples take for granted.
type cluster struct {
	apiserver.Server

	client client.Client
}

// standing is a backend for deployments to bind to, and their namespace.
const standing = `
{apiVersion: v1, kind: Namespace, metadata: {name: inference, labels: {team: inference}}}
---
apiVersion: fabric-dra.io/v1alpha1
kind: KVCacheBackend
metadata: {name: pool}
spec: {image: a, transport: {protocol: RDMA}, members: [{name: a, capacity: 1Gi}], allowedNamespaces: {matchLabels: {team: inference}}}
`

func modelOnPool(access string) string {
	return "{apiVersion: fabric-dra.io/v1alpha1, kind: ModelDeployment, metadata: {name: x, namespace: inference}, spec: {model: {name: a}, " +
		"engine: {type: vLLM, image: a}, kvCache: {backendRef: {name: pool}}, roles: [{name: a, fabric: {access: " + access + "}}]}}"
}

func startCluster(t *testing.T) cluster {
	c := cluster{Server: apiserver.Start(t, "")}
	_, err := c.helm(t, "admission: {networkClasses: [rails.fabric-dra.io]}", "install", "--create-namespace", "--kubeconfig", c.Kubeconfig)
	require.NoError(t, err)
	_, err = envtest.InstallCRDs(c.Config, envtest.CRDInstallOptions{Paths: foreignCRDs(t), ErrorIfPathMissing: true, MaxTime: patience})
	require.NoError(t, err)
	c.client, err = client.New(c.Config, client.Options{FieldValidation: metav1.FieldValidationStrict})
	require.NoError(t, err)

	// New policies take a while to learn the backends' kind, and then to see this one.
	objects, err := documents(standing + "---\n" + modelOnPool("None") + "\n---\n" + modelOnPool("Required"))
	require.NoError(t, err)
	namespace, backend, wrong, right := objects[0], objects[1], objects[2], objects[3]
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.NoError(collect, client.IgnoreAlreadyExists(c.client.Create(t.Context(), namespace.DeepCopy())))
		assert.NoError(collect, client.IgnoreAlreadyExists(c.client.Create(t.Context(), backend.DeepCopy())))
		assert.ErrorContains(collect, c.submit(t, wrong), "does not ask for the fabric")
		assert.NoError(collect, c.submit(t, right))
	}, patience, tick)
	return c
}

// foreignCRDs downloads the modules that hack/tools/addons pins, and returns the files of their CRDs.
func foreignCRDs(t *testing.T) (paths []string) {
	cache, err := tools.Open(io.Discard)
	require.NoError(t, err)
	for module, files := range map[string][]string{
		"github.com/kubeflow/mpi-operator": {"manifests/base/kubeflow.org_mpijobs.yaml"},
		"sigs.k8s.io/lws":                  {"config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml"},
		"sigs.k8s.io/kueue": {
			"config/components/crd/bases/kueue.x-k8s.io_clusterqueues.yaml",
			"config/components/crd/bases/kueue.x-k8s.io_localqueues.yaml",
			"config/components/crd/bases/kueue.x-k8s.io_resourceflavors.yaml",
			"config/components/crd/bases/kueue.x-k8s.io_topologies.yaml",
		},
	} {
		dir, err := cache.Source(t.Context(), "addons", module)
		require.NoError(t, err)
		for _, file := range files {
			paths = append(paths, filepath.Join(dir, file))
		}
	}
	return paths
}

func (c cluster) helm(t *testing.T, values string, args ...string) (string, error) {
	out, err := c.Tools.Helm(t.Context(), values, append(args, "fabric-dra", c.Tools.Chart(), "--namespace=fabric")...)
	if err != nil {
		return "", fmt.Errorf("as chart values: %w", err)
	}
	return string(out), nil
}

// submit creates an object in a dry run; a Namespace for real, since later objects need it.
func (c cluster) submit(t *testing.T, object *unstructured.Unstructured) error {
	object = object.DeepCopy()
	if object.GetKind() == "Namespace" {
		return client.IgnoreAlreadyExists(c.client.Create(t.Context(), object))
	}
	// The client leaves it out for a kind that has none.
	object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
	// A name is found taken only after validation and admission have passed.
	return client.IgnoreAlreadyExists(c.client.Create(t.Context(), object, client.DryRunAll))
}
