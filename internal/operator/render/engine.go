package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
)

const (
	// LabelRoleType is that by which the Service and the routers find the engines. On Prefill and Decode it ends in
	// their revision.
	LabelRoleType = v1alpha1.DriverName + "/role-type"
	weightsPath   = "/models/weights"
)

// engine is a role's Pod, and what that needs.
type engine struct {
	role     v1alpha1.Role
	inputs   engineInputs
	template corev1.PodTemplateSpec
	// claim is nil for none.
	claim *resourceapi.ResourceClaimTemplate
	// zonePeers is the term of its affinity that holds it in a zone, or nil.
	zonePeers *corev1.PodAffinityTerm
	// identity is all that its peer in a transfer relies on.
	identity string
}

// roleSelector lacks the role's type, which can change as a selector cannot.
func (m model) roleSelector(role v1alpha1.Role) map[string]string {
	return m.selector(Engine, map[string]string{v1alpha1.LabelRole: role.Name})
}

func (m model) engine(role v1alpha1.Role, path string) (e engine, err error) {
	e.inputs = m.engineInputs(role)
	role.Type = cmp.Or(role.Type, v1alpha1.RoleBoth)
	e.role = role
	p := m.newPod(Engine, m.Engine.Image, union(m.roleSelector(role), ofType(role.Type)))
	p.useHostNetwork(role.HostNetwork)
	p.addPort("http", m.port)
	// Loading weights can take half an hour. There is no liveness probe: a busy engine answers late.
	p.main().StartupProbe, p.main().ReadinessProbe = httpProbe("http", "/health"), httpProbe("http", "/health")
	p.main().StartupProbe.FailureThreshold = 360
	p.mount(corev1.Volume{Name: "shm", VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
	}},
		corev1.VolumeMount{MountPath: "/dev/shm"})
	if v := m.Model.Volume; v != nil {
		source := corev1.VolumeSource{
			PersistentVolumeClaim: v.PersistentVolumeClaim, HostPath: v.HostPath, NFS: v.NFS,
			CSI: v.CSI, Image: v.Image,
		}
		p.mount(corev1.Volume{Name: "weights", VolumeSource: source}, corev1.VolumeMount{
			MountPath: weightsPath, SubPath: v.SubPath, ReadOnly: true,
		})
	}
	pinned := m.program.configure(m, p, role)
	misfit := m.span(p, role, path)
	if devices := m.devices(p, role); len(devices.Requests) > 0 {
		e.claim = m.claim(p, WorkloadName(m.name, role), devices)
	}
	e.template, err = p.finish(role.Workload, path)
	if err = errors.Join(err, misfit); err != nil {
		return e, err
	}
	// Before the defaults, none of which touches a block.
	e.identity = m.transferIdentity(&e.template, role)
	e.zonePeers = p.together
	m.setCachePrefix(&e.template, role)
	spec := &e.template.Spec
	requestPinned(spec, role, pinned)
	leaveGracefully(spec, flagNumber(role.Args, "shutdown-timeout", drainTimeout))
	letRootRead(spec)
	poolConnections(spec)
	if m.store != nil {
		outliveTheLeader(spec)
	}
	return e, nil
}

// run returns the objects of a role.
func (m model) run(e engine) (objects []Object) {
	if e.claim != nil {
		objects = append(objects, e.claim)
	}
	selector := m.roleSelector(e.role)
	meta := m.meta(WorkloadName(m.name, e.role), union(selector, m.queue))
	if e.role.Size > 1 {
		set := m.leaderWorkerSet(meta, e)
		return append(objects, set, DisruptionBudget(set))
	}
	engines := deployment(stamped(meta, e.inputs, e.template), selector, e.role.Replicas, e.template)
	engines.Spec.Strategy = strategy(ptr.Deref(e.role.Strategy, appsv1.DeploymentStrategy{}))
	return append(objects, engines, DisruptionBudget(engines))
}

