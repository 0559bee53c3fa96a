package render_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	resourceapi "k8s.io/api/resource/v1"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

func noStore() edit { return edit{`kvCache: {remote: {address: "store:50051", protocol: RDMA}}`, ""} }

func podsOf(t *testing.T, e edit) lws.LeaderWorkerTemplate {
	t.Helper()
	return named[*lws.LeaderWorkerSet](t, modelObjects(t, inRole("size: 2").and(e)), "chat-a").Spec.LeaderWorkerTemplate
}

func TestTheCommandsOfAReplica(t *testing.T) {
	pods := podsOf(t, noStore().and(inRole("args: [-asc, '2']")))
	const ranks = "--nnodes 2 --node-rank $(LWS_WORKER_INDEX) "
	const vLLM = ranks + "--master-addr $(LWS_LEADER_ADDRESS) --master-port 29501 --distributed-executor-backend mp --tensor-parallel-size 4"
	assert.True(t, strings.HasSuffix(commandOf(pods.LeaderTemplate.Spec), vLLM+" -asc 2"), commandOf(pods.LeaderTemplate.Spec))
	assert.True(t, strings.HasSuffix(commandOf(pods.WorkerTemplate.Spec), vLLM+" --headless"), commandOf(pods.WorkerTemplate.Spec))
	assert.NotNil(t, pods.LeaderTemplate.Spec.Containers[0].ReadinessProbe)
	assert.Nil(t, pods.WorkerTemplate.Spec.Containers[0].ReadinessProbe)
	assert.Equal(t, []string{"both", "worker"}, []string{pods.LeaderTemplate.Labels[render.LabelRoleType], pods.WorkerTemplate.Labels[render.LabelRoleType]})
	assert.Equal(t, render.ProbeContainer, pods.WorkerTemplate.Spec.InitContainers[0].Name)
	assert.Len(t, pods.WorkerTemplate.Spec.ResourceClaims, 1)

	pods = podsOf(t, noStore().and(toSGLang()).and(inRole("args: [--tp, '4']")))
	assert.True(t, strings.HasSuffix(commandOf(pods.WorkerTemplate.Spec), ranks+"--dist-init-addr $(LWS_LEADER_ADDRESS):20000 --tp 4"))
}

func TestAReplicasCollectivesCannotTakeSockets(t *testing.T) {
	for name, c := range map[string]struct {
		edit                    edit
		class, network, exports string
	}{
		"nothing declared": {noStore(), "node-rdma", "IB", `["nccl","nvshmem"]`},
		"a store":          {nil, "node-rdma", "IB", `["mooncake","nccl","nvshmem"]`},
		"a store on TCP":   {edit{"RDMA", "TCP"}, "node-rdma", "IB", `["nccl","nvshmem"]`},
		"EFA and no store": {noStore().and(edit{"roles:", "transfer: {protocol: EFA}\n  roles:"}), "node-efa", "AWS Libfabric", `["libfabric"]`},
	} {
		objects := modelObjects(t, inRole("size: 2").and(c.edit))
		claim := objects[0].(*resourceapi.ResourceClaimTemplate).Spec.Spec.Devices
		assert.Equal(t, c.class+".fabric-dra.io", claim.Requests[0].Exactly.DeviceClassName, name)
		assert.Contains(t, string(claim.Config[0].Opaque.Parameters.Raw), c.exports, name)
		assert.Equal(t, c.network, envOf(render.Templates(objects[1])[1].Spec)["NCCL_NET"], name)
	}
	assert.NotContains(t, envOf(podsOf(t, toTCP()).WorkerTemplate.Spec), "NCCL_NET")
}

func TestWhatAReplicaRefuses(t *testing.T) {
	for _, c := range []struct {
		edit edit
		want string
	}{
		{inRole("args: [-tp, '2', --pipeline_parallel_size=2]"), ""},
		{inRole("args: [-tp=2, -dp, '2']"), ""},
		{inRole("args: [--config, /sizes.yaml]"), ""},
		{inRole("args: [--tensor-parallel-size, '2']"), "spec.roles[0].args: the parallel sizes multiply to 2, and 2 Pods of 2 GPUs have 4"},
		{inRole("args: [-tp, '4', -pp, '2']"), "multiply to 8"},
		{inRole("args: [-tp, all]"), "tensor-parallel-size needs a number"},
		{inRole("args: [-tp, '3']").and(edit{"gpus: {count: 2}, ", ""}), "2 Pods cannot share evenly"},
		{inRole("args: [--node-rank, '0']"), "node-rank"},
		{inRole("args: [-n, '3']"), "nnodes"},
		{inRole("args: [--distributed-executor-backend, ray]"), "distributed-executor-backend would undo"},
		{inRole("args: [--headless]"), "headless would undo"},
		{toSGLang().and(inRole("args: [--tp-size, '4', --dp, '4', --enable-dp-attention]")), ""},
		{toSGLang().and(inRole("args: [--tp-size, '4', --dp, '4']")), "only with --enable-dp-attention"},
		{toSGLang().and(inRole("args: [--dist-init-addr, 'a:1']")), "dist-init-addr would undo"},
		{inRole("env: [{name: NCCL_NET, value: gIB}, {name: NCCL_IB_DISABLE, value: '0'}]"), ""},
		{inRole("env: [{name: NCCL_NET, value: Socket}]"), "NCCL_NET could keep NCCL off the fabric"},
		{inEngine("env: [{name: NCCL_IB_DISABLE, value: '1'}]"), "NCCL_IB_DISABLE could keep"},
		{inRole("env: [{name: NCCL_IB_HCA, value: mlx5_0}]"), "the claim sets it"},
	} {
		_, err := render.Model(parsed[v1alpha1.ModelDeployment](t, chat, inRole("size: 2").and(c.edit)), nil, settings())
		if c.want == "" {
			assert.NoError(t, err, c.edit)
		} else {
			assert.ErrorContains(t, err, c.want, c.edit)
		}
	}
}

