package controlplane

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/hack/tools"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// TestWithAddons has the real controllers and webhooks of LeaderWorkerSet and Kueue.
func TestWithAddons(t *testing.T) {
	if os.Getenv("FABRIC_ADDONS") == "" {
		t.Skip("they take minutes to build; `make addons` runs this")
	}
	c := start(t, tools.Kubernetes.OptionalGates)
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	ns.MustApply(suite.Model("early", "SGLang", "", suite.Role("Both", "Required", n.Name, "size: 2")))
	assert.Contains(t, ns.AwaitModel("early", v1alpha1.ConditionAccepted, "NoLeaderWorkerSet").Message, "install LeaderWorkerSet")
	c.StartLeaderWorkerSet(t)
	ns.AwaitModel("early", v1alpha1.ConditionReady, "Ready")

	c.StartKueue(t, c.yamlOf(t, "kueue.md", "kind: Configuration"))
	c.sideBySide(t, map[string]func(*cluster, *testing.T){
		"with no queue":        (*cluster).aReplicaStaysInOneBlock,
		"in a queue":           func(c *cluster, t *testing.T) { c.aReplicaStartsWhole(t, false) },
		"with its topology":    func(c *cluster, t *testing.T) { c.aReplicaStartsWhole(t, true) },
		"other Pods":           (*cluster).kueueCountsClaims,
		"a new revision":       func(c *cluster, t *testing.T) { c.aPairServesThroughout(t, 2) },
		"one in a queue":       (*cluster).aQueuedPairRolls,
		"a worker's adapter":   (*cluster).aReplicaLeavesWithItsWorker,
		"its Pods are refused": (*cluster).refusedWorkersAreToldOf,
		"the task page":        (*cluster).theExamplesOfTwoNodesRun,
	})
}

// yamlOf returns the block of a page of the manual that has a text.
func (c *cluster) yamlOf(t *testing.T, page, text string) string {
	content, err := os.ReadFile(filepath.Join(c.Checkout, "docs", page))
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(content), -1)
	i := slices.IndexFunc(blocks, func(block []string) bool { return strings.Contains(block[1], text) })
	require.GreaterOrEqual(t, i, 0, "%s has no block with %q", page, text)
	return blocks[i][1]
}

const block = "example.com/block"

// blocks starts a node with one GPU in each of some blocks; "" is in none. It returns their blocks, by name.
func (c *cluster) blocks(t *testing.T, ns *suite.Namespace, values ...string) map[string]string {
	nodes := map[string]string{}
	for _, value := range values {
		labels := map[string]string{"example.com/owner": ns.Name}
		if value != "" {
			labels[block] = value
		}
		n := c.startNode(t, labels, sysfstree.RoCE(0), sysfstree.RoCE(1))
		c.setGPUs(t, n, 1)
		nodes[n.Name] = value
	}
	for name := range nodes {
		c.AwaitOffer(t, name, 2, 2)
	}
	return nodes
}

func twoPods(ns *suite.Namespace, more string) string {
	return suite.Model("chat", "vLLM", "", `{name: big, size: 2, topology: {requiredLevel: `+block+`}, fabric: {access: Required},
    gpus: {count: 1, resourceName: example.com/gpu}, podTemplate: {spec: {securityContext: {runAsNonRoot: true},
    tolerations: [{operator: Exists}], nodeSelector: {example.com/owner: `+ns.Name+`}}}, `+more+`}`)
}

// awaitReplica returns the blocks and UIDs of a replica's two Pods, once both are ready and neither is one of not.
func (c *cluster) awaitReplica(t *testing.T, ns *suite.Namespace, nodes map[string]string, index int, not ...string) (blocks, uids []string) {
	suite.Await(t, fmt.Sprint("replica ", index), func(context.Context) error {
		pods := c.Pods(t, ns.Name, fmt.Sprint("leaderworkerset.sigs.k8s.io/group-index=", index))
		blocks = nil
		uids = uidsOf(pods)
		for _, pod := range pods {
			if podstate.IsReady(&pod) && !slices.Contains(not, string(pod.UID)) {
				blocks = append(blocks, nodes[pod.Spec.NodeName])
			}
		}
		if len(blocks) != 2 {
			return fmt.Errorf("%d of its %d Pods are new and ready", len(blocks), len(pods))
		}
		return nil
	})
	return blocks, uids
}

