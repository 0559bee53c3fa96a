package inventory

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// Label turns an address or interface name into part of a DNS label.
func Label(text string) string {
	return strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(text), "-"), "-")
}

// identities returns the names that a could have, the most stable first. The ibdev is not among
// them: it follows probe order, and a claim must mean the same hardware after a reboot.
func (a Adapter) identities() []string {
	var names []string
	add := func(kind, value string) {
		if name := kind + "-" + Label(value); len(validation.IsDNS1123Label(name)) == 0 {
			names = append(names, name)
		}
	}
	switch {
	case a.Software || a.PCIAddress == "":
	case a.Subfunction != "":
		add("pci", a.PCIAddress+"-sf-"+a.Subfunction)
	default:
		add("pci", a.PCIAddress)
	}
	add("guid", strings.ReplaceAll(a.NodeGUID, ":", ""))
	add("net", a.Netdev)
	return names
}

// assignNames gives each candidate its first identity that no other has.
func assignNames(candidates []Adapter) ([]Adapter, []Skipped) {
	identities := make([][]string, len(candidates))
	owners := map[string]int{}
	for i, a := range candidates {
		identities[i] = a.identities()
		for _, name := range identities[i] {
			owners[name]++
		}
	}
	var named []Adapter
	var skipped []Skipped
	for i, a := range candidates {
		for _, name := range identities[i] {
			if a.Name == "" && owners[name] == 1 {
				a.Name = name
			}
		}
		if a.Name == "" {
			skipped = append(skipped, Skipped{
				Adapter: a, Reason: "it has no PCI address, GUID or netdev of its own to be known by after a reboot",
			})
		} else {
			named = append(named, a)
		}
	}
	return named, skipped
}
