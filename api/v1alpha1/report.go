package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KindProbeReport is the kind of what `fabric-probe check` prints.
const KindProbeReport = "ProbeReport"

// ProbeReport says whether a container can use the fabric, and if not, why.
type ProbeReport struct {
	metav1.TypeMeta `json:",inline"`

	Usable bool `json:"usable"`
	// Reason and Message are those of the first adapter that failed, if the grant is not usable.
	Reason  ProbeReason `json:"reason"`
	Message string      `json:"message"`
	// Memlock is the probe's own soft limit: "unlimited", or a quantity.
	Memlock  Memlock         `json:"memlock"`
	Adapters []AdapterReport `json:"adapters,omitempty"`
	// OmittedAdapters counts those left out of a termination message, which holds 4 KiB.
	OmittedAdapters int `json:"omittedAdapters,omitempty"`
}

// AdapterReport is what the probe found for one adapter.
type AdapterReport struct {
	IBDev string `json:"ibdev,omitempty"`
	// Node is the adapter's verbs device node.
	Node string `json:"node,omitempty"`
	// Claimed is false for a node that reached the container in some other way.
	Claimed  bool        `json:"claimed"`
	Opened   bool        `json:"opened"`
	Reason   ProbeReason `json:"reason"`
	Message  string      `json:"message,omitempty"`
	LinkType LinkType    `json:"linkType,omitempty"`
	Port     int         `json:"port,omitempty"`
	GID      *GID        `json:"gid,omitempty"`
	// PartitionIndex is the entry of the port's partition table that the probe chose.
	PartitionIndex int `json:"partitionIndex,omitempty"`
	// BytesMoved is what the loopback transfer moved; 0 if none finished.
	BytesMoved int64 `json:"bytesMoved"`
}

// GID is the port address that the probe chose.
type GID struct {
	Index   int    `json:"index"`
	Address string `json:"address"`
	// Foreign means that the address belongs to an interface of another network namespace.
	// Plain verbs can work with it; rdma_cm cannot.
	Foreign bool `json:"foreign,omitempty"`
}

// ProbeReason is the probe's verdict.
type ProbeReason string

const (
	// ReasonUsable means that the device opened and bytes moved.
	ReasonUsable ProbeReason = "Usable"
	// ReasonFake means that the grant is as good as fake mode's can be: no bytes moved. It is
	// not usable, but the probe succeeds, so that workloads can be tried.
	ReasonFake ProbeReason = "Fake"
	// ReasonNoProvider means that every check passed but the transfer, which was not tried: the probe's
	// image has no verbs provider for the adapter. The workload's image may have one, so the probe succeeds.
	ReasonNoProvider ProbeReason = "NoProvider"
	// ReasonNoDeviceGranted means that the container has no claim and no RDMA device node.
	ReasonNoDeviceGranted ProbeReason = "NoDeviceGranted"
	// ReasonDeviceDenied means that the node is there, and opening it is refused.
	ReasonDeviceDenied ProbeReason = "DeviceDenied"
	// ReasonDeviceMissing means that a granted adapter or its node is not there.
	ReasonDeviceMissing ProbeReason = "DeviceMissing"
	// ReasonPortDown means that no port of the adapter is active.
	ReasonPortDown ProbeReason = "PortDown"
	// ReasonNoGID means that the port has no address that works in this network namespace.
	ReasonNoGID ProbeReason = "NoGID"
	// ReasonNoPartition means that the port is not a full member of the InfiniBand partition that it needs.
	ReasonNoPartition ProbeReason = "NoPartition"
	// ReasonMemlockTooLow means that the container may not lock enough memory.
	ReasonMemlockTooLow ProbeReason = "MemlockTooLow"
	// ReasonTransferFailed means that every check passed, and the transfer did not.
	ReasonTransferFailed ProbeReason = "TransferFailed"
	// ReasonTimeout means that the probe ran out of time.
	ReasonTimeout ProbeReason = "Timeout"
)

// Inconclusive is true where the probe has found no fault, and has proved nothing.
func (r ProbeReason) Inconclusive() bool { return r == ReasonFake || r == ReasonNoProvider }
