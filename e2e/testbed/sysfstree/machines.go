package sysfstree

import (
	"fmt"
	"testing"
)

// Machine is a kind of server, modelled on public descriptions. Its rails, and only those, are named rail….
type Machine struct {
	Adapters  []Adapter
	Functions []Function
}

// Build returns the machine's tree.
func (m Machine) Build(t testing.TB) Tree {
	t.Helper()
	tree := New(t)
	for i := range m.Adapters {
		m.Adapters[i].Verbs = i
		tree.Add(m.Adapters[i])
	}
	for _, f := range m.Functions {
		tree.AddFunction(f)
	}
	return tree
}

// OnSwitch is the path of a function in a slot of the nth PCIe switch, which has a root of its own.
func OnSwitch(n, slot, function int) string {
	bus := 0x10 + n*0x10
	return fmt.Sprintf("pci0000:%02x/0000:%02[1]x:01.0/0000:%02x:00.0/0000:%02x:%02x.0/0000:%02x:00.%d", bus, bus+1,
		bus+2, slot, bus+3+slot, function)
}

// OnCPU is the path of a function on the nth card that has a root to itself.
func OnCPU(n, function int) string {
	return fmt.Sprintf("pci%04x:00/%04[1]x:00:01.0/%04[1]x:01:00.%d", n+1, function)
}

// IB returns a port that is active.
func IB(gbps, managerLID int) []Port {
	return []Port{{
		Physical: "5: LinkUp", Rate: fmt.Sprint(gbps, " Gb/sec"), ManagerLID: fmt.Sprintf("%#x", managerLID),
	}}
}

// Ethernet is IB for RoCE.
func Ethernet(gbps int) []Port {
	return []Port{{Physical: "5: LinkUp", LinkLayer: "Ethernet", Rate: fmt.Sprint(gbps, " Gb/sec")}}
}

// Dark returns a port as it is without a link. An InfiniBand port polls for a peer.
func Dark(ports []Port) []Port {
	if ports[0].LinkLayer == "Ethernet" {
		return []Port{{State: Down, Physical: "3: Disabled", LinkLayer: "Ethernet", Rate: "40 Gb/sec"}}
	}
	return []Port{{State: Down, Physical: "2: Polling", Rate: "10 Gb/sec"}}
}

func (m *Machine) add(role, pci string, ports []Port, edits ...func(*Adapter)) {
	a := Adapter{IBDev: fmt.Sprint(role, len(m.Adapters)), PCI: pci, Ports: ports}
	for _, edit := range edits {
		edit(&a)
	}
	m.Adapters = append(m.Adapters, a)
}

func kind(id string) func(*Adapter) { return func(a *Adapter) { a.DeviceID = id } }

// withGPUs has a GPU on each of four switches, and calls beside for each.
func withGPUs(beside func(m *Machine, n int)) *Machine {
	m := new(Machine)
	for n := range 4 {
		m.Functions = append(m.Functions, GPU(OnSwitch(n, 0, 0)))
		beside(m, n)
	}
	return m
}

