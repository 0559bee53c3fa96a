package v1alpha1

// TaintInactive is the key of the taint on a device whose attribute "active" is false.
const TaintInactive = DriverName + "/inactive"

// The conditions that the driver writes to a claim's status.devices.
const (
	// ConditionHealthy is False while the device cannot carry traffic.
	ConditionHealthy = "Healthy"
	// ConditionInUse is True while the claim's Pods hold verbs objects on the device, and Unknown where the kernel
	// cannot say.
	ConditionInUse = "InUse"
)

// The reasons of a device that is Healthy, and not at its best.
const (
	// ReasonDegraded is that of a group which has lost a member.
	ReasonDegraded = "Degraded"
	// ReasonLinkDegraded means that an adapter is slow, or counts errors.
	ReasonLinkDegraded = "LinkDegraded"
	// ReasonCordoned means that an adapter is about to be worked on.
	ReasonCordoned = "Cordoned"
)

// DeviceData is the data of an entry in a claim's status.devices.
type DeviceData struct {
	// Interfaces are all that the Pod got for the device; networkData has room for the first only.
	Interfaces []Interface `json:"interfaces,omitempty"`
	// Adapters are the members of a group that the claim got.
	Adapters []string `json:"adapters,omitempty"`
}

// Interface is a network interface in a Pod.
type Interface struct {
	Adapter         string   `json:"adapter"`
	Name            string   `json:"name"`
	HardwareAddress string   `json:"hardwareAddress,omitempty"`
	IPs             []string `json:"ips,omitempty"`
}
