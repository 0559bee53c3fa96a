package fake

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// The first minor number of each kind of node.
const (
	connectionManagerMinor = 0
	verbsMinors            = 10_000
	umadMinors             = 20_000
	issmMinors             = 30_000
)

// tree is a sysfs tree in memory: paths from its root, to the text of files and the targets of links.
type tree struct{ files, links map[string]string }

// Render writes the machine's sysfs into an empty folder.
func Render(dir string, p Profile, faults Faults) error {
	t := tree{map[string]string{}, map[string]string{}}
	t.files["class/misc/rdma_cm/dev"] = deviceNumber(connectionManagerMinor)
	// A removed adapter keeps its numbers, so that the others keep theirs.
	index, firstPort := 0, 0
	for _, m := range p.Adapters {
		for _, d := range m.Devices {
			if !slices.Contains(faults.Removed, d.IBDev) {
				t.addAdapter(m, d, index, firstPort, faults)
			}
			index++
			firstPort += len(m.ports())
		}
	}
	for _, gpu := range p.GPUs {
		t.files[t.addFunction(gpu)+"/class"] = "0x030200"
	}
	return t.write(dir)
}

func deviceNumber(minor int) string { return fmt.Sprintf("%d:%d", v1alpha1.FakeMajor, minor) }

func (t tree) addFunction(place Place) string {
	domain, _, _ := strings.Cut(place.PCI, ":")
	function := path.Join("devices", cmp.Or(place.PCIeRoot, "LNXSYSTM:00/MSFT1000:00/pci"+domain+":00"), place.PCI)
	t.files[function+"/numa_node"] = strconv.FormatInt(ptr.Deref(place.NUMANode, -1), 10)
	t.links["bus/pci/devices/"+place.PCI] = function
	return function
}

// addParent returns the folder of the device that an adapter belongs to.
func (t tree) addParent(m Model, d Device) string {
	if d.PCI == "" {
		return "devices/virtual"
	}
	parent := t.addFunction(d.Place)
	if vendor, device, given := strings.Cut(m.PCIID, ":"); given {
		t.files[parent+"/vendor"], t.files[parent+"/device"] = "0x"+vendor, "0x"+device
	}
	if m.NVSwitch {
		t.files[parent+"/vpd"] = "SMDL=SW_MNG"
	}
	if d.Subfunction != nil {
		parent += fmt.Sprint("/sf.", *d.Subfunction)
		t.files[parent+"/sfnum"] = strconv.Itoa(*d.Subfunction)
	} else if m.VirtualFunction {
		t.links[parent+"/physfn"] = path.Dir(parent) + "/physical-function"
	}
	if m.ports()[0].LinkType == v1alpha1.LinkEFA {
		m.Driver = "efa"
	}
	if m.Driver != "" {
		t.links[parent+"/driver"] = "bus/pci/drivers/" + m.Driver
	}
	return parent
}

func (t tree) addAdapter(m Model, d Device, index, firstPort int, faults Faults) {
	parent := t.addParent(m, d)
	device := path.Join(parent, "infiniband", d.IBDev)
	t.links["class/infiniband/"+d.IBDev] = device
	if d.PCI != "" {
		t.links[device+"/device"] = parent
	}
	// The second-lowest bit of the first byte marks a GUID that no vendor was given.
	t.files[device+"/node_guid"] = fmt.Sprintf("0200:fa4e:0000:%04x", index+1)
	t.files[device+"/node_type"] = nodeType(m.ports()[0].LinkType)
	t.files[device+"/fw_ver"] = m.Firmware

	addNode := func(class, name string, n, minors int) {
		node := path.Join(parent, class, fmt.Sprint(name, n))
		t.files[node+"/ibdev"], t.files[node+"/dev"] = d.IBDev, deviceNumber(minors+n)
		t.links[path.Join("class", class, path.Base(node))] = node
	}
	if !m.NoVerbs {
		addNode("infiniband_verbs", "uverbs", index, verbsMinors)
	}
	for i, port := range m.ports() {
		dir := fmt.Sprintf("%s/ports/%d/", device, i+1)
		t.files[dir+"state"] = "4: ACTIVE"
		if port.Down || faults.isDown(d, i) {
			t.files[dir+"state"] = "1: DOWN"
		}
		t.files[dir+"rate"] = strconv.FormatFloat(port.RateGbps, 'f', -1, 64) + " Gb/sec"
		t.files[dir+"link_layer"] = linkLayer(port.LinkType)
		t.files[dir+"gids/0"] = fmt.Sprintf("fe80:0000:0000:0000:0200:fa4e:0000:%04x", firstPort+i+1)
		t.files[dir+"pkeys/0"] = "0xffff"
		if d.Netdev != "" {
			t.files[dir+"gid_attrs/ndevs/0"] = d.Netdev
		}
		if port.LinkType == v1alpha1.LinkInfiniBand || port.LinkType == v1alpha1.LinkRoCE {
			addNode("infiniband_mad", "umad", firstPort+i, umadMinors)
		}
		if port.LinkType == v1alpha1.LinkInfiniBand {
			addNode("infiniband_mad", "issm", firstPort+i, issmMinors)
		}
	}
}

func nodeType(linkType v1alpha1.LinkType) string {
	return cmp.Or(map[v1alpha1.LinkType]string{
		v1alpha1.LinkIWARP: "4: RNIC", v1alpha1.LinkEFA: "7: unspecified",
	}[linkType], "1: CA")
}

func linkLayer(linkType v1alpha1.LinkType) string {
	return cmp.Or(map[v1alpha1.LinkType]string{
		v1alpha1.LinkInfiniBand: "InfiniBand", v1alpha1.LinkEFA: "Unknown",
	}[linkType], "Ethernet")
}

func (t tree) write(dir string) error {
	for name, text := range t.files {
		full := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(full), 0o755),
			os.WriteFile(full, []byte(text+"\n"), 0o644)); err != nil {
			return err
		}
	}
	for name, target := range t.links {
		full := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(full), 0o755),
			os.Symlink(strings.Repeat("../", strings.Count(name, "/"))+target, full)); err != nil {
			return err
		}
	}
	return nil
}
