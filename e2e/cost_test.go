package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

var cost = flag.Bool("cost", false, "run TestCost")

// TestCost prints what a claim costs a Pod. It fails only if a figure cannot be taken.
func TestCost(t *testing.T) {
	if !*cost {
		t.Skip("a measurement; `make bench-lab` runs it")
	}
	w := installInLab(t, values, "operator: {enabled: false}")
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0].Name
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))

	start := func(claims ...string) float64 {
		began := time.Now()
		ns.Start(suite.Idle("timed", node, claims...))
		ns.Running("timed")
		took := time.Since(began)
		ns.DeletePods()
		return took.Seconds()
	}
	w.compare("Seconds until a Pod runs", "with a claim", func() float64 { return start("group") }, "without", func() float64 { return start() })

	ns.Start(suite.Idle("sender", node, "group"))
	ns.Running("sender")
	// A fixed amount, since an emulated guest can stall through all of a fixed time.
	const perftest = "ib_write_bw --ib-dev=rxe0 --gid-index=1 --size=65536 --tx-depth=4 --iters=2000 --qp-timeout=16 --CPU-freq --output=bandwidth"
	bandwidth := func(run func(script string) string) float64 {
		w.OnHost(t, "node-2", "setsid timeout 120 "+perftest+" >/dev/null 2>&1 </dev/null &\nuntil ss -Hltn sport = 18515 | grep -q .; do sleep 0.2; done")
		said := strings.TrimSpace(run(perftest + " " + w.OnHost(t, "node-2", "ip -4 -brief address show rail0 | awk -F '[ /]+' '{print $3}'")))
		// Warnings come first.
		figure, err := strconv.ParseFloat(said[strings.LastIndex(said, "\n")+1:], 64)
		require.NoError(t, err)
		require.Positive(t, figure)
		return figure
	}
	w.compare("MiB/s of ib_write_bw to the other guest",
		"from a Pod", func() float64 { return bandwidth(func(script string) string { return ns.Exec("sender", script) }) },
		"from the guest", func() float64 { return bandwidth(func(script string) string { return w.OnHost(t, node, script) }) })
}

// compare takes the two figures in turns.
func (w *world) compare(what, nameA string, a func() float64, nameB string, b func() float64) {
	const turns = 5
	var ofA, ofB []float64
	for range turns {
		ofA = append(ofA, a())
		ofB = append(ofB, b())
	}
	spread := func(figures []float64) string {
		slices.Sort(figures)
		return fmt.Sprintf("%.1f (%.1f to %.1f)", figures[turns/2], figures[0], figures[turns-1])
	}
	w.heading(what + ", as the median and range of five")
	w.reading("%s: %s", nameA, spread(ofA))
	w.reading("%s: %s", nameB, spread(ofB))
}
