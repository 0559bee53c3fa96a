// Package efa runs the probe with the image's own libfabric, over a stand-in for EFA's verbs.
package efa

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/internal/probe"
)

const (
	mebibyte = 1 << 20
	// What the operator requests for the probe's container.
	memoryRequest = 256 * mebibyte
)

// leastMemlock is the lowest limit that the probe accepts by default. Its own transfer must fit into that.
var leastMemlock = fmt.Sprint("STANDIN_MEMLOCK=", int64(probe.DefaultOptions().MinMemlock))

// ampleMemlock holds libfabric's default pools.
var ampleMemlock = fmt.Sprint("STANDIN_MEMLOCK=", 1024*mebibyte)

// The cases run one after another, since their processes spin.
func TestProbeOnStandIn(t *testing.T) {
	if testing.Short() {
		t.Skip("it assembles the image's Debian system")
	}
	image := buildImage(t)
	for _, c := range []struct {
		name string
		test func(*testing.T, testImage)
	}{
		{"the stand-in lists its adapters", listsAdapters},
		{"the stand-in delivers the bytes intact", deliversIntact},
		{"the released probe fails", releasedFails},
		{"an adapter without RDMA read", passesBySending},
		{"an adapter with RDMA read", passesByReading},
		{"32 adapters on one CPU", fitsTheInitContainer},
		{"one adapter is unreachable", blamesOnlyTheUnreachable},
		{"memlock is 8 MiB", blamesMemlock},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, image) })
	}
}

func listsAdapters(t *testing.T, image testImage) {
	c := newContainer(t, image, withRead, 2)
	r := c.run(t, "ibv_devices")
	require.Zero(t, r.status, r.stderr)
	for _, ibdev := range c.ibdevs {
		assert.Contains(t, r.stdout, ibdev)
	}
}

// The probe sends zeros, and so would not notice a stand-in that only counts.
func deliversIntact(t *testing.T, image testImage) {
	const script = `
		pingpong="timeout 120 fi_pingpong -p efa -f efa -e rdm -S 2000000 -I 2 -c"
		$pingpong &
		until ss -Hlt | grep -q .; do kill -0 $! || exit; sleep 0.1; done
		$pingpong 127.0.0.1 && wait $!`
	for _, generation := range []string{sendOnly, withRead} {
		c := newContainer(t, image, generation, 1, ampleMemlock,
			"FI_PROVIDER=efa", "FI_EFA_ENABLE_SHM_TRANSFER=0", "FI_EFA_USE_HUGE_PAGE=0")
		r := c.run(t, "sh", "-c", script)
		require.Zero(t, r.status, r.stdout+r.stderr)
		counted := c.counters(t, c.ibdevs[0])
		assert.Greater(t, counted.Sent+counted.Read, int64(4*2000000))
		t.Logf("with libfabric's own pools, %s has %d bytes registered", generation, counted.Pinned)
	}
}

func releasedFails(t *testing.T, image testImage) {
	c := newContainer(t, image, withRead, 1, ampleMemlock)
	report, _ := c.check(t, "/usr/local/bin/released/fabric-probe")
	t.Log(report.Message)
	assert.Equal(t, v1alpha1.ReasonTransferFailed, report.Reason)
	counted := c.counters(t, c.ibdevs[0])
	assert.Positive(t, counted.Pinned, "libfabric has found the adapter")
	assert.Zero(t, counted.Failed, "the stand-in has refused nothing")
	assert.Less(t, counted.Sent+counted.Read, int64(mebibyte))
}

// requireCarried checks an adapter's report against what the stand-in has counted.
func requireCarried(t *testing.T, c container, adapter v1alpha1.AdapterReport) counters {
	t.Helper()
	require.Equal(t, v1alpha1.ReasonUsable, adapter.Reason, "%s: %s", adapter.IBDev, adapter.Message)
	require.Positive(t, adapter.BytesMoved)
	counted := c.counters(t, adapter.IBDev)
	// Each message is answered with one of its size, and libfabric adds its headers.
	require.GreaterOrEqual(t, counted.Sent+counted.Read, 2*adapter.BytesMoved, adapter.IBDev)
	require.InEpsilon(t, 2*adapter.BytesMoved, counted.Sent+counted.Read, 0.02, adapter.IBDev)
	return counted
}

func passesBySending(t *testing.T, image testImage) {
	c := newContainer(t, image, sendOnly, 1, leastMemlock)
	report, _ := c.check(t, "fabric-probe")
	counted := requireCarried(t, c, report.Adapters[0])
	t.Logf("%+v", counted)
	assert.True(t, report.Usable, report.Message)
	assert.Zero(t, counted.Read)
}

func passesByReading(t *testing.T, image testImage) {
	c := newContainer(t, image, withRead, 1, leastMemlock)
	report, _ := c.check(t, "fabric-probe")
	counted := requireCarried(t, c, report.Adapters[0])
	t.Logf("%+v", counted)
	assert.True(t, report.Usable, report.Message)
	assert.Greater(t, counted.Read, counted.Sent)
}

func fitsTheInitContainer(t *testing.T, image testImage) {
	c := newContainer(t, image, withRead, 32, leastMemlock)
	report, r := c.check(t, "taskset", "--cpu-list", oneCPU(t), "fabric-probe")
	var counted counters
	for _, adapter := range report.Adapters {
		counted = requireCarried(t, c, adapter)
	}
	t.Logf("%d MiB of memory", r.peakMemory/mebibyte)
	assert.True(t, report.Usable, report.Message)
	assert.Less(t, r.peakMemory, memoryRequest*3/4)
	assert.Greater(t, r.peakMemory, 4*int(counted.Pinned), "the measurement has seen transfers run side by side")
}

func blamesOnlyTheUnreachable(t *testing.T, image testImage) {
	broken := sysfstree.EFA(1).IBDev
	c := newContainer(t, image, withRead, 3, leastMemlock, "STANDIN_UNREACHABLE="+broken)
	report, _ := c.check(t, "fabric-probe")
	t.Log(report.Message)
	assert.False(t, report.Usable)
	for _, adapter := range report.Adapters {
		if adapter.IBDev != broken {
			requireCarried(t, c, adapter)
			continue
		}
		assert.Equal(t, v1alpha1.ReasonTransferFailed, adapter.Reason)
		assert.Contains(t, adapter.Message, "Unreachable remote")
		assert.Zero(t, adapter.BytesMoved)
		assert.Positive(t, c.counters(t, broken).Failed)
	}
}

func blamesMemlock(t *testing.T, image testImage) {
	c := newContainer(t, image, withRead, 1)
	// It fails only where the limit is lower already.
	report, _ := c.check(t, "sh", "-c", `ulimit -l 8192 || true; exec "$@"`, "sh", "fabric-probe")
	t.Log(report.Message)
	assert.Equal(t, v1alpha1.ReasonMemlockTooLow, report.Reason)
}