func TestASizeOfOneChangesNothing(t *testing.T) {
	assert.Equal(t, modelObjects(t, nil), modelObjects(t, inRole("size: 1, topology: {requiredLevel: a}")))
}

func TestALongNameFitsAStatefulSet(t *testing.T) {
	for _, object := range modelObjects(t, inRole("size: 2").and(edit{"name: chat", "name: " + strings.Repeat("a", 50)})) {
		if set, ok := object.(*lws.LeaderWorkerSet); ok {
			assert.LessOrEqual(t, len(set.Name+"-100000"), 52)
			return
		}
	}
	t.Fatal("there is no LeaderWorkerSet")
}

func TestOnEFAAWorkerFollowsItsLeaderAlone(t *testing.T) {
	pods := podsOf(t, noStore().and(edit{"roles:", "transfer: {protocol: EFA}\n  roles:"}).and(inRole("topology: {requiredLevel: block}")))
	var keys []string
	for _, term := range pods.WorkerTemplate.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		keys = append(keys, term.TopologyKey)
		assert.Equal(t, "0", term.LabelSelector.MatchLabels[lws.WorkerIndexLabelKey])
	}
	assert.Equal(t, []string{"topology.kubernetes.io/zone", "block"}, keys)
	assert.Len(t, pods.LeaderTemplate.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, 1)
}

func TestAlignedPeersHaveARailInCommon(t *testing.T) {
	const plain, aligned = "{count: 2}, fabric: {access: Required}", "{count: 1, deviceClassName: gpu}, fabric: {access: Required, alignWith: PCIeRoot}"
	pair := toSplit().and(edit{plain, aligned, plain, aligned})
	for name, c := range map[string]struct {
		edit edit
		want string
	}{
		"vLLM's decode reads":     {pair, "node-rdma pcie-rdma"},
		"SGLang's prefill writes": {pair.and(toSGLang()), "pcie-rdma node-rdma"},
		"rails with routes":       {pair.and(edit{"roles:", "transfer: {crossRail: true}\n  roles:"}), "pcie-rdma pcie-rdma"},
		"EFA has no rails":        {pair.and(edit{"RDMA", "EFA"}), "pcie-efa pcie-efa"},
		"the members have all":    {edit{plain, aligned}, "pcie-rdma"},
		"the Pods of one replica": {edit{plain, aligned}.and(inRole("size: 2")), "node-rdma"},
	} {
		var classes []string
		for _, object := range modelObjects(t, c.edit) {
			if template, ok := object.(*resourceapi.ResourceClaimTemplate); ok {
				classes = append(classes, strings.TrimSuffix(template.Spec.Spec.Devices.Requests[1].Exactly.DeviceClassName, ".fabric-dra.io"))
			}
		}
		assert.Equal(t, c.want, strings.Join(classes, " "), name)
	}
}

func TestWhatMakesARevision(t *testing.T) {
	pairOf := func(e edit) render.Pair {
		objects := modelObjects(t, toSplit().and(e))
		pair := render.PairOf(&named[*appsv1.Deployment](t, objects, "chat-router").Spec.Template.Spec)
		for side, name := range []string{"chat-a", "chat-d"} {
			require.Equal(t, pair[side], named[*appsv1.Deployment](t, objects, name).Spec.Template.Labels[render.LabelRoleType])
		}
		return pair
	}
	first := pairOf(nil)
	for name, c := range map[string]struct {
		edit    edit
		changed [2]bool
	}{
		"the image":           {edit{"engine:1", "engine:2"}, [2]bool{true, true}},
		"weights at one path": {edit{"org/model,", "org/model, revision: b,"}, [2]bool{true, true}},
		"another volume":      {edit{"claimName: weights", "claimName: tuned"}.and(inCache("sharedKey: k")), [2]bool{true, true}},
		"one side's flags":    {inRole("args: [--dtype, half]"), [2]bool{true, false}},
		"scale and logging":   {inRole("replicas: 3, args: [--log-level, debug]"), [2]bool{}},
	} {
		pair := pairOf(c.edit)
		got := [2]bool{pair[0] != first[0], pair[1] != first[1]}
		assert.Equal(t, c.changed, got, name)
	}
}
