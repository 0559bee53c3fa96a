package inventory

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// function is what does not change about a PCI function. Its numbers are in hex, without 0x.
type function struct {
	address, dir          string
	class, vendor, device string
	isVirtual             bool
	pcieMbps              int64
}

const (
	amazon, amd, mellanox, nvidia = "1d0f", "1002", "15b3", "10de"
	classEthernet                 = "0200"
)

// readBus reads only the functions that are new: a GPU server has hundreds.
func (s *Scanner) readBus() {
	bus := filepath.Join(s.root, "bus", "pci", "devices")
	entries, _ := os.ReadDir(bus)
	functions := make(map[string]function, len(entries))
	for _, entry := range entries {
		f := s.functions[entry.Name()]
		if f.class == "" {
			dir, err := filepath.EvalSymlinks(filepath.Join(bus, entry.Name()))
			if err != nil || !pciAddress.MatchString(entry.Name()) {
				continue
			}
			number := func(name string) string { return strings.TrimPrefix(ibsysfs.Text(dir, name), "0x") }
			f = function{
				entry.Name(), dir, number("class"), number("vendor"), number("device"),
				ibsysfs.LinkName(filepath.Join(dir, "physfn")) != "", ibsysfs.PCIeMbps(dir),
			}
		}
		functions[f.address] = f
	}
	s.functions = functions
}

func (s *Scanner) functionsThat(test func(function) bool) (found []function) {
	for _, address := range slices.Sorted(maps.Keys(s.functions)) {
		if f := s.functions[address]; !f.isVirtual && test(f) {
			found = append(found, f)
		}
	}
	return found
}

// A server's VGA function is its management controller's, unless NVIDIA or AMD made it.
func (f function) isGPU() bool {
	return strings.HasPrefix(f.class, "03") && (f.vendor == nvidia || f.vendor == amd) ||
		strings.HasPrefix(f.class, "0302") || strings.HasPrefix(f.class, "1200")
}

func (f function) isDataDirect() bool { return f.vendor == mellanox && f.device == "2100" }

func (f function) isEFA() bool { return f.vendor == amazon && strings.HasPrefix(f.device, "efa") }

func (f function) isNetwork() bool {
	return strings.HasPrefix(f.class, "02") || f.isInfiniBand()
}

func (f function) isInfiniBand() bool {
	return strings.HasPrefix(f.class, "0207") || strings.HasPrefix(f.class, "0c06")
}

// GPU is where an accelerator sits.
type GPU struct {
	PCIAddress, PCIeRoot string
	PCIPath              Path
	NUMANode             *int64
}

func (s *Scanner) gpus() (gpus []GPU) {
	for _, f := range s.functionsThat(function.isGPU) {
		root, numaNode := s.place(f.address, f.dir)
		gpus = append(gpus, GPU{f.address, root, pathOf(f.dir), numaNode})
	}
	return gpus
}

// rdmaModule names the module that adds RDMA devices to the cards of a network driver.
func rdmaModule(driver string) string {
	return map[string]string{
		"mlx5_core": "mlx5_ib", "mlx4_core": "mlx4_ib", "bnxt_en": "bnxt_re", "ice": "irdma", "ionic": "ionic_rdma",
		"cxgb4": "iw_cxgb4", "qede": "qedr",
	}[driver]
}

// bare leaves out a function that a bond or a virtual function serves for, and one that is given to a guest.
func (s *Scanner) bare(inv Inventory) (bare []Skipped) {
	if len(inv.elsewhere) > 0 {
		return nil // The card of a device that has moved looks the same.
	}
	served, linkTypes := map[string]bool{}, map[[2]string]v1alpha1.LinkType{}
	for _, a := range inv.Adapters {
		served[a.PCIAddress], served[a.Parent] = true, true
		served[a.Card()] = served[a.Card()] || strings.Contains(a.IBDev+" "+a.Netdev, "bond")
		if kind := [2]string{a.VendorID, a.DeviceID}; linkTypes[kind] != v1alpha1.LinkInfiniBand {
			linkTypes[kind] = a.LinkType()
		}
	}
	for _, skipped := range inv.Skipped {
		served[skipped.Adapter.PCIAddress], served[skipped.Adapter.Parent] = true, true
	}
	for _, f := range s.functionsThat(func(f function) bool {
		return f.isNetwork() && !served[f.address] && !served[cardOf(f.address)]
	}) {
		driver := ibsysfs.LinkName(filepath.Join(f.dir, "driver"))
		linkType := linkTypes[[2]string{f.vendor, f.device}]
		// Many plain Ethernet cards could do RDMA, and are not meant to.
		isMeant := linkType != "" || f.vendor == mellanox || f.isEFA() || f.isInfiniBand() ||
			rdmaModule(driver) != "" && len(inv.Adapters)+len(inv.Skipped) == 0
		masters, _ := filepath.Glob(filepath.Join(f.dir, "net", "*", "master"))
		if !isMeant || len(masters) > 0 || driver == "vfio-pci" || s.isNVSwitchManager(f.dir) {
			continue
		}
		name := "pci-" + Label(f.address)
		a := Adapter{
			Name: name, IBDev: name, Driver: driver, VendorID: f.vendor, DeviceID: f.device, PCIAddress: f.address,
			PCIPath: pathOf(f.dir), PCIeMbps: f.pcieMbps,
		}
		a.Ports = []Port{{Number: 1, LinkType: f.linkType(linkType)}}
		a.PCIeRoot, a.NUMANode = s.place(f.address, f.dir)
		s.followDataDirect(&a)
		bare = append(bare, explainBare(a))
	}
	return bare
}

func (f function) linkType(ofItsKind v1alpha1.LinkType) v1alpha1.LinkType {
	switch {
	case f.isEFA():
		return v1alpha1.LinkEFA
	case strings.HasPrefix(f.class, classEthernet) && ofItsKind != v1alpha1.LinkIWARP:
		return v1alpha1.LinkRoCE
	case ofItsKind != "":
		return ofItsKind
	}
	return v1alpha1.LinkInfiniBand
}

func explainBare(a Adapter) Skipped {
	problem := v1alpha1.ProblemNoRDMADevice
	if a.Driver == "" {
		problem = v1alpha1.ProblemNoDriver
	}
	reason := problem.Advice()
	if module := rdmaModule(a.Driver); module != "" {
		reason += " (for " + a.Driver + ": `modprobe " + module + "`)"
	}
	return Skipped{a, reason, problem}
}
