package offer

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// Sharing is how a cluster lets several claims hold one device.
type Sharing string

const (
	// ConsumableCapacity needs the DRAConsumableCapacity feature.
	ConsumableCapacity Sharing = "consumable capacity"
	// Tickets publishes a node group once for each holder. Smaller scopes are left out, and an
	// adapter has one direct holder.
	Tickets Sharing = "tickets"
)

// Slices returns the devices of each ResourceSlice.
func (o Offer) Slices(sharing Sharing) [][]resourceapi.Device {
	var adapters, groups []resourceapi.Device
	for _, a := range o.Adapters {
		device := resourceapi.Device{Name: a.Name, Attributes: a.attributes()}
		if sharing == ConsumableCapacity && a.MaxHolders > 1 {
			device = shared(device, a.MaxHolders)
		}
		adapters = append(adapters, device)
	}
	// A degraded adapter may have no room for another attribute.
	if i := slices.IndexFunc(o.Adapters, func(a Adapter) bool { return len(a.Degraded) == 0 }); i >= 0 {
		addMissing(adapters[i].Attributes, o.Missing)
	}
	for _, g := range slices.SortedStableFunc(slices.Values(o.Groups), byDemand) {
		attributes := g.attributes()
		if sharing == ConsumableCapacity {
			groups = append(groups,
				shared(resourceapi.Device{Name: g.DeviceName(), Attributes: attributes}, g.MaxHolders))
		} else if g.Scope == v1alpha1.ScopeNode {
			for n := range g.MaxHolders {
				groups = append(groups, resourceapi.Device{Name: g.ticketName(n), Attributes: attributes})
			}
		}
	}
	for _, devices := range [][]resourceapi.Device{adapters, groups} {
		for i := range devices {
			o.mark(&devices[i])
		}
	}
	return pack(groups, adapters)
}

// byDemand puts first what most claims ask for. The scheduler runs a class's CEL on one device after another until one
// fits.
func byDemand(a, b Group) int {
	rank := func(g Group) int {
		return slices.Index([]bool{
			g.Scope == v1alpha1.ScopeNode && g.Preferred, g.Scope == v1alpha1.ScopeNode && g.Default, true,
		}, true)
	}
	return rank(a) - rank(b)
}

// pack fills as few slices as it can, since the scheduler looks at every slice of the cluster for each node. Before
// 1.35 it takes them in any order, so the groups are dealt out like cards: each slice starts with the most wanted.
func pack(groups, adapters []resourceapi.Device) [][]resourceapi.Device {
	// The lower of the API's two limits, which applies as soon as a device is tainted.
	const size = resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures
	packed := make([][]resourceapi.Device, (len(groups)+len(adapters)+size-1)/size)
	ends := slices.Collect(slices.Chunk(adapters, size))
	ends = append(ends, make([][]resourceapi.Device, len(packed)-len(ends))...)
	for i := 0; len(groups) > 0; i = (i + 1) % len(packed) {
		if len(packed[i])+len(ends[i]) < size {
			packed[i] = append(packed[i], groups[0])
			groups = groups[1:]
		}
	}
	for i := range packed {
		packed[i] = append(packed[i], ends[i]...)
	}
	return packed
}

func (o Offer) mark(device *resourceapi.Device) {
	if o.SchedulingOnly && *device.Attributes[v1alpha1.AttributeFake].BoolValue {
		device.Attributes[v1alpha1.AttributeSchedulingOnly] = resourceapi.DeviceAttribute{BoolValue: new(true)}
	}
	if o.Taints && !*device.Attributes[v1alpha1.AttributeActive].BoolValue {
		device.Taints = []resourceapi.DeviceTaint{{
			Key: v1alpha1.TaintInactive, Effect: resourceapi.DeviceTaintEffectNoSchedule,
		}}
		if slices.Contains(o.Evicting, device.Name) {
			device.Taints[0].Effect = resourceapi.DeviceTaintEffectNoExecute
		}
	}
}

// Sample returns a device that an API server keeps whole only if it has consumable capacity and device taints.
func Sample() resourceapi.Device {
	taints := []resourceapi.DeviceTaint{{Key: v1alpha1.TaintInactive, Effect: resourceapi.DeviceTaintEffectNoSchedule}}
	return shared(resourceapi.Device{Name: "sample", Taints: taints}, config.DefaultGroupHolders)
}

// shared lets a claim take exactly one place. Without the policy, a request that names no
// amount would take them all, and one that names 0 would take none.
func shared(device resourceapi.Device, holders int) resourceapi.Device {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	device.AllowMultipleAllocations = new(true)
	device.Capacity = map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{v1alpha1.CapacityHolders: {
		Value:         *resource.NewQuantity(int64(holders), resource.DecimalSI),
		RequestPolicy: &resourceapi.CapacityRequestPolicy{Default: &one, ValidValues: []resource.Quantity{one}},
	}}
	return device
}

func common(kind v1alpha1.DeviceType, linkType v1alpha1.LinkType, active, fake bool, rateMbps int64) config.Attributes {
	return config.Attributes{
		v1alpha1.AttributeType:     {StringValue: new(string(kind))},
		v1alpha1.AttributeLinkType: {StringValue: new(string(linkType))},
		v1alpha1.AttributeActive:   {BoolValue: &active},
		v1alpha1.AttributeRateGbps: {IntValue: new(rateMbps / 1000)},
		v1alpha1.AttributeFake:     {BoolValue: &fake},
	}
}

