package health

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// watched is a tree under a monitor, with a clock of its own.
type watched struct {
	sysfstree.Tree

	t       *testing.T
	config  config.Driver
	cordons map[string]v1alpha1.Cordon
	held    sets.Set[string]
	scanner *inventory.Scanner
	monitor Monitor
	now     time.Time
	last    inventory.Inventory
}

func watch(t *testing.T, fields string, adapters ...sysfstree.Adapter) *watched {
	tree := sysfstree.New(t, adapters...)
	cfg, err := offer.ParseConfig([]byte("apiVersion: fabric-dra.io/v1alpha1\nkind: DriverConfig\n" + fields))
	require.NoError(t, err)
	return &watched{Tree: tree, t: t, config: cfg, scanner: inventory.NewScanner(tree.Root), now: time.Unix(1e9, 0)}
}

// after scans once some time has passed. It returns such as "mlx5_1:Rate!", where ! means withheld.
func (w *watched) after(pause time.Duration) string {
	w.now = w.now.Add(pause)
	inv, err := w.scanner.Scan()
	require.NoError(w.t, err)
	inv = inv.WithHistory(w.last.History())
	w.last, _ = w.monitor.Apply(inv, Look{w.now, &w.config, w.cordons, w.scanner.Counters(inv, CounterNames), w.held})
	var found []string
	for _, a := range w.last.Adapters {
		for _, d := range a.Degraded {
			found = append(found, a.IBDev+":"+string(d.Cause)+map[bool]string{true: "!"}[a.Withheld])
		}
	}
	return strings.Join(found, " ")
}

func (w *watched) port(n int, file string, value any) {
	w.Write(fmt.Sprintf("class/infiniband/mlx5_%d/ports/1/%s", n, file), fmt.Sprint(value))
}

func railsAt(gbps ...int) (adapters []sysfstree.Adapter) {
	for n, rate := range gbps {
		adapters = append(adapters, sysfstree.InfiniBand(n))
		adapters[n].Ports = sysfstree.IB(rate, 1)
	}
	return adapters
}

func TestOneLookAtTheRates(t *testing.T) {
	slowBoard := railsAt(400, 400, 400, 200)
	storage := append(railsAt(400, 400), sysfstree.RoCE(2))
	slowBoard[3].Files = map[string]string{"board_id": "MT_0000000200"}
	oneCard := railsAt(200, 100)
	oneCard[1].PCI = strings.TrimSuffix(oneCard[0].PCI, "0") + "1"
	expects := func(gbps int) string {
		return fmt.Sprintf(`adapters: [{selector: 'device.attributes["fabric-dra.io"].ibdev == "mlx5_1"', expectedRateGbps: %d}]`, gbps)
	}
	for name, c := range map[string]struct {
		adapters     []sysfstree.Adapter
		config, want string
	}{
		"like rails":               {railsAt(400, 400, 400, 400), "", ""},
		"one at half":              {railsAt(400, 200, 400, 400), "", "mlx5_1:Rate!"},
		"one of two":               {railsAt(400, 200), "", "mlx5_1:Rate!"},
		"only reported":            {railsAt(400, 200), "health: {withhold: [pcie]}", "mlx5_1:Rate"},
		"a board for half":         {slowBoard, "", ""},
		"a slower storage adapter": {storage, "", ""},
		"two networks on a card":   {oneCard, "", ""},
		"meant, by a later rule":   {railsAt(400, 200), strings.Replace(expects(200), "[{", "[{selector: 'true', maxHolders: 2}, {", 1), ""},
		"meant":                    {railsAt(400, 200), expects(200), ""},
		"all below what is meant":  {railsAt(200, 200), expects(400), "mlx5_1:Rate!"},
	} {
		assert.Equal(t, c.want, watch(t, c.config, c.adapters...).after(0), name)
	}
}

