package store

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/devicerule"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

// These types are format 1 on disk, so that the driver's own can change. A field may be added if a release that
// ignores it stays right; any other change needs a new format.

type recordV1 struct {
	Format     int         `json:"format"`
	UID        types.UID   `json:"uid"`
	Namespace  string      `json:"namespace"`
	Name       string      `json:"name"`
	Allocation string      `json:"allocation"`
	Requests   []requestV1 `json:"requests"`
	Units      unitsV1     `json:"units,omitzero"`
}

type unitsV1 struct {
	Resource string   `json:"resource"`
	IDs      []string `json:"ids"`
	Pod      podV1    `json:"pod,omitzero"`
}

type podV1 struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

type requestV1 struct {
	Name          string                    `json:"name"`
	Devices       []deviceV1                `json:"devices"`
	AdminAccess   bool                      `json:"adminAccess,omitempty"`
	Memlock       memlock.Limit             `json:"memlock"`
	MemlockAtMost bool                      `json:"memlockAtMost,omitempty"`
	ExportEnv     []v1alpha1.Library        `json:"exportEnv,omitempty"`
	Management    []v1alpha1.ManagementNode `json:"management,omitempty"`
	Limits        limitsV1                  `json:"limits,omitzero"`
	CgroupRules   []devicerule.Rule         `json:"cgroupRules,omitempty"`
	Interfaces    []interfaceV1             `json:"interfaces,omitempty"`
	MovesAdapters bool                      `json:"movesAdapters,omitempty"`
	OnePod        bool                      `json:"onePod,omitempty"`
	Traffic       trafficV1                 `json:"traffic,omitzero"`
}

type deviceV1 struct {
	Pool      string     `json:"pool"`
	Name      string     `json:"name"`
	ShareID   *types.UID `json:"shareID,omitempty"`
	Adapters  []string   `json:"adapters"`
	Exclusive bool       `json:"exclusive,omitempty"`
	Fake      bool       `json:"fake,omitempty"`
	MinActive int        `json:"minActive,omitempty"`
}

type trafficV1 struct {
	TrafficClass *int                  `json:"trafficClass,omitempty"`
	ServiceLevel *int                  `json:"serviceLevel,omitempty"`
	PartitionKey v1alpha1.PartitionKey `json:"partitionKey,omitempty"`
}

type limitsV1 struct {
	Handles int32 `json:"handles,omitempty"`
	Objects int32 `json:"objects,omitempty"`
}

type interfaceV1 struct {
	Adapter string               `json:"adapter"`
	Mode    v1alpha1.NetworkMode `json:"mode"`
	IPAM    json.RawMessage      `json:"ipam,omitempty"`
}

func storeRecord(r Record) recordV1 {
	units := unitsV1{r.Units.Resource, r.Units.IDs, podV1(r.Units.Pod)}
	return recordV1{format, r.UID, r.Namespace, r.Name, r.Allocation, convert(r.Requests, storeRequest), units}
}

func (r recordV1) open() Record {
	return Record{
		UID: r.UID, Namespace: r.Namespace, Name: r.Name,
		Grant: grant.Grant{Allocation: r.Allocation, Requests: convert(r.Requests, requestV1.open)},
		Units: Units{r.Units.Resource, r.Units.IDs, Pod(r.Units.Pod)},
	}
}

func storeRequest(r grant.Request) requestV1 {
	return requestV1{
		Name: r.Name, AdminAccess: r.AdminAccess, Memlock: r.Memlock, MemlockAtMost: r.MemlockAtMost,
		ExportEnv: r.ExportEnv, Management: r.Management,
		Limits: limitsV1(r.Limits), CgroupRules: r.CgroupRules, MovesAdapters: r.MovesAdapters, OnePod: r.OnePod,
		Traffic:    trafficV1(r.Traffic),
		Devices:    convert(r.Devices, func(d grant.Device) deviceV1 { return deviceV1(d) }),
		Interfaces: convert(r.Interfaces, func(i grant.Interface) interfaceV1 { return interfaceV1(i) }),
	}
}

func (r requestV1) open() grant.Request {
	return grant.Request{
		Name: r.Name, AdminAccess: r.AdminAccess, Memlock: r.Memlock, MemlockAtMost: r.MemlockAtMost,
		ExportEnv: r.ExportEnv, Management: r.Management,
		Limits: config.Limits(r.Limits), CgroupRules: r.CgroupRules, MovesAdapters: r.MovesAdapters, OnePod: r.OnePod,
		Traffic:    v1alpha1.Traffic(r.Traffic),
		Devices:    convert(r.Devices, func(d deviceV1) grant.Device { return grant.Device(d) }),
		Interfaces: convert(r.Interfaces, func(i interfaceV1) grant.Interface { return grant.Interface(i) }),
	}
}

type historyV1 struct {
	Format   int         `json:"format"`
	BootID   string      `json:"bootID"`
	Adapters []adapterV1 `json:"adapters"`
}

