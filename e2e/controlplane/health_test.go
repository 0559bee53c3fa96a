package controlplane

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

// retrain brings mlx5_1 back at a rate. The driver reads it when the port's state changes.
func (c *cluster) retrain(t *testing.T, n node, gbps int) {
	n.setLink(false)
	c.AwaitFabricHealthy(t, n.Name, "False PortDown")
	n.tree.Write("class/infiniband/mlx5_1/ports/1/rate", fmt.Sprint(gbps, " Gb/sec"))
	n.setLink(true)
}

func (n node) setLink(up bool) {
	n.tree.Write("class/infiniband/mlx5_1/ports/1/state", map[bool]string{true: "4: ACTIVE", false: sysfstree.Down}[up])
}

func (c *cluster) aClaimAvoidsASlowRail(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	slow := c.twoRails(t)
	sound := c.twoRails(t)
	ns.Start(suite.Idle("holder", slow.Name, "node-rdma"))
	ns.Running("holder")
	c.AwaitFabricHealthy(t, slow.Name, "True Healthy")

	c.retrain(t, slow, 100)
	const cause = "by Rate (100 Gb/s, and its like rails have 200)"
	assert.Regexp(t, `^mlx5_1 is degraded since 20\S+ by Rate`, c.AwaitFabricHealthy(t, slow.Name, "False Degraded"))
	c.AwaitOffer(t, slow.Name, 1, 0)
	for _, name := range []string{"a", "b", "c"} {
		ns.Start(suite.Among(suite.Idle(name, "", "node-rdma"), slow.Name, sound.Name))
		assert.Equal(t, sound.Name, ns.Running(name).Spec.NodeName)
	}
	ns.Start(suite.Idle("pinned", slow.Name, "node-rdma"))
	assert.Contains(t, ns.AwaitVerdict("pod/pinned", diagnose.Degraded), "mlx5_1 is degraded since")
	assert.Contains(t, ns.AwaitVerdict("pod/holder", diagnose.Degraded), "adapter mlx5_1")
	ns.AwaitEvent("holder", "is degraded")
	table, _ := ns.Plugin("devices", slow.Name)
	assert.Regexp(t, `mlx5_1 .* inactive,degraded .* degraded since`, table)
	assert.Contains(t, table, cause)

	c.retrain(t, slow, 200)
	assert.Equal(t, bothRails, slow.granted(ns, "pinned"))
	c.AwaitFabricHealthy(t, slow.Name, "True Healthy")
	assert.Nil(t, ns.Get("holder").DeletionTimestamp)
}

func (c *cluster) anAdapterIsDrained(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	ns.Template("other", suite.ClaimFor("mlx5_0"))
	guarded := suite.Idle("guarded", n.Name, "node-rdma")
	guarded.Labels = map[string]string{"app": "guarded"}
	ns.Start(suite.Idle("group", n.Name, "node-rdma"), suite.Idle("other", n.Name, "other"), guarded)
	ns.MustApply("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}")
	for _, name := range []string{"group", "other", "guarded"} {
		ns.AwaitVerdict("pod/"+name, diagnose.Unproven)
	}
	run := func(status int, args ...string) string {
		out, err := ns.PluginCommand(args...).CombinedOutput()
		require.Equal(t, status, suite.ExitStatus(err), "%s", out)
		return string(out)
	}
	assert.Contains(t, run(2, "cordon", n.Name, "mlx5_9"), "it has mlx5_0 (pci-0000-10-00-0), mlx5_1 (pci-0000-11-00-0)")
	c.MustKubectl(t, "create", "clusterrole", ns.Name, "--verb=get,list", "--resource=nodes,resourceslices")
	c.MustKubectl(t, "create", "clusterrolebinding", ns.Name, "--clusterrole", ns.Name, "--user=reader")
	suite.Await(t, "a reader to be refused", func(context.Context) error {
		if said := run(2, "cordon", n.Name, "mlx5_1", "--as=reader"); !strings.Contains(said, `cannot patch resource "nodes"`) {
			return fmt.Errorf("it says %s", said)
		}
		return nil
	})

	said := run(1, "drain", n.Name, "mlx5_1", "--dry-run")
	assert.Contains(t, said, "/group would be evicted")
	assert.Contains(t, said, "/guarded cannot be evicted now: The disruption budget guard")
	assert.NotContains(t, said, "/other")
	assert.Nil(t, ns.Get("group").DeletionTimestamp)
	assert.NotContains(t, c.MustKubectl(t, "get", "node", n.Name, "--output=yaml"), v1alpha1.CordonPrefix)

	run(0, "cordon", n.Name, "mlx5_1", "--reason", "a new \x1b[31mcable")
	ns.Start(suite.Idle("late", n.Name, "node-rdma"))
	assert.Regexp(t, `mlx5_1 is cordoned since 20\S+ \(a new .*cable\)`, ns.AwaitVerdict("pod/late", diagnose.Cordoned))
	assert.Contains(t, run(0, "devices", n.Name), `(a new \x1b[31mcable)`)

	// On a slow machine the time can run out before the first eviction.
	suite.Await(t, "the drain to give up on the guarded Pod", func(context.Context) error {
		out, err := ns.PluginCommand("drain", n.Name, "pci-0000-11-00-0", "--timeout=2s").CombinedOutput()
		if suite.ExitStatus(err) != 1 || !regexp.MustCompile(`(?s)is not drained:.*/guarded cannot be evicted now`).Match(out) {
			return fmt.Errorf("it ends with status %d, and says %s", suite.ExitStatus(err), out)
		}
		return nil
	})
	assert.Nil(t, ns.Get("guarded").DeletionTimestamp)
	c.MustKubectl(t, "delete", "poddisruptionbudget", "guard", "--namespace", ns.Name)
	assert.Contains(t, run(0, "drain", n.Name, "mlx5_1"), "is drained")
	var left []string
	for _, pod := range c.Pods(t, ns.Name, "") {
		left = append(left, pod.Name)
	}
	assert.ElementsMatch(t, []string{"other", "late"}, left)

	n.setLink(false)
	suite.Await(t, "the Node to tell of the link", func(context.Context) error {
		if said := c.AwaitFabricHealthy(t, n.Name, "True Cordoned"); !strings.Contains(said, "mlx5_1 is down, and cordoned") {
			return fmt.Errorf("it says %s", said)
		}
		return nil
	})
	n.setLink(true)
	run(0, "uncordon", n.Name, "mlx5_1")
	assert.Equal(t, bothRails, n.granted(ns, "late"))
	c.AwaitFabricHealthy(t, n.Name, "True Healthy")
}

