package render

import (
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
)

const (
	defaultLocalBuffer = 256 << 20
	// For the interpreter, the transfer engine and its queues.
	memberOverhead = 512 << 20

	segmentSize = "MOONCAKE_GLOBAL_SEGMENT_SIZE"
)

func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

func (b backend) members(set v1alpha1.MemberSet, path string) ([]Object, error) {
	// Another protocol is another DaemonSet. A rolling update would stop at the first node
	// without a device, and leave the other members on a transport that nobody can reach.
	protocol := b.Transport.Protocol
	name := Name(b.name, set.Name, lower(protocol))
	peers := membersOn(protocol, b.label)
	selector := union(peers, map[string]string{v1alpha1.LabelMemberSet: set.Name})
	port := portOr(set.Port, DefaultMemberPort)

	p := b.mooncakePod(Member, selector)
	p.Spec.NodeSelector, p.Spec.Tolerations = set.NodeSelector, set.Tolerations
	p.useHostNetwork(b.HostNetwork)
	p.addArgs("mc_store_rest_server", "--port", fmt.Sprint(port))
	p.addPort("rest", port)
	// The port opens once the segment is mounted, and has no health route.
	p.main().ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromString("rest")}},
		PeriodSeconds: 5,
	}
	p.joinStore(v1alpha1.RemoteStore{Address: b.address(), Transport: b.Transport})
	p.setEnv("MC_MIN_RPC_PORT", fmt.Sprint(b.transferMin))
	p.setEnv("MC_MAX_RPC_PORT", fmt.Sprint(b.transferMax))
	pinned := p.giveMemory(set, protocol)

	var objects []Object
	if onFabric(protocol) {
		devices := resourceapi.DeviceClaim{
			Requests: []resourceapi.DeviceRequest{deviceclass.Request("fabric", classOf(b.Transport))},
		}
		b.grantFabric(p, &devices, b.Transport, []v1alpha1.Library{v1alpha1.LibraryMooncake},
			"--min-memlock="+pinned.String())
		p.keepInZone(b.Transport, b.namespace, peers)
		objects = append(objects, b.claim(p, name, devices))
	}
	if protocol == v1alpha1.ProtocolRDMA {
		p.allowMbind()
	}
	template, err := p.finish(set.Workload, path)
	if err != nil {
		return nil, err
	}
	poolConnections(&template.Spec)
	return append(objects, &appsv1.DaemonSet{
		TypeMeta:   kind(appsv1.SchemeGroupVersion, "DaemonSet"),
		ObjectMeta: stamped(b.meta(name, selector), b.memberInputs(set), template),
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: template},
	}), nil
}

// allowMbind is for a member whose adapters are on several NUMA nodes. It binds a part of its segment to each, and
// exits if it cannot. A runtime's default profile allows that only with SYS_NICE, which the baseline level forbids.
func (p *pod) allowMbind() {
	p.Spec.InitContainers[0].SecurityContext.SeccompProfile = p.Spec.SecurityContext.SeccompProfile
	p.Spec.SecurityContext.SeccompProfile = nil
}

// membersOn selects a backend's members, less any of an earlier protocol that are still leaving.
func membersOn(protocol v1alpha1.Protocol, backendLabel map[string]string) map[string]string {
	return union(backendLabel, map[string]string{
		LabelComponent: Member, v1alpha1.DriverName + "/protocol": lower(protocol),
	})
}

// joinStore sets the variables that members and SGLang both read.
func (p *pod) joinStore(store v1alpha1.RemoteStore) {
	p.setEnv("MOONCAKE_MASTER", store.Address)
	p.setPodIP("MOONCAKE_LOCAL_HOSTNAME")
	p.setEnv("MOONCAKE_TE_META_DATA_SERVER", "P2PHANDSHAKE")
	p.setEnv("MOONCAKE_PROTOCOL", lower(store.Protocol))
	p.pinMooncake(store.Protocol)
}

// giveMemory returns the least that the member pins.
func (p *pod) giveMemory(set v1alpha1.MemberSet, protocol v1alpha1.Protocol) resource.Quantity {
	capacity := set.Capacity.Value()
	buffer := int64(defaultLocalBuffer)
	if set.LocalBuffer != nil {
		buffer = set.LocalBuffer.Value()
	}
	// Mooncake does not read "4Gi".
	p.setEnv(segmentSize, fmt.Sprint(capacity))
	p.setEnv("MOONCAKE_LOCAL_BUFFER_SIZE", fmt.Sprint(buffer))
	if set.HugePages == "" {
		p.request(corev1.ResourceMemory, bytesOf(capacity+buffer+memberOverhead))
		return bytesOf(capacity + buffer)
	}

	page := int64(2 << 20)
	spelling := "2MB"
	if set.HugePages == "1Gi" {
		page, spelling = 1<<30, "1GB"
	}
	segment := roundUp(capacity, page)
	if protocol == v1alpha1.ProtocolRDMA {
		// Each NUMA node that has an adapter gets an equal number of pages.
		for _, nodes := range []int64{2, 3, 4, 6, 8} {
			segment = max(segment, roundUp(capacity, nodes*page))
		}
	}
	p.setEnv("MC_STORE_USE_HUGEPAGE", "1")
	p.setEnv("MC_STORE_HUGEPAGE_SIZE", spelling)
	p.requestExactly(corev1.ResourceName(corev1.ResourceHugePagesPrefix+set.HugePages),
		bytesOf(segment+roundUp(buffer, page)))
	p.request(corev1.ResourceMemory, bytesOf(buffer+memberOverhead))
	return bytesOf(roundUp(capacity, page) + roundUp(buffer, page))
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// Capacity returns the bytes that a Pod gives to its store, which during a rollout are not yet the spec's.
func Capacity(pod *corev1.Pod) (bytes int64) {
	if i := indexOf(pod.Spec.Containers, Member); i >= 0 {
		for _, variable := range pod.Spec.Containers[i].Env {
			if variable.Name == segmentSize {
				bytes, _ = strconv.ParseInt(variable.Value, 10, 64)
			}
		}
	}
	return bytes
}
