package grant

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

// CDIName is the name of the request's CDI device.
func (r Request) CDIName() string { return resourceclaim.BaseRequestRef(r.Name) }

// Edits returns a CDI device for each request, with the node's present names and numbers.
// A request that cannot be served whole is left out, and named in the error.
func (g Grant) Edits(inv inventory.Inventory) ([]cdi.Device, error) {
	var devices []cdi.Device
	var errs []error
	for _, r := range g.Requests {
		device, err := r.edits(inv)
		exported, exportErr := g.exportedEnv(r, inv)
		if err = cmp.Or(err, exportErr); err != nil {
			errs = append(errs, fmt.Errorf("request %s: %w", r.Name, err))
			continue
		}
		device.Env = slices.Concat(device.Env, g.minActiveEnv(r, inv), exported)
		devices = append(devices, device)
	}
	return devices, errors.Join(errs...)
}

func (r Request) edits(inv inventory.Inventory) (cdi.Device, error) {
	device := cdi.Device{Name: r.CDIName(), NeedsNRI: r.NeedsNRI()}
	if r.Memlock != memlock.Inherit {
		device.Memlock = &cdi.Memlock{Bytes: uint64(r.Memlock), AtMost: r.MemlockAtMost}
	}
	usesConnectionManager := false
	for _, name := range r.Adapters() {
		adapter, present := inv.Find(name)
		if !present || adapter.Fake != r.Devices[0].Fake {
			return device,
				fmt.Errorf("adapter %s is not on the node; bring it back, or delete the Pod so that it gets another",
					name)
		}
		if key := r.Traffic.PartitionKey; key != "" {
			if _, err := partitionIndexes(inv, adapter, key); err != nil {
				return device, err
			}
		}
		device.Env = append(device.Env, variable(v1alpha1.DeviceEnvPrefix, name, adapter.IBDev))
		if r.Traffic != (v1alpha1.Traffic{}) {
			traffic, _ := json.Marshal(r.Traffic) // Plain fields always encode.
			device.Env = append(device.Env, variable(v1alpha1.TrafficEnvPrefix, name, string(traffic)))
		}
		if adapter.Fake {
			device.Env = append(device.Env, variable(v1alpha1.FakeEnvPrefix, name, adapter.Verbs.Name))
		}
		// Programs that change their user after the start still need to open it.
		device.Nodes = append(device.Nodes, cdiNode(adapter.Verbs, 0o666))
		for _, kind := range r.Management {
			if len(adapter.Management[kind]) == 0 {
				return device,
					fmt.Errorf("adapter %s has no %s node; load ib_umad, "+
						"and use this class only for adapters that have one "+
						"(umad: InfiniBand and RoCE; issm: InfiniBand)", name, kind)
			}
			for _, node := range adapter.Management[kind] {
				device.Nodes = append(device.Nodes, cdiNode(node, 0o600))
			}
		}
		usesConnectionManager = usesConnectionManager || adapter.LinkType() != v1alpha1.LinkEFA
	}
	if usesConnectionManager && inv.ConnectionManager != nil {
		device.Nodes = append(device.Nodes, cdiNode(*inv.ConnectionManager, 0o666))
	}
	return device, nil
}

func variable(prefix, device, value string) string {
	return prefix + strings.ToUpper(Identifier(device)) + "=" + value
}

// minActiveEnv tells the probe which failures the groups bear. Where one bears any, the claim's
// other devices are told of too, or it would excuse an adapter that they need.
func (g Grant) minActiveEnv(r Request, inv inventory.Inventory) (env []string) {
	if !slices.ContainsFunc(g.Requests, func(other Request) bool {
		return slices.ContainsFunc(other.Devices, func(d Device) bool { return d.MinActive > 0 })
	}) {
		return nil
	}
	for _, d := range r.Devices {
		var ibdevs []string
		for _, name := range d.Adapters {
			adapter, _ := inv.Find(name)
			ibdevs = append(ibdevs, adapter.IBDev)
		}
		env = append(env, variable(v1alpha1.MinActiveEnvPrefix, d.Name,
			fmt.Sprintf("%d:%s", cmp.Or(d.MinActive, len(ibdevs)), strings.Join(ibdevs, ","))))
	}
	return env
}

// AdaptersOf returns the adapters that the variables of CDI devices name.
func AdaptersOf(devices ...cdi.Device) (adapters []string) {
	for _, device := range devices {
		for _, variable := range device.Env {
			name, _, _ := strings.Cut(variable, "=")
			if identifier, found := strings.CutPrefix(name, v1alpha1.DeviceEnvPrefix); found {
				adapters = append(adapters, inventory.Label(identifier))
			}
		}
	}
	return adapters
}

// IsStale tells whether a CDI device lacks the present verbs node of one of its adapters.
func IsStale(device cdi.Device, inv inventory.Inventory) bool {
	return slices.ContainsFunc(AdaptersOf(device), func(name string) bool {
		a, _ := inv.Find(name)
		return !slices.ContainsFunc(device.Nodes, func(node cdi.Node) bool {
			return node.Major == a.Verbs.Major && node.Minor == a.Verbs.Minor
		})
	})
}

// WithoutFakeNodes leaves a fake device only its variables, for a runtime that can neither make
// a device node nor raise a limit.
func WithoutFakeNodes(device cdi.Device) cdi.Device {
	bare := cdi.Device{Name: device.Name, NeedsNRI: device.NeedsNRI}
	isFake := false
	for _, variable := range device.Env {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, v1alpha1.FakeEnvPrefix) {
			variable, isFake = name+"="+v1alpha1.FakeNoNode, true
		}
		bare.Env = append(bare.Env, variable)
	}
	if isFake {
		return bare
	}
	return device
}

// Adapters merges duplicates: the scheduler can return one shared device twice.
func (r Request) Adapters() []string {
	var names []string
	for _, d := range r.Devices {
		names = append(names, d.Adapters...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Identifier writes an adapter's name as a C identifier, for variables and metadata.
func Identifier(adapter string) string { return strings.ReplaceAll(adapter, "-", "_") }

// cdiNode keeps the host's name, by which libibverbs looks for the node.
func cdiNode(node inventory.Node, mode fs.FileMode) cdi.Node {
	return cdi.Node{Path: "/dev/infiniband/" + node.Name, Major: node.Major, Minor: node.Minor, Mode: mode}
}
