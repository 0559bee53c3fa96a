package driver_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceslice"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// relay returns one, and the flag that makes a driver use it.
func (m *machine) relay(observe func(*http.Request)) (*apiserver.Relay, string) {
	kubeconfig := filepath.Join(m.t.TempDir(), "kubeconfig")
	relay, err := m.Relay(kubeconfig, observe)
	require.NoError(m.t, err)
	m.t.Cleanup(relay.Close)
	return relay, "--kubeconfig=" + kubeconfig
}

func aRenumberingDuringPrepareReachesTheSpec(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	asked := make(chan struct{})
	renumbered := make(chan struct{})
	release := sync.OnceFunc(func() { close(renumbered) })
	defer release()
	// Between its look at the hardware and its record, Prepare asks for the namespace's labels.
	hold := sync.OnceFunc(func() {
		close(asked)
		<-renumbered
	})
	_, flag := m.relay(func(r *http.Request) {
		if filepath.Dir(r.URL.Path) == "/api/v1/namespaces" {
			hold()
		}
	})
	p := m.start("", flag)
	namespace := m.namespace(v1alpha1.LabelAllowManagement)
	claim := m.claim([]string{first}, withClassConfig(v1alpha1.GrantConfig{Management: []v1alpha1.ManagementNode{v1alpha1.ManagementUMAD}}),
		func(claim *resourceapi.ResourceClaim) { claim.Namespace = namespace })
	prepared := make(chan *drapb.NodePrepareResourceResponse, 1)
	go func() { prepared <- p.prepare(claim)[0] }()

	select {
	case <-asked:
	case early := <-prepared:
		require.Fail(t, "Prepare has not asked for the namespace", "it answered %v", early)
	case <-time.After(patience):
		require.Fail(t, "Prepare has neither asked for the namespace nor answered")
	}
	swapped := []sysfstree.Adapter{sysfstree.InfiniBand(1), sysfstree.InfiniBand(0)}
	m.sysfs.Unplug(swapped[0])
	m.sysfs.Unplug(swapped[1])
	swapped[0].PCI, swapped[1].PCI = swapped[1].PCI, swapped[0].PCI
	m.sysfs.Add(swapped[0])
	m.sysfs.Add(swapped[1])
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.Equal(t, new("mlx5_1"), devices[first].Attributes["ibdev"].StringValue)
		assert.Equal(t, new("mlx5_0"), devices[second].Attributes["ibdev"].StringValue)
	})
	release()
	assert.Equal(t, "10:121 231:1 231:193", m.allowed(<-prepared, ""))
}

// The test plays the garbage collector.
func slicesFollowANodeThatIsRegisteredAgain(t *testing.T, c cluster) {
	m := c.machine(t)
	own := metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.name}
	m.start("", "--fake-profile=gb300")
	awaitOwner := func(node *corev1.Node) {
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			list, err := m.Client.ResourceV1().ResourceSlices().List(t.Context(), own)
			require.NoError(collect, err)
			assert.Len(collect, list.Items, 2, "ours, and the GPUs'")
			for _, slice := range list.Items {
				assert.Equal(collect, node.UID, slice.OwnerReferences[0].UID)
			}
		}, patience, tick)
	}
	awaitOwner(m.node())
	require.NoError(t, m.Client.CoreV1().Nodes().Delete(t.Context(), m.name, metav1.DeleteOptions{}))
	require.NoError(t, m.Client.ResourceV1().ResourceSlices().DeleteCollection(t.Context(), metav1.DeleteOptions{}, own))
	node, err := m.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name}}, metav1.CreateOptions{})
	require.NoError(t, err)
	awaitOwner(node)
}

// Past this limit the upstream controller would mend the slices by itself.
const beforeUpstream = resourceslice.DefaultSyncDelay - 5*time.Second

// A kubelet deletes its node's slices whenever it starts.
func deletedSlicesReturnAtOnce(t *testing.T, c cluster) {
	m := c.machine(t)
	own := metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.name}
	awaitSlices := func(limit time.Duration) {
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			list, err := m.Client.ResourceV1().ResourceSlices().List(t.Context(), own)
			require.NoError(collect, err)
			assert.Len(collect, list.Items, 2, "ours, and the GPUs'")
		}, limit, tick)
	}
	m.start("", "--fake-profile=gb300")
	awaitSlices(patience)
	require.NoError(t, m.Client.ResourceV1().ResourceSlices().DeleteCollection(t.Context(), metav1.DeleteOptions{}, own))
	awaitSlices(beforeUpstream)
}