func (c *cluster) aReplicaStaysInOneBlock(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	nodes := c.blocks(t, ns, "a", "b", "")
	ns.MustApply(twoPods(ns, ""))
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionReady, "Unschedulable").Message, "chat-big-0-1", "each block has one GPU")
	assert.Contains(t, ns.AwaitVerdict("pod/chat-big-0", diagnose.Unschedulable), "chat-big-0-1 of the same replica")
	maps.Copy(nodes, c.blocks(t, ns, "a", "b"))
	blocks, _ := c.awaitReplica(t, ns, nodes, 0)
	assert.Contains(t, [][]string{{"a", "a"}, {"b", "b"}}, blocks)
	ns.AwaitEndpoints("chat", ns.Get("chat-big-0").Spec.NodeName)
}

// queue makes or changes the namespace's queue "q".
func queue(ns *suite.Namespace, groups int, hasTopology bool) {
	flavor := ""
	if hasTopology {
		flavor = "topologyName: NAMESPACE"
	}
	ns.MustApply(fmt.Sprintf(`
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: NAMESPACE}, spec: {levels: [{nodeLabel: %s}, {nodeLabel: kubernetes.io/hostname}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: NAMESPACE}, spec: {nodeLabels: {example.com/owner: NAMESPACE}, %s}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: NAMESPACE}, spec: {namespaceSelector: {}, resourceGroups: [{
  coveredResources: [cpu, memory, example.com/gpu, example.com/fabric-group], flavors: [{name: NAMESPACE, resources: [{name: cpu, nominalQuota: 99},
  {name: memory, nominalQuota: 1Ti}, {name: example.com/gpu, nominalQuota: 99}, {name: example.com/fabric-group, nominalQuota: %d}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: q}, spec: {clusterQueue: NAMESPACE}}`, block, flavor, groups))
}

func queued(manifest string) string {
	return strings.Replace(manifest, "metadata: {name: chat}", "metadata: {name: chat, labels: {kueue.x-k8s.io/queue-name: q}}", 1)
}

func (c *cluster) aReplicaStartsWhole(t *testing.T, hasTopology bool) {
	ns := c.tenant(t, suite.Restricted)
	values := []string{"a", "a", "b", "b"}
	if hasTopology {
		// Only Kueue knows that these have no room for two.
		values = []string{"a", "a", "b", "c", "d"}
	}
	nodes := c.blocks(t, ns, values...)
	ns.MustApply(queued(twoPods(ns, "")))
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionAccepted, "NoSuchQueue").Message, `"q"`)
	queue(ns, 1, hasTopology)
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "WaitingForQuota")
	ns.AwaitVerdict("mdep/chat", diagnose.WaitingForQuota)
	suite.Await(t, "Kueue to find the quota too small", func(context.Context) error {
		if said := c.MustKubectl(t, "describe", "workloads", "--namespace", ns.Name); !strings.Contains(said, "insufficient quota for example.com/fabric-group") {
			return fmt.Errorf("it says %s", said)
		}
		return nil
	})
	c.awaitUnscheduled(t, ns, 2)

	queue(ns, 2, hasTopology)
	blocks, first := c.awaitReplica(t, ns, nodes, 0)
	assert.Equal(t, blocks[0], blocks[1])
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")

	c.MustKubectl(t, "patch", "pod", "chat-big-0-1", "--namespace", ns.Name, "--subresource=status", "--type=json",
		"--patch", `[{"op": "replace", "path": "/status/containerStatuses/0/restartCount", "value": 1}]`)
	blocks, _ = c.awaitReplica(t, ns, nodes, 0, first...)
	assert.Equal(t, blocks[0], blocks[1])
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	assert.Equal(t, "1", c.MustKubectl(t, "get", "lws", "chat-big", "--namespace", ns.Name, "--output=jsonpath={.metadata.generation}"),
		"the operator has not undone what the webhooks wrote")

	ns.MustApply(queued(strings.Replace(twoPods(ns, ""), "size: 2", "size: 4", 1)))
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionAccepted, "ApplyFailed").Message, "delete this object")
}