func TestARateClearsOnceItHasBeenBackForAWhile(t *testing.T) {
	w := watch(t, "", railsAt(400, 400)...)
	require.Empty(t, w.after(0))
	w.port(1, "rate", "200 Gb/sec")
	assert.Equal(t, "mlx5_1:Rate!", w.after(time.Second))
	since := w.now.Unix()
	assert.Equal(t, "mlx5_1:Rate!", w.after(24*time.Hour), "one slow rail among fast ones is never taken for meant")

	for range 3 {
		w.port(1, "rate", "400 Gb/sec")
		assert.Equal(t, "mlx5_1:Rate!", w.after(stateHold))
		w.port(1, "rate", "200 Gb/sec")
		assert.Equal(t, "mlx5_1:Rate!", w.after(stateHold/2))
	}
	assert.Equal(t, since, w.last.Adapters[1].Degraded[0].Since)
	w.port(1, "rate", "400 Gb/sec")
	assert.Equal(t, "mlx5_1:Rate!", w.after(time.Second))
	assert.Empty(t, w.after(stateHold))
}

func TestARateThatAllKeepIsTakenForMeant(t *testing.T) {
	w := watch(t, "", railsAt(400, 400)...)
	w.after(0)
	w.port(0, "rate", "200 Gb/sec")
	w.port(1, "rate", "200 Gb/sec")
	assert.Equal(t, "mlx5_0:Rate! mlx5_1:Rate!", w.after(time.Second))
	assert.Equal(t, "200 Gb/s, and it has had 400", w.last.Adapters[0].Degraded[0].Detail)
	assert.NotEmpty(t, w.after(acceptAfter-time.Second))
	w.after(time.Second)
	assert.Empty(t, w.after(stateHold))

	w.monitor = Monitor{}
	assert.Empty(t, w.after(time.Second), "a restart does not begin again")
	w.port(0, "rate", "100 Gb/sec")
	w.port(1, "rate", "100 Gb/sec")
	assert.Equal(t, "mlx5_0:Rate! mlx5_1:Rate!", w.after(time.Second))
}

func TestPCIe(t *testing.T) {
	card := sysfstree.OnSwitch(0, 0, 0)
	slot := path.Dir(card)
	uplink := path.Dir(slot)
	root := path.Dir(uplink)
	// Each is "current max", and a link is "lanes@speed".
	const full, narrow = "16@32 16@32", "4@32 16@32"
	for name, c := range map[string]struct {
		links map[string]string
		slot  string
		want  string
	}{
		"at its best":              {links: map[string]string{card: full, slot: full, uplink: full, root: full}},
		"retrained at x4":          {links: map[string]string{card: narrow, slot: narrow}, want: "x4 32 GT/s, not x16 32 GT/s, at 0000:13:00.0"},
		"at a lower speed":         {links: map[string]string{card: "16@8 16@32", slot: "16@8 16@16"}, want: "x16 8 GT/s, not x16 16 GT/s, at 0000:13:00.0"},
		"above the switch":         {links: map[string]string{card: full, slot: full, uplink: narrow, root: narrow}, want: "x4 32 GT/s, not x16 32 GT/s, at 0000:11:00.0"},
		"in a slower slot":         {links: map[string]string{card: "16@16 16@32", slot: "16@16 16@16"}},
		"in a narrower slot":       {links: map[string]string{card: "8@32 16@32", slot: "8@32 8@32"}},
		"a small card":             {links: map[string]string{card: "8@16 8@16", slot: "8@16 16@32", uplink: full, root: full}},
		"half of them above":       {links: map[string]string{card: narrow, slot: "0@Unknown 16@32"}},
		"no files above":           {links: map[string]string{card: narrow}},
		"a function with no link":  {links: map[string]string{card: "0@Unknown 16@32", slot: full}},
		"a width that is invented": {links: map[string]string{card: "255@8 255@32", slot: "255@8 255@32"}},
		"ends that disagree":       {links: map[string]string{card: "16@16 16@32", slot: "1@2.5 32@32"}},
		"a hypervisor's port":      {links: map[string]string{card: "16@16 16@32", slot: "16@16 32@32"}, slot: "1b36:000c"},
	} {
		w := watch(t, "", sysfstree.Adapter{IBDev: "mlx5_0", PCI: card})
		if c.slot != "" {
			w.AddFunction(sysfstree.Function{PCI: slot, ID: c.slot, Class: "060400"})
		}
		for function, links := range c.links {
			for i, link := range strings.Fields(links) {
				lanes, speed, _ := strings.Cut(link, "@")
				file := fmt.Sprintf("devices/%s/%s_link_", function, []string{"current", "max"}[i])
				w.Write(file+"width", lanes)
				w.Write(file+"speed", speed+" GT/s PCIe")
			}
		}
		if found := w.after(0); c.want == "" {
			assert.Empty(t, found, name)
		} else if assert.Equal(t, "mlx5_0:PCIe!", found, name) {
			assert.Equal(t, c.want, w.last.Adapters[0].Degraded[0].Detail)
		}
	}
}

