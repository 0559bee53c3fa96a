package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/kubelet"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

// mishap is one way for the engine of a ModelDeployment not to run. The engine selects two nodes, as
// on most clusters: one with adapters, and "system", which has none.
type mishap struct {
	// node has adapters; by default it is one where nothing is wrong.
	node node
	// class is what the engine claims.
	class string
	// role, metadata and pod are fields of the role, and of its podTemplate's metadata and spec.
	role, metadata, pod string
	// intolerant leaves out the toleration of the node's taint, and root what Pod Security asks for.
	intolerant, root bool
	// before is a manifest for the namespace, and after is done once the engine runs.
	before string
	after  func()

	// verdict and cause are what `why` gives, and reason is that of the conditions. All must match says.
	verdict, reason, says string
	cause                 diagnose.Cause
}

// The causes. FabricReady is False for the first alone.
const (
	fabric  = diagnose.Fabric
	other   = diagnose.Other
	unknown = diagnose.Unknown
)

func (c *cluster) whyAndTheConditionsNameTheCause(t *testing.T) {
	sound := c.startNode(t, nil, sysfstree.RoCE(0))
	full := c.startNode(t, nil, sysfstree.RoCE(0))
	down := c.startNode(t, nil, sysfstree.RoCE(0), sysfstree.RoCE(1))
	failing := c.startNode(t, nil, sysfstree.RoCE(0))
	c.AwaitOffer(t, down.Name, 2, 2)
	down.tree.Write("class/infiniband/mlx5_1/ports/1/state", sysfstree.Down)
	for _, n := range []node{sound, full, failing} {
		c.AwaitOffer(t, n.Name, 1, 1)
	}
	neighbour := c.tenant(t, suite.Restricted)
	occupy(neighbour, full, sound)
	c.AwaitOffer(t, down.Name, 1, 0)

	gpus := func(class string) string { return "gpus: {count: 1, deviceClassName: " + class + "}" }
	engine := func(fields string) string { return "containers: [{name: engine, " + fields + "}]" }
	claim := func(fields string) string { return "resourceClaims: [{name: more, " + fields + "}]" }
	volume := func(fields string) string {
		return "volumes: [{name: more, " + fields + "}], " + engine("volumeMounts: [{name: more, mountPath: /more}]")
	}
	fault := func(container string, f kubelet.Fault) string {
		return fmt.Sprintf("annotations: {%s%s: %s}", kubelet.FaultAnnotation, container, f)
	}
	quota := func(key string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {%s: 0}}}", key)
	}
	const devices = ".deviceclass.resource.k8s.io/devices"

	cases := map[string]func(*cluster, *testing.T){
		"members refused": func(c *cluster, t *testing.T) { c.refusedMembersAreNamed(t, sound) },
	}
	for name, m := range map[string]mishap{
		"quota on Pods": {before: quota("pods"),
			verdict: "PodsRefused", reason: "PodsRefused", cause: other, says: "exceeded quota"},
		"Pod Security": {root: true,
			verdict: "PodsRefused", reason: "PodsRefused", cause: other, says: "violates PodSecurity"},
		"quota on adapters": {before: quota(deviceclass.NodeRDMA + devices),
			verdict: "ClaimMissing", reason: "ClaimRefused", cause: fabric, says: "exceeded quota"},
		"quota on GPUs": {before: quota(freeGPU + devices), role: gpus(freeGPU),
			verdict: "ClaimMissing", reason: "ClaimRefused", cause: unknown, says: "exceeded quota.*" + freeGPU},
		"no template": {pod: claim("resourceClaimTemplateName: absent"),
			verdict: "ClaimMissing", reason: "ClaimRefused", cause: unknown, says: "template absent"},
		"no claim": {pod: claim("resourceClaimName: absent"),
			verdict: "ClaimMissing", reason: "ClaimRefused", cause: unknown, says: "ResourceClaim absent does not exist"},
		"no class": {class: "typo",
			verdict: "NoSuchClass", reason: "NoSuchClass", cause: fabric, says: "no DeviceClass typo"},
		"no class of GPUs": {role: gpus("typo"),
			verdict: "NoSuchClass", reason: "NoSuchClass", cause: unknown, says: "no DeviceClass typo"},

		"scheduling gate": {pod: "schedulingGates: [{name: example.com/queue}]",
			verdict: "Waiting", reason: "Waiting", cause: other, says: "gate.* example.com/queue"},
		"taint": {intolerant: true,
			verdict: "Unschedulable", reason: "Unschedulable", cause: other, says: "not tolerate.* fabric-dra.io/test"},
		"node selector": {pod: "nodeSelector: {pool: typo}",
			verdict: "Unschedulable", reason: "Unschedulable", cause: other, says: "node selector"},
		"CPU": {node: full, pod: engine("resources: {requests: {cpu: 32}}"),
			verdict: "Unschedulable", reason: "Unschedulable", cause: other, says: "Insufficient cpu"},
		"memory": {node: full, pod: engine("resources: {requests: {memory: 512Gi}}"),
			verdict: "Unschedulable", reason: "Unschedulable", cause: other, says: "Insufficient memory"},
		"GPU as a resource": {role: "gpus: {count: 1}",
			verdict: "Unschedulable", reason: "Unschedulable", cause: other, says: "Insufficient nvidia.com/gpu"},
		"GPU as a device": {role: gpus(heldGPU),
			verdict: "AllTaken", reason: "NoDeviceFree", cause: other, says: heldGPU + ".* held"},
		"no GPU on the node": {node: full, role: gpus(freeGPU),
			verdict: "NoDeviceMatches", reason: "NoDeviceFree", cause: other, says: "class " + freeGPU},
		"unbound volume": {pod: volume("persistentVolumeClaim: {claimName: weights}"),
			before: "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: weights}, " +
				"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
			verdict: "Unschedulable", reason: "Unschedulable", cause: other, says: "unbound immediate Persistent"},
		"adapter held": {node: full, class: deviceclass.RDMA,
			verdict: "AllTaken", reason: "NoDeviceFree", cause: fabric, says: deviceclass.RDMA + ".* held"},
		"no such adapter": {class: deviceclass.NodeInfiniBand,
			verdict: "NoDeviceMatches", reason: "NoDeviceFree", cause: fabric, says: "class node-infiniband"},
		"port down": {node: down,
			verdict: "PortDown", reason: "NoDeviceFree", cause: fabric, says: "no port is active on mlx5_1"},

		"grant refused": {class: c.brokenClass(t),
			verdict: "PrepareFailed", reason: "GrantRefused", cause: fabric, says: `"plenty" is not a quantity`},
		"GPU's driver down": {role: gpus(freeGPU),
			verdict: "PrepareFailed", reason: "GrantRefused", cause: other, says: freeGPU + " is not registered"},
		"no Secret": {pod: volume("secret: {secretName: token}"),
			verdict: "NotRunning", reason: "NotRunning", cause: other, says: `"token" not found`},
		"no ConfigMap": {pod: engine("env: [{name: MY, valueFrom: {configMapKeyRef: {name: settings, key: a}}}]"),
			verdict: "NotRunning", reason: "NotRunning", cause: other, says: `"settings" not found`},
		"probe's image": {metadata: fault("fabric-probe", kubelet.NoImage),
			verdict: "NotRunning", reason: "NotRunning", cause: other, says: "fabric-probe cannot pull.* " + c.Image},
		"engine's image": {metadata: fault("engine", kubelet.NoImage),
			verdict: "NotRunning", reason: "NotRunning", cause: other, says: "engine cannot pull.* " + c.StandIn},
		"crash": {metadata: fault("engine", kubelet.Crash),
			verdict: "NotRunning", reason: "NotRunning", cause: unknown, says: "engine .*status 1"},
		"out of memory": {metadata: fault("engine", kubelet.OutOfMemory),
			verdict: "NotRunning", reason: "NotRunning", cause: other, says: "engine .*out of memory"},
		"port goes down": {node: failing,
			after:   func() { failing.tree.Write("class/infiniband/mlx5_0/ports/1/state", sysfstree.Down) },
			verdict: "PortDown", reason: "PortDown", cause: fabric, says: "mlx5_0 .* has no active port"},
	} {
		if m.node.Kubelet == nil {
			m.node = sound
		}
		cases[name] = func(c *cluster, t *testing.T) {
			ns := c.tenant(t, suite.Restricted)
			m.bringAbout(t, ns)
			m.checkConditions(t, ns, neighbour.Name)
			m.checkWhy(t, ns)
		}
	}
	c.sideBySide(t, cases)
}

