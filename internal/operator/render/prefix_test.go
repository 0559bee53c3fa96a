package render_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

var prefixInArgs = regexp.MustCompile(`"(?:cache_prefix|extra_backend_tag)":"(\w+)"`)

// prefixes returns those that the engines are given, by role.
func prefixes(t *testing.T, e edit) (all []string) {
	t.Helper()
	for _, object := range modelObjects(t, e) {
		if engines, ok := object.(*appsv1.Deployment); ok {
			if match := prefixInArgs.FindStringSubmatch(commandOf(engines.Spec.Template.Spec)); match != nil {
				all = append(all, match[1])
			}
		}
	}
	require.NotEmpty(t, all)
	return all
}

func TestWhoSharesBlocks(t *testing.T) {
	const always, withKey, never = "always", "with a key", "never"
	for name, c := range map[string]struct {
		edit   edit
		shares string
	}{
		"replicas":          {inRole("replicas: 9, strategy: {type: Recreate}"), always},
		"names":             {edit{"name: chat", "name: other", "{name: a,", "{name: b,"}, always},
		"port":              {edit{`image: "engine:1"`, `image: "engine:1", port: 9000`}, always},
		"transport":         {toTCP(), always},
		"EFA":               {edit{"RDMA", "EFA"}, always},
		"a zone":            {edit{"RDMA", "EFA, zone: east"}, always},
		"host network":      {inRole("hostNetwork: true"), always},
		"host buffer":       {inCache("hostBuffer: 8Gi"), always},
		"memory":            {inEngine("resources: {limits: {cpu: 4, memory: 9Gi}}"), always},
		"tolerations":       {inPod("tolerations: [{operator: Exists}]"), always},
		"batch size":        {inRole(`args: [--max-num-seqs, "9", --log_level=debug]`), always},
		"the hub's token":   {inRole("env: [{name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}]"), always},
		"namespace":         {edit{"namespace: team", "namespace: other"}, withKey},
		"served name":       {edit{"org/model", "alias"}, withKey},
		"claim":             {edit{"claimName: weights", "claimName: tuned"}, withKey},
		"folder":            {edit{"claimName: weights}", "claimName: weights}, subPath: v2"}, withKey},
		"weights, overlaid": {inPod("volumes: [{name: weights, persistentVolumeClaim: {claimName: tuned}}]"), withKey},
		"a downloader":      {inPod("initContainers: [{name: fetch, image: fetch}]"), withKey},
		"nodes":             {inPod("nodeSelector: {gpu: b200}"), withKey},
		"an annotation":     {inRole("podTemplate: {metadata: {annotations: {inject.example.com/weights: tuned}}}"), withKey},
		"revision":          {edit{"org/model,", "org/model, revision: v2,"}, never},
		"from the hub":      {edit{", volume: {persistentVolumeClaim: {claimName: weights}}", ""}, never},
		"data type":         {edit{"org/model,", "org/model, kvDtype: fp8,"}, never},
		"image":             {edit{"engine:1", "engine:2"}, never},
		"image, overlaid":   {inEngine("image: other"), never},
		"GPUs":              {edit{"count: 2", "count: 4"}, never},
		"kind of GPU":       {edit{"count: 2", "count: 2, deviceClassName: other"}, never},
		"prefill":           {toSplit(), never},
		"parallel size":     {inRole(`args: [--tp-size, "2"]`), never},
		"a short flag":      {inRole(`args: [--log-requests, -tp, "2"]`), never},
		"an unknown flag":   {inRole("args: [--novel]"), never},
		"a variable":        {inRole("env: [{name: VLLM_ATTENTION_BACKEND, value: x}]"), never},
		"one, overlaid":     {inEngine("env: [{name: VLLM_KV_CACHE_LAYOUT, value: HND}]"), never},
	} {
		for engine, base := range map[string]edit{"vLLM": nil, "SGLang": toSGLang()} {
			t.Run(engine+"/"+name, func(t *testing.T) {
				keyed := base.and(inCache("sharedKey: k"))
				assert.Equal(t, c.shares == always, prefixes(t, base)[0] == prefixes(t, base.and(c.edit))[0], "by default")
				assert.Equal(t, c.shares != never, prefixes(t, keyed)[0] == prefixes(t, keyed.and(c.edit))[0], "with a key")
			})
		}
	}
}

func TestKeysKeepApart(t *testing.T) {
	keyed := inCache("sharedKey: k")
	assert.NotEqual(t, prefixes(t, keyed), prefixes(t, inCache("sharedKey: other")))
	assert.NotEqual(t, prefixes(t, keyed), prefixes(t, nil))
	assert.NotEqual(t, prefixes(t, keyed), prefixes(t, keyed.and(toSGLang())))

	// Each namespace has its own, and they may set the layout.
	for _, hidden := range []edit{
		inRole("env: [{name: LAYOUT, valueFrom: {configMapKeyRef: {name: a, key: b}}}]"), inRole("args: [--config, /models/weights/a.yaml]"),
	} {
		here := keyed.and(hidden)
		assert.NotEqual(t, prefixes(t, here), prefixes(t, here.and(edit{"namespace: team", "namespace: other"})), hidden)
	}
	indirect := func(value string) edit {
		return inRole("env: [{name: MC_X, value: " + value + "}, {name: VLLM_KV_CACHE_LAYOUT, value: $(MC_X)}]")
	}
	assert.NotEqual(t, prefixes(t, indirect("HND")), prefixes(t, indirect("NHD")))
}

func TestALabelThatThePodReadsCounts(t *testing.T) {
	labelled := func(version, pod string) []string {
		return prefixes(t, inRole("podTemplate: {metadata: {labels: {app.kubernetes.io/version: "+version+"}}, spec: {"+pod+"}}"))
	}
	const reads = `initContainers: [{name: fetch, image: fetch,
      env: [{name: V, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app.kubernetes.io/version']"}}}]}]`
	assert.Equal(t, labelled("base", ""), labelled("tuned", ""))
	assert.NotEqual(t, labelled("base", reads), labelled("tuned", reads))
}

func TestDecodeFindsWhatPrefillStored(t *testing.T) {
	both := prefixes(t, toSplit())
	assert.Equal(t, []string{both[0], both[0]}, both)
}

func TestThePrefixIsALabel(t *testing.T) {
	pod := named[*appsv1.Deployment](t, modelObjects(t, inRole("args: [--note, CACHE-PREFIX]")), "chat-a").Spec.Template
	assert.Contains(t, commandOf(pod.Spec), `"cache_prefix":"`+pod.Labels[v1alpha1.LabelCachePrefix]+`"`)
	assert.Contains(t, commandOf(pod.Spec), "--note CACHE-PREFIX")
	assert.False(t, render.SharesByName(pod.Spec))
	pod.Spec.Containers[0].Args = []string{`{"cache_prefix":"m0123456789abcdef"}`}
	assert.True(t, render.SharesByName(pod.Spec))
}
