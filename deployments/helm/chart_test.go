// Package helm tests the chart with the real helm, and what it renders against a real API server.
package helm

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/driver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// helm runs a helm command on the chart, with values in YAML.
func helm(t *testing.T, values string, args ...string) ([]byte, error) {
	t.Helper()
	cache, err := tools.Open(io.Discard)
	require.NoError(t, err)
	return cache.Helm(t.Context(), values, append(args, cache.Chart(), "--namespace=fabric")...)
}

// render returns the objects of a kind that plain `helm template` gives, by name.
func render[T any](t *testing.T, values, kind string) map[string]T {
	t.Helper()
	out, err := helm(t, values, "template", "release")
	require.NoError(t, err)
	objects := map[string]T{}
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(out)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if object.GetKind() == kind {
			var typed T
			raw, err := json.Marshal(object.Object)
			require.NoError(t, errors.Join(err, yaml.UnmarshalStrict(raw, &typed)))
			objects[object.GetName()] = typed
		}
	}
}

func example(t *testing.T) string {
	t.Helper()
	values, err := os.ReadFile("../examples/values-gpu-cluster.yaml")
	require.NoError(t, err)
	return string(values)
}

func TestTheClassesAreThoseOfPackageDeviceclass(t *testing.T) {
	classes := render[resourceapi.DeviceClass](t, "", "DeviceClass")
	assert.Len(t, classes, len(deviceclass.Builtin()))
	for _, want := range deviceclass.Builtin() {
		if want.Name == deviceclass.NodeRDMA {
			want.Spec.ExtendedResourceName = new("rdma/ib")
		}
		assert.Equal(t, want.Spec, classes[want.Name].Spec, want.Name)
	}

	classes = render[resourceapi.DeviceClass](t, example(t), "DeviceClass")
	assert.NotContains(t, classes, deviceclass.EFA)
	assert.Equal(t, deviceclass.ForGroup("storage").Spec, classes["storage.fabric-dra.io"].Spec)
	diagnostics := classes["diagnostics.fabric-dra.io"].Spec
	assert.Equal(t, deviceclass.ForGroup("compute").Spec.Selectors, diagnostics.Selectors)
	assert.JSONEq(t, `{"apiVersion": "fabric-dra.io/v1alpha1", "kind": "GrantConfig", "management": ["umad"]}`, string(diagnostics.Config[0].Opaque.Parameters.Raw))
}

func TestTheDriverReadsTheRenderedConfig(t *testing.T) {
	for values, want := range map[string]string{"": "node-roce", example(t): "node-storage", "driver: {config: {ceiling: {memlock: 68719476736}}}": "node-roce"} {
		file := filepath.Join(t.TempDir(), "config.yaml")
		pod := render[appsv1.DaemonSet](t, values, "DaemonSet")["fabric-dra-driver"].Spec.Template
		require.NoError(t, os.WriteFile(file, []byte(pod.Annotations["fabric-dra.io/driver-config"]), 0o600))
		var out strings.Builder
		require.NoError(t, driver.PrintInventory(&out, io.Discard, driver.Options{SysfsRoot: sysfstree.New(t, sysfstree.RoCE(0)).Root, ConfigFile: file}, "table"))
		assert.Contains(t, out.String(), want)
	}
}

func driverPod(t *testing.T, values string) corev1.PodSpec {
	t.Helper()
	return render[appsv1.DaemonSet](t, values, "DaemonSet")["fabric-dra-driver"].Spec.Template.Spec
}

func TestTheDriverHasNoPrivilegeButItsFolders(t *testing.T) {
	pod := driverPod(t, `paths: {kubelet: "/data/k8s: $(x)/", cdi: /etc/cdi, hook: "", nri: ""}`)
	assert.False(t, pod.HostNetwork || pod.HostPID || pod.HostIPC)
	security := pod.Containers[0].SecurityContext
	assert.Nil(t, security.Privileged)
	assert.Equal(t, &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, security.Capabilities)

	var hostPaths []string
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil {
			hostPaths = append(hostPaths, volume.HostPath.Path)
		}
	}
	assert.Equal(t, []string{"/sys", "/etc/cdi", "/data/k8s: $(x)/plugins/fabric-dra.io", "/data/k8s: $(x)/plugins_registry"}, hostPaths)
	assert.Subset(t, pod.Containers[0].Args, []string{"--kubelet-dir=/data/k8s: $$(x)", "--hook-dir="})
}

func TestAResourceTakesItsNameAndTwoFolders(t *testing.T) {
	const values = "{paths: {kubelet: /k0s}, driver: {config: {extendedResources: [{name: rdma/ib, unit: group}]}}}"
	assert.Nil(t, render[resourceapi.DeviceClass](t, values, "DeviceClass")[deviceclass.NodeRDMA].Spec.ExtendedResourceName)
	volumes := driverPod(t, values).Volumes
	require.Len(t, volumes, len(driverPod(t, "").Volumes)+2)
	assert.Equal(t, "/var/lib/kubelet/device-plugins", volumes[5].HostPath.Path)
	assert.Equal(t, "/k0s/pod-resources", volumes[6].HostPath.Path)
}

func TestOpenShiftIsASwitch(t *testing.T) {
	const on = "openshift: {enabled: true}"
	assert.Empty(t, render[unstructured.Unstructured](t, "", "SecurityContextConstraints"))
	assert.Len(t, render[unstructured.Unstructured](t, on, "SecurityContextConstraints"), 1)
	assert.Nil(t, driverPod(t, "").Containers[0].SecurityContext.SELinuxOptions)
	assert.Equal(t, "spc_t", driverPod(t, on).Containers[0].SecurityContext.SELinuxOptions.Type)
}

