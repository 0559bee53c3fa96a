// Package standard names the attributes that DRA drivers share. Package deviceattribute, which has
// them too, builds on Linux only.
package standard

// The attributes that say where a device sits.
const (
	NUMANode = "resource.kubernetes.io/numaNode"
	PCIeRoot = "resource.kubernetes.io/pcieRoot"
	PCIBusID = "resource.kubernetes.io/pciBusID"
)
