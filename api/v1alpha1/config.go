package v1alpha1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The kinds of the two configuration documents.
const (
	KindDriverConfig = "DriverConfig"
	KindGrantConfig  = "GrantConfig"
)

// DriverConfig is the driver's --config file.
type DriverConfig struct {
	metav1.TypeMeta `json:",inline"`

	// Adapters are up to 256 rules, of which the first that matches an adapter applies.
	// An adapter on which a selector fails is not offered.
	Adapters []AdapterRule `json:"adapters,omitempty"`
	// Groups are up to 32 sets of adapters, which replace the automatic groups. One that mixes
	// link types is not offered, and one that mixes rates is warned about.
	Groups []Group `json:"groups,omitempty"`
	// ExtendedResources are up to 32 resources that the driver serves [as a device plugin](../device-plugins.md). None
	// by default.
	ExtendedResources []ExtendedResource `json:"extendedResources,omitempty"`
	// Ceiling bounds every grant on the node, whichever class it comes from.
	Ceiling Ceiling `json:"ceiling,omitzero"`
	// Health says which degraded adapters take no new claim.
	Health Health `json:"health,omitzero"`
	// EvictOnFailure taints a failed device NoExecute, which deletes the Pods that hold it.
	EvictOnFailure bool `json:"evictOnFailure,omitempty"`
}

// AdapterRule says how the adapters that it selects are offered.
type AdapterRule struct {
	// Selector is a CEL expression, as in a DeviceClass.
	Selector string `json:"selector"`
	// Exclude keeps the adapter from being offered, by itself or in a group.
	Exclude bool `json:"exclude,omitempty"`
	// Exclusive gives the adapter one holder, and keeps it out of every group. An adapter that becomes
	// exclusive is withheld until its earlier holders are gone; one that ceases to be stays so until its holder is.
	Exclusive bool `json:"exclusive,omitempty"`
	// MaxHolders is how many claims can hold the adapter directly: 1, the default, to 1024.
	MaxHolders *int `json:"maxHolders,omitempty"`
	// ExpectedRateGbps is the rate below which the adapter is degraded. By default it is compared with its like rails
	// and its own past. The first matching rule that has it counts, and a rule with nothing else hides no later one.
	ExpectedRateGbps *int `json:"expectedRateGbps,omitempty"`
	// MultusResourceName lets Multus find the adapter for a network with this `resourceName` annotation.
	MultusResourceName string `json:"multusResourceName,omitempty"`
}

// Group is a set of adapters of one link type that are granted together.
type Group struct {
	// Name is a DNS label of up to 32 characters that is not a built-in class's name.
	Name string `json:"name"`
	// Selector is a CEL expression, as in a DeviceClass, that picks the adapters.
	Selector string `json:"selector"`
	// Default makes this the group that the `node-*`, `numa-*` and `pcie-*` classes take for its
	// link type. Of two for one link type, the first counts.
	Default bool `json:"default,omitempty"`
	// MaxHolders is how many claims can hold the group: 1 to 1024, and 64 by default.
	MaxHolders *int `json:"maxHolders,omitempty"`
	// MinActive is how many adapters must be active for the group to be; all by default. A part needs
	// as many, or all of its own. A holder gets every adapter that is present, active or not.
	MinActive *int `json:"minActive,omitempty"`
	// MultusResourceName lets Multus find the group, as for an adapter.
	MultusResourceName string `json:"multusResourceName,omitempty"`
}

// Ceiling is the most that any grant on a node may have.
type Ceiling struct {
	// Memlock is the most locked memory: a quantity, `unlimited`, which is the default, or `inherit`.
	Memlock Memlock `json:"memlock,omitempty"`
	// Limits are the most that a container may hold on each adapter. With them, every grant needs NRI.
	Limits Limits `json:"limits,omitzero"`
	// DeviceMajors are the major numbers that cgroup rules may open, as in `c 238`, `c binder` or `c *`. None by
	// default.
	DeviceMajors []string `json:"deviceMajors,omitempty"`
}

