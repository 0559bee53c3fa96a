package admission

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
)

// Binding returns why a deployment may not use the backend that it names, or nil.
// A nil namespace passes for one that the backend selects.
func Binding(md *v1alpha1.ModelDeployment, backend *v1alpha1.KVCacheBackend, namespace *corev1.Namespace) *Refusal {
	name := fmt.Sprintf("backend %q", backend.Name)
	allowed := backend.Spec.AllowedNamespaces
	var stranger error
	if allowed == nil || namespace != nil && !selects(allowed, namespace.Labels) {
		stranger = fmt.Errorf("spec.kvCache.backendRef: %s does not allow this namespace; "+
			"ask its administrator to add it to spec.allowedNamespaces", name)
	}
	return Join(refuse(ReasonNamespaceNotAllowed, stranger), newFit(md.Spec, backend.Spec.Transport, name).check())
}

// withoutBackend is Binding for a deployment that has a remote store, or none.
func withoutBackend(md *v1alpha1.ModelDeployment) *Refusal {
	var store v1alpha1.Transport
	switch cache := md.Spec.KVCache; {
	case cache == nil:
	case cache.BackendRef != nil || cache.Remote == nil:
		return nil
	default:
		store = cache.Remote.Transport
	}
	return newFit(md.Spec, store, "the remote store").check()
}

// selects matches as the policy does. Kubernetes' own selector would fail on a value that no label can have.
func selects(selector *metav1.LabelSelector, labels map[string]string) bool {
	for key, wanted := range selector.MatchLabels {
		if value, found := labels[key]; !found || value != wanted {
			return false
		}
	}
	for _, e := range selector.MatchExpressions {
		value, found := labels[e.Key]
		matches := found && (len(e.Values) == 0 || slices.Contains(e.Values, value))
		if matches != (e.Operator == metav1.LabelSelectorOpIn || e.Operator == metav1.LabelSelectorOpExists) {
			return false
		}
	}
	return true
}

// fit compares a deployment's roles with its store and its transfer.
type fit struct {
	spec v1alpha1.ModelDeploymentSpec
	// store has no protocol if there is none.
	store     v1alpha1.Transport
	storeName string
	// transfer is the protocol from Prefill to Decode, and fabric the one that the roles must get. Either may be "".
	transfer, fabric  v1alpha1.Protocol
	class, usualClass string
}

func isFabric(p v1alpha1.Protocol) bool {
	return p == v1alpha1.ProtocolRDMA || p == v1alpha1.ProtocolEFA
}

func newFit(spec v1alpha1.ModelDeploymentSpec, store v1alpha1.Transport, storeName string) fit {
	f := fit{spec: spec, store: store, storeName: storeName, transfer: cmp.Or(spec.Transfer.Protocol, store.Protocol)}
	declared := spec.Transfer.DeviceClassName
	if isFabric(store.Protocol) {
		f.fabric, declared = store.Protocol, store.DeviceClassName
	} else if isFabric(f.transfer) {
		f.fabric = f.transfer
	}
	f.usualClass = deviceclass.NodeGroup(f.fabric)
	f.class = cmp.Or(string(declared), f.usualClass)
	return f
}

func (f fit) check() *Refusal {
	transfer := f.spec.Transfer
	mistakes := []error{f.checkProtocol()}
	if transfer.DeviceClassName != "" && (!isFabric(f.transfer) || string(transfer.DeviceClassName) != f.class) {
		mistakes = append(mistakes, errors.New(
			"spec.transfer.deviceClassName: it must be the class of a store on the fabric, and TCP needs none; "+
				"remove it"))
	}
	if transfer.Zone != "" && (isFabric(f.store.Protocol) || f.transfer != v1alpha1.ProtocolEFA) {
		mistakes = append(mistakes, errors.New(
			"spec.transfer.zone: only EFA is bound to a zone, and a store on it decides which; remove it"))
	}
	for i, role := range f.spec.Roles {
		mistakes = append(mistakes, f.checkRole(role, fmt.Sprintf("spec.roles[%d]", i)))
	}
	return refuse(ReasonFabricMismatch, mistakes...)
}

func (f fit) checkProtocol() error {
	split := slices.ContainsFunc(f.spec.Roles, func(r v1alpha1.Role) bool {
		return cmp.Or(r.Type, v1alpha1.RoleBoth) != v1alpha1.RoleBoth
	})
	switch {
	case split && f.transfer == "":
		return errors.New(
			"spec.transfer.protocol: Prefill and Decode roles with no store need it; set it to RDMA, EFA or TCP")
	case f.store.Protocol == "" || f.store.Protocol == f.transfer:
		return nil
	case isFabric(f.store.Protocol) && isFabric(f.transfer):
		return fmt.Errorf("spec.transfer.protocol: %s uses %s, and a Pod gets one fabric; remove it", f.storeName,
			f.store.Protocol)
	case split && f.spec.Engine.Type == v1alpha1.EngineSGLang && f.spec.Transfer.Connector != v1alpha1.ConnectorNIXL:
		return fmt.Errorf("spec.transfer.protocol: %s uses %s, and Mooncake has one transport in a process; "+
			"remove it, or set spec.transfer.connector to NIXL", f.storeName, f.store.Protocol)
	}
	return nil
}

func (f fit) checkRole(role v1alpha1.Role, at string) error {
	const notAsking = "%s uses %s, but role %q does not ask for the fabric; set %s.fabric.access to Required, or %s"
	switch asks := role.Fabric.Access == v1alpha1.AccessRequired; {
	case !asks && isFabric(f.store.Protocol):
		return fmt.Errorf(notAsking, f.storeName, f.fabric, role.Name, at, "bind a TCP store")
	case !asks && f.fabric != "":
		return fmt.Errorf(notAsking, "spec.transfer", f.fabric, role.Name, at, "spec.transfer.protocol to TCP")
	// The Pods of one replica need it among themselves.
	case asks && f.fabric == "" && role.Size <= 1:
		return fmt.Errorf("role %q asks for the fabric, but neither a store nor spec.transfer declares one; "+
			"set spec.transfer.protocol to RDMA or EFA, or %s.fabric.access to None", role.Name, at)
	case asks && role.Fabric.AlignWith != "" && f.class != f.usualClass:
		return fmt.Errorf("%s.fabric.alignWith: only the node's default group is published in parts, "+
			"and the fabric's class is %s; remove one of the two", at, f.class)
	}
	return nil
}
