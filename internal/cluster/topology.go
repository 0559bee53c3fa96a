package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Topology is where a node's adapters and GPUs sit.
type Topology struct {
	Node      string `json:"node"`
	NUMANodes []NUMA `json:"numaNodes"`
}

// NUMA is one NUMA node. Its ID is empty for devices whose driver does not say.
type NUMA struct {
	ID        string `json:"id,omitempty"`
	PCIeRoots []Root `json:"pcieRoots"`
}

// Root is one PCIe root. Its name is empty for devices whose driver does not say.
type Root struct {
	Name    string   `json:"name,omitempty"`
	Devices []Placed `json:"devices"`
}

// Placed is one of our adapters, or another driver's device.
type Placed struct {
	Driver   string `json:"driver"`
	Name     string `json:"name"`
	PCIBusID string `json:"pciBusID,omitempty"`
	// Product is another driver's word for its device.
	Product string   `json:"product,omitempty"`
	Adapter *Device  `json:"adapter,omitempty"`
	Holders []Holder `json:"holders,omitempty"`
}

// Topology shows another driver's device if it tells its place, or looks like a GPU.
func (s State) Topology(node string) Topology {
	published := slices.DeleteFunc(s.Published(), func(p Published) bool {
		isGPU := strings.Contains(strings.ToLower(p.Driver+p.Text("type")), "gpu")
		return p.Node != node || p.Ours() && !p.IsAdapter() ||
			!p.Ours() && !isGPU && p.Text(v1alpha1.StandardPCIeRoot)+p.Text(v1alpha1.StandardPCIBusID) == ""
	})
	// A root is on one NUMA node, so a device that tells both places its neighbours.
	numaOfRoot := map[string]string{}
	for _, p := range published {
		if root := p.Text(v1alpha1.StandardPCIeRoot); root != "" {
			numaOfRoot[root] = cmp.Or(numaOfRoot[root], p.Text(v1alpha1.StandardNUMANode))
		}
	}
	numaOf := func(p Published) string {
		return cmp.Or(p.Text(v1alpha1.StandardNUMANode), numaOfRoot[p.Text(v1alpha1.StandardPCIeRoot)])
	}
	slices.SortFunc(published, func(a, b Published) int {
		return cmp.Or(comparePlaces(numaOf(a), numaOf(b)),
			comparePlaces(a.Text(v1alpha1.StandardPCIeRoot), b.Text(v1alpha1.StandardPCIeRoot)),
			strings.Compare(a.Driver, b.Driver), comparePlaces(a.Name, b.Name))
	})

	t := Topology{Node: node, NUMANodes: []NUMA{}}
	holders := s.Holders()
	ours := s.Devices()
	for i, p := range published {
		if i == 0 || numaOf(p) != numaOf(published[i-1]) {
			t.NUMANodes = append(t.NUMANodes, NUMA{ID: numaOf(p)})
		}
		numa := &t.NUMANodes[len(t.NUMANodes)-1]
		if len(numa.PCIeRoots) == 0 ||
			p.Text(v1alpha1.StandardPCIeRoot) != published[i-1].Text(v1alpha1.StandardPCIeRoot) {
			numa.PCIeRoots = append(numa.PCIeRoots, Root{Name: p.Text(v1alpha1.StandardPCIeRoot)})
		}
		placed := Placed{
			Driver: p.Driver, Name: p.Name, PCIBusID: p.Text(v1alpha1.StandardPCIBusID), Product: p.Text("productName"),
			Holders: holders[p.ID()],
		}
		if p.Driver == v1alpha1.DriverName {
			placed.Adapter = &ours[slices.IndexFunc(ours, func(d Device) bool {
				return d.Node == node && d.Name == p.Name
			})]
		}
		root := &numa.PCIeRoots[len(numa.PCIeRoots)-1]
		root.Devices = append(root.Devices, placed)
	}
	return t
}

// comparePlaces puts 2 before 10, and the unknown last.
func comparePlaces(a, b string) int {
	if a == "" || b == "" {
		return cmp.Compare(len(b), len(a))
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
