package inventory

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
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
	if a.Subfunction = ibsysfs.Text(function, "sfnum"); a.Subfunction != "" {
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
	a.VirtualFunction = a.Subfunction != "" || ibsysfs.LinkName(filepath.Join(function, "physfn")) != ""
	a.PCIeRoot, a.NUMANode = s.place(a.PCIAddress, function)
	return function
}

// place leaves out what the machine does not say.
func (s *Scanner) place(address, function string) (pcieRoot string, numaNode *int64) {
	// GPU drivers use the same helper, so the values match.
	if pcieRoot = s.pcieRoots[function]; pcieRoot == "" {
		if root, err := deviceattribute.GetPCIeRootAttributeByPCIBusID(address, deviceattribute.WithFSFromRoot(s.root)); err == nil {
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

// isNVSwitchManager recognises the ports on HGX B200 boards that look like any other ConnectX-7.
// On some boards only two of the card's four functions carry the mark.
func (s *Scanner) isNVSwitchManager(function string) bool {
	if function == "" {
		return false
	}
	for sibling := range 4 {
		if s.hasNVSwitchMark(function[:len(function)-1] + strconv.Itoa(sibling)) {
			return true
		}
	}
	return s.hasNVSwitchMark(function)
}

func (s *Scanner) hasNVSwitchMark(function string) bool {
	marked, known := s.managesNVSwitch[function]
	if !known {
		vpd, err := os.ReadFile(filepath.Join(function, "vpd"))
		marked = bytes.Contains(vpd, []byte("SMDL=SW_MNG"))
		if err == nil {
			s.managesNVSwitch[function] = marked
		}
		s.vpdDenied = s.vpdDenied || errors.Is(err, fs.ErrPermission)
	}
	return marked
}
