package inventory

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// Domains have more than four digits behind Intel VMD and on some hypervisors.
var pciAddress = regexp.MustCompile(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)

// readPCI fills in what the adapter's PCI function says, and returns the function's folder, if it has one.
func (s *Scanner) readPCI(c *candidate, device ibsysfs.Device) string {
	function, err := filepath.EvalSymlinks(device.Path("device"))
	if err != nil {
		return ""
	}
	c.Driver = ibsysfs.LinkName(filepath.Join(function, "driver"))
	// A subfunction is an auxiliary device below its PCI function.
	if c.subfunction = ibsysfs.Text(function, "sfnum"); c.subfunction != "" {
		function = filepath.Dir(function)
	}
	if !pciAddress.MatchString(filepath.Base(function)) {
		return ""
	}
	c.PCIAddress = filepath.Base(function)
	c.software = ibsysfs.Text(device.Path("parent")) != "" || strings.HasPrefix(ibsysfs.Text(device.Path("node_desc")), "Software iWARP")
	c.VendorID = strings.TrimPrefix(ibsysfs.Text(function, "vendor"), "0x")
	c.DeviceID = strings.TrimPrefix(ibsysfs.Text(function, "device"), "0x")
	// A function that was passed into this machine has no physfn, and counts as a whole adapter.
	c.VirtualFunction = c.subfunction != "" || ibsysfs.LinkName(filepath.Join(function, "physfn")) != ""

	// GPU drivers use the same helpers, so the values match. An error means that the machine does not say.
	sysfs := deviceattribute.WithFSFromRoot(s.root)
	if root, err := deviceattribute.GetPCIeRootAttributeByPCIBusID(c.PCIAddress, sysfs); err == nil {
		c.PCIeRoot = *root.Value.StringValue
	}
	if numa, err := deviceattribute.GetNUMANodeAttributeByPCIBusID(c.PCIAddress, deviceattribute.ScalarAttribute, sysfs); err == nil {
		c.NUMANode = numa.Value.IntValue
	}
	return function
}

// isNVSwitchManager recognises the ports on HGX B200 boards that look like any other ConnectX-7.
func (s *Scanner) isNVSwitchManager(function string) bool {
	if function == "" {
		return false
	}
	manages, known := s.managesNVSwitch[function]
	if !known {
		vpd, err := os.ReadFile(filepath.Join(function, "vpd"))
		manages = bytes.Contains(vpd, []byte("SMDL=SW_MNG"))
		if err == nil {
			s.managesNVSwitch[function] = manages
		}
	}
	return manages
}