func (c *cluster) aQueuedPairRolls(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.startNode(t, map[string]string{"example.com/owner": ns.Name})
	ns.DeleteLater("mdep/chat")
	queue(ns, 1, false)
	roll := func(revision, prefill string) {
		ns.MustApply(queued(pairOf(n, revision, prefill+", size: 2", "replicas: 2, size: 2")))
		awaitRevision(ns)
	}
	roll("a", "replicas: 2")
	history := c.followPairs(t, ns)
	roll("b", "replicas: 2")
	assert.Equal(t, []string{"a", "a, b", "b"}, history("b"))

	// A lone replica is replaced in place.
	roll("b", "replicas: 1")
	history = c.followPairs(t, ns)
	roll("c", "replicas: 1")
	states := history("c")
	assert.NotContains(t, fmt.Sprint(states), "with")
}

// Each of these takes one group.
func (c *cluster) kueueCountsClaims(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	var name string
	for name = range c.blocks(t, ns, "a") {
		queue(ns, 3, false)
	}
	ns.MustApply(queued(suite.Model("chat", "vLLM", "transfer: {protocol: RDMA}", suite.Role("Both", "Required", name))))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	part := suite.ClaimOf(deviceclass.NUMARDMA, v1alpha1.GrantConfig{ExportEnv: []v1alpha1.Library{v1alpha1.LibraryNCCL}})
	ns.Template("part", part)
	start := func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"kueue.x-k8s.io/queue-name": "q"}
		ns.Start(pod)
	}
	start(suite.Idle("part", name, "part"))
	ns.Running("part")
	start(suite.ForADevicePlugin("plugin", name, "sleep 1"))
	ns.Running("plugin")
	start(suite.Idle("fourth", name, "part"))
	ns.AwaitVerdict("pod/fourth", diagnose.WaitingForQuota)
	ns.DeletePods("plugin")
	ns.Running("fourth")
}

func (c *cluster) aReplicaLeavesWithItsWorker(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	nodes := map[string]node{}
	for range 4 {
		n := c.startNode(t, map[string]string{"example.com/owner": ns.Name, block: "a"}, sysfstree.RoCE(0), sysfstree.RoCE(1))
		c.setGPUs(t, n, 1)
		nodes[n.Name] = n
	}
	ns.MustApply(twoPods(ns, "replicas: 2"))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	on := func(pod string) string { return ns.Get(pod).Spec.NodeName }
	ns.AwaitEndpoints("chat", on("chat-big-0"), on("chat-big-1"))
	nodes[on("chat-big-0-1")].setLink(false)
	ns.AwaitEndpoints("chat", on("chat-big-1"))
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "PortDown").Message, "chat-big-0-1")
	nodes[on("chat-big-0-1")].setLink(true)
	ns.AwaitEndpoints("chat", on("chat-big-0"), on("chat-big-1"))
}

func (c *cluster) refusedWorkersAreToldOf(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.startNode(t, nil)
	c.MustKubectl(t, "create", "quota", "one", "--hard=pods=1", "--namespace", ns.Name)
	ns.MustApply(suite.Model("chat", "vLLM", "", suite.Role("Both", "None", n.Name, "size: 2")))
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionReady, "PodsRefused").Message, "quota")
}

func (c *cluster) theExamplesOfTwoNodesRun(t *testing.T) {
	c.MustKubectl(t, "create", "namespace", "inference")
	c.MustKubectl(t, "label", "namespace", "inference", v1alpha1.LabelAllowFabric+"=true")
	for range 4 {
		n := c.startNode(t, map[string]string{"topology.kubernetes.io/zone": "a"}, sysfstree.RoCE(0), sysfstree.RoCE(1))
		c.MustKubectl(t, "patch", "node", n.Name, "--subresource=status", "--patch",
			`{"status": {"capacity": {"nvidia.com/gpu": "8"}, "allocatable": {"nvidia.com/gpu": "8"}}}`)
		c.MustKubectl(t, "taint", "node", n.Name, "nvidia.com/gpu:NoSchedule", "fabric-dra.io/test-")
	}
	c.Follow(t, "two-nodes.md", "40m", "10m")
	c.Follow(t, "two-nodes.md", "40m", "10m", "vllm", "sglang")
}
