package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/clustertest"
	"github.com/fabric-dra/fabric-dra/internal/cli/check"
)

// user runs commands against a real API server, which has no scheduler and no kubelet.
type user struct {
	apiserver.Server

	t          *testing.T
	out, notes strings.Builder
	// as is whom it acts as, if not the administrator.
	as string
}

// client starts with empty output.
func (u *user) client(format Format) *Client {
	u.out.Reset()
	u.notes.Reset()
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig, flags.Impersonate = &u.Kubeconfig, &u.as
	c, err := Connect(flags, Output{Out: &u.out, Notes: &u.notes, Format: format})
	require.NoError(u.t, err)
	return c
}

func (u *user) must(_ any, err error) { require.NoError(u.t, err) }

func (u *user) pod(manifest string) {
	var pod corev1.Pod
	require.NoError(u.t, yaml.UnmarshalStrict([]byte(manifest), &pod))
	u.must(u.Client.CoreV1().Pods("default").Create(u.t.Context(), &pod, metav1.CreateOptions{}))
}

// install publishes three nodes. On node-0 an adapter and the group are held, and on node-2 an adapter is down.
func (u *user) install() {
	ctx := u.t.Context()
	api := u.Client.ResourceV1()
	state := clustertest.New(3, 2)
	clustertest.TakeDown(state, 2, 1)
	for i := range state.Nodes {
		u.must(u.Client.CoreV1().Nodes().Create(ctx, &state.Nodes[i], metav1.CreateOptions{}))
	}
	for i := range state.Slices {
		u.must(api.ResourceSlices().Create(ctx, &state.Slices[i], metav1.CreateOptions{}))
	}
	for i := range state.Classes {
		u.must(api.DeviceClasses().Create(ctx, &state.Classes[i], metav1.CreateOptions{}))
	}
	for pod, device := range map[string]string{"trainer": "pci-0", "store": "ticket-1-infiniband"} {
		claim := clustertest.Held(pod, "node-0", device)
		created, err := api.ResourceClaims("default").Create(ctx, &claim, metav1.CreateOptions{})
		require.NoError(u.t, err)
		created.Status = claim.Status
		u.must(api.ResourceClaims("default").UpdateStatus(ctx, created, metav1.UpdateOptions{}))
	}
}

func TestCommands(t *testing.T) {
	u := &user{Server: apiserver.Start(t, ""), t: t}
	t.Run("before the driver", u.beforeTheDriver)
	u.install()
	t.Run("devices and topology", u.devicesAndTopology)
	t.Run("check", u.check)
	t.Run("migrate", u.migrate)
	t.Run("version", u.version)
	t.Run("doctor without leave", u.doctorWithoutLeave)

	c := u.client("")
	assert.ErrorContains(t, c.Why(t.Context(), []string{"deploy/x"}), "name pod/NAME")
	assert.ErrorContains(t, c.Why(t.Context(), []string{"Pods", "absent"}), `pods "absent" not found`)
	assert.Equal(t, Faulty, c.Why(t.Context(), []string{"mounted"}))
	assert.Regexp(t, `^Pod default/mounted: MountedNotClaimed\n  .*\nEvidence:\n(  - .*\n)+Fix:\n  remove`, u.out.String())
	assert.Equal(t, []string{"node-0,node-0", "node-0,node-1", "node-0,node-2"}, c.CompleteNode(t.Context(), "node-0,n"))
	assert.Contains(t, c.CompleteObject(t.Context(), "po/"), "po/mounted")
}

func (u *user) version(t *testing.T) {
	for name, image := range map[string]string{"a": "host:5000/fabric-dra:0.2.0", "b": "host:5000/fabric-dra:0.2.0", "c": "host:5000/fabric-dra", "unready": "absent:9"} {
		u.pod("{metadata: {name: " + name + ", labels: {app.kubernetes.io/name: fabric-dra, app.kubernetes.io/component: operator}}, " +
			"spec: {containers: [{name: sidecar, image: 'mesh:1'}, {name: operator, image: '" + image + "'}]}}")
		if name != "unready" {
			ready := []byte(`{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`)
			u.must(u.Client.CoreV1().Pods("default").Patch(t.Context(), name, types.MergePatchType, ready, metav1.PatchOptions{}, "status"))
		}
	}
	require.NoError(t, u.client("").Version(t.Context()))
	assert.Regexp(t, `\nclient +v\S+ +- +-\noperator +- +1 +host:5000/fabric-dra\noperator +0.2.0 +2 +host:5000/fabric-dra:0.2.0\n$`, u.out.String())
}

