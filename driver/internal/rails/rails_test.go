package rails

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func scan(t *testing.T, tree sysfstree.Tree) inventory.Inventory {
	t.Helper()
	inv, err := inventory.NewScanner(tree.Root).Scan()
	require.NoError(t, err)
	return inv
}

func ibdevs(adapters []inventory.Adapter) (names []string) {
	for _, a := range adapters {
		names = append(names, a.IBDev)
	}
	return names
}

func railsOf(m *sysfstree.Machine) (names []string) {
	for _, a := range m.Adapters {
		if strings.HasPrefix(a.IBDev, "rail") {
			names = append(names, a.IBDev)
		}
	}
	return names
}

func TestEachKindOfMachine(t *testing.T) {
	reasons := map[string]string{}
	for name, m := range sysfstree.Machines() {
		inv := scan(t, m.Build(t))
		v := Find(inv)
		said := map[string]bool{}
		assert.ElementsMatch(t, railsOf(m), ibdevs(v.Rails), name)
		for _, a := range inv.Adapters {
			said[strings.TrimRight(a.IBDev, "0123456789")+":"+string(v.Reasons[a.Name])] = true
			assert.NotEmpty(t, v.Reasons[a.Name].Explain())
		}
		reasons[name] = strings.Join(slices.Sorted(maps.Keys(said)), " ")
	}
	assert.Equal(t, map[string]string{
		"two rails on each card, and the cloud's network": "cloud:AwayFromGPUs rail:BesideGPU",
		"spare ports and slow ports":                      "front:AwayFromGPUs rail:BesideGPU spare:SparePort",
		"a DPU of 200 Gb/s beside a GPU":                  "dpu:ExtraCard rail:BesideGPU",
		"a DPU of 400 Gb/s beside a GPU":                  "dpu:ExtraCard rail:BesideGPU",
		"storage like the rails":                          "front:OtherLinkType rail:BesideGPU storage:AwayFromGPUs",
		"storage on every switch":                         "rail:BesideGPU storage:Slower",
		"data direct":                                     "rail:BesideGPU storage:AwayFromGPUs",
		"virtual functions":                               "front:Slower rail:LikeCards switch:Switch",
		"subfunctions":                                    "rail:LikeCards switch:Switch",
		"a guest with the cloud's NIC":                    "cloud:OtherLinkType rail:LikeCards",
		"a guest's flat bus":                              "cloud:Slower rail:LikeCards",
		"one card and no GPU":                             "front:OtherLinkType rail:LikeCards spare:SparePort",
	}, reasons)
}

// The driver has no history here: the fault is as old as the boot.
func TestARailThatIsBrokenSinceBootStaysARail(t *testing.T) {
	for fault, harm := range map[string]func(*sysfstree.Port){
		"down":        func(p *sysfstree.Port) { *p = sysfstree.Dark([]sysfstree.Port{*p})[0] },
		"not active":  func(p *sysfstree.Port) { p.State = "2: INIT" },
		"half of 400": func(p *sysfstree.Port) { p.Rate = strings.Replace(p.Rate, "400", "200", 1) },
	} {
		for name, m := range sysfstree.Machines() {
			// On a flat bus, a rail at half of its rate looks just like the cloud's NIC.
			if fault == "half of 400" && name == "a guest's flat bus" {
				continue
			}
			// Then only its board tells it from a faster DPU.
			for i, a := range m.Adapters {
				if fault == "half of 400" && a.DeviceID == "a2dc" {
					m.Adapters[i].Files = map[string]string{"board_id": a.IBDev[:3]}
				}
			}
			want := railsOf(m)
			harm(&m.Adapters[slices.IndexFunc(m.Adapters, func(a sysfstree.Adapter) bool { return a.IBDev == want[len(want)/2] })].Ports[0])
			assert.ElementsMatch(t, want, ibdevs(Find(scan(t, m.Build(t))).Rails), "%s: %s", name, fault)
		}
	}
}

func TestRailsWithoutASubnetManagerDoNotGiveWay(t *testing.T) {
	for _, name := range []string{"storage like the rails", "a guest with the cloud's NIC", "one card and no GPU"} {
		m := sysfstree.Machines()[name]
		for _, a := range m.Adapters {
			if strings.HasPrefix(a.IBDev, "rail") {
				a.Ports[0].State = "2: INIT"
			}
		}
		assert.ElementsMatch(t, railsOf(m), ibdevs(Find(scan(t, m.Build(t))).Rails), name)
	}
}

