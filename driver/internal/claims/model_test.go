package claims

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// The model's node has four adapters. The first two are exclusive, and the others form the group.
const adapterCount, exclusiveCount = 4, 2

// model plays a careless scheduler, the kubelet and the kernel against a real Preparer.
type model struct {
	t      *testing.T
	random *rand.Rand
	dir    string
	cfg    config.Driver
	sysfs  sysfstree.Tree
	node   *Preparer

	adapters []sysfstree.Adapter
	plugged  []bool
	// claims are those that the kubelet has not seen unprepared.
	claims []*modelClaim
	counts map[string]int
}

type modelClaim struct {
	*resourceapi.ResourceClaim

	adapters []int
	// running means that Prepare has answered, and Unprepare has not been called.
	running bool
}

func (m *model) start() {
	if m.node != nil {
		m.node.Watcher.Close()
	}
	m.node = newPreparer(m.t, m.dir, m.sysfs, func() *config.Driver { return &m.cfg })
	m.notice()
}

// notice is the background loops' part. An error names the claims whose adapters are unplugged.
func (m *model) notice() {
	_, err := m.node.Watcher.Fresh(m.t.Context())
	require.NoError(m.t, err)
	if err := m.node.Specs.SyncAll(m.t.Context()); err != nil {
		require.ErrorContains(m.t, err, "is not on the node")
	}
}

func (m *model) newClaim() *modelClaim {
	m.counts["claims"]++
	c := &modelClaim{ResourceClaim: new(resourceapi.ResourceClaim), adapters: []int{2, 3}}
	device := "node-infiniband"
	if n := m.random.IntN(adapterCount + 1); n < adapterCount {
		c.adapters = []int{n}
		device = fmt.Sprintf("pci-0000-%02x-00-0", 0x10+n)
	}
	c.UID = types.UID(fmt.Sprint("uid-", m.counts["claims"]))
	c.Name = "always-the-same"
	c.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
		Results: []resourceapi.DeviceRequestAllocationResult{{Request: "r", Driver: v1alpha1.DriverName, Pool: "node", Device: device}},
	}}
	m.claims = append(m.claims, c)
	return c
}

func (m *model) isPlugged(c *modelClaim) bool {
	return !slices.ContainsFunc(c.adapters, func(n int) bool { return !m.plugged[n] })
}

func (m *model) prepare(c *modelClaim) {
	_, err := m.node.Prepare(klog.NewContext(m.t.Context(), logr.Discard()), c.ResourceClaim)
	hasRival := slices.ContainsFunc(m.claims, func(other *modelClaim) bool {
		return other != c && c.adapters[0] < exclusiveCount && other.adapters[0] == c.adapters[0]
	})
	if m.isPlugged(c) && !hasRival {
		require.NoError(m.t, err)
	}
	c.running = c.running || err == nil
	m.counts[fmt.Sprint("prepared: ", err == nil)]++
}

func (m *model) specFile(c *modelClaim) string {
	return filepath.Join(m.dir, "cdi", "fabric-dra.io-claim_"+string(c.UID)+".json")
}

// crash leaves what a kill in the middle of a call does; the driver's own tests kill it for real.
func (m *model) crash() {
	if len(m.claims) > 0 {
		c := m.claims[m.random.IntN(len(m.claims))]
		switch m.random.IntN(3) {
		case 0: // After Prepare's record, or Unprepare's first step.
			c.running = false
			require.NoError(m.t, os.RemoveAll(m.specFile(c)))
		case 1:
			require.NoError(m.t, os.WriteFile(m.specFile(c)+".tmp", []byte(`{"cdi`), 0o600))
		}
	}
	m.start()
}

func (m *model) replug(change func()) {
	for n, a := range m.adapters {
		if m.plugged[n] {
			m.sysfs.Unplug(a)
		}
	}
	change()
	for n, a := range m.adapters {
		if m.plugged[n] {
			m.sysfs.Add(a)
		}
	}
	m.notice()
}

