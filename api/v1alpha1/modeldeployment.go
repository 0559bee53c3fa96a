package v1alpha1

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AnnotationBackendGeneration rolls a ModelDeployment onto a backend that has changed, when it
// is set to that backend's metadata.generation.
const AnnotationBackendGeneration = DriverName + "/backend-generation"

// ModelDeployment is the engines that serve one model, and a router where their roles need one.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=mdep
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Model,type=string,JSONPath=`.spec.model.name`
// +kubebuilder:printcolumn:name=Engine,type=string,JSONPath=`.spec.engine.type`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Fabric,type=string,JSONPath=`.status.conditions[?(@.type=="FabricReady")].reason`
// +kubebuilder:printcolumn:name=InUse,type=string,JSONPath=`.status.conditions[?(@.type=="FabricInUse")].status`
// +kubebuilder:printcolumn:name=Cache,type=string,JSONPath=`.status.conditions[?(@.type=="CacheInUse")].status`,priority=1
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.status.url`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ModelDeployment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec ModelDeploymentSpec `json:"spec"`
	// +optional
	Status ModelDeploymentStatus `json:"status,omitzero"`
}

// ModelDeploymentList is a list of deployments.
// +kubebuilder:object:root=true
type ModelDeploymentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ModelDeployment `json:"items"`
}

// ModelDeploymentSpec describes the engines.
// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule=`self.roles.all(r, r.?type.orValue("Both") == "Both") || self.engine.type != "vLLM" || self.?transfer.?connector.orValue("NIXL") == "NIXL"`,message="with Mooncake, vLLM's router would serve requests without transferring any block; use NIXL",fieldPath=".transfer.connector"
// +kubebuilder:validation:XValidation:rule=`self.roles.all(r, r.?type.orValue("Both") == "Both") || self.engine.?port.orValue(8000) != self.?transfer.?port.orValue(self.engine.type == "vLLM" ? 5600 : 8998)`,message="it is the same as spec.engine.port; change one",fieldPath=".transfer.port"
type ModelDeploymentSpec struct {
	Model  Model  `json:"model"`
	Engine Engine `json:"engine"`
	// The store that the engines share KV blocks through.
	KVCache *KVCache `json:"kvCache,omitempty"`
	// Either roles of type Both, or of types Prefill and Decode.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:XValidation:rule=`self.all(r, r.?type.orValue("Both") == "Both") || ["Prefill", "Decode", "Both"].all(t, self.exists(r, r.?type.orValue("Both") == t) == (t != "Both"))`,message="use either roles of type Both, or at least one Prefill and one Decode"
	Roles []Role `json:"roles"`
	// How blocks go from Prefill to Decode; or, with no store, which fabric the roles get.
	// +optional
	Transfer Transfer `json:"transfer,omitzero"`
	// For Prefill and Decode roles.
	// +optional
	Router Router `json:"router,omitzero"`
}

// Model says what is served.
// +kubebuilder:object:generate=true
type Model struct {
	// What clients ask for and, without a volume, what is fetched from the hub.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^[^-\x00-\x20][^\x00-\x1f]*$`
	Name string `json:"name"`
	// The hub's branch, tag or commit. With a volume it is only a name for the weights that the volume now holds.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^[^-\x00-\x20][^\x00-\x1f]*$`
	Revision string `json:"revision,omitempty"`
	// The engine's --kv-cache-dtype.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[a-z0-9][a-z0-9_]*$`
	KVDtype string `json:"kvDtype,omitempty"`
	// Holds the weights.
	Volume *ModelVolume `json:"volume,omitempty"`
}

// ModelVolume is one source of weights, which is mounted read-only.
// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule=`[has(self.persistentVolumeClaim), has(self.hostPath), has(self.nfs), has(self.csi), has(self.image)].exists_one(given, given)`,message="set exactly one of persistentVolumeClaim, hostPath, nfs, csi and image"
type ModelVolume struct {
	PersistentVolumeClaim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim,omitempty"`
	HostPath              *corev1.HostPathVolumeSource              `json:"hostPath,omitempty"`
	NFS                   *corev1.NFSVolumeSource                   `json:"nfs,omitempty"`
	CSI                   *corev1.CSIVolumeSource                   `json:"csi,omitempty"`
	Image                 *corev1.ImageVolumeSource                 `json:"image,omitempty"`
	// The model's folder in the volume.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule=`!self.matches("^/|(^|/)[.][.](/|$)")`,message="it must be a relative path inside the volume"
	SubPath string `json:"subPath,omitempty"`
}

// EngineType is an inference engine.
// +kubebuilder:validation:Enum=vLLM;SGLang
type EngineType string

// The engines.
const (
	EngineVLLM   EngineType = "vLLM"
	EngineSGLang EngineType = "SGLang"
)

// Engine is the program of every role.
type Engine struct {
	Type  EngineType `json:"type"`
	Image Image      `json:"image"`
	// The engines' own port; 8000 by default.
	Port Port `json:"port,omitempty"`
}

