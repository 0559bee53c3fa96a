package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KVCacheBackend is a Mooncake store: a leader, and a member on each chosen node.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=kvb
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Protocol,type=string,JSONPath=`.spec.transport.protocol`
// +kubebuilder:printcolumn:name=Members,type=integer,JSONPath=`.status.readyMembers`
// +kubebuilder:printcolumn:name=Wanted,type=integer,JSONPath=`.status.wantedMembers`
// +kubebuilder:printcolumn:name=Capacity,type=string,JSONPath=`.status.capacity`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Fabric,type=string,JSONPath=`.status.conditions[?(@.type=="FabricReady")].reason`
// +kubebuilder:printcolumn:name=InUse,type=string,JSONPath=`.status.conditions[?(@.type=="FabricInUse")].status`
// +kubebuilder:printcolumn:name=Used,type=string,JSONPath=`.status.used`
// +kubebuilder:printcolumn:name=Cache,type=string,JSONPath=`.status.conditions[?(@.type=="CacheInUse")].reason`
// +kubebuilder:printcolumn:name=Leader,type=string,JSONPath=`.status.leaderAddress`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type KVCacheBackend struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec KVCacheBackendSpec `json:"spec"`
	// +optional
	Status KVCacheBackendStatus `json:"status,omitzero"`
}

// KVCacheBackendList is a list of backends.
// +kubebuilder:object:root=true
type KVCacheBackendList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []KVCacheBackend `json:"items"`
}

// KVCacheBackendSpec describes a store.
// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule=`self.members.map(m, m.?port.orValue(8080)).all(p, p < self.?ports.?transferMin.orValue(15000) || p > self.?ports.?transferMax.orValue(17000))`,message="a set's port (8080 by default) lies between transferMin and transferMax, where a member could take it first; move one of them",fieldPath=".members"
type KVCacheBackendSpec struct {
	// Mooncake 0.3.12 or newer, with an entrypoint that runs its arguments.
	Image Image `json:"image"`
	// The one transport of all members, and of the engines that bind.
	// +kubebuilder:validation:XValidation:rule=`!has(self.deviceClassName) || self.protocol != "TCP"`,message="TCP needs no device; remove it, or set the protocol to RDMA or EFA",fieldPath=".deviceClassName"
	// +kubebuilder:validation:XValidation:rule=`!has(self.zone) || self.protocol == "EFA"`,message="only EFA is bound to a zone; remove it, and use a node selector",fieldPath=".zone"
	Transport Transport `json:"transport"`
	// Runs the members in the host's network, which some RoCE stacks need.
	HostNetwork bool `json:"hostNetwork,omitempty"`
	// +optional
	Ports BackendPorts `json:"ports,omitzero"`
	// +optional
	Leader Workload `json:"leader,omitzero"`
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	Members []MemberSet `json:"members"`
	// The namespaces whose ModelDeployments may bind. Unset means none, and {} all.
	// +kubebuilder:validation:XValidation:rule=`!has(self.matchExpressions) || self.matchExpressions.all(e, has(e.values) && size(e.values) > 0 ? e.operator in ["In", "NotIn"] : e.operator in ["Exists", "DoesNotExist"])`,message="use In or NotIn with values, or Exists or DoesNotExist without",fieldPath=".matchExpressions"
	AllowedNamespaces *metav1.LabelSelector `json:"allowedNamespaces,omitempty"`
	// Adjusts the NetworkPolicy, which admits only the backend's own Pods and the allowed namespaces.
	NetworkPolicy *BackendNetworkPolicy `json:"networkPolicy,omitempty"`
}