func (m *model) step() {
	switch i, roll := m.random.IntN(max(1, len(m.claims))), m.random.IntN(100); {
	case len(m.claims) == 0 || roll < 35 && len(m.claims) < 8:
		m.prepare(m.newClaim())
	case roll < 50:
		m.prepare(m.claims[i])
	case roll < 88:
		require.NoError(m.t, m.node.Unprepare(m.t.Context(), m.claims[i].UID))
		m.claims = slices.Delete(m.claims, i, i+1)
	case roll < 96:
		m.crash()
	case roll < 98:
		m.replug(func() {
			m.plugged = []bool{true, true, true, true}
			m.plugged[m.random.IntN(adapterCount)] = m.random.IntN(2) == 0
		})
	default:
		m.replug(func() {
			for n, number := range m.random.Perm(adapterCount) {
				m.adapters[n].Verbs, m.adapters[n].IBDev = number, fmt.Sprint("mlx5_", number)
			}
		})
	}
}

// opens returns the physical adapters that a claim's spec opens now.
func (m *model) opens(c *modelClaim) (adapters []int) {
	var spec specs.Spec
	data, err := os.ReadFile(m.specFile(c))
	if err != nil {
		return nil
	}
	require.NoError(m.t, json.Unmarshal(data, &spec))
	for _, node := range spec.Devices[0].ContainerEdits.DeviceNodes {
		if node.Major == 231 {
			adapters = append(adapters, slices.IndexFunc(m.adapters, func(a sysfstree.Adapter) bool { return int64(192+a.Verbs) == node.Minor }))
		}
	}
	return adapters
}

func (m *model) check() {
	var holders [adapterCount]int
	for _, c := range m.claims {
		opens := m.opens(c)
		if opens != nil || c.running && m.isPlugged(c) {
			require.Equal(m.t, c.adapters, opens, "claim %s must keep its adapters, and get no others", c.UID)
		}
		if opens != nil || c.running {
			holders[c.adapters[0]]++
		}
	}
	require.LessOrEqual(m.t, slices.Max(holders[:exclusiveCount]), 1, "holders of an exclusive adapter")
	for _, dir := range []string{"cdi", "plugin/claims/shared", "plugin/claims/exclusive", "plugin/claims/tenancies"} {
		entries, err := os.ReadDir(filepath.Join(m.dir, dir))
		require.NoError(m.t, err)
		for _, entry := range entries {
			if !slices.ContainsFunc(m.claims, func(c *modelClaim) bool { return strings.Contains(entry.Name(), string(c.UID)+".") }) {
				m.t.Fatalf("%s/%s has leaked", dir, entry.Name())
			}
		}
	}
}

type footprint struct{ heapKiB, goroutines, descriptors int }

func measure() footprint {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	open, _ := os.ReadDir("/proc/self/fd")
	return footprint{int(memory.HeapAlloc >> 10), runtime.NumGoroutine(), len(open)}
}

// TestModel runs 10,000 steps, and with FABRIC_SOAK more rounds of them for that long.
func TestModel(t *testing.T) {
	if _, err := os.Stat("/dev/shm"); err == nil {
		t.Setenv("TMPDIR", "/dev/shm") // Syncing to a disk would take minutes.
	}
	m := &model{t: t, random: rand.New(rand.NewPCG(6, 2)), dir: t.TempDir(), counts: map[string]int{}, plugged: []bool{true, true, true, true}}
	for n := range adapterCount {
		m.adapters = append(m.adapters, sysfstree.InfiniBand(n))
	}
	m.sysfs = sysfstree.New(t, m.adapters...)
	var err error
	m.cfg, err = offer.ParseConfig([]byte(`{apiVersion: fabric-dra.io/v1alpha1, kind: DriverConfig,
		adapters: [{selector: 'device.attributes["resource.kubernetes.io"].pcieRoot == "pci0000:10"', exclusive: true}]}`))
	soak, soakErr := time.ParseDuration(cmp.Or(os.Getenv("FABRIC_SOAK"), "0"))
	require.NoError(t, cmp.Or(err, soakErr))
	m.start()

	var first footprint
	for round, started := 1, time.Now(); round == 1 || time.Since(started) < soak; round++ {
		for range 10_000 {
			m.step()
			m.check()
		}
		now := measure()
		t.Logf("%d steps: %+v %v", round*10_000, now, m.counts)
		first = cmp.Or(first, now)
		require.LessOrEqual(t, now.heapKiB, first.heapKiB+512)
		require.LessOrEqual(t, now.goroutines, first.goroutines)
		require.LessOrEqual(t, now.descriptors, first.descriptors)
	}
	assert.Greater(t, min(m.counts["prepared: true"], m.counts["prepared: false"]), 500, "both outcomes were tried")
}
