package render

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// backend is a KVCacheBackend with its defaults filled in.
type backend struct {
	owner
	v1alpha1.KVCacheBackendSpec

	name                                            string
	leaderPort, adminPort, transferMin, transferMax int32
}

func newBackend(b *v1alpha1.KVCacheBackend, options Options) backend {
	ports := b.Spec.Ports
	return backend{
		owner:              owner{options, options.BackendNamespace, BackendLabel(b.Name)},
		KVCacheBackendSpec: b.Spec,
		name:               "kvcache-" + b.Name,
		leaderPort:         portOr(ports.Leader, DefaultLeaderPort),
		adminPort:          AdminPort(b),
		transferMin:        portOr(ports.TransferMin, DefaultTransferMin),
		transferMax:        portOr(ports.TransferMax, DefaultTransferMax),
	}
}

// BackendLabel is on all objects of a backend.
func BackendLabel(name string) map[string]string {
	return map[string]string{v1alpha1.LabelBackend: Name(name)}
}

// Backend returns the objects of a backend, each after those that it needs.
func Backend(given *v1alpha1.KVCacheBackend, options Options) ([]Object, error) {
	b := newBackend(given, options)
	leader, err := b.leader()
	var objects []Object
	if HasNetworkPolicy(given.Spec) {
		objects = append(objects, NetworkPolicy(given, Clients{}, options))
	}
	objects = append(objects, leader...)
	for i, set := range b.Members {
		members, setErr := b.members(set, fmt.Sprintf("spec.members[%d]", i))
		objects = append(objects, members...)
		err = errors.Join(err, setErr)
	}
	if err != nil {
		return nil, err
	}
	return objects, nil
}

// AdminPort is where a backend's leader serves its counters.
func AdminPort(b *v1alpha1.KVCacheBackend) int32 { return portOr(b.Spec.Ports.Admin, DefaultAdminPort) }

// Store returns how engines reach a backend, with the class spelt out.
func Store(given *v1alpha1.KVCacheBackend, options Options) v1alpha1.RemoteStore {
	b := newBackend(given, options)
	store := v1alpha1.RemoteStore{Address: b.address(), Transport: b.Transport}
	store.DeviceClassName = v1alpha1.ObjectName(classOf(b.Transport))
	return store
}

func (b backend) address() string {
	return fmt.Sprintf("%s.%s.svc:%d", Name(b.name), b.namespace, b.leaderPort)
}

// mooncakePod leaves the command alone: the image's entrypoint is tini, which passes signals on.
func (b backend) mooncakePod(component string, selector map[string]string) *pod {
	p := b.newPod(component, b.Image, selector)
	p.Spec.SecurityContext.RunAsNonRoot = new(true)
	p.Spec.SecurityContext.RunAsUser = new(int64(nonRoot))
	p.Spec.SecurityContext.RunAsGroup = new(int64(nonRoot))
	p.request(corev1.ResourceCPU, resource.MustParse("100m"))
	return p
}
