package driver_test

import (
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// TestSoak keeps the real process, with all its loops, busy with claims and a flapping port.
func TestSoak(t *testing.T) {
	soak, _ := time.ParseDuration(os.Getenv("FABRIC_SOAK"))
	if soak == 0 {
		t.Skip("run `make soak`")
	}
	m := startCluster(t, "DRAConsumableCapacity=true").twoAdapters(t)
	address := freeAddress(t)
	r := m.startRuntime()
	p := m.start(firstIsExclusive, m.nriFlag(), "--health-address", address)
	limits := map[string]float64{}
	for round, started := 1, time.Now(); round < 3 || time.Since(started) < soak; round++ {
		for i := range 200 {
			claim := m.claim([]string{first, second})
			r.awaitPlugin(p.mustPrepare(claim))
			m.sysfs.Write("class/infiniband/mlx5_1/ports/1/state", []string{sysfstree.Down, "4: ACTIVE"}[i%2])
			require.Empty(t, p.unprepare(claim))
		}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(response.Body)
		require.NoError(t, response.Body.Close())
		require.NoError(t, err)
		now := map[string]float64{}
		for name, slack := range map[string]float64{"go_goroutines": 10, "process_open_fds": 10, "go_memstats_next_gc_bytes": 4 << 20} {
			now[name] = families[name].GetMetric()[0].GetGauge().GetValue()
			if round == 1 {
				limits[name] = now[name] + slack
			}
			require.LessOrEqual(t, now[name], limits[name], name)
		}
		t.Logf("%d claims: %.0f goroutines, %.0f descriptors, a heap goal of %.1f MiB",
			200*round, now["go_goroutines"], now["process_open_fds"], now["go_memstats_next_gc_bytes"]/(1<<20))
	}
}
