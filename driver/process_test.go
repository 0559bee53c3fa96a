package driver_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
	runtimecdi "tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

const patience, tick = time.Minute, 20 * time.Millisecond

// cluster is a real API server, and the programs that tests run against it.
type cluster struct {
	apiserver.Server

	bin string
}

func startCluster(t *testing.T, gates string) cluster {
	t.Helper()
	c := cluster{apiserver.Start(t, gates), t.TempDir()}
	// With this test's own tags and race detector, so that the dependencies are not compiled again.
	info, _ := debug.ReadBuildInfo()
	built := map[string]string{"-race": "false"}
	for _, setting := range info.Settings {
		built[setting.Key] = setting.Value
	}
	args := []string{"build", "-tags=crashpoints," + built["-tags"], "-race=" + built["-race"], "-o", c.bin, "../cmd/fabric-driver", "../cmd/fabric-hook"}
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return c
}

// machine is a node, on which the test plays the kubelet and the container runtime.
type machine struct {
	cluster

	t         *testing.T
	name, dir string
	sysfs     sysfstree.Tree
	// env is for the drivers that are started from now on.
	env []string
}

func (c cluster) machine(t *testing.T, adapters ...sysfstree.Adapter) *machine {
	t.Helper()
	// As long as the longest usual kubelet folder, MicroK8s's; t.TempDir is too long for a socket's path.
	dir, err := os.MkdirTemp("/tmp", "fabric-driver-test-kubelet-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	m := &machine{cluster: c, t: t, name: "node-" + rand.String(6), dir: dir, sysfs: sysfstree.New(t, adapters...)}
	_, err = c.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name}}, metav1.CreateOptions{})
	require.NoError(t, err)
	return m
}

// process is a running fabric-driver.
type process struct {
	*machine

	cmd    *exec.Cmd
	log    string
	conn   *grpc.ClientConn
	plugin drapb.DRAPluginClient
}

func (m *machine) command(config string, args ...string) *exec.Cmd {
	file := filepath.Join(m.t.TempDir(), "config.yaml")
	require.NoError(m.t, os.WriteFile(file, []byte("apiVersion: fabric-dra.io/v1alpha1\nkind: DriverConfig\n"+config), 0o600))
	cmd := exec.CommandContext(context.WithoutCancel(m.t.Context()), filepath.Join(m.bin, "fabric-driver"), append([]string{
		"--kubeconfig", m.Kubeconfig, "--node-name", m.name, "--config", file, "--sysfs-root", m.sysfs.Root, "--scan-interval=50ms",
		"--kubelet-dir", m.dir, "--cdi-dir", m.dir + "/cdi", "--hook-dir", m.dir + "/hook", "--nri-socket=",
	}, args...)...)
	cmd.Env = slices.Concat(os.Environ(), m.env, []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"})
	return cmd
}

// refusal returns what a driver says that must not start.
func (m *machine) refusal(config string, args ...string) string {
	m.t.Helper()
	var said strings.Builder
	cmd := m.command(config, args...)
	cmd.Stderr = &said
	require.NoError(m.t, cmd.Start())
	limit := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	err := cmd.Wait()
	require.True(m.t, limit.Stop(), "the driver runs, and says %s", &said)
	require.Error(m.t, err, "%s", &said)
	return said.String()
}

func (m *machine) start(config string, args ...string) *process {
	t := m.t
	t.Helper()
	podUID := string(uuid.NewUUID())
	earlier := m.glob("plugins_registry/*")
	p := &process{machine: m, cmd: m.command(config, append(args, "--pod-uid", podUID)...), log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.log)
	require.NoError(t, err)
	defer log.Close()
	p.cmd.Stderr = log
	require.NoError(t, p.cmd.Start())
	t.Cleanup(func() {
		if p.cmd.ProcessState == nil {
			p.stop()
		}
		if t.Failed() {
			t.Log(p.said())
		}
	})

	// The registration socket is the last to appear.
	var sockets []string
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		sockets = slices.DeleteFunc(m.glob("plugins_registry/fabric-dra*"), func(path string) bool { return slices.Contains(earlier, path) })
		assert.NotEmpty(t, sockets, "a new socket in the registry folder")
	}, patience, tick)
	limited, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	info, err := registerapi.NewRegistrationClient(m.dial(sockets[0])).GetInfo(limited, &registerapi.InfoRequest{}, grpc.WaitForReady(true))
	require.NoError(t, err)
	p.conn = m.dial(info.GetEndpoint())
	p.plugin = drapb.NewDRAPluginClient(p.conn)
	return p
}

func (m *machine) dial(socket string) *grpc.ClientConn {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(m.t, err)
	m.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p *process) stop() {
	assert.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	assert.NoError(p.t, p.cmd.Wait())
}

func (p *process) kill() {
	require.NoError(p.t, p.cmd.Process.Kill())
	require.Error(p.t, p.cmd.Wait())
}

func (p *process) said() string {
	log, _ := os.ReadFile(p.log)
	return string(log)
}