func TestWrongValuesAreRefused(t *testing.T) {
	_, err := helm(t, example(t), "lint", "--strict")
	require.NoError(t, err)
	for values, want := range map[string]string{
		"drivr: {}":                                       "drivr",
		"paths: {hook: bin}":                              "hook",
		"classes: {rmda: {enabled: true}}":                `classes.rmda: set "like"`,
		"classes: {rdma: {config: {memlok: 1Gi}}}":        "memlok",
		"classes: {rdma: {config: {memlock: lots}}}":      "memlock",
		"driver: {config: {groups: [{name: a}]}}":         "selector",
		"classes: {efa: {extendedResourceName: rdma/ib}}": "both have the extendedResourceName",
		"driver: {config: {extendedResources: [{name: a/b, unit: group}, {name: a/b, unit: group}]}}":                      "extendedResources[1]: an earlier entry is also named a/b",
		"driver: {config: {extendedResources: [{name: kubernetes.io/b, unit: group}]}}":                                    "extendedResources[0]: kubernetes.io/b is under",
		"driver: {config: {extendedResources: [{name: a/b, unit: group, count: 0}]}}":                                      "count",
		"{classes: {efa: {extendedResourceName: a/b}}, driver: {config: {extendedResources: [{name: a/b, unit: group}]}}}": "both serve a/b",
		"driver: {config: {health: {withhold: [Slow]}}}":                                                                   "withhold",
		"fake: {nodeCapacity: sometimes}":                                                                                  "nodeCapacity",
	} {
		_, err := helm(t, values, "template", "release")
		assert.ErrorContains(t, err, want)
	}
}

func TestTheDriverReadsARenderedProfile(t *testing.T) {
	for _, profile := range []string{
		`{adapters: [{linkType: roce, rateGbps: 2.5, devices: [{ibdev: own0}]}]}`,
		`"\uFEFFapiVersion: fabric-dra.io/v1alpha1\r\nkind: FakeProfile\r\nadapters: [{linkType: roce, devices: [{ibdev: own0}]}]\r\n"`,
	} {
		pod := render[appsv1.DaemonSet](t, "fake: {profile: own, profiles: {own: "+profile+"}}", "DaemonSet")["fabric-dra-driver"].Spec.Template
		assert.Equal(t, "profiles/own.yaml", pod.Spec.Volumes[0].DownwardAPI.Items[1].Path)
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "own.yaml"), []byte(pod.Annotations["profile.fabric-dra.io/own"]), 0o600))
		var out strings.Builder
		require.NoError(t, driver.PrintInventory(&out, io.Discard, driver.Options{Fake: driver.FakeOptions{Profile: "own", ProfileDir: dir}}, "table"))
		assert.Contains(t, out.String(), "own0")
	}
}

func TestOnlyANetworkClassWidensTheDriver(t *testing.T) {
	assert.False(t, driverPod(t, "classes: {rdma: {config: {network: {mode: none}}}}").HostPID)
	pod := driverPod(t, "classes: {rdma: {config: {network: {mode: move}}}}")
	assert.True(t, pod.HostPID)
	assert.Contains(t, pod.Containers[0].Args, "--network")
	assert.Equal(t, []corev1.Capability{"NET_ADMIN", "SYS_ADMIN", "SYS_CHROOT", "SYS_PTRACE"}, pod.Containers[0].SecurityContext.Capabilities.Add)
}

func TestTheCRDsAreUpgradedAndKept(t *testing.T) {
	server := apiserver.Start(t, "")
	run := func(program string, args ...string) string {
		t.Helper()
		path, err := server.Tools.Program(t.Context(), program)
		require.NoError(t, err)
		out, err := exec.CommandContext(t.Context(), path, append(args, "--kubeconfig", server.Kubeconfig, "--namespace=kube-system")...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	shortNames := func() string {
		return run("kubectl", "get", "crds", "--output=jsonpath={.items[*].spec.names.shortNames[*]}")
	}

	older := t.TempDir()
	require.NoError(t, os.CopyFS(older, os.DirFS("fabric-dra")))
	file := filepath.Join(older, "generated", "crds.yaml")
	crds, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, []byte(strings.NewReplacer("- kvb\n", "- oldkvb\n", "- mdep\n", "- oldmdep\n").Replace(string(crds))), 0o644))
	run("helm", "install", "first", older)
	require.Equal(t, "oldkvb oldmdep", shortNames())

	run("helm", "upgrade", "first", "./fabric-dra")
	require.Equal(t, "kvb mdep", shortNames())

	require.Contains(t, run("kubectl", "get", "daemonsets"), "fabric-dra-driver")
	run("helm", "uninstall", "first")
	assert.NotContains(t, run("kubectl", "get", "daemonsets"), "fabric-dra-driver")
	assert.Equal(t, "kvb mdep", shortNames())
	assert.Empty(t, run("kubectl", "get", "crds", "--output=jsonpath={.items[*].metadata.deletionTimestamp}"))

	run("helm", "install", "second", "./fabric-dra", "--take-ownership")
	assert.Equal(t, "second second", run("kubectl", "get", "crds", `--output=jsonpath={.items[*].metadata.annotations.meta\.helm\.sh/release-name}`))
}

func TestANetworkNeedsTheNRIPlugin(t *testing.T) {
	for _, path := range []string{"nri", "hook"} {
		_, err := helm(t, "paths: {"+path+": ''}", "template", "release")
		assert.NoError(t, err)
		_, err = helm(t, "network: {enabled: true}\npaths: {"+path+": ''}", "template", "release")
		assert.ErrorContains(t, err, "set paths.nri and paths.hook")
	}
}