// A DaemonSet, unlike a Deployment, has no condition that tells of its refused Pods.
func (c *cluster) refusedMembersAreNamed(t *testing.T, n node) {
	ns := c.tenant(t, suite.Restricted)
	ns.DeleteLater("kvb/refused")
	backend := suite.Backend("refused", "RDMA", "", n.Name)
	ns.MustApply(strings.Replace(backend, "tolerations:", "priorityClassName: absent, tolerations:", 1))
	conditions := ns.AwaitBackend("refused", v1alpha1.ConditionReady, "PodsRefused").Status.Conditions
	assert.Equal(t, metav1.ConditionUnknown, meta.FindStatusCondition(conditions, v1alpha1.ConditionFabricReady).Status)
	assert.Contains(t, ns.AwaitVerdict("kvb/refused", diagnose.PodsRefused), "no PriorityClass with name absent")
}

// brokenClass makes a class whose claims the driver refuses.
func (c *cluster) brokenClass(t *testing.T) string {
	classes := c.Client.ResourceV1().DeviceClasses()
	class, err := classes.Get(t.Context(), deviceclass.NodeRDMA, metav1.GetOptions{})
	require.NoError(t, err)
	class.ObjectMeta = metav1.ObjectMeta{Name: "broken.fabric-dra.io"}
	class.Spec.ExtendedResourceName = nil
	class.Spec.Config = []resourceapi.DeviceClassConfiguration{
		{DeviceConfiguration: deviceclass.Configuration(v1alpha1.GrantConfig{Memlock: "plenty"})},
	}
	_, err = classes.Create(t.Context(), class, metav1.CreateOptions{})
	require.NoError(t, err)
	return class.Name
}