// claim makes a claim with a request r0, r1, ... for each device, allocated as the scheduler would.
func (m *machine) claim(devices []string, edits ...func(*resourceapi.ResourceClaim)) *resourceapi.ResourceClaim {
	m.t.Helper()
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{GenerateName: "claim-", Namespace: "default"}}
	claim.Status.Allocation = &resourceapi.AllocationResult{}
	for i, device := range devices {
		request := fmt.Sprint("r", i)
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, deviceclass.Request(request, deviceclass.RDMA))
		claim.Status.Allocation.Devices.Results = append(claim.Status.Allocation.Devices.Results,
			resourceapi.DeviceRequestAllocationResult{Request: request, Driver: v1alpha1.DriverName, Pool: m.name, Device: device})
	}
	for _, edit := range edits {
		edit(claim)
	}
	created, err := m.Client.ResourceV1().ResourceClaims(claim.Namespace).Create(m.t.Context(), claim, metav1.CreateOptions{})
	require.NoError(m.t, err)
	return m.setAllocation(created, claim.Status.Allocation)
}

func (m *machine) setAllocation(claim *resourceapi.ResourceClaim, allocation *resourceapi.AllocationResult) *resourceapi.ResourceClaim {
	m.t.Helper()
	// The driver writes the status too.
	claim.Status.Allocation, claim.ResourceVersion = allocation, ""
	claim, err := m.Client.ResourceV1().ResourceClaims(claim.Namespace).UpdateStatus(m.t.Context(), claim, metav1.UpdateOptions{})
	require.NoError(m.t, err)
	return claim
}

func references(claims []*resourceapi.ResourceClaim) (refs []*drapb.Claim) {
	for _, claim := range claims {
		refs = append(refs, &drapb.Claim{Namespace: claim.Namespace, Name: claim.Name, Uid: string(claim.UID)})
	}
	return refs
}

// prepare returns the results in the order of the claims. It may be called from any goroutine.
func (p *process) prepare(claims ...*resourceapi.ResourceClaim) (results []*drapb.NodePrepareResourceResponse) {
	response, err := p.plugin.NodePrepareResources(p.t.Context(), &drapb.NodePrepareResourcesRequest{Claims: references(claims)})
	assert.NoError(p.t, err)
	for _, claim := range claims {
		results = append(results, response.GetClaims()[string(claim.UID)])
	}
	return results
}

func (p *process) mustPrepare(claim *resourceapi.ResourceClaim) *drapb.NodePrepareResourceResponse {
	p.t.Helper()
	result := p.prepare(claim)[0]
	require.Empty(p.t, result.GetError())
	require.NotEmpty(p.t, result.GetDevices())
	return result
}

// unprepare returns the errors, joined.
func (p *process) unprepare(claims ...*resourceapi.ResourceClaim) (failures string) {
	response, err := p.plugin.NodeUnprepareResources(p.t.Context(), &drapb.NodeUnprepareResourcesRequest{Claims: references(claims)})
	require.NoError(p.t, err)
	require.Len(p.t, response.GetClaims(), len(claims))
	for _, result := range response.GetClaims() {
		failures += result.GetError()
	}
	return failures
}

// container returns what the runtime makes of a container that names a request, or with "" the whole claim.
func (m *machine) container(prepared *drapb.NodePrepareResourceResponse, request string) (spec oci.Spec, err error) {
	var ids []string
	for _, device := range prepared.GetDevices() {
		if request == "" || len(device.GetRequestNames()) == 0 || slices.Contains(device.GetRequestNames(), request) {
			ids = append(ids, device.GetCdiDeviceIds()...)
		}
	}
	cache, err := runtimecdi.NewCache(runtimecdi.WithSpecDirs(m.dir+"/cdi"), runtimecdi.WithAutoRefresh(false))
	if err == nil {
		_, err = cache.InjectDevices(&spec, ids...)
	}
	return spec, err
}

// allowed returns the device numbers that such a container's cgroup would allow.
func (m *machine) allowed(prepared *drapb.NodePrepareResourceResponse, request string) string {
	spec, err := m.container(prepared, request)
	if err != nil {
		return err.Error()
	}
	var rules []string
	for _, rule := range spec.Linux.Resources.Devices {
		rules = append(rules, fmt.Sprintf("%d:%d", *rule.Major, *rule.Minor))
	}
	slices.Sort(rules)
	return strings.Join(slices.Compact(rules), " ")
}

func (m *machine) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(m.dir, pattern))
	require.NoError(m.t, err)
	return paths
}

func (m *machine) records() []string { return m.glob("plugins/fabric-dra.io/claims/[^.]*/*") }

// claimFiles lists records, specs and metadata.
func (m *machine) claimFiles() []string {
	return slices.Concat(m.records(), m.glob("cdi/[^.]*"), m.glob("plugins/fabric-dra.io/dra-device-metadata/*"))
}

// awaitDevices waits until the node's slices hold devices that pass check.
func (m *machine) awaitDevices(check func(*assert.CollectT, map[string]resourceapi.Device)) {
	m.t.Helper()
	m.awaitDevicesOf(v1alpha1.DriverName, check)
}

func (m *machine) awaitDevicesOf(driver string, check func(*assert.CollectT, map[string]resourceapi.Device)) {
	m.t.Helper()
	require.EventuallyWithT(m.t, func(t *assert.CollectT) {
		list, err := m.Client.ResourceV1().ResourceSlices().List(m.t.Context(), metav1.ListOptions{FieldSelector: "spec.driver=" + driver + ",spec.nodeName=" + m.name})
		require.NoError(t, err)
		devices := map[string]resourceapi.Device{}
		for _, slice := range list.Items {
			require.Len(t, list.Items, int(slice.Spec.Pool.ResourceSliceCount))
			for _, device := range slice.Spec.Devices {
				devices[device.Name] = device
			}
		}
		check(t, devices)
	}, patience, 5*tick)
}