func (u *user) doctorWithoutLeave(t *testing.T) {
	rbac := u.Client.RbacV1()
	reader := metav1.ObjectMeta{Name: "reader"}
	u.must(rbac.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: reader, Rules: []rbacv1.PolicyRule{{
		Verbs: []string{"list"}, APIGroups: []string{"", "resource.k8s.io"}, Resources: []string{"nodes", "resourceslices", "deviceclasses"},
	}}}, metav1.CreateOptions{}))
	u.must(rbac.ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: reader, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "reader"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "reader"}},
	}, metav1.CreateOptions{}))
	u.as = "reader"
	defer func() { u.as = "" }()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Equal(collect, Faulty, u.client("").Doctor(t.Context()), "an adapter is down")
	}, time.Minute, 100*time.Millisecond)
	assert.Regexp(t, `(?s)driver +Unknown +pods is forbidden.*nri +Unknown.*gpu-plugin +Unknown +daemonsets.apps is forbidden.*links +Failed`, u.out.String())
	assert.ErrorContains(t, u.client("").Version(t.Context()), "--client")
	assert.Contains(t, u.out.String(), "client")
}

func (u *user) beforeTheDriver(t *testing.T) {
	require.NoError(t, u.client("json").Audit(t.Context(), AuditOptions{}))
	assert.JSONEq(t, `{"apiVersion": "fabric-dra.io/v1alpha1", "kind": "AuditFindingList", "items": []}`, u.out.String())

	const agent = "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: cni, uid: '1', controller: true}]"
	for _, pod := range [][3]string{
		{"name: mounted", "volumeMounts: [{name: v, mountPath: /x}]", `volumes: [{name: v, hostPath: {path: "/dev//infiniband/\e[2J"}}]`},
		{"name: efa", "resources: {limits: {vpc.amazonaws.com/efa: 32}}, securityContext: {capabilities: {add: [CAP_IPC_LOCK]}}"},
		{"name: root", "securityContext: {privileged: true}"},
		{"name: cni, " + agent, "securityContext: {privileged: true}"},
		{"name: plain", "resources: {limits: {nvidia.com/gpu: 1, example.com/default-lib: 1}}"},
	} {
		u.pod("{metadata: {" + pod[0] + "}, spec: {containers: [{name: main, image: x, " + pod[1] + "}], " + pod[2] + "}}")
	}
	assert.Equal(t, Faulty, u.client("").Audit(t.Context(), AuditOptions{}))
	assert.Equal(t, `NAMESPACE  POD      REACHES BY                        NOTE                  CLAIM INSTEAD
default    efa      IPC_LOCK, vpc.amazonaws.com/efa   -                     node-efa.fabric-dra.io
default    mounted  hostPath /dev/infiniband/\x1b[2J  mounted, not granted  node-rdma.fabric-dra.io
default    root     privileged                        may not be for RDMA   node-rdma.fabric-dra.io
`, u.out.String())
	assert.Contains(t, u.notes.String(), "Left out: 1 Pods")
	assert.Equal(t, Faulty, u.client("wide").Audit(t.Context(), AuditOptions{All: true}))
	assert.Contains(t, u.out.String(), "DaemonSet/cni")

	assert.Equal(t, Faulty, u.client("").Doctor(t.Context()))
	assert.Regexp(t, `(?s)version +OK.*feature-gates +(OK|Warning).*driver +Failed +the driver is not installed.*nri +Unknown`, u.out.String())
}

func (u *user) devicesAndTopology(t *testing.T) {
	require.NoError(t, u.client("").Devices(t.Context(), DevicesOptions{Nodes: []string{"node-0"}}))
	assert.Equal(t, `NODE    DEVICE           ADAPTERS    LINK        GBPS  STATE   NUMA  HOLDERS  PODS
node-0  pci-0            mlx5_0      infiniband  400   active  0     1/1      default/trainer
node-0  pci-1            mlx5_1      infiniband  400   active  1     0/1      -
node-0  node-infiniband  group of 2  infiniband  800   active  -     1/2      default/store
`, u.out.String())

	require.NoError(t, u.client("").Devices(t.Context(), DevicesOptions{Summary: true, Inactive: true}))
	assert.Equal(t, "NODE    LINK        ACTIVE  GBPS  HOLDERS  INACTIVE\nnode-2  infiniband  1/2     400   0        mlx5_1\n", u.out.String())
	require.NoError(t, u.client("yaml").Devices(t.Context(), DevicesOptions{Selector: corev1.LabelHostname + "=node-1"}))
	assert.Equal(t, []int{3, 0}, []int{strings.Count(u.out.String(), "node: node-1"), strings.Count(u.out.String(), "node: node-0")})
	assert.ErrorContains(t, u.client("").Devices(t.Context(), DevicesOptions{Nodes: []string{"nope"}}), `no node "nope"`)

	require.NoError(t, u.client("").Topology(t.Context(), "node-0"))
	assert.Equal(t, `node-0
├── NUMA node 0
│   └── PCIe root pci0000:00
│       ├── mlx5_0 (infiniband 400 Gb/s, active, held by default/trainer)
│       └── gpu-0 (gpu.example.com, H100)
└── NUMA node 1
    └── PCIe root pci0000:01
        └── mlx5_1 (infiniband 400 Gb/s, active)
`, u.out.String())
}