func TestErrorCounters(t *testing.T) {
	for name, c := range map[string]struct {
		file     string
		from, to int
		want     string
	}{
		"since boot":         {"counters/symbol_error", 5000, 5000, ""},
		"a few":              {"counters/symbol_error", 0, 100, ""},
		"many":               {"counters/symbol_error", 0, 500, "mlx5_0:Errors"},
		"reset":              {"counters/symbol_error", 5000, 0, ""},
		"any at all":         {"counters/local_link_integrity_errors", 0, 1, "mlx5_0:Errors"},
		"recoveries":         {"counters/link_error_recovery", 0, 20, "mlx5_0:Errors"},
		"a tenant's retries": {"hw_counters/rnr_nak_retry_err", 0, 1e6, ""},
		"its timeouts":       {"hw_counters/local_ack_timeout_err", 0, 1e6, ""},
		"its congestion":     {"counters/port_xmit_discards", 0, 60000, ""},
		"short outages":      {"counters/link_downed", 4, 7, "mlx5_0:Flapping"},
		"one outage":         {"counters/link_downed", 4, 5, ""},
	} {
		for config, mark := range map[string]string{"": "", "health: {withhold: [Errors, Flapping]}": "!"} {
			w := watch(t, config, railsAt(400)...)
			w.port(0, c.file, c.from)
			require.Empty(t, w.after(0), name)
			w.port(0, c.file, c.to)
			if c.want == "" {
				assert.Empty(t, w.after(30*time.Second), name)
				continue
			}
			assert.Equal(t, c.want+mark, w.after(30*time.Second), name)
			assert.NotEmpty(t, w.after(30*time.Second), name)
			assert.Empty(t, w.after(eventHold), "%s must clear", name)
		}
	}
}

func TestErrorsOfALinkThatTrainsAreNoFault(t *testing.T) {
	w := watch(t, "", railsAt(400)...)
	w.port(0, "counters/symbol_error", 0)
	w.after(0)
	w.port(0, "state", sysfstree.Down)
	w.after(time.Second)
	w.port(0, "state", "4: ACTIVE")
	w.port(0, "counters/symbol_error", 9000)
	assert.Empty(t, w.after(time.Second))
	w.port(0, "counters/symbol_error", 18000)
	assert.Equal(t, "mlx5_0:Errors", w.after(time.Second))
}

func TestACounterAtItsMaximumIsNotQuiet(t *testing.T) {
	w := watch(t, "", railsAt(400)...)
	w.port(0, "counters/symbol_error", 60000)
	w.after(0)
	w.port(0, "counters/symbol_error", 65535)
	require.Equal(t, "mlx5_0:Errors", w.after(time.Minute))
	w.after(time.Minute)
	assert.Equal(t, "mlx5_0:Errors", w.after(time.Hour))
	assert.Contains(t, offer.Build(w.last, w.config, offer.Holds{}).Table(), "its errors are unknown, since symbol_error has stopped")
	w.port(0, "counters/symbol_error", 0)
	w.after(time.Minute)
	assert.Empty(t, w.after(eventHold))
}

