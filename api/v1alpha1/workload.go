package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// The operator decodes all objects of a kind as one list, so a value that fits the schema and not its Go type would
// stop it for everybody. That is why the rules on a divisor, on maxSurge and on each quantity are there. A rule is
// also asked about text that its field's pattern has refused, so it turns a long exponent away before it parses one.
//
// An object that was stored before a rule must still take labels and lose finalizers. The API server forgives a value
// that has not changed, but never one with a podTemplate in it. So a rule on a whole spec, role or member set may
// never become stricter; put a new rule on the smallest field that it reads, or in the chart's policy.

// Protocol is how KV blocks travel. Two sides with different protocols cannot exchange any.
// +kubebuilder:validation:Enum=TCP;RDMA;EFA
type Protocol string

// The protocols.
const (
	ProtocolTCP  Protocol = "TCP"
	ProtocolRDMA Protocol = "RDMA"
	ProtocolEFA  Protocol = "EFA"
)

// Transport declares a fabric.
// +kubebuilder:object:generate=true
type Transport struct {
	Protocol Protocol `json:"protocol"`
	// The class that Pods claim; node-rdma.fabric-dra.io or node-efa.fabric-dra.io by default.
	DeviceClassName ObjectName `json:"deviceClassName,omitempty"`
	// For EFA, which does not cross zones: the zone to run in. By default, that of the first Pod.
	Zone Zone `json:"zone,omitempty"`
}

// Zone is a value of the node label topology.kubernetes.io/zone.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
type Zone string

// ObjectName is the name of another object.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
type ObjectName string

// Image is a container image's reference.
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:Pattern=`^\S+$`
type Image string

// Port is a TCP port that needs no privilege.
// +kubebuilder:validation:Minimum=1024
// +kubebuilder:validation:Maximum=65535
type Port int32

// Workload adjusts the Pods of a leader, member set, role or router. What would undo
// the operator's own settings is refused.
// +kubebuilder:object:generate=true
type Workload struct {
	// More arguments for the program. Each stays one argument, exactly as written.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=16384
	// +listType=atomic
	Args []string `json:"args,omitempty"`
	// More variables, as in a container.
	// +kubebuilder:validation:MaxItems=128
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:XValidation:rule=`self.all(e, !e.?valueFrom.?resourceFieldRef.?divisor.hasValue() || e.valueFrom.resourceFieldRef.divisor in [0, 1] || e.valueFrom.resourceFieldRef.divisor in ["0", "1", "1m", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"])`,message="a divisor must be 1 with a unit, such as 1Mi"
	Env []corev1.EnvVar `json:"env,omitempty"`
	// A strategic merge patch for the Pod template. The program's container is named
	// leader, member, engine or router.
	// +kubebuilder:pruning:PreserveUnknownFields
	PodTemplate *runtime.RawExtension `json:"podTemplate,omitempty"`
}

// The labels of the operator's Pods. A name that is too long for a label is shortened with a hash.
const (
	LabelBackend         = DriverName + "/backend"
	LabelMemberSet       = DriverName + "/member-set"
	LabelModelDeployment = DriverName + "/model-deployment"
	LabelRole            = DriverName + "/role"
	// LabelCachePrefix is on an engine with a store. Engines share blocks only if it is the same.
	LabelCachePrefix = DriverName + "/cache-prefix"
)

// The conditions of both kinds.
const (
	// ConditionAccepted is False while the spec cannot be applied. What runs is then left alone.
	ConditionAccepted = "Accepted"
	// ConditionReady is True when every wanted Pod is ready, and no rollout is under way.
	ConditionReady = "Ready"
	// ConditionFabricReady is True when every Pod that needs the fabric holds a claim, and its probe has moved bytes.
	ConditionFabricReady = "FabricReady"
	// ConditionFabricInUse is False when a member or engine has been Ready for a while, and holds no verbs object.
	ConditionFabricInUse = "FabricInUse"
	// ConditionCacheInUse is what the store's leader has counted of writes.
	ConditionCacheInUse = "CacheInUse"
	// ConditionUpToDate is False when the operator would now render other Pods and waits for AnnotationUpdateTo, and
	// while Prefill and Decode engines go to a new revision.
	ConditionUpToDate = "UpToDate"
	// ConditionNetworkPolicyReady is on a backend, and False where its NetworkPolicy leaves a port open to every Pod.
	ConditionNetworkPolicyReady = "NetworkPolicyReady"
)

// AnnotationUpdateTo replaces Pods that are out of date, when it is set to the value that ConditionUpToDate names.
const AnnotationUpdateTo = DriverName + "/update-to"