// BackendPorts are the ports of a backend.
// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule=`self.?transferMax.orValue(17000) - self.?transferMin.orValue(15000) >= 15 && (self.?transferMin.orValue(15000) > 60999 || self.?transferMax.orValue(17000) < 32768)`,message="transferMin to transferMax must span at least 16 ports outside 32768-60999, or Mooncake ignores them"
// +kubebuilder:validation:XValidation:rule=`self.?leader.orValue(50051) != self.?admin.orValue(9003)`,message="leader and admin are the same port; change one"
// +kubebuilder:validation:XValidation:rule=`[self.?leader.orValue(50051), self.?admin.orValue(9003)].all(p, p < self.?transferMin.orValue(15000) || p > self.?transferMax.orValue(17000))`,message="the port leader or admin lies between transferMin and transferMax, where a member could take it first; move one of them"
type BackendPorts struct {
	// The leader's, for members and engines; 50051 by default.
	Leader Port `json:"leader,omitempty"`
	// The leader's metrics and administration; 9003 by default.
	Admin Port `json:"admin,omitempty"`
	// The lowest of the ports that members take for their peers; 15000 by default.
	TransferMin Port `json:"transferMin,omitempty"`
	// The highest of them; 17000 by default.
	TransferMax Port `json:"transferMax,omitempty"`
}

// MemberSet runs a member on each of a set of nodes.
// +kubebuilder:object:generate=true
type MemberSet struct {
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// The memory that each member gives to the store.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9]{1,20}(\.[0-9]{1,20})?([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$`
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 16777216 && self <= 1125899906842624 : !self.matches("[eE].{4}") && isQuantity(self) && !quantity(self).isLessThan(quantity("16Mi")) && !quantity(self).isGreaterThan(quantity("1Pi"))`,message="it must be a quantity between 16Mi and 1Pi, such as 64Gi"
	Capacity resource.Quantity `json:"capacity"`
	// Each member's buffer for its own puts and gets; 256Mi by default.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9]{1,20}(\.[0-9]{1,20})?([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$`
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 16777216 && self <= 1125899906842624 : !self.matches("[eE].{4}") && isQuantity(self) && !quantity(self).isLessThan(quantity("16Mi")) && !quantity(self).isGreaterThan(quantity("1Pi"))`,message="it must be a quantity between 16Mi and 1Pi, such as 256Mi"
	LocalBuffer *resource.Quantity `json:"localBuffer,omitempty"`
	// Takes the capacity from huge pages of this size.
	// +kubebuilder:validation:Enum="2Mi";"1Gi"
	HugePages string `json:"hugePages,omitempty"`
	// The member's REST port; 8080 by default. With hostNetwork, members on one node need different ones.
	Port         Port              `json:"port,omitempty"`
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	Workload `json:",inline"`
}

// BackendNetworkPolicy adjusts a backend's NetworkPolicy.
// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule=`self.?enabled.orValue(true) || !has(self.alsoFrom) || size(self.alsoFrom) == 0`,message="with enabled false there is no NetworkPolicy, and every Pod may connect; remove one of the two",fieldPath=".alsoFrom"
type BackendNetworkPolicy struct {
	// False leaves the store open to every Pod. True by default.
	Enabled *bool `json:"enabled,omitempty"`
	// More peers that may reach every port, such as monitoring, or the nodes of Pods with hostNetwork.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	AlsoFrom []networkingv1.NetworkPolicyPeer `json:"alsoFrom,omitempty"`
}

// KVCacheBackendStatus is what the operator sees of a store.
// +kubebuilder:object:generate=true
type KVCacheBackendStatus struct {
	// This and the transport are those of the last spec that was applied, and what deployments bind to.
	LeaderAddress string `json:"leaderAddress,omitempty"`
	// +optional
	Transport Transport `json:"transport,omitzero"`
	// +optional
	ReadyMembers int32 `json:"readyMembers"`
	// +optional
	WantedMembers int32 `json:"wantedMembers"`
	// The sum over the ready members.
	Capacity *resource.Quantity `json:"capacity,omitempty"`
	// What the leader has allocated of it, rounded up by at most a hundredth of the capacity. It is unset while the
	// leader does not answer.
	Used *resource.Quantity `json:"used,omitempty"`
	// How many ModelDeployments are bound.
	Deployments int32 `json:"deployments,omitempty"`
	// The first 32 chosen nodes whose member cannot run.
	// +listType=atomic
	UnservedNodes []UnservedNode `json:"unservedNodes,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// UnservedNode says why a node has no member.
type UnservedNode struct {
	Node      string `json:"node"`
	MemberSet string `json:"memberSet"`
	Reason    string `json:"reason"`
	Message   string `json:"message"`
}
