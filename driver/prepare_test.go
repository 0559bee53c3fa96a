package driver_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

const (
	first, second, group = "pci-0000-10-00-0", "pci-0000-11-00-0", "node-infiniband"
	// What a container may open: rdma_cm, and verbs nodes.
	onlyFirst, onlySecond, both = "10:121 231:192", "10:121 231:193", "10:121 231:192 231:193"

	firstIsExclusive = `adapters: [{selector: 'device.attributes["fabric-dra.io"].ibdev == "mlx5_0"', exclusive: true}]`
)

func (c cluster) twoAdapters(t *testing.T) *machine {
	t.Helper()
	return c.machine(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1))
}

func withClassConfig(config v1alpha1.GrantConfig) func(*resourceapi.ResourceClaim) {
	return func(claim *resourceapi.ResourceClaim) {
		claim.Status.Allocation.Devices.Config = []resourceapi.DeviceAllocationConfiguration{
			{Source: resourceapi.AllocationConfigSourceClass, DeviceConfiguration: deviceclass.Configuration(config)},
		}
	}
}

func prepareAndUnprepare(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start("")
	claim := m.claim([]string{first, second})
	prepared := p.mustPrepare(claim)
	assert.Equal(t, onlyFirst, m.allowed(prepared, "r0"))
	assert.Equal(t, onlySecond, m.allowed(prepared, "r1"))
	assert.Equal(t, both, m.allowed(prepared, ""))

	spec, err := m.container(prepared, "r1")
	require.NoError(t, err)
	assert.Equal(t, []string{"FABRIC_DEVICE_PCI_0000_11_00_0=mlx5_1"}, spec.Process.Env)
	assert.FileExists(t, spec.Hooks.CreateRuntime[0].Path)
	metadata, err := os.ReadFile(spec.Mounts[0].Source)
	require.NoError(t, err)
	assert.Regexp(t, `"pci_0000_11_00_0": \{\s*"string": "mlx5_1"`, string(metadata))
	assert.NotContains(t, string(metadata), "mlx5_0")

	assert.Equal(t, prepared.String(), p.mustPrepare(claim).String())
	assert.Len(t, m.records(), 1)

	m.sysfs.Remove("class")
	for range 2 {
		assert.Empty(t, p.unprepare(claim, m.claim([]string{group})))
		assert.Empty(t, m.claimFiles())
	}
}

func aBadClaimFailsAlone(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	bad := m.claim([]string{first}, withClassConfig(v1alpha1.GrantConfig{Memlock: "lots"}))
	results := m.start("").prepare(bad, m.claim([]string{second, "pci-0000-99-00-0"}), m.claim([]string{group}))
	assert.Contains(t, results[0].GetError(), "prepare claim default/"+bad.Name+`: request r0: the GrantConfig of its DeviceClass: memlock: "lots"`)
	assert.Contains(t, results[1].GetError(), "no longer offers device pci-0000-99-00-0")
	assert.Equal(t, both, m.allowed(results[2], ""))
	assert.Len(t, m.records(), 1)
}

func aFailedWriteLeavesNothing(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start("")
	claim := m.claim([]string{first})
	// The record is written first, and must be taken back.
	require.NoError(t, os.Mkdir(filepath.Join(m.dir, "cdi", "fabric-dra.io-claim_"+string(claim.UID)+".json.tmp"), 0o700))
	assert.Contains(t, p.prepare(claim)[0].GetError(), "write CDI spec")
	assert.Empty(t, m.claimFiles())
	assert.Equal(t, onlyFirst, m.allowed(p.mustPrepare(claim), ""))
}

func aNewAllocationReplacesTheGrant(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start(firstIsExclusive)
	claim := m.claim([]string{first})
	p.mustPrepare(claim)
	allocation := claim.Status.Allocation
	allocation.Devices.Results[0].Device = second
	claim = m.setAllocation(m.setAllocation(claim, nil), allocation)

	assert.Equal(t, onlySecond, m.allowed(p.mustPrepare(claim), ""))
	assert.Len(t, m.records(), 1)
	p.mustPrepare(m.claim([]string{first}))
}

