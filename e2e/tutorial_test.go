package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/deviceclass"
)

// TestTutorial follows the pages whose commands move bytes, from a cluster without the chart and back to one.
func TestTutorial(t *testing.T) {
	needLab(t)
	w := connect(t)
	w.BuildPrograms(t, "kubectl-fabric")
	w.forgetHistory(t)
	w.MustKubectl(t, "delete", "crd", "--ignore-not-found", "kvcachebackends.fabric-dra.io", "modeldeployments.fabric-dra.io")
	// A lab runs, and nothing may be built beside it.
	w.Follow(t, "tutorial.md", "make build lab-up", "")

	w.MustKubectl(t, "create", "namespace", "ml")
	_, err := w.Kubectl(`---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: fabric},
  spec: {spec: {devices: {requests: [{name: fabric, exactly: {deviceClassName: `+deviceclass.NodeRDMA+`}}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: trainer}, spec: {nodeSelector: {kubernetes.io/hostname: node-1}, terminationGracePeriodSeconds: 1,
  resourceClaims: [{name: fabric, resourceClaimTemplateName: fabric}],
  containers: [{name: main, image: `+w.Image+`, command: [sleep, infinity], resources: {claims: [{name: fabric}]}}]}}`,
		"apply", "--namespace=ml", "--filename=-")
	require.NoError(t, err)
	w.MustKubectl(t, "wait", "--namespace=ml", "pod/trainer", "--for=condition=Ready", "--timeout=10m")
	w.Follow(t, "replace-a-cable.md")
	w.MustKubectl(t, "delete", "namespace", "ml")
	w.Follow(t, "uninstall.md")
}
