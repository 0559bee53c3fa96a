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

	// Adapters are rules, of which the first that matches an adapter applies.
	Adapters []AdapterRule `json:"adapters,omitempty"`
	// Groups replace the automatic group of each link type.
	Groups []Group `json:"groups,omitempty"`
	// Ceiling bounds every grant, whichever class it comes from.
	Ceiling Ceiling `json:"ceiling,omitzero"`
	// EvictOnFailure taints an inactive device NoExecute, which deletes the Pods that hold it.
	EvictOnFailure bool `json:"evictOnFailure,omitempty"`
}

// AdapterRule says how the adapters that it selects are offered.
type AdapterRule struct {
	// Selector is a CEL expression, as in a DeviceClass.
	Selector string `json:"selector"`
	// Exclude keeps the adapter from being offered at all.
	Exclude bool `json:"exclude,omitempty"`
	// Exclusive gives the adapter one holder, and keeps it out of every group.
	Exclusive bool `json:"exclusive,omitempty"`
	// MaxHolders is how many claims can hold the adapter directly; 1 by default.
	MaxHolders *int `json:"maxHolders,omitempty"`
	// MultusResourceName lets Multus find the adapter for a network with this resourceName annotation.
	MultusResourceName string `json:"multusResourceName,omitempty"`
}

// Group is a set of adapters of one link type that are granted together.
type Group struct {
	Name string `json:"name"`
	// Selector is a CEL expression, as in a DeviceClass, that picks the members.
	Selector string `json:"selector"`
	// Default makes this the group that the built-in classes take for its link type.
	Default bool `json:"default,omitempty"`
	// MaxHolders is how many claims can hold the group; 64 by default.
	MaxHolders *int `json:"maxHolders,omitempty"`
	// MinActive is how many members must be active for the group to be; all by default.
	MinActive *int `json:"minActive,omitempty"`
	// MultusResourceName is as in an AdapterRule.
	MultusResourceName string `json:"multusResourceName,omitempty"`
}

// Ceiling is the most that any grant on a node may have.
type Ceiling struct {
	Memlock Memlock `json:"memlock,omitempty"`
	Limits  Limits  `json:"limits,omitzero"`
	// DeviceMajors are those that cgroup rules may open, as in "c 238", "c binder" or "c *". None by default.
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

	// Memlock is the container's limit of locked memory. By default it is the most that the
	// class and the driver's ceiling allow.
	Memlock Memlock `json:"memlock,omitempty"`
	// ExportEnv names the libraries whose device lists are set to the granted adapters.
	// In a claim, an empty list turns off what the class exports.
	ExportEnv []Library `json:"exportEnv,omitzero"`
	// Management adds the adapters' management nodes. Only a class may set it.
	Management []ManagementNode `json:"management,omitzero"`
	// Limits are set in the container's rdma cgroup.
	Limits Limits `json:"limits,omitzero"`
	// CgroupRules are more device cgroup rules, such as "c 238:* rwm". Only a class may set them.
	CgroupRules []string `json:"cgroupRules,omitzero"`
	// Network gives the Pod an interface for each adapter. Only a class may set it.
	Network *Network `json:"network,omitempty"`
}

// Network says how a Pod gets the netdevs of its adapters.
type Network struct {
	Mode NetworkMode `json:"mode"`
	// IPAM is the ipam object of a CNI configuration, for adapters that no rail matches.
	IPAM json.RawMessage `json:"ipam,omitempty"`
	// Rails give adapters their own IPAM; the first that matches applies.
	Rails []Rail `json:"rails,omitempty"`
}

// Rail matches adapters by the names of their netdev and node. An empty name matches any.
type Rail struct {
	Netdev string          `json:"netdev,omitempty"`
	Node   string          `json:"node,omitempty"`
	IPAM   json.RawMessage `json:"ipam"`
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