// Limits bound what one container may hold on each of its adapters.
type Limits struct {
	// Handles are open verbs contexts.
	Handles *int32 `json:"handles,omitempty"`
	// Objects are queue pairs, completion queues, memory regions and the like.
	Objects *int32 `json:"objects,omitempty"`
}

// GrantConfig is the opaque configuration of a DeviceClass or a claim.
type GrantConfig struct {
	metav1.TypeMeta `json:",inline"`

	// Memlock is the container's limit of locked memory: a quantity, `unlimited`, or `inherit` for the
	// runtime's own. By default it is the most that the class and the driver's ceiling allow.
	Memlock Memlock `json:"memlock,omitempty"`
	// ExportEnv names the libraries whose device lists are set to the granted adapters: `nccl`, `ucx`,
	// `nvshmem`, `mooncake` or `libfabric`. A claim's list, even an empty one, replaces its class's.
	ExportEnv []Library `json:"exportEnv,omitzero"`
	// Management adds the adapters' management files: `umad` or `issm`. Only a class may set it.
	Management []ManagementNode `json:"management,omitzero"`
	// Limits are the most that each container may hold on each of its adapters; none by default.
	Limits Limits `json:"limits,omitzero"`
	// CgroupRules are up to 64 more device cgroup rules, such as `c 238:* rwm`. Only a class may set them.
	CgroupRules []string `json:"cgroupRules,omitzero"`
	// Network gives the Pod an interface for each adapter. Only a class may set it.
	Network *Network `json:"network,omitempty"`

	Traffic `json:",inline"`
}

// Network says how a Pod gets the netdevs of its adapters.
type Network struct {
	// Mode is one of `none`, `macvlan`, `ipvlan` and `move`.
	Mode NetworkMode `json:"mode"`
	// IPAM is the `ipam` object of a CNI configuration, for adapters that no rail matches.
	IPAM json.RawMessage `json:"ipam,omitempty"`
	// Rails are the IPAM of particular adapters; the first that matches applies.
	Rails []Rail `json:"rails,omitempty"`
}

// Rail matches adapters by the names of their netdev and node.
type Rail struct {
	// Netdev is the name of the adapter's interface on the host; any if empty.
	Netdev string `json:"netdev,omitempty"`
	// Node is the name of the node; any if empty.
	Node string `json:"node,omitempty"`
	// IPAM is the `ipam` object of a CNI configuration.
	IPAM json.RawMessage `json:"ipam"`
}

// NetworkMode is a way to give a Pod an interface.
type NetworkMode string

const (
	// NetworkNone leaves the Pod's network alone.
	NetworkNone NetworkMode = "none"
	// NetworkMove hands over the netdev of an exclusive adapter.
	NetworkMove NetworkMode = "move"
	// NetworkMacvlan makes a child with a MAC address of its own.
	NetworkMacvlan NetworkMode = "macvlan"
	// NetworkIPVlan makes a child with its parent's MAC address.
	NetworkIPVlan NetworkMode = "ipvlan"
)

// Library is a communication library that takes its devices from environment variables.
type Library string

// The libraries of GrantConfig.ExportEnv.
const (
	LibraryNCCL      Library = "nccl"
	LibraryUCX       Library = "ucx"
	LibraryNVSHMEM   Library = "nvshmem"
	LibraryMooncake  Library = "mooncake"
	LibraryLibfabric Library = "libfabric"
)

// ManagementNode is a kind of device node that gives power over the fabric itself.
type ManagementNode string

const (
	// ManagementUMAD sends and receives management datagrams, which can map and reconfigure a subnet.
	ManagementUMAD ManagementNode = "umad"
	// ManagementISSM marks a port as that of a subnet manager.
	ManagementISSM ManagementNode = "issm"
)