func aRebootKeepsThePhysicalAdapter(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start("")
	claim := m.claim([]string{first})
	grouped := m.claim([]string{group})
	prepared := p.mustPrepare(claim)
	p.mustPrepare(grouped)
	p.kill()

	for _, spec := range m.glob("cdi/*-claim_*") {
		require.NoError(t, os.Remove(spec))
	}
	orphan := filepath.Join(m.dir, "cdi", "fabric-dra.io-claim_orphan.json")
	require.NoError(t, os.WriteFile(orphan, []byte("{}"), 0o600))
	swapped := []sysfstree.Adapter{sysfstree.InfiniBand(1), sysfstree.InfiniBand(0), sysfstree.InfiniBand(2)}
	swapped[0].PCI, swapped[1].PCI = swapped[1].PCI, swapped[0].PCI
	m.sysfs = sysfstree.New(t, swapped...)

	p = m.start("")
	assert.Equal(t, onlySecond, m.allowed(prepared, ""), "before any Prepare")
	assert.NoFileExists(t, orphan)
	assert.Equal(t, both, m.allowed(p.mustPrepare(grouped), ""), "a group's new member does not widen an old grant")

	m.sysfs.Unplug(swapped[0])
	assert.Contains(t, p.prepare(claim)[0].GetError(), "adapter "+first+" is not on the node")
	assert.EventuallyWithT(t, func(t *assert.CollectT) { assert.Contains(t, m.allowed(prepared, ""), "unresolvable") }, patience, tick)
}

func unreadableRecords(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start(firstIsExclusive)
	damaged := m.claim([]string{first})
	newer := m.claim([]string{group})
	p.mustPrepare(damaged)
	p.mustPrepare(newer)
	p.stop()
	const future = `{"format": 2}`
	records := m.records()
	require.NoError(t, os.Truncate(records[0], 40))
	require.NoError(t, os.WriteFile(records[1], []byte(future), 0o600))

	// While the adapter is away, the record cannot be made again.
	m.sysfs.Unplug(sysfstree.InfiniBand(0))
	p = m.start("adapters: [{selector: 'true', exclusive: true}]")
	assert.Contains(t, p.prepare(m.claim([]string{second}))[0].GetError(), "cannot tell whether its adapters are free")
	p.awaitLog("make its damaged record again")
	m.sysfs.Add(sysfstree.InfiniBand(0))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Contains(t, p.prepare(m.claim([]string{first}))[0].GetError(), string(damaged.UID)+" still holds it")
	}, patience, tick, "it is made again with no Prepare of its own")
	assert.Len(t, m.glob("plugins/fabric-dra.io/claims/damaged/*"), 1)
	assert.Equal(t, onlyFirst, m.allowed(p.mustPrepare(damaged), ""))
	p.awaitLog("has format 2")
	assert.Contains(t, p.prepare(newer)[0].GetError(), "has format 2")
	assert.Contains(t, p.unprepare(newer), "has format 2")
	kept, err := os.ReadFile(records[1])
	require.NoError(t, err)
	assert.JSONEq(t, future, string(kept))
}

func twoProcessesGiveAnExclusiveAdapterOnce(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	drivers := []*process{m.start(firstIsExclusive), m.start(firstIsExclusive)}
	var rivals, sharers []*resourceapi.ResourceClaim
	for range 8 {
		rivals = append(rivals, m.claim([]string{first}))
		sharers = append(sharers, m.claim([]string{group}))
	}
	for range 10 {
		var winners atomic.Int32
		var racers sync.WaitGroup
		for i := range rivals {
			racers.Go(func() {
				// Each shared claim goes to both drivers at once.
				results := drivers[i%2].prepare(rivals[i], sharers[i/2])
				assert.Empty(t, results[1].GetError())
				if refusal := results[0].GetError(); refusal == "" {
					winners.Add(1)
				} else {
					assert.Contains(t, refusal, "adapter "+first+" is exclusive")
				}
			})
		}
		racers.Wait()
		require.EqualValues(t, 1, winners.Load())
		require.Len(t, m.records(), 1+len(sharers)/2)
		require.Empty(t, drivers[0].unprepare(rivals...)+drivers[1].unprepare(sharers...))
		require.Empty(t, m.claimFiles())
	}

	drivers[0].mustPrepare(rivals[0])
	monitoring := m.namespace("resource.kubernetes.io/admin-access")
	drivers[1].mustPrepare(m.claim([]string{first}, func(claim *resourceapi.ResourceClaim) {
		claim.Namespace = monitoring
		claim.Spec.Devices.Requests[0].Exactly.AdminAccess = new(true)
		claim.Status.Allocation.Devices.Results[0].AdminAccess = new(true)
	}))
}