// Each of these names a class, and its driver, which has one device and does not run.
const (
	freeGPU = "free.example.com"
	heldGPU = "held.example.com"
)

// occupy takes the adapter and most of the CPU and memory of one node. It gives the other two GPUs, and takes one.
func occupy(ns *suite.Namespace, full, withGPUs node) {
	for _, driver := range []string{freeGPU, heldGPU} {
		ns.DeleteLater("deviceclass/" + driver)
		ns.MustApply(fmt.Sprintf(`---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %[1]s},
 spec: {selectors: [{cel: {expression: 'device.driver == "%[1]s"'}}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %[1]s},
 spec: {driver: %[1]s, nodeName: %[2]s, pool: {name: %[2]s, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu}]}}`,
			driver, withGPUs.Name))
	}
	ns.Template("gpu", resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{deviceclass.Request("gpu", heldGPU)}})
	ns.Template("adapter", suite.ClaimOf(deviceclass.RDMA))
	large := suite.Idle("large", full.Name, "adapter")
	large.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("48"), corev1.ResourceMemory: resource.MustParse("768Gi"),
	}
	ns.Start(large, suite.Idle("gpu", withGPUs.Name, "gpu"))
	ns.Running("large")
	ns.AwaitPod("gpu", "be scheduled", func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
}