func TestWithoutGPUsSubnetsAndRatesTell(t *testing.T) {
	for name, reason := range map[string]v1alpha1.RailReason{"storage like the rails": v1alpha1.NoRailOtherSubnet, "spare ports and slow ports": v1alpha1.NoRailSlower} {
		m := sysfstree.Machines()[name]
		m.Functions = nil
		v := Find(scan(t, m.Build(t)))
		assert.ElementsMatch(t, railsOf(m), ibdevs(v.Rails), name)
		assert.Equal(t, reason, v.Reasons["pci-0001-01-00-0"])
	}
}

func TestEachRailMayHaveASubnetOfItsOwn(t *testing.T) {
	m := sysfstree.Machines()["a guest with the cloud's NIC"]
	for i := range 4 {
		m.Adapters[i].Ports = sysfstree.IB(400, 1+i)
	}
	assert.ElementsMatch(t, railsOf(m), ibdevs(Find(scan(t, m.Build(t))).Rails))
}

func TestCardsMayBeCabledOnEitherPort(t *testing.T) {
	m := sysfstree.Machines()["spare ports and slow ports"]
	m.Adapters[0].PCI, m.Adapters[1].PCI = m.Adapters[1].PCI, m.Adapters[0].PCI
	assert.ElementsMatch(t, railsOf(m), ibdevs(Find(scan(t, m.Build(t))).Rails))
}

func TestACardBesideAGPUIsWaitedForWithoutItsRDMADevice(t *testing.T) {
	m := sysfstree.Machines()["storage like the rails"]
	tree := m.Build(t)
	tree.Unplug(m.Adapters[0])
	v := Find(scan(t, tree))
	assert.Equal(t, []string{"pci-0000-14-00-0", "rail1", "rail2", "rail3"}, ibdevs(v.Rails))
	assert.True(t, v.Rails[0].Gone)

	for _, a := range m.Adapters[:4] {
		tree.Unplug(a)
	}
	assert.Equal(t, []string{"pci-0000-14-00-0", "pci-0000-24-00-0", "pci-0000-34-00-0", "pci-0000-44-00-0"}, ibdevs(Find(scan(t, tree)).Rails), "storage does not step in")
}

func TestAnExclusionReleasesThePortsThatWereWaitedFor(t *testing.T) {
	m := sysfstree.Machines()["spare ports and slow ports"]
	m.Adapters[0].Ports = sysfstree.Ethernet(200)
	inv := scan(t, m.Build(t))
	v := Find(inv)
	require.Len(t, v.Rails, 8, "one card uses both ports, so the others' second ports may be rails that are down")
	assert.ElementsMatch(t, railsOf(m), ibdevs(v.Without(inv, []string{"pci-0000-14-00-0"}).Rails))
}

func TestOnlyExcludingEveryRailFindsOthers(t *testing.T) {
	inv := scan(t, sysfstree.Machines()["storage like the rails"].Build(t))
	v := Find(inv)
	all := []string{"pci-0000-14-00-0", "pci-0000-24-00-0", "pci-0000-34-00-0", "pci-0000-44-00-0"}
	assert.Equal(t, []string{"rail3"}, ibdevs(v.Without(inv, all[:3]).Rails))
	assert.Equal(t, []string{"storage4", "storage6"}, ibdevs(v.Without(inv, all).Rails))
}

func TestWhatHasServedIsKept(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.RoCE(0))
	history := Settle(scan(t, tree), nil).History()
	tree.Add(sysfstree.InfiniBand(1))
	assert.Equal(t, []string{"mlx5_1"}, ibdevs(Find(scan(t, tree)).Rails), "in a new boot")
	v := Find(scan(t, tree).WithHistory(history))
	assert.Equal(t, map[string]v1alpha1.RailReason{"pci-0000-10-00-0": v1alpha1.RailKept, "pci-0000-11-00-0": v1alpha1.NoRailLate}, v.Reasons)
}

func TestAStrayCableDoesNotStopRailsThatHaveServed(t *testing.T) {
	m := sysfstree.Machines()["spare ports and slow ports"]
	history := Settle(scan(t, m.Build(t)), nil).History()
	m.Adapters[0].Ports = sysfstree.Ethernet(200)
	assert.ElementsMatch(t, railsOf(m), ibdevs(Find(scan(t, m.Build(t)).WithHistory(history)).Rails))
	m.Adapters[2].Ports = sysfstree.Ethernet(200)
	assert.Len(t, Find(scan(t, m.Build(t)).WithHistory(history)).Rails, 8, "on half of the cards it is a second rail that is coming up")
}

