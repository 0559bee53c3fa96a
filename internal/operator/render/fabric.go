package render

import (
	"cmp"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
)

const (
	// ClaimName is the Pod's name for its claim.
	ClaimName = "fabric"
	// ProbeContainer is the init container that proves the grant.
	ProbeContainer = "fabric-probe"

	// The user of the Mooncake image, and of ours.
	nonRoot = 65532
)

// Mooncake picks any of a peer's adapters, and hangs where rails have no route between them.
// With sameRail it prefers the one named like its own. Given a user's railMap too, it ignores both.
const (
	sameRail = "MC_ENABLE_DEST_DEVICE_AFFINITY"
	railMap  = "MC_ENABLE_HCA_PEER_AFFINITY"
)

// ncclNetwork makes NCCL fail where it would otherwise take sockets.
const ncclNetwork = "NCCL_NET"

// fabric is all that differs between RDMA and EFA.
type fabric struct {
	// nixlBackend is NIXL's plugin, and nixlLibrary the library below it.
	nixlBackend string
	nixlLibrary v1alpha1.Library
	// collectives are the libraries between the Pods of a replica, and ncclNetwork is NCCL's name for this fabric.
	collectives []v1alpha1.Library
	ncclNetwork string
	env         [][2]string
	zonal       bool
}

func fabricOf(protocol v1alpha1.Protocol) fabric {
	if protocol != v1alpha1.ProtocolEFA {
		return fabric{
			nixlBackend: "UCX", nixlLibrary: v1alpha1.LibraryUCX, env: [][2]string{{sameRail, "1"}},
			collectives: []v1alpha1.Library{v1alpha1.LibraryNCCL, v1alpha1.LibraryNVSHMEM}, ncclNetwork: "IB",
		}
	}
	return fabric{
		nixlBackend: "LIBFABRIC", nixlLibrary: v1alpha1.LibraryLibfabric, zonal: true,
		// Every release of aws-ofi-nccl answers to this name, and only the later ones to "Libfabric".
		collectives: []v1alpha1.Library{v1alpha1.LibraryLibfabric}, ncclNetwork: "AWS Libfabric",
		// The Pod has no huge pages for libfabric's own buffers, and its path between processes
		// of one host crashes on GPU memory.
		env: [][2]string{{"FI_EFA_USE_HUGE_PAGE", "0"}, {"FI_EFA_ENABLE_SHM_TRANSFER", "0"}},
	}
}

func onFabric(protocol v1alpha1.Protocol) bool {
	return protocol != "" && protocol != v1alpha1.ProtocolTCP
}

func classOf(t v1alpha1.Transport) string {
	return cmp.Or(string(t.DeviceClassName), deviceclass.NodeGroup(t.Protocol))
}

func lower(protocol v1alpha1.Protocol) string { return strings.ToLower(string(protocol)) }

// pinMooncake leaves Mooncake no choice: without a device it falls back to TCP, and with one it
// may take RDMA although told otherwise. Either way its peers cannot reach it.
func (p *pod) pinMooncake(protocol v1alpha1.Protocol) {
	if onFabric(protocol) {
		p.setEnv("MC_FORCE_HCA", "1")
	} else {
		p.setEnv("MC_FORCE_TCP", "1")
	}
}

// grantFabric has the probe prove the Pod's claim before the program starts. The claim pins
// the libraries to the granted adapters.
func (o owner) grantFabric(
	p *pod, devices *resourceapi.DeviceClaim, t v1alpha1.Transport, libraries []v1alpha1.Library, probeArgs ...string,
) {
	f := fabricOf(t.Protocol)
	for _, variable := range f.env {
		p.setEnv(variable[0], variable[1])
	}
	if len(libraries) > 0 {
		devices.Config = []resourceapi.DeviceClaimConfiguration{
			{DeviceConfiguration: deviceclass.Configuration(v1alpha1.GrantConfig{ExportEnv: libraries})},
		}
	}

	security := unprivileged()
	security.RunAsNonRoot = new(true)
	security.RunAsUser = new(int64(nonRoot))
	security.ReadOnlyRootFilesystem = new(true)
	memory := resource.MustParse("256Mi")
	p.Spec.InitContainers = []corev1.Container{{
		Name:            ProbeContainer,
		Image:           o.ProbeImage,
		Command:         []string{"fabric-probe", "check"},
		Args:            probeArgs,
		SecurityContext: security,
		// With limits, it is admitted under a quota on them.
		Resources: corev1.ResourceRequirements{
			Claims: []corev1.ResourceClaim{{Name: ClaimName}},
			Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: memory,
			},
			Limits: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1Gi"),
			},
		},
	}}
	for _, secret := range o.ProbePullSecrets {
		p.Spec.ImagePullSecrets = append(p.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
	}
}

// matchProbeToProgram gives the probe the program's CPU and memory where those are limited. They
// never run at once, and the Pod keeps its QoS class: only a Guaranteed one gets CPUs of its own.
func matchProbeToProgram(spec *corev1.PodSpec) {
	program := spec.Containers[0].Resources
	i := indexOf(spec.InitContainers, ProbeContainer)
	if i < 0 || program.Limits.Cpu().IsZero() || program.Limits.Memory().IsZero() {
		return
	}
	probe := spec.InitContainers[i].Resources
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		probe.Limits[name], probe.Requests[name] = program.Limits[name], program.Limits[name]
		if request, given := program.Requests[name]; given {
			probe.Requests[name] = request
		}
	}
}

// keepInZone holds a Pod in the zone of its peers, where the protocol does not cross zones.
// A Pod that is among its own peers can be the first anywhere.
func (p *pod) keepInZone(t v1alpha1.Transport, namespace string, peers map[string]string) {
	if !fabricOf(t.Protocol).zonal {
		return
	}
	p.zone = string(t.Zone)
	if p.zone == "" {
		p.together = &corev1.PodAffinityTerm{
			TopologyKey: corev1.LabelTopologyZone, Namespaces: []string{namespace},
			LabelSelector: &metav1.LabelSelector{MatchLabels: peers},
		}
	}
}

// claim gives the main container the devices. A template cannot change, so its name holds a
// hash: another claim is another template, which also rolls the Pods.
func (o owner) claim(p *pod, workload string, devices resourceapi.DeviceClaim) *resourceapi.ResourceClaimTemplate {
	spec := resourceapi.ResourceClaimTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: o.meta("", nil).Labels},
		Spec:       resourceapi.ResourceClaimSpec{Devices: devices},
	}
	encoded, _ := json.Marshal(spec) // API types always encode.
	name := workload + "-" + digest(string(encoded))
	p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: ClaimName, ResourceClaimTemplateName: &name}}
	p.main().Resources.Claims = []corev1.ResourceClaim{{Name: ClaimName}}
	return &resourceapi.ResourceClaimTemplate{
		TypeMeta:   kind(resourceapi.SchemeGroupVersion, "ResourceClaimTemplate"),
		ObjectMeta: o.meta(name, nil), Spec: spec,
	}
}