// strategy spells out the defaults. Those of the API server would belong to nobody, stay in the way of a
// later change to Recreate, and add a Pod before they remove one, which needs a spare GPU.
func strategy(given appsv1.DeploymentStrategy) appsv1.DeploymentStrategy {
	given.Type = cmp.Or(given.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if given.Type != appsv1.RollingUpdateDeploymentStrategyType {
		return given
	}
	rolling := ptr.Deref(given.RollingUpdate, appsv1.RollingUpdateDeployment{})
	quarter := new(intstr.FromString("25%"))
	unavailable := cmp.Or(rolling.MaxUnavailable, quarter)
	surge := new(intstr.FromInt32(0))
	if strings.Trim(unavailable.String(), "0%") == "" {
		surge = quarter
	}
	given.RollingUpdate = &appsv1.RollingUpdateDeployment{
		MaxSurge: cmp.Or(rolling.MaxSurge, surge), MaxUnavailable: unavailable,
	}
	return given
}

// RoleTypeLabel returns the value of LabelRoleType.
func RoleTypeLabel(t v1alpha1.RoleType) string { return strings.ToLower(string(t)) }

func ofType(t v1alpha1.RoleType) map[string]string {
	return map[string]string{LabelRoleType: RoleTypeLabel(t)}
}

// devices gives the Pod its GPUs and its fabric, and returns what of that is claimed.
func (m model) devices(p *pod, role v1alpha1.Role) (devices resourceapi.DeviceClaim) {
	switch gpus := role.GPUs; {
	case gpus == nil:
	case gpus.DeviceClassName == "":
		p.requestExactly(corev1.ResourceName(cmp.Or(gpus.ResourceName, "nvidia.com/gpu")),
			*resource.NewQuantity(int64(gpus.Count), resource.DecimalSI))
	default:
		devices.Requests = []resourceapi.DeviceRequest{deviceclass.Request("gpus", string(gpus.DeviceClassName))}
		devices.Requests[0].Exactly.Count = int64(gpus.Count)
	}
	if role.Fabric.Access != v1alpha1.AccessRequired {
		return devices
	}

	transport := m.fabric()
	if role.Fabric.AlignWith == "" || m.needsAllRails(role) {
		devices.Requests = append(devices.Requests, deviceclass.Request("fabric", classOf(transport)))
	} else {
		devices = deviceclass.AlignedClaim(string(role.GPUs.DeviceClassName), int(role.GPUs.Count), transport.Protocol,
			role.Fabric.AlignWith)
	}
	storeOnFabric := m.store != nil && onFabric(m.store.Protocol)
	var libraries []v1alpha1.Library
	if storeOnFabric || m.Transfer.Connector == v1alpha1.ConnectorMooncake {
		libraries = append(libraries, v1alpha1.LibraryMooncake)
	}
	// A list of adapters and no netdev also keeps UCX off TCP.
	if m.Transfer.Connector == v1alpha1.ConnectorNIXL && onFabric(m.Transfer.Protocol) {
		libraries = append(libraries, fabricOf(transport.Protocol).nixlLibrary)
	}
	if role.Size > 1 {
		f := fabricOf(transport.Protocol)
		libraries = slices.Compact(append(libraries, f.collectives...))
		p.setEnv(ncclNetwork, f.ncclNetwork)
	}
	m.grantFabric(p, &devices, transport, libraries)
	if storeOnFabric && m.backend != "" {
		p.keepInZone(transport, m.BackendNamespace, membersOn(transport.Protocol, BackendLabel(m.backend)))
	} else {
		p.keepInZone(transport, m.namespace, m.selector(Engine))
	}
	return devices
}

// needsAllRails is true where a Pod's peers may have been aligned to other adapters, which on many fabrics cannot reach
// its own. The side that starts a transfer takes the rail beside its GPU, so the other must have every rail.
func (m model) needsAllRails(role v1alpha1.Role) bool {
	isTarget := role.Type == m.program.target && onFabric(m.Transfer.Protocol)
	return m.fabric().Protocol == v1alpha1.ProtocolRDMA && !m.Transfer.CrossRail && (isTarget || role.Size > 1)
}

// weights is what the engine loads.
func (m model) weights() string {
	if m.Model.Volume != nil {
		return weightsPath
	}
	return m.Model.Name
}

// commonArgs are spelt alike by both engines.
func (m model) commonArgs() []string {
	args := []string{"--served-model-name", m.Model.Name, "--host", "0.0.0.0", "--port", fmt.Sprint(m.port)}
	if m.Model.Revision != "" && m.Model.Volume == nil {
		args = append(args, "--revision", m.Model.Revision)
	}
	if m.Model.KVDtype != "" {
		args = append(args, "--kv-cache-dtype", m.Model.KVDtype)
	}
	return args
}

func (m model) nixlBackend() string { return fabricOf(m.Transfer.Protocol).nixlBackend }
