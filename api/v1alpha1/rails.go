package v1alpha1

// OtherGroupSuffix follows the rails' link type in the name of the group of its other adapters, as in infiniband-other.
const OtherGroupSuffix = "-other"

// RailReason is the value of AttributeRailReason.
type RailReason string

// Why an adapter is a rail.
const (
	RailBesideGPU RailReason = "BesideGPU"
	RailLikeCards RailReason = "LikeCards"
	RailEFA       RailReason = "EFA"
	RailKept      RailReason = "Kept"
)

// Why an adapter is not.
const (
	NoRailAwayFromGPUs    RailReason = "AwayFromGPUs"
	NoRailExtraCard       RailReason = "ExtraCard"
	NoRailOtherLinkType   RailReason = "OtherLinkType"
	NoRailOtherKind       RailReason = "OtherKind"
	NoRailOtherSubnet     RailReason = "OtherSubnet"
	NoRailSlower          RailReason = "Slower"
	NoRailSparePort       RailReason = "SparePort"
	NoRailNotCabled       RailReason = "NotCabled"
	NoRailVirtualFunction RailReason = "VirtualFunction"
	NoRailSwitch          RailReason = "Switch"
	NoRailLate            RailReason = "Late"
)

// IsRail tells which of the two lists has the reason.
func (r RailReason) IsRail() bool {
	return r == RailBesideGPU || r == RailLikeCards || r == RailEFA || r == RailKept
}

// Explain puts the reason into words.
func (r RailReason) Explain() string {
	return map[RailReason]string{
		RailBesideGPU:         "beside a GPU on the PCIe tree",
		RailLikeCards:         "the set of like cards with the most bandwidth",
		RailEFA:               "every EFA adapter is on the fabric",
		RailKept:              "has served as a rail in this boot",
		NoRailAwayFromGPUs:    "not beside a GPU, as the rails are",
		NoRailExtraCard:       "its GPU has more cards than the others, and this one is least like the rails",
		NoRailOtherLinkType:   "another link type than the rails",
		NoRailOtherKind:       "another kind of card than the rails",
		NoRailOtherSubnet:     "on another subnet than the rails",
		NoRailSlower:          "slower than the rails",
		NoRailSparePort:       "the other cards do not use this many ports",
		NoRailNotCabled:       "no sign of a cable since boot",
		NoRailVirtualFunction: "a virtual function or subfunction, made for others",
		NoRailSwitch:          "only the switch for its virtual function or subfunction",
		NoRailLate: "came up after other adapters had begun to serve as the rails; " +
			"name it in a DriverConfig, or reboot",
	}[r]
}
