package v1alpha1

// Attributes of every device, in the driver's domain.
const (
	// AttributeType is a string: `adapter` or `group`.
	AttributeType = "type"
	// AttributeLinkType is a string: `infiniband`, `roce`, `iwarp` or `efa`. With mixed ports, that of the first that
	// has been active.
	AttributeLinkType = "linkType"
	// AttributeActive is a bool: it takes new claims. An adapter does if a port can carry traffic, and it is neither
	// cordoned nor [withheld as degraded](../health.md); a group does if `minActive` adapters do.
	AttributeActive = "active"
	// AttributeDegraded is a bool: it has a link that is worse than it should be; for a group, an adapter has.
	AttributeDegraded = "degraded"
	// AttributeCordoned is a bool: an administrator has taken it out; for a group, one of its adapters.
	AttributeCordoned = "cordoned"
	// AttributeRateGbps is an int: the sum over the ports that have been active, as last seen active, rounded down.
	AttributeRateGbps = "rateGbps"
	// AttributeFake is a bool: the device comes from a profile of fake mode.
	AttributeFake = "fake"
)

// Attributes of adapters, whose strings are left out where the machine does not say.
const (
	// AttributeIBDev is a string: the kernel's name, such as `mlx5_0`, which can change with a reboot.
	AttributeIBDev = "ibdev"
	// AttributeNetdev is a string: the name of its network interface on the host.
	AttributeNetdev = "netdev"
	// AttributeDriver is a string: its kernel driver, such as `mlx5_core`.
	AttributeDriver = "driver"
	// AttributeVendorID is a string: the PCI vendor as four hex digits, such as `15b3`.
	AttributeVendorID = "vendorID"
	// AttributeDeviceID is a string: the PCI device as four hex digits, such as `1021`.
	AttributeDeviceID = "deviceID"
	// AttributeNodeGUID is a string: `node_guid`, as in sysfs.
	AttributeNodeGUID = "nodeGUID"
	// AttributeFirmware is a string: `fw_ver`, as in sysfs.
	AttributeFirmware = "firmware"
	// AttributeVirtualFunction is a bool: it is a virtual function made on this host.
	AttributeVirtualFunction = "virtualFunction"
	// AttributeExclusive is a bool: it has one holder, and is in no group.
	AttributeExclusive = "exclusive"
	// AttributeRail is a bool: it is one of the machine's [rails](../devices.md#rails), and not, say, a storage or
	// front-end port.
	AttributeRail = "rail"
	// AttributeRailReason is a string: why it is a rail (`BesideGPU`, `LikeCards`, `EFA`, `Kept`) or not, such as
	// `AwayFromGPUs` or `SparePort`. `fabric-driver inventory` says each in words.
	AttributeRailReason = "railReason"
	// AttributeSubnetPrefix is a string: the subnet of an InfiniBand port that has been active, such as `fe80::/64`.
	AttributeSubnetPrefix = "subnetPrefix"
	// AttributeSubnetManagerLID is an int: the LID of that subnet's manager, which changes when a standby takes over.
	AttributeSubnetManagerLID = "subnetManagerLID"
	// AttributeInactiveReason is a string, while it is not active: `PortDown`, `Cordoned`, `Degraded`,
	// or `NoLink` for one that is no rail and has not been active since boot.
	AttributeInactiveReason = "inactiveReason"
	// AttributeDegradedBy is a string, while it is degraded: the causes, as in `Rate,PCIe`.
	AttributeDegradedBy = "degradedBy"
	// AttributeDegradedDetail is a string: what was seen of the first cause.
	AttributeDegradedDetail = "degradedDetail"
	// AttributeDegradedSince is a string: when that was first seen, as in `2026-01-02T03:04:05Z`.
	AttributeDegradedSince = "degradedSince"
	// AttributeExtendedResources is a string: the extended resources that the driver hands it out as, with commas
	// between them. Where they pass 64 characters, a digest stands for each.
	AttributeExtendedResources = "extendedResources"
)

// Attributes of groups.
const (
	// AttributeGroup is a string: the group's name.
	AttributeGroup = "group"
	// AttributeScope is a string: `node` for the whole group, and `numaNode` or `pcieRoot` for a part.
	AttributeScope = "scope"
	// AttributeDefault is a bool: the built-in classes take this group for its link type.
	AttributeDefault = "default"
	// AttributePreferred is a bool: the `*-rdma` classes take this group.
	AttributePreferred = "preferred"
	// AttributeAdapters is an int: the number of adapters.
	AttributeAdapters = "adapters"
	// AttributeMissing is a string, while adapters are gone: their kernel's names, as many as fit. One adapter
	// of the node has it too, for those that are gone and in no group.
	AttributeMissing = "missing"
)

// CapacityHolders is the consumable capacity of a device that several claims can hold. Each takes 1.
const CapacityHolders = "holders"

// DeviceType is the value of AttributeType.
type DeviceType string

const (
	// TypeAdapter is one kernel RDMA device.
	TypeAdapter DeviceType = "adapter"
	// TypeGroup stands for several adapters, which are granted together.
	TypeGroup DeviceType = "group"
)

// The attributes by which all DRA drivers say where a device sits. Package deviceattribute, which has them too, builds
// on Linux only.
const (
	StandardNUMANode = "resource.kubernetes.io/numaNode"
	StandardPCIeRoot = "resource.kubernetes.io/pcieRoot"
	StandardPCIBusID = "resource.kubernetes.io/pciBusID"
)

// LinkType is the value of AttributeLinkType.
type LinkType string

// The link types.
const (
	LinkInfiniBand LinkType = "infiniband"
	LinkRoCE       LinkType = "roce"
	LinkIWARP      LinkType = "iwarp"
	LinkEFA        LinkType = "efa"
)

// Scope is the value of AttributeScope: how much of a group a device stands for.
type Scope string

// The scopes.
const (
	ScopeNode     Scope = "node"
	ScopeNUMANode Scope = "numaNode"
	ScopePCIeRoot Scope = "pcieRoot"
)
