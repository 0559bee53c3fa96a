package admission_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

func TestAnObjectStoredBeforeItsRulesStillTakesLabelsAndGoes(t *testing.T) {
	server := apiserver.Start(t, "")
	kinds := runtime.NewScheme()
	require.NoError(t, apiextensionsv1.AddToScheme(kinds))
	require.NoError(t, v1alpha1.AddToScheme(kinds))
	c, err := client.New(server.Config, client.Options{Scheme: kinds})
	require.NoError(t, err)
	eventually := func(check func(*assert.CollectT)) {
		require.EventuallyWithT(t, check, time.Minute, 100*time.Millisecond)
	}

	// A definition without rules, for the chart to take over.
	crd, err := admission.CRD(v1alpha1.KindModelDeployment)
	require.NoError(t, err)
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema = &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	require.NoError(t, c.Create(t.Context(), crd))

	// It breaks rules of the schema and of both policies.
	wrong := new(unstructured.Unstructured)
	require.NoError(t, yaml.Unmarshal([]byte(`{apiVersion: fabric-dra.io/v1alpha1, kind: ModelDeployment,
		metadata: {name: x, namespace: default, finalizers: [example.com/hold]}, spec: {model: {name: m}, engine: {type: vLLM, image: e},
		roles: [{name: router, fabric: {access: Required}, gpus: {count: 1, resourceName: rdma/ib},
			strategy: {rollingUpdate: {maxSurge: "1"}}, podTemplate: {spec: {nodeName: a}}}]}}`), wrong))
	eventually(func(collect *assert.CollectT) { assert.NoError(collect, c.Create(t.Context(), wrong.DeepCopy())) })

	require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(crd), crd))
	current, err := admission.CRD(v1alpha1.KindModelDeployment)
	require.NoError(t, err)
	crd.Spec.Versions = current.Spec.Versions
	require.NoError(t, c.Update(t.Context(), crd))
	_, err = server.Tools.Helm(t.Context(), "", "install", "release", server.Tools.Chart(), "--take-ownership", "--kubeconfig", server.Kubeconfig)
	require.NoError(t, err)

	md := new(v1alpha1.ModelDeployment)
	require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(wrong), md))
	patch := func(text string, options ...client.PatchOption) error {
		return c.Patch(t.Context(), md, client.RawPatch(types.MergePatchType, []byte(text)), options...)
	}
	eventually(func(collect *assert.CollectT) {
		another := wrong.DeepCopy()
		another.SetName("another")
		assert.ErrorContains(collect, c.Create(t.Context(), another, client.DryRunAll), "it is the router's")
		assert.ErrorContains(collect, patch(`{"spec": {"model": {"name": "n"}}}`, client.DryRunAll), "denied request: ")
		assert.NoError(collect, patch(`{"metadata": {"labels": {"a": "b"}}}`))
	})

	_, refusal := admission.RenderModel(md, nil, render.Options{})
	for _, mistake := range []string{"it is the router's", "maxSurge", "it is no GPU", "nodeName", "asks for the fabric"} {
		assert.ErrorContains(t, refusal, mistake)
	}
	md.Status.URL = "http://x"
	require.NoError(t, c.Status().Update(t.Context(), md))
	assert.EqualValues(t, 1, md.Generation)
	require.NoError(t, c.Delete(t.Context(), md))
	require.NoError(t, patch(`{"metadata": {"finalizers": null}}`))
	assert.ErrorContains(t, c.Get(t.Context(), client.ObjectKeyFromObject(md), md), "not found")
}