func (m mishap) bringAbout(t *testing.T, ns *suite.Namespace) {
	if m.before != "" {
		ns.MustApply("---\n" + m.before)
		suite.Await(t, "any quota to count", func(ctx context.Context) error {
			quotas, err := ns.Client.CoreV1().ResourceQuotas(ns.Name).List(ctx, metav1.ListOptions{})
			if err == nil && len(quotas.Items) > 0 && len(quotas.Items[0].Status.Used) == 0 {
				err = fmt.Errorf("it has %+v", quotas.Items[0].Status)
			}
			return err
		})
	}
	tolerations := "{operator: Exists}"
	if m.intolerant {
		tolerations = ""
	}
	role := fmt.Sprintf(`{name: all, fabric: {access: Required}, podTemplate: {metadata: {%s}, spec: {
    securityContext: {runAsNonRoot: %t}, tolerations: [%s],
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [system, %s]}]}]}}},
    %s}}, %s}`, m.metadata, !m.root, tolerations, m.node.Name, m.pod, m.role)
	transfer := "transfer: {protocol: RDMA, deviceClassName: " + cmp.Or(m.class, deviceclass.NodeRDMA) + "}"
	ns.MustApply(suite.Model("chat", "vLLM", transfer, role))
	if m.after != nil {
		ns.AwaitModel("chat", v1alpha1.ConditionReady, "Ready")
		m.after()
	}
}

func (m mishap) checkConditions(t *testing.T, ns *suite.Namespace, neighbour string) {
	names := func(c *metav1.Condition) bool {
		return c != nil && c.Status == metav1.ConditionFalse && c.Reason == m.reason &&
			regexp.MustCompile(m.says).MatchString(c.Message)
	}
	var md v1alpha1.ModelDeployment
	suite.Await(t, fmt.Sprintf("the conditions to be %s, and say %q", m.reason, m.says), func(ctx context.Context) error {
		raw, err := ns.Client.Discovery().RESTClient().Get().
			AbsPath("/apis", v1alpha1.APIVersion, "namespaces", ns.Name, "modeldeployments/chat").DoRaw(ctx)
		md = v1alpha1.ModelDeployment{}
		if err := cmp.Or(err, json.Unmarshal(raw, &md)); err != nil {
			return err
		}
		ready := meta.FindStatusCondition(md.Status.Conditions, v1alpha1.ConditionReady)
		fabricReady := meta.FindStatusCondition(md.Status.Conditions, v1alpha1.ConditionFabricReady)
		// A Pod whose port goes down stays Ready.
		if m.after == nil && !names(ready) || m.cause == fabric && !names(fabricReady) {
			return fmt.Errorf("they are %+v and %+v", ready, fabricReady)
		}
		return nil
	})
	isBlamed := meta.IsStatusConditionFalse(md.Status.Conditions, v1alpha1.ConditionFabricReady)
	assert.Equal(t, m.cause == fabric, isBlamed, "FabricReady is False: %+v", md.Status.Conditions)
	assert.NotContains(t, fmt.Sprint(md.Status), neighbour, "a tenant is not told who holds a device")
}

func (m mishap) checkWhy(t *testing.T, ns *suite.Namespace) {
	verdicts, status := suite.Items[diagnose.Verdict](ns, "why", "mdep/chat")
	require.Len(t, verdicts, 1)
	v := verdicts[0]
	t.Logf("%+v", v)
	assert.Equal(t, m.verdict, string(v.Reason))
	assert.Equal(t, m.cause, v.Cause)
	assert.Regexp(t, m.says, v.Message)
	assert.Equal(t, m.verdict != "Waiting", status == 1, "the exit status is %d", status)
	if m.verdict == "AllTaken" {
		assert.Regexp(t, "fabric-e2e-.*/(large|gpu)", fmt.Sprint(v.Evidence), "an administrator is told who holds it")
	}
}
