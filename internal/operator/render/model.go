package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const servicePort = 8000

// model is a ModelDeployment with its defaults filled in.
type model struct {
	owner
	v1alpha1.ModelDeploymentSpec

	// given is the spec without them.
	given v1alpha1.ModelDeploymentSpec

	name    string
	program program
	port    int32
	// store is nil for none; backend is empty if it is remote.
	store   *v1alpha1.RemoteStore
	backend string
	cache   v1alpha1.KVCache
	// split means Prefill and Decode roles. Only then is there a connector.
	split bool
	// queue has the labels that Kueue reads.
	queue map[string]string
}

// program is what differs between engines.
type program struct {
	connector    v1alpha1.Connector
	transferPort int32
	// target is the role whose memory the other reads or writes in a transfer.
	target   v1alpha1.RoleType
	spanning spanning
	// configure returns the host memory that each rank pins.
	configure func(m model, p *pod, role v1alpha1.Role) (pinned int64)

	routerImage   v1alpha1.Image
	routerCommand []string
	routerArgs    []string
}

// ModelLabel is on all objects of a deployment.
func ModelLabel(name string) map[string]string {
	return map[string]string{v1alpha1.LabelModelDeployment: Name(name)}
}

// URL is where clients reach a deployment.
func URL(md *v1alpha1.ModelDeployment) string {
	return fmt.Sprintf("http://%s.%s.svc:%d", Name(md.Name), md.Namespace, servicePort)
}

// Model returns the objects of a deployment, each after those that it needs. The binding is
// that of its backendRef, or nil if it has none.
func Model(md *v1alpha1.ModelDeployment, binding *v1alpha1.Binding, options Options) ([]Object, error) {
	m := newModel(md, binding, options)
	entry := m.selector(Engine, ofType(v1alpha1.RoleBoth))
	var engines []engine
	var mistakes []error
	for i, role := range m.Roles {
		e, err := m.engine(role, fmt.Sprintf("spec.roles[%d]", i))
		engines = append(engines, e)
		mistakes = append(mistakes, err)
	}
	var router []Object
	if m.split {
		var err error
		router, err = m.router(markRevisions(engines))
		entry = m.selector(Router)
		mistakes = append(mistakes, err)
	}
	if err := errors.Join(mistakes...); err != nil {
		return nil, err
	}
	var objects []Object
	for _, e := range engines {
		objects = append(objects, m.run(e)...)
	}
	return append(append(objects, router...),
		service(m.meta(Name(m.name), nil), entry, corev1.ServicePort{Name: "http", Port: servicePort})), nil
}

func newModel(md *v1alpha1.ModelDeployment, binding *v1alpha1.Binding, options Options) model {
	m := model{
		owner:               owner{options, md.Namespace, ModelLabel(md.Name)},
		ModelDeploymentSpec: md.Spec,
		given:               md.Spec,
		name:                md.Name,
		queue:               QueueLabels(md),
		cache:               ptr.Deref(md.Spec.KVCache, v1alpha1.KVCache{}),
		program:             vLLM(),
		port:                portOr(md.Spec.Engine.Port, DefaultEnginePort),
		split: slices.ContainsFunc(md.Spec.Roles, func(r v1alpha1.Role) bool {
			return r.Type == v1alpha1.RolePrefill
		}),
	}
	if m.Engine.Type == v1alpha1.EngineSGLang {
		m.program = sgLang()
	}
	if binding != nil {
		m.store, m.backend = &binding.RemoteStore, binding.Backend
	} else if m.KVCache != nil {
		m.store = m.KVCache.Remote
	}
	if m.store != nil {
		m.Transfer.Protocol = cmp.Or(m.Transfer.Protocol, m.store.Protocol)
	}
	if m.split {
		m.Transfer.Connector = cmp.Or(m.Transfer.Connector, m.program.connector)
		m.Transfer.Port = v1alpha1.Port(portOr(m.Transfer.Port, m.program.transferPort))
	} else {
		m.Transfer.Connector = ""
	}
	return m
}

// fabric is the one that the roles get. Admission sees to it that store and transfer do not name two.
func (m model) fabric() v1alpha1.Transport {
	if m.store != nil && onFabric(m.store.Protocol) {
		return m.store.Transport
	}
	// Then only a replica's collectives need one.
	if !onFabric(m.Transfer.Protocol) {
		return v1alpha1.Transport{Protocol: v1alpha1.ProtocolRDMA}
	}
	return v1alpha1.Transport{
		Protocol: m.Transfer.Protocol, DeviceClassName: m.Transfer.DeviceClassName, Zone: m.Transfer.Zone,
	}
}
