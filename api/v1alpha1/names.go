package v1alpha1

const (
	// DriverName is the DRA driver's name, the API group and the domain of the attributes.
	DriverName = "fabric-dra.io"
	// APIVersion is the apiVersion of every kind in this package.
	APIVersion = DriverName + "/v1alpha1"
)

// LabelAllowManagement is "true" on the namespaces that may use the classes that grant management nodes.
const LabelAllowManagement = DriverName + "/allow-management"

// LabelAllowCgroupRules is "true" on the namespaces that may use the classes that have cgroup rules.
const LabelAllowCgroupRules = DriverName + "/allow-cgroup-rules"

// LabelAllowNetwork is "true" on the namespaces that may use the classes that give a Pod interfaces.
const LabelAllowNetwork = DriverName + "/allow-network"

// LabelAllowFabric is "true" on the namespaces that may use any class, where the chart restricts them.
const LabelAllowFabric = DriverName + "/allow-fabric"

// DeviceEnvPrefix starts the variable that a container gets for each granted adapter, as in
// FABRIC_DEVICE_PCI_0000_1A_00_0=mlx5_0.
const DeviceEnvPrefix = "FABRIC_DEVICE_"