func (a Adapter) attributes() config.Attributes {
	attributes := common(v1alpha1.TypeAdapter, a.LinkType(), a.Available(), a.Fake, a.RateMbps())
	attributes[v1alpha1.AttributeVirtualFunction] = resourceapi.DeviceAttribute{BoolValue: &a.VirtualFunction}
	attributes[v1alpha1.AttributeExclusive] = resourceapi.DeviceAttribute{BoolValue: &a.Exclusive}
	attributes[v1alpha1.AttributeRail] = resourceapi.DeviceAttribute{BoolValue: new(a.RailReason.IsRail())}
	if lid := a.Subnet().ManagerLID; lid != 0 {
		attributes[v1alpha1.AttributeSubnetManagerLID] = resourceapi.DeviceAttribute{IntValue: &lid}
	}
	for name, value := range map[resourceapi.QualifiedName]string{
		v1alpha1.AttributeRailReason:        string(a.RailReason),
		v1alpha1.AttributeSubnetPrefix:      a.Subnet().Prefix,
		v1alpha1.AttributeExtendedResources: v1alpha1.ResourceList(a.Resources),
		v1alpha1.AttributeIBDev:             a.IBDev,
		v1alpha1.AttributeNetdev:            a.Netdev,
		v1alpha1.AttributeDriver:            a.Driver,
		v1alpha1.AttributeVendorID:          a.VendorID,
		v1alpha1.AttributeDeviceID:          a.DeviceID,
		v1alpha1.AttributeNodeGUID:          a.NodeGUID,
		v1alpha1.AttributeFirmware:          a.Firmware,
		v1alpha1.StandardPCIeRoot:           a.PCIeRoot,
	} {
		addText(attributes, name, value)
	}
	a.addHealth(attributes)
	if busID, err := deviceattribute.GetPCIBusIDAttribute(a.PCIAddress); err == nil {
		attributes[busID.Name] = busID.Value
	}
	if a.NUMANode != nil {
		attributes[v1alpha1.StandardNUMANode] = resourceapi.DeviceAttribute{IntValue: a.NUMANode}
	}
	return forMultus(attributes, a.Multus, cmp.Or(a.PCIAddress, a.Name))
}

// addText leaves out a value that is too long, for which the API server would refuse the whole slice.
func addText(attributes config.Attributes, name resourceapi.QualifiedName, value string) {
	if value != "" && len(value) <= resourceapi.DeviceAttributeMaxValueLength {
		attributes[name] = resourceapi.DeviceAttribute{StringValue: &value}
	}
}

// forMultus adds what Multus needs to hand a device to a CNI plugin. It passes over devices without it.
func forMultus(attributes config.Attributes, resourceName, deviceID string) config.Attributes {
	if resourceName != "" {
		attributes["k8s.cni.cncf.io/resourceName"] = resourceapi.DeviceAttribute{StringValue: &resourceName}
		attributes["k8s.cni.cncf.io/deviceID"] = resourceapi.DeviceAttribute{StringValue: &deviceID}
	}
	return attributes
}

func (g Group) attributes() config.Attributes {
	attributes := common(v1alpha1.TypeGroup, g.LinkType(), g.Active(), g.Members[0].Fake, g.RateMbps())
	attributes[v1alpha1.AttributeGroup] = resourceapi.DeviceAttribute{StringValue: &g.Name}
	attributes[v1alpha1.AttributeScope] = resourceapi.DeviceAttribute{StringValue: new(string(g.Scope))}
	attributes[v1alpha1.AttributeDefault] = resourceapi.DeviceAttribute{BoolValue: &g.Default}
	attributes[v1alpha1.AttributePreferred] = resourceapi.DeviceAttribute{BoolValue: &g.Preferred}
	attributes[v1alpha1.AttributeAdapters] = resourceapi.DeviceAttribute{IntValue: new(int64(len(g.Members)))}
	g.addHealth(attributes)
	numaNode, pcieRoot := g.place()
	if numaNode != nil {
		attributes[v1alpha1.StandardNUMANode] = resourceapi.DeviceAttribute{IntValue: numaNode}
	}
	if pcieRoot != "" {
		attributes[v1alpha1.StandardPCIeRoot] = resourceapi.DeviceAttribute{StringValue: &pcieRoot}
	}
	return forMultus(attributes, g.Multus, g.DeviceName())
}

// place returns where a part of a group sits; a node group sits nowhere in particular.
func (g Group) place() (numaNode *int64, pcieRoot string) {
	first := g.Members[0]
	elsewhere := func(a inventory.Adapter) bool { return numaNodeOf(a) != numaNodeOf(first) }
	if g.Scope != v1alpha1.ScopeNode && !slices.ContainsFunc(g.Members, elsewhere) {
		numaNode = first.NUMANode
	}
	if g.Scope == v1alpha1.ScopePCIeRoot {
		pcieRoot = gpuRootOf(first)
	}
	return numaNode, pcieRoot
}
