package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

func inputsOf(objects []render.Object) map[string]string {
	inputs := map[string]string{}
	for _, object := range objects {
		if render.Template(object) != nil {
			inputs[object.GetName()] = object.GetAnnotations()[render.AnnotationInputs]
		}
	}
	return inputs
}

// These values are on running workloads. A release that changes one restarts their Pods.
func TestTheInputsHashNeverChanges(t *testing.T) {
	tuned := inRole(`args: [--a], env: [{name: A, value: b}], podTemplate: {spec: {nodeSelector: {a: b}}}`)
	assert.Equal(t, map[string]string{"chat-a": "5a388cdf0f67ad0b", "chat-d": "59a5656a8a5417d6", "chat-router": "63cd433a669fe525"}, inputsOf(modelObjects(t, toSplit().and(tuned))))
	assert.Equal(t, map[string]string{"kvcache-pool": "d4be0b225612f707", "kvcache-pool-all-rdma": "f17970613908bd88"}, inputsOf(backendObjects(t, nil)))
}

func TestWhichWorkloadsAChangeConcerns(t *testing.T) {
	changed := func(before, after []render.Object) (names []string) {
		for name, hash := range inputsOf(after) {
			if inputsOf(before)[name] != hash {
				names = append(names, name)
			}
		}
		return names
	}
	for _, c := range []struct {
		edit edit
		want []string
	}{
		{inRole("replicas: 3, strategy: {type: Recreate}"), nil},
		{edit{"  roles:", "  router: {replicas: 2}\n  roles:"}, nil},
		{edit{"  roles:", "  router: {image: other}\n  roles:"}, []string{"chat-router"}},
		{inRole("args: [--a]"), []string{"chat-a"}},
		{edit{"engine:1", "engine:2"}, []string{"chat-a", "chat-d"}},
		{edit{"store:50051", "other:50051"}, []string{"chat-a", "chat-d"}},
	} {
		assert.ElementsMatch(t, c.want, changed(modelObjects(t, toSplit()), modelObjects(t, toSplit().and(c.edit))), c.edit)
	}
	for _, c := range []struct {
		edit edit
		want []string
	}{
		{edit{"{team: a}}", "{team: b}}\n  networkPolicy: {enabled: false}"}, nil},
		{edit{"  members:", "  ports: {admin: 9004}\n  members:"}, []string{"kvcache-pool"}},
		{edit{"1Gi", "2Gi"}, []string{"kvcache-pool-all-rdma"}},
		{edit{"store:1", "store:2"}, []string{"kvcache-pool", "kvcache-pool-all-rdma"}},
	} {
		assert.ElementsMatch(t, c.want, changed(backendObjects(t, nil), backendObjects(t, c.edit)), c.edit)
	}
}
