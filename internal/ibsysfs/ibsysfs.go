// Package ibsysfs reads the files that the kernel's RDMA core keeps in sysfs. The driver reads
// the host's, and the probe its container's.
package ibsysfs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/smallfile"
)

// Device is a folder in class/infiniband.
type Device string

// Open returns the device named ibdev below a sysfs root.
func Open(root, ibdev string) Device {
	return Device(filepath.Join(root, "class", "infiniband", ibdev))
}

// Path joins elements to the device's folder.
func (d Device) Path(elements ...string) string {
	return filepath.Join(string(d), filepath.Join(elements...))
}

// Port is the state of one port of a device.
type Port struct {
	Number int
	// State is the kernel's word, such as ACTIVE, INIT or DOWN.
	State string
	// Physical is its word for the link below, such as LinkUp, Polling or Disabled; empty if it does not say.
	Physical string
	// LinkType is empty for a kind of link that has no verbs transport known to us, such as usNIC.
	LinkType v1alpha1.LinkType
	// RateMbps is 0 where the kernel does not say. A port that is down may still show a rate.
	RateMbps int64
}

// Active tells whether the port can carry traffic.
func (p Port) Active() bool { return p.State == "ACTIVE" || p.State == "ACTIVE_DEFER" }

// Linked tells whether the port has a peer. On InfiniBand it then waits for a subnet manager to make it active.
func (p Port) Linked() bool { return p.Active() || p.State == "INIT" || p.State == "ARMED" }

// Ports returns the device's ports in order.
func (d Device) Ports() ([]Port, error) {
	numbers, err := numberedEntries(d.Path("ports"))
	if err != nil {
		return nil, err
	}
	if len(numbers) == 0 {
		return nil, fmt.Errorf("%s is empty", d.Path("ports"))
	}
	var ports []Port
	for _, number := range numbers {
		dir := d.Path("ports", strconv.Itoa(number))
		state, err := required(filepath.Join(dir, "state"))
		if err != nil {
			return nil, err
		}
		_, state, understood := strings.Cut(state, ": ")
		if !understood {
			return nil, fmt.Errorf(`%s/state does not read like "4: ACTIVE"`, dir)
		}
		layer, err := required(filepath.Join(dir, "link_layer"))
		if err != nil {
			return nil, err
		}
		_, physical, _ := strings.Cut(Text(dir, "phys_state"), ": ")
		ports = append(ports, Port{number, state, physical, d.linkType(layer), parseRate(Text(dir, "rate"))})
	}
	return ports, nil
}

// Emulated tells whether the kernel plays the adapter on a netdev, as rxe and siw do.
func (d Device) Emulated() bool {
	return Text(d.Path("parent")) != "" || strings.HasPrefix(Text(d.Path("node_desc")), "Software iWARP")
}

func (d Device) linkType(layer string) v1alpha1.LinkType {
	const amazon = "0x1d0f"
	switch {
	case strings.HasSuffix(Text(d.Path("node_type")), "RNIC"):
		return v1alpha1.LinkIWARP
	case layer == "InfiniBand":
		return v1alpha1.LinkInfiniBand
	case layer == "Ethernet":
		return v1alpha1.LinkRoCE
	// The RDMA core has no word for EFA: its link layer is "Unknown" and its node type "unspecified".
	case LinkName(d.Path("device", "driver")) == "efa" || Text(d.Path("device", "vendor")) == amazon:
		return v1alpha1.LinkEFA
	}
	return ""
}

var rateFormat = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?) Gb/sec`)

// parseRate reads "2.5 Gb/sec (1X SDR)" as 2500.
func parseRate(text string) int64 {
	match := rateFormat.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	gbps, _ := strconv.ParseFloat(match[1], 64)
	return int64(gbps * 1000)
}

// Text returns an attribute without its white space, or "" if it is missing, unreadable or not text.
func Text(elements ...string) string {
	text, _ := required(filepath.Join(elements...))
	return text
}

func required(path string) (string, error) {
	// An attribute is a page at most.
	var page [4096]byte
	data, err := smallfile.ReadStart(path, page[:])
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(string(data))
	if text == "" || strings.ContainsFunc(text, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsPrint(r)
	}) {
		return "", fmt.Errorf("%s is empty or not a line of text", path)
	}
	return text, nil
}

// LinkName returns the last element of a link's target, which need not exist; "" if path is no link.
func LinkName(path string) string {
	target, err := os.Readlink(path)
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

func numberedEntries(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}
