package main

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPercentilesAreTimesThatWereSeen(t *testing.T) {
	s := samples{40, 10, 30, 20}
	assert.Equal(t, []float64{10, 20, 30, 40}, []float64{s.percentile(0), s.median(), s.percentile(51), s.percentile(99)})
	assert.Equal(t, samples{40, 10, 30, 20}, s, "the order is kept for the spread")
}

func TestARatioShowsDriftInItsSpread(t *testing.T) {
	slow := samples{2, 2, 4, 4, 4, 4, 4, 4, 12, 12}
	fast := slices.Repeat(samples{2}, 10)
	assert.Equal(t, figure{"r", 2, "ratio", [2]float64{1, 6}}, ratio("r", slow, fast))
	assert.Equal(t, figure{"r", 8, "ratio", [2]float64{6, 12}}, between("r", [3]float64{1, 12, 2}))
}

func TestInterleavingIsFairAndDropsTheFirstRound(t *testing.T) {
	var order []int
	series, err := interleave(2, 100, func(subject, round int) (time.Duration, error) {
		order = append(order, subject)
		return time.Duration(1000*subject+round) * time.Millisecond, nil
	})
	require.NoError(t, err)
	assert.Equal(t, []samples{{1, 2}, {1001, 1002}}, []samples{series[0][:2], series[1][:2]})
	assert.Len(t, series[1], 100)
	rounds := slices.Collect(slices.Chunk(order, 2))
	assert.Contains(t, rounds, []int{0, 1})
	assert.Contains(t, rounds, []int{1, 0})
	assert.NotContains(t, rounds, []int{0, 0})

	_, err = interleave(1, 1, func(int, int) (time.Duration, error) { return 0, errors.New("refused") })
	assert.EqualError(t, err, "refused")
}

func TestAMissIsShownAsOne(t *testing.T) {
	figures := []figure{
		{"hook_vs_true", 3.001, "ratio", [2]float64{2.5, 3.5}}, {name: "idle_api_writes", unit: "requests"}, {name: "size", value: 12345.6, unit: "bytes"},
	}
	var rows []string
	for line := range strings.Lines(table(figures)) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	assert.Equal(t, []string{"hook_vs_true 3 ratio 2.5 to 3.5 3 MISSED", "idle_api_writes 0 requests 0 met", "size 12346 bytes"}, rows[1:])

	data, err := encode(figures[:2])
	require.NoError(t, err)
	assert.JSONEq(t, `{"hook_vs_true": {"value": 3.001, "unit": "ratio"}, "idle_api_writes": {"value": 0, "unit": "requests"}}`, string(data))
}

func TestChoosingMeasurements(t *testing.T) {
	chosen, err := choose(measurements(), "idle,hook")
	require.NoError(t, err)
	assert.Equal(t, "idle,hook", namesOf(chosen))
	_, err = choose(measurements(), "hook,idel")
	assert.ErrorContains(t, err, `no measurement "idel"; choose from hook,`)
}

func TestWritesAreAllButReadsAndLeases(t *testing.T) {
	writes, err := countWrites([]byte(`# TYPE apiserver_request_total counter
apiserver_request_total{code="200",resource="resourceclaims",verb="PATCH"} 1
apiserver_request_total{code="409",resource="deployments",verb="APPLY"} 2
apiserver_request_total{code="200",resource="leases",verb="PUT"} 10
apiserver_request_total{code="200",resource="pods",verb="GET"} 100
`))
	require.NoError(t, err)
	assert.Equal(t, map[string]float64{"PATCH resourceclaims": 1, "APPLY deployments": 2}, writes)
}

func TestReadingAProcess(t *testing.T) {
	mib, err := parseMemory("VmHWM:\t    4096 kB\nVmRSS:\t    1536 kB\n", "VmRSS")
	require.NoError(t, err)
	assert.InDelta(t, 1.5, mib, 0)
	_, err = parseMemory("State:\tZ (zombie)\n", "VmRSS")
	assert.Error(t, err)

	used, err := process(os.Getpid()).cpu()
	require.NoError(t, err)
	assert.Positive(t, used)
}

func TestWrongFlagsAreRefusedBeforeAnythingStarts(t *testing.T) {
	dir := t.TempDir()
	assert.ErrorContains(t, run("idle,idle", dir+"/bench.json", dir, nil), "named twice")
	for _, output := range []string{"", dir, dir + "/none/bench.json"} {
		assert.ErrorContains(t, run("hook", output, dir, nil), "--output", output)
	}
	assert.NoError(t, checkOutput(dir+"/bench.json"))
}