func TestRailsSettleWithoutOneThatIsExcluded(t *testing.T) {
	m := sysfstree.Machines()["storage like the rails"]
	m.Adapters[0].Ports = sysfstree.Dark(m.Adapters[0].Ports)
	served := func(excluded ...string) []string {
		return ibdevs(filter(Settle(scan(t, m.Build(t)), excluded).Adapters, func(a inventory.Adapter) bool { return a.Rail }))
	}
	assert.Empty(t, served())
	assert.Equal(t, []string{"rail1", "rail2", "rail3"}, served("pci-0000-14-00-0"))
}

func TestARailThatAHistoryWithoutPathsKnowsAsGoneIsWaitedFor(t *testing.T) {
	m := sysfstree.Machines()["storage like the rails"]
	tree := m.Build(t)
	history := scan(t, tree).History()
	for i := range history {
		history[i].PCIPath = ""
	}
	tree.Unplug(m.Adapters[0])
	assert.ElementsMatch(t, railsOf(m), ibdevs(Find(scan(t, tree).WithHistory(history)).Rails))
}

func TestOneFunctionOfACardCanLackItsRDMADevice(t *testing.T) {
	m := sysfstree.Machines()["two rails on each card, and the cloud's network"]
	tree := m.Build(t)
	tree.Unplug(m.Adapters[1])
	assert.Contains(t, ibdevs(Find(scan(t, tree)).Rails), "pci-0000-14-00-1")
	tree.Write("devices/"+m.Adapters[1].PCI+"/net/eth1/master", "")
	assert.Empty(t, scan(t, tree).Bare, "a bond has taken it")
}

// None of these machines has a PCIe tree that tells.
func TestWhatComesUpFirstDoesNotDecide(t *testing.T) {
	card := func(name string, n int, id string, ports []sysfstree.Port, lanes string) sysfstree.Adapter {
		a := sysfstree.Adapter{IBDev: name, Verbs: n, PCI: sysfstree.OnCPU(n, 0), DeviceID: id, Ports: ports}
		if lanes != "" {
			a.Files = map[string]string{"device/max_link_speed": "16.0 GT/s PCIe", "device/max_link_width": lanes}
		}
		return a
	}
	found := func(tree sysfstree.Tree) []string { return ibdevs(Find(scan(t, tree)).Rails) }
	dark := sysfstree.Dark(sysfstree.Ethernet(0))
	polling := sysfstree.Dark(sysfstree.IB(0, 0))
	front := card("front", 0, "101f", sysfstree.Ethernet(25), "8")

	assert.Equal(t, []string{"a", "b"}, found(sysfstree.New(t, front, card("a", 1, "101d", dark, "16"), card("b", 2, "101d", dark, "16"))), "larger cards")
	assert.Equal(t, []string{"front"}, found(sysfstree.New(t, front, card("a", 1, "101d", dark, "8"), card("b", 2, "101d", dark, "8"))), "cards no larger")

	tree := sysfstree.New(t, front)
	tree.AddFunction(sysfstree.Function{PCI: sysfstree.OnCPU(1, 0), ID: "15b3:101b", Class: "020700"})
	assert.Equal(t, []string{"pci-0002-01-00-0"}, found(tree), "InfiniBand without its driver")

	assert.Equal(t, []string{"a", "b"}, found(sysfstree.New(t,
		card("front", 0, "101d", sysfstree.Ethernet(200), ""), card("a", 1, "101b", sysfstree.IB(50, 1), ""), card("b", 2, "101b", polling, ""))), "a rail that has trained badly")
	assert.Equal(t, []string{"rail"}, found(sysfstree.New(t,
		card("rail", 0, "101b", sysfstree.IB(200, 1), ""), card("a", 1, "1015", dark, ""), card("b", 2, "1015", dark, ""), card("c", 3, "1015", dark, ""))), "unused Ethernet")
}

func TestOneCardBesideHalfOfTheGPUsIsChance(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.Adapter{IBDev: "near", PCI: sysfstree.OnSwitch(0, 2, 0)}, sysfstree.Adapter{IBDev: "far", Verbs: 1, PCI: sysfstree.OnCPU(0, 0)})
	for n := range 4 {
		tree.AddFunction(sysfstree.GPU(sysfstree.OnSwitch(n/2, n%2, 0)))
	}
	assert.Equal(t, []string{"near", "far"}, ibdevs(Find(scan(t, tree)).Rails))
}
