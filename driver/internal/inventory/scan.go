package inventory

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
	"github.com/fabric-dra/fabric-dra/internal/smallfile"
)

// Scanner reads one sysfs tree, again and again. It is not safe for concurrent use.
type Scanner struct {
	root string
	seed maphash.Seed
	// Reading a function's VPD takes the firmware many milliseconds, and it does not change.
	vpds      map[string][]byte
	vpdDenied bool
	// functions are those of the PCI bus at the last scan, by address.
	functions map[string]function
	// A function's folder lies below its PCIe root, and the helper that finds that is half of a scan.
	pcieRoots map[string]string
	// hops has the PCIe links that this scan has judged, by their lower end.
	hops     map[string]string
	counters CounterReader
	// The state files of the ports that the last scan found.
	activePorts, inactivePorts []*smallfile.Held
}

// NewScanner returns a scanner of the tree at root, the folder that holds class/.
func NewScanner(root string) *Scanner {
	return &Scanner{root: root, seed: maphash.MakeSeed(), vpds: map[string][]byte{}, pcieRoots: map[string]string{}}
}

// Scan reads every adapter. One that cannot be read is skipped; an error means that the tree itself is wrong.
func (s *Scanner) Scan() (Inventory, error) {
	if _, err := os.Stat(filepath.Join(s.root, "class")); err != nil {
		return Inventory{}, fmt.Errorf("%q is not a sysfs root: %w; name the folder that holds class/", s.root, err)
	}
	entries, err := os.ReadDir(filepath.Join(s.root, "class", "infiniband"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Inventory{}, err
	}

	inv := Inventory{sysfsRoot: s.root}
	if node, err := readNode(filepath.Join(s.root, "class", "misc", "rdma_cm")); err == nil {
		inv.ConnectionManager = &node
	}
	nodes := indexNodes(filepath.Join(s.root, "class"))
	var found []Adapter
	s.readBus()
	s.hops = map[string]string{}
	s.Close()
	s.activePorts, s.inactivePorts = nil, nil
	for _, entry := range entries {
		if a, err := s.read(entry.Name(), nodes); err != nil {
			inv.Skipped = append(inv.Skipped, skip(a, err))
		} else {
			found = append(found, a)
		}
	}
	named, unnamed := assignNames(found)
	inv.Adapters = named
	inv.Skipped = append(inv.Skipped, unnamed...)
	sortByName(inv.Adapters)
	s.readNamespaces(&inv, nodes)
	inv.GPUs, inv.Bare = s.gpus(), s.bare(inv)
	if s.vpdDenied {
		inv.Warning = "their vpd files cannot be read, so NVSwitch management ports would pass for adapters; " +
			"run this as root"
	}
	return inv, nil
}

func skip(a Adapter, reason error) Skipped {
	skipped := Skipped{Adapter: a, Reason: reason.Error()}
	if errors.Is(reason, errNoVerbs) {
		skipped.Problem = v1alpha1.ProblemNoVerbsNode
	}
	if names := a.identities(); len(names) > 0 {
		skipped.Adapter.Name = names[0]
	}
	return skipped
}

// The name ends up in comma-separated lists, with a port number after a colon.
var listableName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+@-]{0,62}$`)

func (s *Scanner) read(ibdev string, nodes nodeIndex) (Adapter, error) {
	a := Adapter{IBDev: ibdev}
	if !listableName.MatchString(ibdev) {
		return a,
			errors.New("its name cannot be put in a device list; rename it with `rdma dev set`, using letters, " +
				"digits and _.-")
	}
	device := ibsysfs.Open(s.root, ibdev)
	ports, err := device.Ports()
	if err != nil {
		return a, fmt.Errorf("its ports cannot be read: %w", err)
	}
	if len(nodes[ibdev]) == 0 {
		// The nodes live beside the device; class/ only links to them, and not in every capture.
		nodes = indexNodes(device.Path("device"))
	}
	nodesErr := nodes.attach(&a)
	ports, isRepresentor := readNetdev(&a, device, ports)
	readPorts(&a, device, ports)
	a.Board = ibsysfs.Text(device.Path("board_id"))
	a.Firmware = ibsysfs.Text(device.Path("fw_ver"))
	if guid := ibsysfs.Text(device.Path("node_guid")); strings.Trim(guid, "0:") != "" {
		a.NodeGUID = guid
	}
	for _, port := range a.Ports {
		if file := (&smallfile.Held{Path: device.Path("ports", strconv.Itoa(port.Number), "state")}); port.Active {
			s.activePorts = append(s.activePorts, file)
		} else {
			s.inactivePorts = append(s.inactivePorts, file)
		}
	}
	function := s.readPCI(&a, device)
	a.SlowHop = s.slowHop(a, function)

	switch {
	case isRepresentor:
		return a, errors.New("it is a switchdev representor and carries no user traffic")
	case a.LinkType() == "":
		return a, errors.New("its link is not InfiniBand, RoCE, iWARP or EFA")
	case a.LinkType() == v1alpha1.LinkInfiniBand && s.isNVSwitchManager(function):
		return a, errors.New(ReasonNVSwitch)
	}
	return a, nodesErr
}
