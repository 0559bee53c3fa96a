// Package sysfstree builds directory trees that are laid out as the kernel lays out RDMA devices.
package sysfstree

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Adapter describes a device. The zero values give an active 400 Gb/s InfiniBand port.
type Adapter struct {
	IBDev string
	// PCI is the function's path below devices/, such as "pci0000:10/0000:1a:00.0"; empty for a virtual device.
	PCI      string
	NUMANode int
	Verbs    int
	Ports    []Port
	// Files are further files, by their path from the device's folder.
	Files map[string]string

	Driver, NodeType, GUID, Netdev string
	VirtualFunction                bool
	// Parent is the address of a virtual function's own function; without it, that is not in the tree.
	Parent string
	// DeviceID is the PCI device, by default 1021.
	DeviceID string
	// NoGIDTable is for a function that is only a switch.
	NoGIDTable bool
}

// Port describes a port.
type Port struct{ State, Physical, LinkLayer, Rate, ManagerLID string }

// Down is the State of a port that is down.
const Down = "1: DOWN"

// InfiniBand returns the nth adapter of a machine with two under each PCIe root and four on each NUMA node.
func InfiniBand(n int) Adapter {
	return Adapter{
		IBDev: fmt.Sprint("mlx5_", n), Verbs: n, NUMANode: n / 4,
		PCI: fmt.Sprintf("pci0000:%02x/0000:%02x:00.0", 0x10+n/2*2, 0x10+n),
	}
}

// RoCE is InfiniBand with an Ethernet port of 200 Gb/s.
func RoCE(n int) Adapter {
	a := InfiniBand(n)
	a.Netdev = fmt.Sprint("eth", n)
	a.Ports = []Port{{LinkLayer: "Ethernet", Rate: "200 Gb/sec (2X NDR)"}}
	return a
}

// EFA is InfiniBand as an Elastic Fabric Adapter.
func EFA(n int) Adapter {
	a := InfiniBand(n)
	a.IBDev = fmt.Sprintf("rdmap%ds0", 0x10+n)
	a.Driver = "efa"
	a.NodeType = "7: unspecified"
	a.Ports = []Port{{LinkLayer: "Unknown", Rate: "100 Gb/sec (4X EDR)"}}
	return a
}

// Tree is a sysfs root.
type Tree struct {
	Root string
	t    testing.TB
}

// New returns a tree with rdma_cm and the adapters.
func New(t testing.TB, adapters ...Adapter) Tree {
	t.Helper()
	tree := Tree{t.TempDir(), t}
	tree.Write("class/misc/rdma_cm/dev", "10:121")
	for _, a := range adapters {
		tree.Add(a)
	}
	return tree
}

// Add plugs an adapter in.
func (tree Tree) Add(a Adapter) {
	tree.t.Helper()
	parent := path.Join("devices", cmp.Or(a.PCI, "virtual"))
	device := path.Join(parent, "infiniband", a.IBDev)
	tree.Write(device+"/node_type", cmp.Or(a.NodeType, "1: CA"))
	tree.Write(device+"/node_guid", cmp.Or(a.GUID, "0000:0000:0000:0000"))
	tree.Write(device+"/fw_ver", "28.41.1000")
	if a.PCI != "" {
		tree.addFunction(a, parent)
		tree.link(device+"/device", parent)
	} else if a.Netdev != "" {
		tree.Write(device+"/parent", a.Netdev)
	}
	if len(a.Ports) == 0 {
		a.Ports = []Port{{}}
	}
	for i, port := range a.Ports {
		dir := fmt.Sprintf("%s/ports/%d", device, i+1)
		tree.Write(dir+"/state", cmp.Or(port.State, "4: ACTIVE"))
		tree.Write(dir+"/link_layer", cmp.Or(port.LinkLayer, "InfiniBand"))
		tree.Write(dir+"/rate", cmp.Or(port.Rate, "400 Gb/sec (4X NDR)"))
		if !a.NoGIDTable {
			tree.Write(dir+"/gids/0", fmt.Sprintf("fe80:0000:0000:0000:0002:c903:0000:%04x", a.Verbs+1))
		}
		for name, content := range map[string]string{"/phys_state": port.Physical, "/sm_lid": port.ManagerLID} {
			if content != "" {
				tree.Write(dir+name, content)
			}
		}
	}
	for name, content := range a.Files {
		tree.Write(path.Join(device, name), content)
	}

	tree.addNode(a, parent, "infiniband_verbs", "uverbs", 192+a.Verbs)
	if layer := a.Ports[0].LinkLayer; layer != "Unknown" {
		tree.addNode(a, parent, "infiniband_mad", "umad", a.Verbs)
		if layer != "Ethernet" {
			tree.addNode(a, parent, "infiniband_mad", "issm", 64+a.Verbs)
		}
	}
	tree.link("class/infiniband/"+a.IBDev, device)
}