func (u *user) check(t *testing.T) {
	options := CheckOptions{Options: check.Options{Image: "image", Seconds: 1, Timeout: time.Second, Parallel: 1}}
	made := func() int {
		pods, err := u.Client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{LabelSelector: check.Label})
		templates, templatesErr := u.Client.ResourceV1().ResourceClaimTemplates("default").List(t.Context(), metav1.ListOptions{})
		require.NoError(t, errors.Join(err, templatesErr))
		return len(pods.Items) + len(templates.Items)
	}
	assert.Equal(t, Faulty, u.client("").Check(t.Context(), options))
	assert.Regexp(t, `node-0 .*Failed .*did not start.*\nnode-1 .*did not start.*\nnode-2 .*Failed \(PortDown\).*mlx5_1`, u.out.String())
	assert.Zero(t, made())

	options.Timeout = time.Hour
	ctx, interrupt := context.WithCancel(t.Context())
	c := u.client("")
	ended := make(chan error)
	go func() { ended <- c.Check(ctx, options) }()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, 2, made(), "the check's objects") }, time.Minute, 10*time.Millisecond)
	interrupt()
	assert.Equal(t, Interrupted, <-ended)
	assert.Zero(t, made())

	options.Image = ""
	assert.ErrorContains(t, u.client("").Check(t.Context(), options), "0 DaemonSets are labelled as the driver")
	for class, want := range map[string]string{"EFA": "two nodes that offer efa.fabric-dra.io", "nope": "no DeviceClass nope.fabric-dra.io"} {
		options.Class = class
		assert.ErrorContains(t, u.client("").Check(t.Context(), options), want)
	}
}

func TestCheckExitsZeroOnlyOnProof(t *testing.T) {
	for status, want := range map[check.Status]error{check.Passed: nil, check.Slow: Faulty, check.Failed: Faulty, check.Fake: Undecided, check.Unproven: Undecided} {
		results := []check.Result{{From: "a", To: "b", Status: check.Passed}, {From: "c", Status: status}}
		assert.Equal(t, want, Output{Notes: io.Discard}.conclude(results, 2), status)
	}
}

// BenchmarkAThousandNodes has 32 adapters on each.
func BenchmarkAThousandNodes(b *testing.B) {
	state := clustertest.New(1000, 32)
	b.Run("devices", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, printData(Output{Out: io.Discard}, "DeviceList", state.Devices()))
		}
	})
	b.Run("check's plan", func(b *testing.B) {
		for b.Loop() {
			choice, err := check.Candidates{State: state}.Choose(b.Context(), check.DefaultClass(state))
			require.NoError(b, err)
			require.Len(b, choice.Able, 1000)
		}
	})
}

func (u *user) migrate(t *testing.T) {
	assert.ErrorContains(t, u.client("").Migrate(t.Context(), nil, nil), "the cluster has no RDMA shared or EFA device plugin")

	var plugin appsv1.DaemonSet
	require.NoError(t, yaml.UnmarshalStrict([]byte(`{metadata: {name: old}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {
		containers: [{name: main, image: ghcr.io/mellanox/k8s-rdma-shared-dev-plugin}], volumes: [{name: config, configMap: {name: devices}}]}}}}`), &plugin))
	u.must(u.Client.AppsV1().DaemonSets("default").Create(t.Context(), &plugin, metav1.CreateOptions{}))
	assert.ErrorContains(t, u.client("").Migrate(t.Context(), nil, nil), "read the config of DaemonSet default/old")
	u.must(u.Client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "devices"}, Data: map[string]string{
		"config.json": `{"configList": [{"resourceName": "ib", "rdmaHcaMax": 63, "devices": ["ib0"]}, {"resourceName": "a\nb: c", "rdmaHcaMax": 1}]}`,
	}}, metav1.CreateOptions{}))
	assert.Equal(t, Faulty, u.client("").Migrate(t.Context(), nil, nil))
	assert.Contains(t, u.notes.String(), "Not translated: ConfigMap default/devices, key config.json: configList[1]")
	assert.Contains(t, u.out.String(), "installed DaemonSet default/old")

	rendered, err := u.Tools.Helm(t.Context(), u.out.String(), "template", u.Tools.Chart())
	require.NoError(t, err)
	assert.Regexp(t, `count: 63\s+name: rdma/ib\s+selector: .*"ib0"`, string(rendered))
}
