package driver_test

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"
	oci "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// runtime is NRI's own runtime side, as containerd has it.
type runtime struct {
	*machine
	*adaptation.Adaptation
}

func (m *machine) nriFlag() string { return "--nri-socket=" + m.dir + "/nri.sock" }

func (m *machine) startRuntime() runtime {
	synchronize := func(ctx context.Context, tell adaptation.SyncCB) error {
		_, err := tell(ctx, nil, nil)
		return err
	}
	update := func(context.Context, []*api.ContainerUpdate) ([]*api.ContainerUpdate, error) { return nil, nil }
	adaptation.SetPluginRequestTimeout(patience)
	nri, err := adaptation.New("containerd", "v2.2.1", synchronize, update,
		adaptation.WithSocketPath(m.dir+"/nri.sock"), adaptation.WithPluginPath(m.dir+"/none"), adaptation.WithPluginConfigPath(m.dir+"/none"))
	require.NoError(m.t, err)
	require.NoError(m.t, nri.Start())
	m.t.Cleanup(nri.Stop)
	return runtime{m, nri}
}

func podNamed(name string) *api.PodSandbox { return &api.PodSandbox{Id: name, Uid: name, Name: name} }

// create applies CDI and then NRI, as the runtime does.
func (r runtime) create(pod string, prepared *drapb.NodePrepareResourceResponse, rlimits ...*api.POSIXRlimit) (*api.ContainerAdjustment, error) {
	spec, err := r.container(prepared, "")
	require.NoError(r.t, err)
	defer r.BlockPluginSync().Unblock()
	response, err := r.CreateContainer(r.t.Context(), &api.CreateContainerRequest{
		Pod: podNamed(pod), Container: &api.Container{Id: "id", Name: "main", Hooks: api.FromOCIHooks(spec.Hooks), Rlimits: rlimits},
	})
	return response.GetAdjust(), err
}

func (r runtime) awaitPlugin(prepared *drapb.NodePrepareResourceResponse) {
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		adjustment, err := r.create("first", prepared)
		assert.NotEmpty(t, adjustment.GetRlimits(), "the limit from the NRI plugin; the runtime said %v", err)
	}, patience, tick)
}

// runGuard runs the real hook that demands NRI, on a bundle with the adjustment's hooks.
func (r runtime) runGuard(prepared *drapb.NodePrepareResourceResponse, adjustment *api.ContainerAdjustment) string {
	spec, _ := r.container(prepared, "")
	guard := spec.Hooks.CreateRuntime[1]
	bundle := r.t.TempDir()
	for _, added := range adjustment.GetHooks().GetCreateRuntime() {
		spec.Hooks.CreateRuntime = append(spec.Hooks.CreateRuntime, added.ToOCI())
	}
	config, _ := json.Marshal(spec)
	state, _ := json.Marshal(oci.State{Pid: os.Getpid(), Bundle: bundle})
	require.NoError(r.t, os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o600))
	cmd := exec.CommandContext(r.t.Context(), guard.Path, guard.Args[1:]...)
	cmd.Stdin = strings.NewReader(string(state))
	said, err := cmd.CombinedOutput()
	require.Equal(r.t, len(said) > 0, err != nil)
	return string(said)
}

func nriCompletesAGrantOrItFailsClosed(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	m.sysfs.Write("fs/cgroup/cgroup.controllers", "cpu rdma")
	const allowed = "ceiling: {deviceMajors: [c mem]}"
	namespace := m.namespace(v1alpha1.LabelAllowCgroupRules)
	claimWith := func(rule string) *resourceapi.ResourceClaim {
		config := v1alpha1.GrantConfig{CgroupRules: []string{rule}, Limits: v1alpha1.Limits{Objects: new(int32(9))}}
		return m.claim([]string{group}, withClassConfig(config), func(claim *resourceapi.ResourceClaim) { claim.Namespace = namespace })
	}
	p := m.start(allowed, m.nriFlag())
	claim := claimWith("c mem:* r")
	plain := p.mustPrepare(m.claim([]string{first}))
	assert.Contains(t, p.prepare(claim)[0].GetError(), "not connected to the container runtime")

	r := m.startRuntime()
	p.awaitLog("Connected to NRI")
	for rule, want := range map[string]string{"c nothing:* r": "no major of that type and name", "c tty:* r": "ceiling.deviceMajors", "c 231:* r": "RDMA"} {
		assert.Contains(t, p.prepare(claimWith(rule))[0].GetError(), want)
	}
	prepared := p.mustPrepare(claim)
	m.start(allowed, m.nriFlag()) // As in an upgrade: nothing may be set twice.
	r.awaitPlugin(plain)
	adjustment, err := r.create("first", prepared)
	require.NoError(t, err)
	resources := adjustment.GetLinux().GetResources()
	require.Len(t, resources.GetDevices(), 1)
	assert.EqualValues(t, 1, resources.GetDevices()[0].GetMajor().GetValue())
	assert.Nil(t, resources.GetDevices()[0].GetMinor())
	assert.Equal(t, "mlx5_0 hca_handle=max hca_object=9\nmlx5_1 hca_handle=max hca_object=9", resources.GetUnified()["rdma.max"])
	assert.Equal(t, uint64(math.MaxUint64), adjustment.GetRlimits()[0].GetSoft())
	assert.Equal(t, "--rdma-max="+resources.GetUnified()["rdma.max"], adjustment.GetHooks().GetCreateRuntime()[0].GetArgs()[1], "for runc 1.1")
	assert.Empty(t, r.runGuard(prepared, adjustment))
	assert.Regexp(t, `\[fabric-dra.io/GrantRefused\] .*needs the driver's NRI plugin`, r.runGuard(prepared, nil))

	adjustment, err = r.create("first", plain, &api.POSIXRlimit{Type: "RLIMIT_MEMLOCK", Hard: 1, Soft: 1})
	require.NoError(t, err)
	assert.Empty(t, adjustment.GetRlimits(), "another plugin has set it")
}

func anExclusiveAdapterIsForOnePod(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	r := m.startRuntime()
	p := m.start(firstIsExclusive, m.nriFlag())
	claim := m.claim([]string{first})
	prepared := p.mustPrepare(claim)
	r.awaitPlugin(prepared)
	_, err := r.create("second", prepared)
	require.ErrorContains(t, err, "Pod first has it")
	require.NoError(t, r.StopPodSandbox(t.Context(), &api.StopPodSandboxRequest{Pod: podNamed("first")}))
	_, err = r.create("second", prepared)
	require.NoError(t, err)
	require.Empty(t, p.unprepare(claim))
	assert.Empty(t, m.claimFiles())
}
