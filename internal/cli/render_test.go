package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

func examples(t *testing.T) (backend, deployment string) {
	t.Helper()
	read := func(name string) string {
		data, err := os.ReadFile("../../deployments/examples/" + name)
		require.NoError(t, err)
		return string(data)
	}
	return read("kvcache-backend.yaml"), read("model-deployment.yaml")
}

func run(format string, documents ...string) (out, notes string, err error) {
	var stdout, stderr strings.Builder
	options := RenderOptions{Files: []string{"-"}, Namespace: "default", Format: format, Operator: render.Options{BackendNamespace: "fabric", ProbeImage: "probe"}}
	err = Render(options, strings.NewReader(strings.Join(documents, "\n---\n")), &stdout, &stderr)
	return stdout.String(), stderr.String(), err
}

func TestTheExamplesRender(t *testing.T) {
	backend, deployment := examples(t)
	out, notes, err := run("json", deployment, backend)
	require.NoError(t, err)
	assert.Contains(t, notes, "Namespace inference is not in the files")

	var list metav1.PartialObjectMetadataList
	require.NoError(t, json.Unmarshal([]byte(out), &list))
	var workloads []string
	for _, item := range list.Items {
		if item.Kind == "Deployment" || item.Kind == "DaemonSet" {
			workloads = append(workloads, item.Namespace+"/"+item.Name)
		}
	}
	assert.Equal(t, []string{"inference/chat-prefill", "inference/chat-decode", "inference/chat-router", "fabric/kvcache-pool", "fabric/kvcache-pool-large-rdma"}, workloads)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	backend, _ := examples(t)
	want, _, err := run("yaml", backend)
	require.NoError(t, err)
	for _, documents := range [][]string{
		{"\ufeff" + strings.ReplaceAll(backend, "\n", "\r\n")},
		{"# nothing", backend, "", "{apiVersion: v1, kind: Secret}"},
		{"apiVersion: v1\nkind: List\nitems:\n-\n  " + strings.ReplaceAll(backend, "\n", "\n  ")},
	} {
		got, _, err := run("yaml", documents...)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestARefusalPrintsNothing(t *testing.T) {
	backend, deployment := examples(t)
	for want, documents := range map[string][]string{
		`ModelDeployment inference/chat: spec.kvCache.backendRef: KVCacheBackend "pool" is not in the files`: {deployment},
		`backend "pool" does not allow this namespace`:                                                       {backend, deployment, "{apiVersion: v1, kind: Namespace, metadata: {name: inference}}"},
		"document 2: KVCacheBackend pool: it is given twice":                                                 {backend, backend},
		`"KVCacheBakend" of "fabric-dra.io/v1alpha1" is not a`:                                               {strings.Replace(backend, "KVCacheBackend", "KVCacheBakend", 1)},
		"there is no KVCacheBackend or ModelDeployment":                                                      {""},
		`unknown field "spec.members[0].nodeselector"; letter case matters, so write "nodeSelector"`:         {strings.Replace(backend, "nodeSelector", "nodeselector", 1)},
		`spec.members[0].capacity: "1e-999999999" has too many digits`:                                       {strings.Replace(backend, "64Gi", `"1e-999999999"`, 1)},
		"it needs apiVersion and kind":                                                                       {backend, "spec: {}"},
	} {
		out, _, err := run("yaml", documents...)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, out)
	}
}

func TestOnlyARefusedFileIsAFault(t *testing.T) {
	backend, deployment := examples(t)
	status := func(_, _ string, err error) ExitStatus {
		require.Error(t, err)
		status, _ := StatusOf(err)
		return status
	}
	assert.Equal(t, Faulty, status(run("yaml", deployment)))
	assert.Equal(t, Faulty, status(run("yaml", backend+"unknown: 1")))
	assert.Equal(t, Failure, status(run("xml", backend)))
	assert.Equal(t, Failure, status("", "", Render(RenderOptions{Files: []string{t.TempDir() + "/none"}, Format: "yaml"}, nil, nil, nil)))
}
