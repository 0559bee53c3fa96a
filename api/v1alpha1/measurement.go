package v1alpha1

// MaxMeasuredSeconds bounds the time for which one bandwidth is measured.
const MaxMeasuredSeconds = 600

// Measurement is of the way from one adapter to one of another node. `fabric-probe send` prints a line of JSON for
// each, which `kubectl fabric check` reads. The two can be of different releases, so fields are only added.
type Measurement struct {
	FromAdapter string   `json:"fromAdapter,omitempty"`
	ToAdapter   string   `json:"toAdapter,omitempty"`
	LinkType    LinkType `json:"linkType,omitempty"`
	// LinkGbps is the rate of the slower port.
	LinkGbps float64 `json:"linkGbps,omitempty"`
	// PathGbps is about what one stream can reach between the two hosts' memories: less than LinkGbps where PCIe or a
	// bond is the limit.
	PathGbps float64 `json:"pathGbps,omitempty"`
	// Emulated means that the kernel plays an adapter, whose rate is only a label.
	Emulated bool `json:"emulated,omitempty"`

	// Uneven says how the two nodes differ in rates or adapters, if they do.
	Uneven string `json:"uneven,omitempty"`
	// Lacking is the end whose node has no adapter like the other's, so that another of its own was used.
	Lacking Place `json:"lacking,omitempty"`

	Gbps float64 `json:"gbps,omitempty"`
	// LatencyMicroseconds is the mean time for one way.
	LatencyMicroseconds float64 `json:"latencyMicroseconds,omitempty"`

	// Reason is one of the probe's, or a verdict of `kubectl fabric why`.
	Reason  ProbeReason `json:"reason"`
	Message string      `json:"message,omitempty"`
	// Fault is where the cause lies, if the rail did not pass and that is known.
	Fault Place `json:"fault,omitempty"`
}

// Place is a part of a rail.
type Place string

// The places.
const (
	PlaceSender   Place = "Sender"
	PlaceReceiver Place = "Receiver"
	PlaceBothEnds Place = "BothEnds"
	// PlaceBetween means that each end works with other partners.
	PlaceBetween Place = "Between"
)
