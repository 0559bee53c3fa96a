package inventory

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// candidate is an adapter that has no name yet.
type candidate struct {
	Adapter

	subfunction string
	// A software device may borrow its netdev's PCI function, which can have an adapter of its own.
	software bool
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// Label turns an address or interface name into part of a DNS label.
func Label(text string) string {
	return strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(text), "-"), "-")
}

// identities returns the names that c could have, the most stable first. The ibdev is not among
// them: it follows probe order, and a claim must mean the same hardware after a reboot.
func (c candidate) identities() []string {
	var names []string
	add := func(kind, value string) {
		if name := kind + "-" + Label(value); len(validation.IsDNS1123Label(name)) == 0 {
			names = append(names, name)
		}
	}
	switch {
	case c.software || c.PCIAddress == "":
	case c.subfunction != "":
		add("pci", c.PCIAddress+"-sf-"+c.subfunction)
	default:
		add("pci", c.PCIAddress)
	}
	add("guid", strings.ReplaceAll(c.NodeGUID, ":", ""))
	add("net", c.Netdev)
	return names
}

// assignNames gives each candidate its first identity that no other has.
func assignNames(candidates []candidate) ([]Adapter, []Skipped) {
	identities := make([][]string, len(candidates))
	owners := map[string]int{}
	for i, c := range candidates {
		identities[i] = c.identities()
		for _, name := range identities[i] {
			owners[name]++
		}
	}
	var named []Adapter
	var skipped []Skipped
	for i, c := range candidates {
		for _, name := range identities[i] {
			if c.Name == "" && owners[name] == 1 {
				c.Name = name
			}
		}
		if c.Name == "" {
			skipped = append(skipped, Skipped{c.Adapter, "it has no PCI address, GUID or netdev of its own to be known by after a reboot"})
		} else {
			named = append(named, c.Adapter)
		}
	}
	return named, skipped
}
