package v1alpha1

// The attributes of published devices, in the domain DriverName.
const (
	AttributeType     = "type"
	AttributeLinkType = "linkType"
	AttributeActive   = "active"
	AttributeRateGbps = "rateGbps"
	AttributeFake     = "fake"

	// Adapters only. The strings are left out where the machine does not say.
	AttributeIBDev           = "ibdev"
	AttributeNetdev          = "netdev"
	AttributeDriver          = "driver"
	AttributeVendorID        = "vendorID"
	AttributeDeviceID        = "deviceID"
	AttributeNodeGUID        = "nodeGUID"
	AttributeFirmware        = "firmware"
	AttributeVirtualFunction = "virtualFunction"
	AttributeExclusive       = "exclusive"

	// Groups only.
	AttributeGroup     = "group"
	AttributeScope     = "scope"
	AttributeDefault   = "default"
	AttributePreferred = "preferred"
	AttributeAdapters  = "adapters"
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
