package controlplane

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/kubelet"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// TestTheManual follows the task pages in a user's order, from a cluster without the chart and back to one.
func TestTheManual(t *testing.T) {
	c := startBare(t, tools.Kubernetes.OptionalGates)
	nodes := map[string]*kubelet.Kubelet{}
	for _, name := range []string{"node-1", "node-2"} {
		nodes[name] = kubelet.Start(t, c.server, kubelet.Machine{Name: name, Sysfs: twoNetworks().Build(t).Root, Programs: c.Programs()})
		c.MustKubectl(t, "patch", "node", name, "--subresource=status", "--patch",
			`{"status": {"capacity": {"nvidia.com/gpu": "2"}, "allocatable": {"nvidia.com/gpu": "2"}}}`)
	}

	// The stand-in runs no image, has no NRI, and nothing listens at its Pods' addresses.
	c.Follow(t, "install.md", "make dist", ": make dist", "skopeo copy", ": skopeo copy", "go install", ": go install",
		"helm install fabric-dra", "helm install --set paths.nri= --set operator.cacheInterval=0s fabric-dra")
	// As the page says, the API server may not know the new kinds yet.
	suite.Await(t, "ModelDeployments to be admitted", func(context.Context) error {
		_, err := c.Kubectl(suite.Model("a", "vLLM", "", "{name: a}"), "create", "--dry-run=server", "--filename=-")
		return err
	})
	c.Follow(t, "first-model.md")

	c.Follow(t, "compute-and-storage.md")
	pod, err := c.Client.CoreV1().Pods("default").Get(t.Context(), "two-networks", metav1.GetOptions{})
	require.NoError(t, err)
	for container, want := range map[string]string{"trainer": "[mlx5_0 mlx5_1]", "loader": "[mlx5_2]"} {
		assert.Equal(t, want, fmt.Sprint(ibdevsOf(nodes[pod.Spec.NodeName].Container(pod, container))), container)
	}
	c.MustKubectl(t, "delete", "pod", "two-networks")

	engines := func() []corev1.Pod { return c.Pods(t, "inference", v1alpha1.LabelModelDeployment) }
	before := uidsOf(engines())
	require.Len(t, before, 2)
	c.Follow(t, "upgrade.md")
	assert.ElementsMatch(t, before, uidsOf(engines()))

	_, err = c.Kubectl(oldPlugin, "apply", "--filename=-")
	require.NoError(t, err)
	c.Follow(t, "device-plugins.md", "migrate.yaml", filepath.Join(t.TempDir(), "migrate.yaml"), "node NODE", "node node-1")
	assert.Regexp(t, `count\W+63`, c.MustKubectl(t, "get", "daemonsets", "--namespace=kube-system", "--output=yaml"))

	c.Follow(t, "uninstall.md")
	assert.NotContains(t, c.MustKubectl(t, "get", "crd,deviceclass,daemonset", "--all-namespaces"), "fabric-dra")
	described := c.MustKubectl(t, "describe", "nodes")
	assert.Contains(t, described, "Ready")
	assert.NotContains(t, described, v1alpha1.NodeConditionFabricHealthy)
}

// oldPlugin is what `migrate` reads of the shared device plugin. It runs on no node.
const oldPlugin = `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: devices},
  data: {config.json: '{"configList": [{"resourceName": "ib", "rdmaHcaMax": 63, "devices": ["ib0", "ib1"]}]}'}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: old}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {a: b}, volumes: [{name: config, configMap: {name: devices}}],
    containers: [{name: main, image: ghcr.io/mellanox/k8s-rdma-shared-dev-plugin}]}}}}`

// twoNetworks has two GPUs with a rail each, and an adapter for storage.
func twoNetworks() (m sysfstree.Machine) {
	for n := range 2 {
		m.Functions = append(m.Functions, sysfstree.GPU(sysfstree.OnSwitch(n, 0, 0)))
		m.Adapters = append(m.Adapters, sysfstree.Adapter{IBDev: fmt.Sprint("mlx5_", n), PCI: sysfstree.OnSwitch(n, 1, 0), Ports: sysfstree.IB(400, 1)})
	}
	m.Adapters = append(m.Adapters, sysfstree.Adapter{IBDev: "mlx5_2", PCI: sysfstree.OnCPU(0, 0), Ports: sysfstree.IB(400, 2)})
	return m
}
