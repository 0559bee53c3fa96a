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

// TrafficEnvPrefix starts a variable for each granted adapter whose class sets any of Traffic. Its value is that, as
// JSON.
const TrafficEnvPrefix = "FABRIC_TRAFFIC_"

// MinActiveEnvPrefix starts a variable for each granted group that may have members down. It tells how many
// of which must work, as in FABRIC_MIN_ACTIVE_NODE_STORAGE=1:mlx5_8,mlx5_9.
const MinActiveEnvPrefix = "FABRIC_MIN_ACTIVE_"