// Function is a PCI function by itself.
type Function struct {
	// PCI is its path below devices/, and ID such as 15b3:1021.
	PCI, ID, Class, Driver, VPD string
	NUMANode                    int
}

// GPU returns one at a path below devices/.
func GPU(pci string) Function { return Function{PCI: pci, ID: "10de:2330", Class: "030200"} }

// AddFunction puts a function on the PCI bus.
func (tree Tree) AddFunction(f Function) {
	tree.t.Helper()
	dir := path.Join("devices", f.PCI)
	vendor, device, _ := strings.Cut(f.ID, ":")
	tree.Write(dir+"/vendor", "0x"+vendor)
	tree.Write(dir+"/device", "0x"+device)
	tree.Write(dir+"/class", "0x"+f.Class)
	tree.Write(dir+"/numa_node", fmt.Sprint(f.NUMANode))
	if f.Driver != "" {
		tree.link(dir+"/driver", "bus/pci/drivers/"+f.Driver)
	}
	if f.VPD != "" {
		tree.Write(dir+"/vpd", f.VPD)
	}
	tree.link("bus/pci/devices/"+path.Base(dir), dir)
}

func (tree Tree) addFunction(a Adapter, function string) {
	tree.AddFunction(Function{
		PCI: a.PCI, NUMANode: a.NUMANode, ID: "15b3:" + cmp.Or(a.DeviceID, "1021"), Class: "020700",
		Driver: cmp.Or(a.Driver, "mlx5_core"),
	})
	if a.Netdev != "" {
		tree.Write(function+"/net/"+a.Netdev+"/mtu", "9000")
	}
	if a.VirtualFunction {
		tree.link(function+"/physfn", path.Dir(function)+"/"+cmp.Or(a.Parent, "0000:00:00.0"))
	}
}

func (tree Tree) addNode(a Adapter, parent, class, kind string, minor int) {
	name := fmt.Sprint(kind, a.Verbs)
	dir := path.Join(parent, class, name)
	tree.Write(dir+"/ibdev", a.IBDev)
	tree.Write(dir+"/dev", fmt.Sprint("231:", minor))
	tree.link(path.Join("class", class, name), dir)
}

// Unplug removes an adapter and its nodes.
func (tree Tree) Unplug(a Adapter) {
	tree.t.Helper()
	parent := path.Join("devices", cmp.Or(a.PCI, "virtual"))
	for _, base := range []string{"class", parent} {
		for _, name := range []string{
			"infiniband/%[1]s", "infiniband_verbs/uverbs%[2]d", "infiniband_mad/umad%[2]d", "infiniband_mad/issm%[2]d",
		} {
			tree.Remove(path.Join(base, fmt.Sprintf(name, a.IBDev, a.Verbs)))
		}
	}
}

// Write replaces a file in one step, as the kernel does, and ends it with a newline.
func (tree Tree) Write(name, content string) {
	tree.t.Helper()
	full := filepath.Join(tree.Root, name)
	require.NoError(tree.t, os.MkdirAll(filepath.Dir(full), 0o755))
	require.NoError(tree.t, os.WriteFile(full+"~", []byte(content+"\n"), 0o644))
	require.NoError(tree.t, os.Rename(full+"~", full))
}

// Remove deletes a file, link or folder.
func (tree Tree) Remove(name string) {
	tree.t.Helper()
	require.NoError(tree.t, os.RemoveAll(filepath.Join(tree.Root, name)))
}

func (tree Tree) link(name, target string) {
	tree.Remove(name)
	full := filepath.Join(tree.Root, name)
	require.NoError(tree.t, os.MkdirAll(filepath.Dir(full), 0o755))
	require.NoError(tree.t, os.Symlink(strings.Repeat("../", strings.Count(name, "/"))+target, full))
}