// KVCache names a store in one of two ways, and says how the engines use it.
// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule=`has(self.backendRef) != has(self.remote)`,message="set exactly one of backendRef and remote"
type KVCache struct {
	BackendRef *BackendRef `json:"backendRef,omitempty"`
	// A Mooncake store that this operator does not run.
	// +kubebuilder:validation:XValidation:rule=`!has(self.deviceClassName) || self.protocol != "TCP"`,message="TCP needs no device; remove it, or set the protocol to RDMA or EFA",fieldPath=".deviceClassName"
	// +kubebuilder:validation:XValidation:rule=`!has(self.zone) || self.protocol == "EFA"`,message="only EFA is bound to a zone; remove it, and use a node selector",fieldPath=".zone"
	Remote *RemoteStore `json:"remote,omitempty"`
	// Lets deployments with the same key share blocks although their weights are mounted differently, or in other
	// namespaces. It is your word that the weights are the same. Engines with other images, arguments or GPUs never
	// share.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	SharedKey string `json:"sharedKey,omitempty"`
	// The host memory that an engine pins for each GPU, to stage blocks in: 4Gi by default for vLLM. SGLang
	// by default takes twice the GPU's KV memory, and needs more than once that.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9]{1,20}(\.[0-9]{1,20})?([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$`
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 16777216 && self <= 1099511627776 : !self.matches("[eE].{4}") && isQuantity(self) && !quantity(self).isLessThan(quantity("16Mi")) && !quantity(self).isGreaterThan(quantity("1Ti"))`,message="it must be a quantity between 16Mi and 1Ti, such as 4Gi"
	HostBuffer *resource.Quantity `json:"hostBuffer,omitempty"`
}

// BackendRef names a KVCacheBackend.
type BackendRef struct {
	Name ObjectName `json:"name"`
}

// RemoteStore is where a store's leader is, and how its members are reached.
// +kubebuilder:object:generate=true
type RemoteStore struct {
	// host:port of the leader.
	// +kubebuilder:validation:MaxLength=300
	// +kubebuilder:validation:Pattern=`^([A-Za-z0-9][-A-Za-z0-9_.]*|\[[0-9A-Fa-f:.]+\]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$`
	Address string `json:"address"`

	Transport `json:",inline"`
}

// RoleType is the part of a request that a role computes.
// +kubebuilder:validation:Enum=Prefill;Decode;Both
type RoleType string

// The role types.
const (
	RolePrefill RoleType = "Prefill"
	RoleDecode  RoleType = "Decode"
	RoleBoth    RoleType = "Both"
)

// Role is a set of like engines.
// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule=`!self.?fabric.?alignWith.hasValue() || self.fabric.?access.orValue("None") == "Required" && self.?gpus.?deviceClassName.hasValue()`,message="it needs fabric.access Required and GPUs from a DRA class; set the role's gpus.deviceClassName, or remove it",fieldPath=".fabric.alignWith"
type Role struct {
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule=`self != "router"`,message="it is the router's; choose another"
	Name string `json:"name"`
	// Both by default.
	Type RoleType `json:"type,omitempty"`
	// If unset, the role starts with one, and an autoscaler may scale its Deployment or LeaderWorkerSet.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas *int32 `json:"replicas,omitempty"`
	// The Pods of one replica, 1 by default. With more, the role is a LeaderWorkerSet, and the model is split over all
	// their GPUs.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=256
	Size int32 `json:"size,omitempty"`
	// +optional
	Topology RoleTopology `json:"topology,omitzero"`
	// As in a Deployment. By default a quarter of the Pods are replaced at a time, and none is added, so no spare GPU
	// is needed.
	// +kubebuilder:validation:XValidation:rule=`!self.?rollingUpdate.?maxSurge.hasValue() || (type(self.rollingUpdate.maxSurge) == int ? self.rollingUpdate.maxSurge >= 0 && self.rollingUpdate.maxSurge < 1000000 : self.rollingUpdate.maxSurge.endsWith("%"))`,message="it must be a number of Pods or a percentage",fieldPath=".rollingUpdate.maxSurge"
	// +kubebuilder:validation:XValidation:rule=`!self.?rollingUpdate.?maxUnavailable.hasValue() || (type(self.rollingUpdate.maxUnavailable) == int ? self.rollingUpdate.maxUnavailable >= 0 && self.rollingUpdate.maxUnavailable < 1000000 : self.rollingUpdate.maxUnavailable.endsWith("%"))`,message="it must be a number of Pods or a percentage",fieldPath=".rollingUpdate.maxUnavailable"
	Strategy *appsv1.DeploymentStrategy `json:"strategy,omitempty"`
	GPUs     *GPUs                      `json:"gpus,omitempty"`
	// +optional
	Fabric      RoleFabric `json:"fabric,omitzero"`
	HostNetwork bool       `json:"hostNetwork,omitempty"`

	Workload `json:",inline"`
}

// RoleTopology says where the Pods of one replica run.
type RoleTopology struct {
	// A node label, such as topology.k8s.aws/network-node-layer-3. All Pods of a replica run on nodes with one value of
	// it.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	RequiredLevel string `json:"requiredLevel,omitempty"`
}

// GPUs are those of each of a role's Pods.
// +kubebuilder:validation:XValidation:rule=`!has(self.resourceName) || !has(self.deviceClassName)`,message="set resourceName or deviceClassName, not both"
type GPUs struct {
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=31
	Count int32 `json:"count"`
	// An extended resource; nvidia.com/gpu if neither this nor deviceClassName is set.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-a-z0-9.]*/[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule=`!self.startsWith("rdma/") && self != "vpc.amazonaws.com/efa"`,message="it is no GPU; the fabric comes from a claim"
	ResourceName string `json:"resourceName,omitempty"`
	// A DRA class.
	DeviceClassName ObjectName `json:"deviceClassName,omitempty"`
}

// FabricAccess says whether a role gets the fabric.
// +kubebuilder:validation:Enum=None;Required
type FabricAccess string

// The kinds of access. There is no "preferred": that would be a silent fallback.
const (
	AccessNone     FabricAccess = "None"
	AccessRequired FabricAccess = "Required"
)

// Alignment is what a GPU and its adapters have in common.
// +kubebuilder:validation:Enum=PCIeRoot;NUMANode
type Alignment string

// The alignments.
const (
	AlignPCIeRoot Alignment = "PCIeRoot"
	AlignNUMANode Alignment = "NUMANode"
)

// FailurePolicy says what becomes of an engine whose adapter has failed.
// +kubebuilder:validation:Enum=Unready;Restart;Ignore
type FailurePolicy string

// The policies.
const (
	OnFailureUnready FailurePolicy = "Unready"
	OnFailureRestart FailurePolicy = "Restart"
	OnFailureIgnore  FailurePolicy = "Ignore"
)

// RoleFabric asks for the fabric.
type RoleFabric struct {
	// None by default.
	Access FabricAccess `json:"access,omitempty"`
	// Gives the role the adapters nearest its GPUs, and not all of the node's. It needs gpus.deviceClassName.
	AlignWith Alignment `json:"alignWith,omitempty"`
	// What becomes of an engine whose adapter has failed. With Unready, the default, it gets no requests until the link
	// is back; with Restart it is also replaced; with Ignore it is only reported. A change restarts no Pod.
	OnFailure FailurePolicy `json:"onFailure,omitempty"`
}

// Connector moves blocks from Prefill to Decode.
// +kubebuilder:validation:Enum=Mooncake;NIXL
type Connector string

// The connectors.
const (
	ConnectorMooncake Connector = "Mooncake"
	ConnectorNIXL     Connector = "NIXL"
)

// Transfer declares the point-to-point leg.
type Transfer struct {
	// The store's by default.
	Protocol Protocol `json:"protocol,omitempty"`
	// NIXL for vLLM and Mooncake for SGLang by default.
	Connector Connector `json:"connector,omitempty"`
	// The store's class by default, else that of the protocol.
	DeviceClassName ObjectName `json:"deviceClassName,omitempty"`
	// For EFA, if the store is not on it: the zone to run in. By default, that of the first Pod.
	Zone Zone `json:"zone,omitempty"`
	// Where engines find each other; by default 5600 for vLLM and 8998 for SGLang.
	Port Port `json:"port,omitempty"`
	// Your word that each RDMA adapter can reach every other, and not only those of its own rail. Without it, alignWith
	// has no effect on the role that takes transfers, or on one whose size is above 1.
	CrossRail bool `json:"crossRail,omitempty"`
}

// Router pairs Prefill and Decode engines.
// +kubebuilder:object:generate=true
type Router struct {
	// The engine's stock router by default.
	Image Image `json:"image,omitempty"`
	// If unset, it starts with one, and an autoscaler may scale its Deployment.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas *int32 `json:"replicas,omitempty"`

	Workload `json:",inline"`
}

// ModelDeploymentStatus is what the operator sees of the engines.
// +kubebuilder:object:generate=true
type ModelDeploymentStatus struct {
	// Of the Service for clients.
	URL string `json:"url,omitempty"`
	// The backend as the engines were configured for it, which may since have changed.
	Binding *Binding `json:"binding,omitempty"`
	// True while one of the Pods has hostNetwork, which the backend's NetworkPolicy must allow for.
	HostNetwork bool `json:"hostNetwork,omitempty"`
	// +listType=map
	// +listMapKey=name
	Roles []RoleStatus `json:"roles,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Binding is a backend as it was when a deployment took it.
// +kubebuilder:object:generate=true
type Binding struct {
	Backend     string `json:"backend"`
	RemoteStore `json:",inline"`
	// The deployment's metadata.generation at that time.
	ObservedGeneration int64 `json:"observedGeneration"`
}

// RoleStatus is the state of a role.
type RoleStatus struct {
	Name string `json:"name"`
	// What an autoscaler names, for a role of size 1.
	Deployment string `json:"deployment,omitempty"`
	// What an autoscaler names, for a larger one.
	LeaderWorkerSet string `json:"leaderWorkerSet,omitempty"`
	Replicas        int32  `json:"replicas"`
	ReadyReplicas   int32  `json:"readyReplicas"`
	// How many of the replicas get no requests, since an adapter has failed.
	OutOfService int32 `json:"outOfService,omitempty"`
}
