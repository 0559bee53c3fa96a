package controlplane

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

func (c *cluster) aBadConfigFailsItsClaimAlone(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	start := func(name, fields string) {
		claim := suite.ClaimOf("small.fabric-dra.io", v1alpha1.GrantConfig{})
		claim.Config[0].Opaque.Parameters.Raw = fmt.Appendf(nil, `{"apiVersion": %q, "kind": "GrantConfig", %s}`, v1alpha1.APIVersion, fields)
		ns.Template(name, claim)
		ns.Start(suite.Idle(name, n.Name, name))
	}
	bad := map[string]struct{ fields, event string }{
		"unknown":    {`"memlok": "1Gi"`, `the GrantConfig of the claim: unknown field "memlok"`},
		"quantity":   {`"memlock": "lots"`, `memlock: "lots" is not a quantity`},
		"class-only": {`"management": ["umad"]`, "management: only a DeviceClass may set it"},
		"too-much":   {`"memlock": "65Mi"`, "65Mi is more than its DeviceClass allows (64Mi)"},
	}
	for name, b := range bad {
		start(name, b.fields)
	}
	start("good", `"memlock": "63Mi"`)
	assert.Equal(t, bothRails, n.granted(ns, "good"))
	for name, b := range bad {
		assert.Contains(t, ns.AwaitEvent(name, b.event), "prepare claim "+ns.Name+"/"+name)
		assert.Equal(t, corev1.PodPending, ns.Get(name).Status.Phase)
	}
}

func (c *cluster) managementNeedsALabel(t *testing.T) {
	ns := c.tenant(t, suite.Restricted)
	n := c.twoRails(t)
	const refusal = "is not labelled fabric-dra.io/allow-management=true"
	managed := suite.ClaimOf("managed.fabric-dra.io")
	ns.AwaitRefusal(managed, refusal)

	// A claim that was admitted while the label was there is still refused by the driver.
	ns.Allow(v1alpha1.LabelAllowManagement, "managed")
	ns.NamedClaim("managed", managed)
	c.MustKubectl(t, "label", "namespace", ns.Name, v1alpha1.LabelAllowManagement+"-")
	ns.Start(suite.WithClaim(suite.Idle("refused", n.Name, "managed")))
	ns.AwaitEvent("refused", refusal)
	assert.Equal(t, corev1.PodPending, ns.Get("refused").Status.Phase)
	ns.DeletePods()

	c.MustKubectl(t, "label", "namespace", ns.Name, v1alpha1.LabelAllowManagement+"=true")
	ns.Start(suite.WithClaim(suite.Idle("allowed", n.Name, "managed")))
	assert.Equal(t, []string{"rdma_cm", "umad0", "umad1", "uverbs0", "uverbs1"}, n.allowed(ns, "allowed"))
}

func (c *cluster) labelAndQuotaRefuse(t *testing.T) {
	ns := c.Namespace(t, suite.Restricted)
	n := c.twoRails(t)
	const refusal = "is not labelled fabric-dra.io/allow-fabric=true"
	ns.AwaitRefusal(suite.ClaimOf(deviceclass.NodeRDMA), refusal)
	example, err := os.ReadFile(filepath.Join(c.Checkout, "deployments/examples/quota.yaml"))
	require.NoError(t, err)
	ns.MustApply(string(example))

	ns.DeleteLater("mdep/chat")
	ns.MustApply(suite.Model("chat", "vLLM", "transfer: {protocol: RDMA}", suite.Role("Both", "Required", n.Name, "replicas: 3")))
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionAccepted, "ApplyFailed").Message, refusal)
	assert.Empty(t, c.Pods(t, ns.Name, ""))

	c.MustKubectl(t, "label", "namespace", ns.Name, v1alpha1.LabelAllowFabric+"=true")
	assert.Contains(t, ns.AwaitModel("chat", v1alpha1.ConditionFabricReady, "ClaimRefused").Message, "exceeded quota")
	suite.Await(t, "the two claims that the quota allows", func(ctx context.Context) error {
		claims, err := c.Client.ResourceV1().ResourceClaims(ns.Name).List(ctx, metav1.ListOptions{})
		if err == nil && len(claims.Items) != 2 {
			err = fmt.Errorf("there are %d", len(claims.Items))
		}
		return err
	})
}
