// Package audit finds the ways in which a Pod reaches for RDMA without a claim.
package audit

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// Way is how a container reaches for RDMA.
type Way string

// The ways.
const (
	HostPath         Way = "hostPath"
	Privileged       Way = "privileged"
	IPCLock          Way = "IPC_LOCK"
	ExtendedResource Way = "extendedResource"
)

// Reach is one way of one container.
type Reach struct {
	Container string `json:"container"`
	Way       Way    `json:"way"`
	// What is the host's path, or the resource's name.
	What string `json:"what,omitempty"`
}

func (r Reach) String() string {
	if r.Way == ExtendedResource {
		return r.What
	}
	return strings.TrimSpace(string(r.Way) + " " + r.What)
}

// NamesRDMA is false for what has other uses too: privileged, IPC_LOCK, and all of /dev.
func (r Reach) NamesRDMA() bool { return r.What != "" && r.What != "/dev" }

// Finding is a Pod that a claim would serve better.
type Finding struct {
	Namespace string  `json:"namespace"`
	Pod       string  `json:"pod"`
	Owner     string  `json:"owner,omitempty"`
	Reaches   []Reach `json:"reaches"`
	// Certain is false where only what has other uses too points at RDMA.
	Certain bool `json:"certain"`
	// Denied means that a container mounts the nodes, and nothing in the Pod's spec lets it open them.
	Denied bool `json:"denied"`
	// HasClaim means that the Pod may have its grant already, and only needs to drop the rest.
	HasClaim bool `json:"hasClaim"`
	// Claim is the spec of the ResourceClaimTemplate to use instead.
	Claim resourceapi.ResourceClaimSpec `json:"claim"`
}

// Class is the one that the Pod should claim.
func (f Finding) Class() string { return f.Claim.Devices.Requests[0].Exactly.DeviceClassName }

var (
	// Device plugins let administrators choose the names, so these are the customary words.
	rdmaResource = regexp.MustCompile(
		`(?i)rdma|infiniband|mlnx|mlx|mellanox|(^|[^a-z])roce|roce($|[^s])|(^|[^a-z])(efa|ib|hca)($|[^a-z])`)
	efaWord      = regexp.MustCompile(`(?i)(^|[^a-z])efa($|[^a-z])`)
	rdmaVariable = regexp.MustCompile(`^(NCCL_|UCX_|FI_|NVSHMEM_|MC_|MOONCAKE_|OMPI_)`)
)

// IsRDMAResource guesses from an extended resource's name.
func IsRDMAResource(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), "kubernetes.io/") &&
		rdmaResource.MatchString(string(name))
}

// Reaches lists a Pod's ways. Resources are extended resources that count whatever their names.
func Reaches(pod *corev1.Pod, resources ...string) []Reach {
	var reaches []Reach
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, volume := range pod.Spec.Volumes {
			if volume.HostPath == nil {
				continue
			}
			for _, mount := range c.VolumeMounts {
				p := path.Join(volume.HostPath.Path, mount.SubPath)
				if mount.Name == volume.Name && (p == "/dev" || strings.HasPrefix(p+"/", "/dev/infiniband/")) {
					reaches = append(reaches, Reach{c.Name, HostPath, p})
				}
			}
		}
		security := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
		if ptr.Deref(security.Privileged, false) {
			reaches = append(reaches, Reach{Container: c.Name, Way: Privileged})
		}
		if slices.ContainsFunc(ptr.Deref(security.Capabilities, corev1.Capabilities{}).Add, locksMemory) {
			reaches = append(reaches, Reach{Container: c.Name, Way: IPCLock})
		}
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
			amount := c.Resources.Limits[name]
			if !amount.IsZero() && (IsRDMAResource(name) || slices.Contains(resources, string(name))) {
				reaches = append(reaches, Reach{c.Name, ExtendedResource, string(name)})
			}
		}
	}
	return reaches
}

func locksMemory(c corev1.Capability) bool {
	name := strings.TrimPrefix(strings.ToUpper(string(c)), "CAP_")
	return name == "IPC_LOCK" || name == "ALL"
}

// DeniedMount returns a mount of RDMA nodes in a container that is not privileged, and has no
// extended resource for them and no claim.
func DeniedMount(pod *corev1.Pod, reaches []Reach) (Reach, bool) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		mount := slices.IndexFunc(reaches, func(r Reach) bool {
			return r.Container == c.Name && r.Way == HostPath && r.NamesRDMA()
		})
		opens := slices.ContainsFunc(reaches, func(r Reach) bool {
			return r.Container == c.Name && (r.Way == Privileged || r.Way == ExtendedResource)
		})
		if mount >= 0 && !opens && len(c.Resources.Claims) == 0 {
			return reaches[mount], true
		}
	}
	return Reach{}, false
}

func servedTo(pod *corev1.Pod, handedOut []cluster.Published) (names []string) {
	for name := range cluster.UnitsOf(pod) {
		if slices.ContainsFunc(handedOut, func(a cluster.Published) bool { return a.Serves(name) }) {
			names = append(names, name)
		}
	}
	return names
}

// Of returns nil for a Pod that has ended, or reaches for nothing. The node may be nil.
// HandedOut are the adapters that the driver serves as extended resources, on the Pod's node or while it has none on
// any.
func Of(pod *corev1.Pod, node *corev1.Node, handedOut []cluster.Published, resources []string) *Finding {
	ours := servedTo(pod, handedOut)
	all := Reaches(pod, slices.Concat(resources, ours)...)
	mapped := ptr.Deref(pod.Status.ExtendedResourceClaimStatus, corev1.PodExtendedResourceClaimStatus{}).RequestMappings
	// A resource that the driver or a class serves is a grant.
	reaches := slices.DeleteFunc(slices.Clone(all), func(r Reach) bool {
		return slices.Contains(ours, r.What) ||
			slices.ContainsFunc(mapped, func(m corev1.ContainerExtendedResourceRequest) bool {
				return m.ResourceName == r.What
			})
	})
	if len(reaches) == 0 || podstate.HasEnded(pod) {
		return nil
	}
	f := &Finding{
		Namespace: pod.Namespace, Pod: pod.Name, Reaches: reaches,
		Certain: slices.ContainsFunc(reaches, Reach.NamesRDMA),
	}
	_, f.Denied = DeniedMount(pod, all)
	f.HasClaim = len(pod.Spec.ResourceClaims) > 0 || len(reaches) < len(all)
	if owner := metav1.GetControllerOf(pod); owner != nil {
		f.Owner = owner.Kind + "/" + owner.Name
	}
	// On AWS, the only RDMA is EFA.
	onEFA := strings.HasPrefix(cmp.Or(node, &corev1.Node{}).Spec.ProviderID, "aws:") ||
		slices.ContainsFunc(reaches, func(r Reach) bool { return efaWord.MatchString(r.What) })
	for _, c := range pod.Spec.Containers {
		for _, variable := range c.Env {
			f.Certain = f.Certain || rdmaVariable.MatchString(variable.Name)
			onEFA = onEFA || strings.HasPrefix(variable.Name, "FI_EFA_") ||
				variable.Name == "FI_PROVIDER" && variable.Value == "efa"
		}
	}
	class := deviceclass.NodeRDMA
	if onEFA {
		class = deviceclass.NodeEFA
	}
	f.Claim.Devices.Requests = []resourceapi.DeviceRequest{deviceclass.Request("fabric", class)}
	return f
}