// adapterV1 has no device numbers: after a restart they may be another adapter's.
type adapterV1 struct {
	Name            string          `json:"name"`
	IBDev           string          `json:"ibdev"`
	Netdev          string          `json:"netdev,omitempty"`
	Driver          string          `json:"driver,omitempty"`
	VendorID        string          `json:"vendorID,omitempty"`
	DeviceID        string          `json:"deviceID,omitempty"`
	Board           string          `json:"board,omitempty"`
	NodeGUID        string          `json:"nodeGUID,omitempty"`
	Firmware        string          `json:"firmware,omitempty"`
	PCIAddress      string          `json:"pciAddress,omitempty"`
	PCIeRoot        string          `json:"pcieRoot,omitempty"`
	PCIPath         inventory.Path  `json:"pciPath,omitempty"`
	DirectRoot      string          `json:"directRoot,omitempty"`
	PCIeMbps        int64           `json:"pcieMbps,omitempty"`
	NUMANode        *int64          `json:"numaNode,omitempty"`
	VirtualFunction bool            `json:"virtualFunction,omitempty"`
	Parent          string          `json:"parent,omitempty"`
	Software        bool            `json:"software,omitempty"`
	NoGIDTable      bool            `json:"noGIDTable,omitempty"`
	Fake            bool            `json:"fake,omitempty"`
	Rail            bool            `json:"rail,omitempty"`
	Ports           []portV1        `json:"ports"`
	Degraded        []degradationV1 `json:"degraded,omitempty"`
}

type degradationV1 struct {
	Cause  v1alpha1.DegradedCause `json:"cause"`
	Detail string                 `json:"detail"`
	Since  int64                  `json:"since"`
}

type portV1 struct {
	Number           int               `json:"number"`
	LinkType         v1alpha1.LinkType `json:"linkType"`
	WasActive        bool              `json:"wasActive"`
	RateMbps         int64             `json:"rateMbps"`
	Cabled           bool              `json:"cabled,omitempty"`
	BestMbps         int64             `json:"bestMbps,omitempty"`
	AcceptedMbps     int64             `json:"acceptedMbps,omitempty"`
	SubnetPrefix     string            `json:"subnetPrefix,omitempty"`
	SubnetManagerLID int64             `json:"subnetManagerLID,omitempty"`
}

func storeAdapter(a inventory.Adapter) adapterV1 {
	return adapterV1{
		Name: a.Name, IBDev: a.IBDev, Netdev: a.Netdev, Driver: a.Driver, VendorID: a.VendorID, DeviceID: a.DeviceID,
		Board: a.Board, NodeGUID: a.NodeGUID,
		Firmware: a.Firmware, PCIAddress: a.PCIAddress, PCIeRoot: a.PCIeRoot, PCIPath: a.PCIPath,
		DirectRoot: a.DirectRoot, NUMANode: a.NUMANode,
		VirtualFunction: a.VirtualFunction, Parent: a.Parent, PCIeMbps: a.PCIeMbps, Software: a.Software,
		NoGIDTable: a.NoGIDTable, Fake: a.Fake, Rail: a.Rail,
		Degraded: convert(a.Degraded, func(d inventory.Degradation) degradationV1 { return degradationV1(d) }),
		Ports: convert(a.Ports, func(p inventory.Port) portV1 {
			return portV1{
				p.Number, p.LinkType, p.WasActive, p.RateMbps, p.Cabled, p.BestMbps, p.AcceptedMbps, p.Subnet.Prefix,
				p.Subnet.ManagerLID,
			}
		}),
	}
}

func (a adapterV1) open() inventory.Adapter {
	return inventory.Adapter{
		Name: a.Name, IBDev: a.IBDev, Netdev: a.Netdev, Driver: a.Driver, VendorID: a.VendorID, DeviceID: a.DeviceID,
		Board: a.Board, NodeGUID: a.NodeGUID,
		Firmware: a.Firmware, PCIAddress: a.PCIAddress, PCIeRoot: a.PCIeRoot, PCIPath: a.PCIPath,
		DirectRoot: a.DirectRoot, NUMANode: a.NUMANode,
		VirtualFunction: a.VirtualFunction, Parent: a.Parent, PCIeMbps: a.PCIeMbps, Software: a.Software,
		NoGIDTable: a.NoGIDTable, Fake: a.Fake, Rail: a.Rail,
		Degraded: convert(a.Degraded, func(d degradationV1) inventory.Degradation { return inventory.Degradation(d) }),
		Ports: convert(a.Ports, func(p portV1) inventory.Port {
			return inventory.Port{
				Number: p.Number, LinkType: p.LinkType, WasActive: p.WasActive, RateMbps: p.RateMbps, Cabled: p.Cabled,
				BestMbps:     p.BestMbps,
				AcceptedMbps: p.AcceptedMbps,
				Subnet:       inventory.Subnet{Prefix: p.SubnetPrefix, ManagerLID: p.SubnetManagerLID},
			}
		}),
	}
}

func convert[From, To any](all []From, one func(From) To) (converted []To) {
	for _, from := range all {
		converted = append(converted, one(from))
	}
	return converted
}