// Machines returns one of each kind, with every cabled link up.
func Machines() map[string]*Machine {
	all := machinesWithoutATree()

	m := withGPUs(func(m *Machine, n int) {
		m.add("rail", OnSwitch(n, 1, 0), Ethernet(200))
		m.add("rail", OnSwitch(n, 1, 1), Ethernet(200))
	})
	m.add("cloud", OnCPU(0, 0), Ethernet(100), kind("101d"))
	m.add("cloud", OnCPU(1, 0), Ethernet(100), kind("101d"))
	all["two rails on each card, and the cloud's network"] = m

	m = withGPUs(func(m *Machine, n int) {
		m.add("spare", OnSwitch(n, 1, 0), Dark(Ethernet(200)))
		m.add("rail", OnSwitch(n, 1, 1), Ethernet(200))
	})
	m.add("front", OnCPU(0, 0), Ethernet(25))
	m.add("front", OnCPU(0, 1), Ethernet(25))
	all["spare ports and slow ports"] = m

	for _, gbps := range []int{200, 400} {
		m = withGPUs(func(m *Machine, n int) { m.add("rail", OnSwitch(n, 1, 0), Ethernet(400), kind("a2dc")) })
		m.add("dpu", OnSwitch(2, 2, 0), Ethernet(gbps), kind("a2dc"))
		all[fmt.Sprintf("a DPU of %d Gb/s beside a GPU", gbps)] = m
	}

	m = withGPUs(func(m *Machine, n int) { m.add("rail", OnSwitch(n, 1, 0), IB(400, 1)) })
	for n := range 2 {
		m.add("storage", OnCPU(n, 0), IB(400, 7))
		m.add("front", OnCPU(n, 1), Ethernet(100))
	}
	all["storage like the rails"] = m

	m = withGPUs(func(m *Machine, n int) {
		m.add("rail", OnSwitch(n, 1, 0), Ethernet(400))
		m.add("storage", OnSwitch(n, 2, 0), Ethernet(100), kind("101d"))
	})
	all["storage on every switch"] = m

	m = withGPUs(func(m *Machine, n int) {
		id := fmt.Sprint("card", 3-n)
		m.Functions = append(m.Functions, Function{
			PCI: OnSwitch(n, 1, 0), ID: "15b3:2100", Class: "080100", VPD: vpdWith(id + "MLNXS1D0F0"),
		})
		m.add("rail", OnCPU(n, 0), IB(800, 1), kind("1023"), func(a *Adapter) {
			a.Files = map[string]string{"device/vpd": vpdWith(fmt.Sprint("card", n, "MLNXS0D0F0"))}
		})
	})
	m.add("storage", OnCPU(5, 0), IB(800, 1), kind("1023"))
	all["data direct"] = m
	return all
}

func vpdWith(id string) string {
	return "\x82\x02\x00CX\x90" + string([]byte{byte(len(id) + 8), 0}) + "PN\x02abVU" +
		string([]byte{byte(len(id))}) + id + "\x78"
}

// machinesWithoutATree have no GPU, or none that shares a PCIe root with an adapter.
func machinesWithoutATree() map[string]*Machine {
	all, isSwitch := map[string]*Machine{}, func(a *Adapter) { a.NoGIDTable = true }

	m := new(Machine)
	for n := range 4 {
		m.add("switch", OnCPU(n, 0), Dark(Ethernet(200)), kind("1023"), isSwitch)
		m.add("rail", OnCPU(n, 4), Ethernet(800), kind("101e"), func(a *Adapter) {
			a.VirtualFunction = true
			a.Parent = fmt.Sprintf("%04x:01:00.0", n+1)
		})
	}
	m.add("front", OnCPU(4, 0), Ethernet(200), kind("a2dc"))
	m.add("front", OnCPU(4, 1), Ethernet(200), kind("a2dc"))
	all["virtual functions"] = m

	m = new(Machine)
	for n := range 2 {
		m.add("switch", OnCPU(0, n), Ethernet(200), isSwitch)
		m.add("rail", OnCPU(0, n)+"/mlx5_core.sf.2", Ethernet(200), func(a *Adapter) {
			a.Files = map[string]string{"device/sfnum": "0"}
		})
	}
	all["subfunctions"] = m

	m = new(Machine)
	for n := range 4 {
		m.Functions = append(m.Functions, GPU(OnCPU(10+n, 0)))
		m.add("rail", OnCPU(n, 0), IB(400, 1), kind("101e"))
	}
	m.add("cloud", OnCPU(4, 0), Ethernet(200), kind("101e"))
	all["a guest with the cloud's NIC"] = m

	m = new(Machine)
	for n := range 4 {
		m.Functions = append(m.Functions, GPU(fmt.Sprintf("pci0000:00/0000:00:%02x.0", 0x10+n)))
		m.add("rail", fmt.Sprintf("pci0000:00/0000:00:%02x.0", 0x18+n), Ethernet(400), kind("101e"))
	}
	m.add("cloud", "pci0000:00/0000:00:05.0", Ethernet(200), kind("101e"))
	all["a guest's flat bus"] = m

	m = new(Machine)
	m.add("rail", OnCPU(0, 0), IB(200, 1), kind("101b"))
	m.add("spare", OnCPU(0, 1), Dark(IB(200, 1)), kind("101b"))
	m.add("front", OnCPU(1, 0), Ethernet(25), kind("1015"))
	m.add("front", OnCPU(1, 1), Ethernet(25), kind("1015"))
	all["one card and no GPU"] = m
	return all
}
