package inventory

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// Domains have more than four digits behind Intel VMD and on some hypervisors.
var pciAddress = regexp.MustCompile(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)

// readPCI fills in what the adapter's PCI function says, and returns the function's folder, if it has one.
func (s *Scanner) readPCI(a *Adapter, device ibsysfs.Device) string {
	function, err := filepath.EvalSymlinks(device.Path("device"))
	if err != nil {
		return ""
	}
	a.Driver = ibsysfs.LinkName(filepath.Join(function, "driver"))
	// A subfunction is an auxiliary device below its PCI function.
	a.Subfunction = ibsysfs.Text(function, "sfnum")
	if a.Subfunction != "" {
		function = filepath.Dir(function)
	}
	if !pciAddress.MatchString(filepath.Base(function)) {
		return ""
	}
	a.PCIAddress = filepath.Base(function)
	a.Software = device.Emulated()
	a.VendorID = strings.TrimPrefix(ibsysfs.Text(function, "vendor"), "0x")
	a.DeviceID = strings.TrimPrefix(ibsysfs.Text(function, "device"), "0x")
	// A function that was passed into this machine has no physfn, and counts as a whole adapter.
	physical := ibsysfs.LinkName(filepath.Join(function, "physfn"))
	a.VirtualFunction = a.Subfunction != "" || physical != ""
	if a.Subfunction != "" {
		physical = a.PCIAddress
	}
	if _, isOnTheBus := s.functions[physical]; isOnTheBus {
		a.Parent = physical
	}
	a.PCIeRoot, a.NUMANode = s.place(a.PCIAddress, function)
	a.PCIPath = pathOf(function)
	a.PCIeMbps = s.functions[cmp.Or(a.Parent, a.PCIAddress)].pcieMbps
	s.followDataDirect(a)
	return function
}

// place leaves out what the machine does not say.
func (s *Scanner) place(address, function string) (pcieRoot string, numaNode *int64) {
	// GPU drivers use the same helper, so the values match.
	pcieRoot = s.pcieRoots[function]
	if pcieRoot == "" {
		if root, err := deviceattribute.GetPCIeRootAttributeByPCIBusID(address,
			deviceattribute.WithFSFromRoot(s.root)); err == nil {
			pcieRoot = *root.Value.StringValue
			s.pcieRoots[function] = pcieRoot
		}
	}
	// The helper for this file refuses domains of more than four digits.
	if node, err := strconv.ParseInt(ibsysfs.Text(function, "numa_node"), 10, 64); err == nil && node >= 0 {
		numaNode = &node
	}
	return pcieRoot, numaNode
}

// Path is a host bridge, the bridges below it and a function, as in pci0000:15/0000:15:01.0/0000:16:00.0.
type Path string

// pathOf cuts off what is above the host bridge, such as a hypervisor's bus.
func pathOf(function string) Path {
	if at := hostBridge.FindStringIndex(function); at != nil {
		return Path(function[at[0]+1:])
	}
	return ""
}

var hostBridge = regexp.MustCompile(`/pci[0-9a-f]{4,8}:[0-9a-f]{2}/`)

// Bridges returns all but the function.
func (p Path) Bridges() []string {
	elements := strings.Split(string(p), "/")
	return elements[:len(elements)-1]
}

func cardOf(address string) string {
	card, _, _ := strings.Cut(address, ".")
	return card
}