func (c *cluster) aFailedEngineLeavesItsService(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	a := c.twoRails(t)
	b := c.twoRails(t)
	ns.DeleteLater("mdep/chat")
	apply := func(policy string) {
		role := func(name string, n node) string {
			return fmt.Sprintf("{name: %s, fabric: {access: Required %s}, %s}", name, policy, suite.On(n.Name))
		}
		ns.MustApply(suite.Model("chat", "vLLM", "transfer: {protocol: RDMA}", role("a", a), role("b", b)))
		ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	}
	apply("")
	before := c.Pods(t, ns.Name, "")
	ns.AwaitEndpoints("chat", a.Name, b.Name)

	a.setLink(false)
	ns.AwaitEndpoints("chat", b.Name)
	ns.AwaitEvent("chat", "gets no requests")
	b.setLink(false)
	ns.AwaitEndpoints("chat", a.Name, b.Name)
	a.setLink(true)
	ns.AwaitEndpoints("chat", a.Name)
	apply(", onFailure: Ignore")
	ns.AwaitEndpoints("chat", a.Name, b.Name)
	ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "PortDown")
	assert.Equal(t, uidsOf(before), uidsOf(c.Pods(t, ns.Name, "")))
}

func uidsOf(pods []corev1.Pod) (uids []string) {
	for _, pod := range pods {
		uids = append(uids, string(pod.UID))
	}
	return slices.Sorted(slices.Values(uids))
}

func (c *cluster) aFailedDecodeIsReplaced(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	failing := c.twoRails(t)
	sound := c.twoRails(t)
	ns.DeleteLater("mdep/chat")
	_, status := ns.Plugin("cordon", sound.Name, "mlx5_0")
	require.Zero(t, status)
	ns.MustApply(suite.Model("chat", "vLLM", "transfer: {protocol: RDMA}\n  router: {"+suite.On(sound.Name)+"}",
		suite.Role("Prefill", "Required", sound.Name), suite.Role("Decode", "Required", sound.Name),
		"{name: moving, type: Decode, fabric: {access: Required, onFailure: Restart}, "+suite.On(failing.Name, sound.Name)+"}"))
	awaitOn := func(selector, node string, not []string) (uids []string) {
		suite.Await(t, selector+" on "+node, func(context.Context) error {
			pods := c.Pods(t, ns.Name, selector)
			uids = uidsOf(pods)
			if len(pods) != 1 || pods[0].Spec.NodeName != node || slices.Equal(uids, not) {
				return fmt.Errorf("it has %v", uids)
			}
			return nil
		})
		return uids
	}
	const moving, router = v1alpha1.LabelRole + "=moving", "app.kubernetes.io/component=router"
	awaitOn(moving, failing.Name, nil)
	_, status = ns.Plugin("uncordon", sound.Name, "mlx5_0")
	require.Zero(t, status)
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	first := awaitOn(router, sound.Name, nil)

	failing.setLink(false)
	second := awaitOn(router, sound.Name, first)
	awaitOn(moving, sound.Name, nil)
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	assert.Equal(t, second, awaitOn(router, sound.Name, nil), "the routers are replaced once")
}