// In an upgrade, the old driver may write its slices once more before it goes.
func aNewDriverHasTheLastWord(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	m.start("")
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Contains(t, devices, first) })
	api := m.Client.ResourceV1().ResourceSlices()
	list, err := api.List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.name})
	require.NoError(t, err)
	slice := &list.Items[0]
	wanted := len(slice.Spec.Devices)
	slice.Spec.Devices = slice.Spec.Devices[1:]
	_, err = api.Update(t.Context(), slice, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		now, err := api.Get(t.Context(), slice.Name, metav1.GetOptions{})
		require.NoError(collect, err)
		assert.Len(collect, now.Spec.Devices, wanted)
	}, beforeUpstream, tick)
}

func anOutageDoesNotSlowTheTries(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	var tries atomic.Int32
	relay, flag := m.relay(func(r *http.Request) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/resourceslices/") {
			tries.Add(1)
		}
	})
	m.start("", flag)
	awaitGroup := func(active bool) {
		m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
			assert.Equal(t, &active, devices[group].Attributes["active"].BoolValue)
		})
	}
	awaitGroup(true)
	m.sysfs.Add(sysfstree.InfiniBand(2)) // Once this shows, the driver has had the answers to its first writes.
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.Equal(t, new(int64(3)), devices[group].Attributes["adapters"].IntValue)
	})
	relay.Cut()
	tries.Store(0)
	m.sysfs.Write("class/infiniband/mlx5_1/ports/1/state", sysfstree.Down)
	// A pause that doubled from 5 ms would be five minutes long by then.
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Greater(t, tries.Load(), int32(17)) }, patience, tick)
	relay.Mend()
	awaitGroup(false)
}

// Python's client sends JSON with spaces, and the server stores a config's bytes as they came.
func aConfigWithSpacesGetsItsStatus(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	raw := json.RawMessage(fmt.Sprintf(`{"apiVersion": %q, "kind": "GrantConfig", "memlock": "1Gi"}`, v1alpha1.APIVersion))
	claim := m.claim([]string{group}, withClassConfig(v1alpha1.GrantConfig{}), func(claim *resourceapi.ResourceClaim) {
		claim.Status.Allocation.Devices.Config[0].Opaque.Parameters.Raw = raw
	})
	require.EqualValues(t, raw, claim.Status.Allocation.Devices.Config[0].Opaque.Parameters.Raw)
	m.start("").mustPrepare(claim)
	m.awaitCondition(claim, v1alpha1.ConditionHealthy, "Active")
}

func aNewDriverClearsWhatAKilledOneLeft(t *testing.T, c cluster) {
	m := c.machine(t)
	temporary := t.TempDir()
	leftovers := func() (paths []string) {
		require.NoError(t, filepath.WalkDir(m.dir, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".tmp") || strings.HasSuffix(path, ".new") {
				paths = append(paths, path)
			}
			return err
		}))
		return paths
	}
	m.env = []string{"TMPDIR=" + temporary}
	p := m.start("", "--fake-profile=gb300")
	p.mustPrepare(m.claim([]string{group}))
	p.kill()
	const hidden = "/.ABCDEFGHIJKLMNOPQRSTUVWXYZ.tmp"
	foreign, plugin := m.dir+"/cdi/nvidia.json.tmp", m.dir+"/plugins/fabric-dra.io"
	for _, path := range []string{
		foreign, m.dir + "/cdi" + hidden, m.dir + "/cdi/fabric-dra.io-claim_lost.json.tmp", plugin + "/claims/shared/lost.json.tmp", plugin + "/history.json.tmp",
		m.glob("plugins/fabric-dra.io/dra-device-metadata/*/*")[0] + hidden, m.dir + "/hook/fabric-hook.new", m.dir + "/hook/fabric-hook.new.tmp",
	} {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
	}

	m.start("", "--fake-profile=gb300")
	m.start("", "--fake-profile=gb300")
	assert.Equal(t, []string{foreign}, leftovers())
	trees, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Len(t, trees, 2, "the trees of the two that run")
}

func anEmptyConfigIsNotTheDefaults(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start(firstIsExclusive)
	file := p.cmd.Args[slices.Index(p.cmd.Args, "--config")+1]
	require.NoError(t, os.WriteFile(file, []byte("# nothing\n---\n"), 0o600))
	p.awaitLog("The last good config stays")
	assert.Equal(t, onlySecond, m.allowed(p.mustPrepare(m.claim([]string{group})), ""))

	assert.Contains(t, m.refusal("", "--config", file), "DriverConfig "+file+": it is empty")
}