func TestFlapsThatAreSeenCountOnce(t *testing.T) {
	for _, cordoned := range []bool{false, true} {
		w := watch(t, "", railsAt(400)...)
		if cordoned {
			w.cordons = map[string]v1alpha1.Cordon{"pci-0000-10-00-0": {}}
		}
		w.port(0, "counters/link_downed", 0)
		w.after(0)
		for outage := 1; outage <= flapCount; outage++ {
			w.port(0, "state", sysfstree.Down)
			w.port(0, "counters/link_downed", outage)
			w.after(time.Minute)
			w.port(0, "state", "4: ACTIVE")
			assert.Equal(t, outage == flapCount && !cordoned, w.after(time.Second) == "mlx5_0:Flapping", "outage %d", outage)
		}
	}
}

func TestANetdevThatMovesDoesNotFlap(t *testing.T) {
	w := watch(t, "", sysfstree.RoCE(0))
	outages := func(from int) string {
		w.port(0, "counters/link_downed", from)
		w.after(time.Second)
		w.held = nil
		w.port(0, "counters/link_downed", from+flapCount)
		return w.after(30 * time.Second)
	}
	w.held = sets.New("pci-0000-10-00-0")
	assert.Empty(t, outages(0))
	w.after(returnTime)
	assert.Equal(t, "mlx5_0:Flapping", outages(flapCount))
}

func TestASlowRailStaysInItsGroup(t *testing.T) {
	w := watch(t, `groups: [{name: fast, selector: 'device.attributes["fabric-dra.io"].rateGbps >= 400 && device.attributes["fabric-dra.io"].active'}]`, railsAt(400, 400)...)
	w.after(0)
	w.port(1, "rate", "200 Gb/sec")
	require.Equal(t, "mlx5_1:Rate!", w.after(time.Second))
	group := offer.Build(w.last, w.config, offer.Holds{}).Groups[0]
	assert.Len(t, group.Members, 2)
	assert.False(t, group.Active())
}

func TestARailAtOneLaneIsKnownByTheGPUs(t *testing.T) {
	var adapters []sysfstree.Adapter
	for n, gbps := range []int{400, 400, 100, 400} {
		adapters = append(adapters, sysfstree.Adapter{IBDev: fmt.Sprint("mlx5_", n), Verbs: n, PCI: fmt.Sprintf("pci0000:00/0000:00:1%d.0", n), Ports: sysfstree.IB(gbps, 1)})
	}
	w := watch(t, "", adapters...)
	require.Empty(t, w.after(0))
	for n := range 4 {
		w.AddFunction(sysfstree.Function{PCI: fmt.Sprintf("pci0000:00/0000:00:0%d.0", n+4), ID: "10de:2330", Class: "030200"})
	}
	w.scanner = inventory.NewScanner(w.Root)
	assert.Equal(t, "mlx5_2:Rate!", w.after(0))
}

func TestCountersThatAreRefusedAreNotAskedForAgain(t *testing.T) {
	w := watch(t, "", railsAt(400, 400)...)
	w.port(1, "counters/symbol_error", 1)
	// To read a folder fails, as a restricted function's counter does.
	file := "class/infiniband/mlx5_0/ports/1/counters/symbol_error"
	require.NoError(t, os.MkdirAll(filepath.Join(w.Root, file), 0o755))
	w.after(0)
	w.Remove(file)
	w.port(0, "counters/symbol_error", 1)
	assert.Equal(t, map[inventory.Counter]uint64{{Adapter: "pci-0000-11-00-0", Port: 1, Name: "symbol_error"}: 1}, w.scanner.Counters(w.last, CounterNames))
}
