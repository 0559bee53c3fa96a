package fake

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// udev can name a device after its MAC address or GUID, as in enx0c42a1b2c3d4.
var hardwareAddress = regexp.MustCompile(`(?i)[0-9a-f]{12,}|([0-9a-f]{2,4}[-_.]){3,}[0-9a-f]{2,4}`)

// Capture describes a machine as a profile in YAML, without what would identify it. Adapters
// that a profile cannot express are listed in comments.
func Capture(inv inventory.Inventory) ([]byte, error) {
	p := Profile{TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: kind}}
	aliases := map[string]int{}
	anonymous := func(name string) string {
		return hardwareAddress.ReplaceAllStringFunc(name, func(address string) string {
			if aliases[address] == 0 {
				aliases[address] = len(aliases) + 1
			}
			return strconv.Itoa(aliases[address])
		})
	}
	var found []inventory.Skipped
	for _, a := range inv.Adapters {
		found = append(found, inventory.Skipped{Adapter: a})
	}
	var comments strings.Builder
	taken := newOccupancy()
	for _, f := range append(found, inv.Skipped...) {
		model, device := describe(f, anonymous)
		trial := model
		trial.Devices = []Device{device}
		var err error
		if f.Reason != "" && !model.NVSwitch && !model.NoVerbs {
			err = errors.New(f.Reason)
		} else if err = trial.normalize(taken); err == nil {
			p.add(model, device)
			continue
		}
		fmt.Fprintf(&comments, "# Left out: %q: %q\n", device.IBDev, anonymous(err.Error()))
	}
	if inv.Warning != "" {
		fmt.Fprintln(&comments, "# InfiniBand adapters:", inv.Warning)
	}
	for _, gpu := range inv.GPUs[:min(len(inv.GPUs), maxGPUs)] {
		p.GPUs = append(p.GPUs, Place{gpu.PCIAddress, gpu.PCIeRoot, gpu.NUMANode})
	}
	if slices.ContainsFunc(inv.Adapters, func(a inventory.Adapter) bool {
		return a.LinkType() == v1alpha1.LinkInfiniBand
	}) {
		p.ExtendedResource = &ExtendedResource{Name: "rdma/ib", Count: config.DefaultGroupHolders}
	}
	data, err := encode(p)
	return append(data, comments.String()...), err
}

func describe(found inventory.Skipped, anonymous func(string) string) (Model, Device) {
	a := found.Adapter
	model := Model{
		Driver: a.Driver, Firmware: a.Firmware, NVSwitch: found.Reason == inventory.ReasonNVSwitch,
		NoVerbs: found.Problem == v1alpha1.ProblemNoVerbsNode,
	}
	for _, port := range a.Ports {
		model.Ports = append(model.Ports, Port{port.LinkType, float64(port.RateMbps) / 1000, !port.Active})
	}
	if len(model.Ports) == 1 {
		model.Port, model.Ports = model.Ports[0], nil
	}
	device := Device{IBDev: anonymous(a.IBDev), Netdev: anonymous(a.Netdev)}
	if a.Software {
		return model, device
	}
	device.Place = Place{a.PCIAddress, a.PCIeRoot, a.NUMANode}
	model.VirtualFunction = a.VirtualFunction
	if a.VendorID != "" && a.DeviceID != "" {
		model.PCIID = a.VendorID + ":" + a.DeviceID
	}
	if number, err := strconv.Atoi(a.Subfunction); err == nil {
		device.Subfunction = &number
	}
	return model, device
}

// add puts a device with the others of its model.
func (p *Profile) add(model Model, device Device) {
	i := slices.IndexFunc(p.Adapters, func(m Model) bool {
		m.Devices = nil
		return reflect.DeepEqual(m, model)
	})
	if i < 0 {
		i = len(p.Adapters)
		p.Adapters = append(p.Adapters, model)
	}
	p.Adapters[i].Devices = append(p.Adapters[i].Devices, device)
}

// encode keeps the fields in order, and each device on one line.
func encode(p Profile) ([]byte, error) {
	encoded, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(encoded, &document); err != nil {
		return nil, err
	}
	restyle(&document)
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = encoder.Encode(&document)
	return []byte(out.String()), err
}

func restyle(node *yaml.Node) {
	node.Style = 0
	nested := slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return child.Kind != yaml.ScalarNode })
	if node.Kind == yaml.MappingNode && !nested {
		node.Style = yaml.FlowStyle
	}
	for _, child := range node.Content {
		restyle(child)
	}
}
