package controlplane

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

func (c *cluster) anEngineMustAskForTheFabric(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	ns.DeleteLater("mdep/chat", "kvb/asked")
	ns.MustApply(suite.Backend("asked", "RDMA", "", n.Name))
	ns.MustApply(suite.Model("chat", "vLLM", suite.BoundTo("asked"), suite.Role("Both", "Required", n.Name)))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	engine := c.Pods(t, ns.Name, "")[0]
	assert.Len(t, n.Container(&engine, engine.Spec.Containers[0].Name).Linux.Devices, 3)

	const refusal = `backend "asked" uses RDMA, but role "both" does not ask for the fabric; set spec.roles[0].fabric.access to Required`
	suite.Await(t, "admission to refuse an engine that does not ask", func(context.Context) error {
		err := ns.TryApply(suite.Model("deaf", "vLLM", suite.BoundTo("asked"), suite.Role("Both", "None", n.Name)), "--dry-run=server")
		if !strings.Contains(fmt.Sprint(err), refusal) {
			return errors.Join(errors.New("kubectl apply did not say so"), err)
		}
		return nil
	})
}

func (c *cluster) aChangedBackendRestartsNoEngine(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	ns.DeleteLater("mdep/chat", "kvb/changing")
	ns.MustApply(suite.Backend("changing", "TCP", "", n.Name))
	ns.MustApply(suite.Model("chat", "SGLang", suite.BoundTo("changing"), suite.Role("Both", "None", n.Name)))
	ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
	before := c.Pods(t, ns.Name, "")

	ns.MustApply(suite.Backend("changing", "RDMA", "", n.Name))
	assert.Equal(t, metav1.ConditionFalse, ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "FabricMismatch").Status)
	ns.AwaitEvent("chat", "set spec.roles[0].fabric.access to Required")
	c.awaitMember(t, "changing", n, "have a claim", func(pod corev1.Pod) bool { return len(pod.Status.ResourceClaimStatuses) > 0 })
	after := c.Pods(t, ns.Name, "")
	require.Len(t, after, 1)
	assert.Equal(t, before[0].UID, after[0].UID)

	ns.Delete("kvb/changing")
	waiting := ns.AwaitBackend("changing", "Deletable", "StillBound")
	assert.Contains(t, meta.FindStatusCondition(waiting.Status.Conditions, "Deletable").Message, ns.Name+"/chat")
}

func (c *cluster) unservedNodesAreNamed(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	good := c.twoRails(t)
	broken := c.twoRails(t)
	ns.DeleteLater("kvb/first", "kvb/second")
	broken.tree.Write("class/infiniband/mlx5_1/ports/1/state", sysfstree.Down)
	c.AwaitOffer(t, broken.Name, 1, 0)

	ns.MustApply(suite.Backend("first", "RDMA", "hostNetwork: true", good.Name, broken.Name))
	c.awaitMember(t, "first", good, "run", func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	ns.AwaitUnserved("first", v1alpha1.ConditionFabricReady, "NoDeviceFree", broken.Name)
	assert.Contains(t, ns.AwaitVerdict("kvb/first", diagnose.PortDown), broken.Name+", no port is active on mlx5_1")

	second := suite.Backend("second", "TCP", "hostNetwork: true", good.Name)
	ns.MustApply(second)
	ns.AwaitUnserved("second", v1alpha1.ConditionReady, "PortConflict", good.Name)
	ns.MustApply(strings.Replace(second, "name: all,", "name: all, port: 8090,", 1))
	ns.AwaitBackend("second", v1alpha1.ConditionReady, "Ready")
}

func (c *cluster) awaitMember(t *testing.T, backend string, n node, what string, satisfied func(corev1.Pod) bool) {
	suite.Await(t, "a member on "+n.Name+" to "+what, func(context.Context) error {
		var seen []string
		for _, pod := range c.Pods(t, suite.DriverNamespace, v1alpha1.LabelMemberSet+","+v1alpha1.LabelBackend+"="+backend) {
			if pod.Spec.NodeName == n.Name && satisfied(pod) {
				return nil
			}
			seen = append(seen, fmt.Sprintf("%s on %q is %s", pod.Name, pod.Spec.NodeName, pod.Status.Phase))
		}
		return fmt.Errorf("the members: %q", seen)
	})
}