func anAdapterBecomesExclusiveOnceItIsFree(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start("")
	earlier := m.claim([]string{group})
	later := m.claim([]string{first})
	p.mustPrepare(earlier)
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Contains(t, devices, first) })
	p.stop()

	p = m.start(firstIsExclusive)
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) {
		assert.NotContains(t, devices, first)
		assert.Contains(t, devices, second)
	})
	assert.Contains(t, p.prepare(later)[0].GetError(), string(earlier.UID)+" still holds it")
	assert.Equal(t, both, m.allowed(p.mustPrepare(earlier), ""))
	require.Empty(t, p.unprepare(earlier))
	m.awaitDevices(func(t *assert.CollectT, devices map[string]resourceapi.Device) { assert.Contains(t, devices, first) })
	assert.Equal(t, onlyFirst, m.allowed(p.mustPrepare(later), ""))
}

func managementNeedsTheLabel(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start("")
	umad := withClassConfig(v1alpha1.GrantConfig{Management: []v1alpha1.ManagementNode{v1alpha1.ManagementUMAD}})
	assert.Contains(t, p.prepare(m.claim([]string{second}, umad))[0].GetError(), "namespace default is not labelled fabric-dra.io/allow-management=true")
	assert.Empty(t, m.claimFiles())

	labelled := m.namespace(v1alpha1.LabelAllowManagement)
	allowed := m.claim([]string{second}, umad, func(claim *resourceapi.ResourceClaim) { claim.Namespace = labelled })
	assert.Equal(t, "10:121 231:1 231:193", m.allowed(p.mustPrepare(allowed), ""))
}

func (m *machine) namespace(label string) string {
	namespace, err := m.Client.CoreV1().Namespaces().Create(m.t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: map[string]string{label: "true"}}}, metav1.CreateOptions{})
	require.NoError(m.t, err)
	return namespace.Name
}

func aTenantsNamesStayOutOfPaths(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start("")
	long := m.claim([]string{first}, func(claim *resourceapi.ResourceClaim) { claim.Name = strings.Repeat("a", 253) })
	assert.Equal(t, onlyFirst, m.allowed(p.mustPrepare(long), ""))
	p.mustPrepare(m.claim([]string{second})) // The folder that holds the metadata now exists.
	assert.Empty(t, p.unprepare(long))

	climbing := m.claim([]string{first}, func(claim *resourceapi.ResourceClaim) {
		claim.Annotations = map[string]string{resourceapi.PodResourceClaimAnnotation: "../../etc"}
	})
	assert.Contains(t, p.prepare(climbing)[0].GetError(), `"../../etc", not the name of a Pod's claim`)
}

func aRenameReachesTheMetadata(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	prepared := m.start("").mustPrepare(m.claim([]string{first}))
	renamed := sysfstree.InfiniBand(0)
	m.sysfs.Unplug(renamed)
	renamed.IBDev = "ibp16s0"
	m.sysfs.Add(renamed)
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		spec, err := m.container(prepared, "")
		require.NoError(t, err)
		assert.Equal(t, []string{"FABRIC_DEVICE_PCI_0000_10_00_0=ibp16s0"}, spec.Process.Env)
		metadata, _ := os.ReadFile(spec.Mounts[0].Source)
		assert.Contains(t, string(metadata), "ibp16s0")
	}, patience, tick)
}

func preparedClaimsSurviveChangesToTheHook(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start("")
	claim := m.claim([]string{first})
	p.mustPrepare(claim)
	require.Contains(t, m.refusal("", "--hook-source", m.Kubeconfig), "run the hook")
	installed := m.glob("hook/*")
	require.Len(t, installed, 1)
	require.NoError(t, exec.CommandContext(t.Context(), installed[0], "--self-test").Run(), "a broken hook must not replace a working one")
	p.stop()

	prepared := m.start("", "--hook-dir=").mustPrepare(claim)
	assert.Equal(t, onlyFirst, m.allowed(prepared, ""))
	spec, err := m.container(prepared, "")
	require.NoError(t, err)
	assert.Nil(t, spec.Hooks)
}

func aRepairKeepsTheGrant(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	p := m.start(firstIsExclusive)
	alone := m.claim([]string{first})
	grouped := m.claim([]string{group})
	p.mustPrepare(alone)
	p.mustPrepare(grouped)
	p.stop()
	for _, record := range m.records() {
		require.NoError(t, os.Truncate(record, 0))
	}
	m.sysfs.Add(sysfstree.InfiniBand(2))
	p = m.start("")
	assert.Equal(t, onlySecond, m.allowed(p.mustPrepare(grouped), ""))
	assert.Equal(t, onlyFirst, m.allowed(p.mustPrepare(alone), ""))
	assert.Contains(t, p.prepare(m.claim([]string{first}))[0].GetError(), "is exclusive")
}
