package operator_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// There is only the CRD here. The tests of the control plane have its controller.
func (e env) aLeaderWorkerSetIsTakenUpLate(t *testing.T) {
	ns := e.namespace(t)
	e.mustApply(t, ns, deploymentDoc("chat", "", "{name: a}"))
	single := await[appsv1.Deployment](t, e, ns, "chat-a")
	e.awaitRefusal(t, ns, deploymentDoc("chat", "", "{name: a, "+asks+"}"), "neither a store nor spec.transfer")
	spanning := deploymentDoc("chat", "", "{name: a, size: 2, "+asks+"}")
	e.mustApply(t, ns, spanning)
	assert.Contains(t, e.awaitModel(t, ns, "chat", v1alpha1.ConditionAccepted, "NoLeaderWorkerSet").Message, "install LeaderWorkerSet")
	assert.Equal(t, single.ResourceVersion, await[appsv1.Deployment](t, e, ns, "chat-a").ResourceVersion)

	source, err := e.server.Tools.Source(t.Context(), "addons", "sigs.k8s.io/lws")
	require.NoError(t, err)
	crd := filepath.Join(source, "config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml")
	_, err = envtest.InstallCRDs(e.server.Config, envtest.CRDInstallOptions{Paths: []string{crd}, MaxTime: patience})
	require.NoError(t, err)
	await(t, e, ns, "chat", func(t *assert.CollectT, md *v1alpha1.ModelDeployment) {
		assert.Equal(t, []v1alpha1.RoleStatus{{Name: "a", LeaderWorkerSet: "chat-a", Replicas: 1}}, md.Status.Roles)
	})
	e.awaitGone(t, single)

	e.patch(t, await[lws.LeaderWorkerSet](t, e, ns, "chat-a"), types.MergePatchType,
		`{"spec": {"replicas": 3, "leaderWorkerTemplate": {"workerTemplate": {"spec": {"hostPID": true}}}}}`)
	await(t, e, ns, "chat-a", func(t *assert.CollectT, set *lws.LeaderWorkerSet) {
		assert.False(t, set.Spec.LeaderWorkerTemplate.WorkerTemplate.Spec.HostPID)
		assert.EqualValues(t, 3, *set.Spec.Replicas)
	})

	e.mustApply(t, ns, strings.Replace(spanning, "{name: chat}", "{name: queued, labels: {kueue.x-k8s.io/queue-name: q}}", 1))
	assert.Contains(t, e.awaitModel(t, ns, "queued", v1alpha1.ConditionAccepted, "NoSuchQueue").Message, "install Kueue")
}
