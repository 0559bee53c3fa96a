package suite

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
)

// ClaimOf asks for one device of a class.
func ClaimOf(class string, configs ...v1alpha1.GrantConfig) resourceapi.DeviceClaim {
	claim := resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{deviceclass.Request("fabric", class)}}
	for _, config := range configs {
		claim.Config = append(claim.Config,
			resourceapi.DeviceClaimConfiguration{DeviceConfiguration: deviceclass.Configuration(config)})
	}
	return claim
}

// RequestFor asks for the adapter of a name.
func RequestFor(name, ibdev string) resourceapi.DeviceRequest {
	request := deviceclass.Request(name, deviceclass.RDMA)
	request.Exactly.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
		Expression: fmt.Sprintf(`device.attributes["fabric-dra.io"].ibdev == %q`, ibdev),
	}}}
	return request
}

// ClaimFor is a claim of RequestFor alone.
func ClaimFor(ibdev string) resourceapi.DeviceClaim {
	return resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{RequestFor("fabric", ibdev)}}
}

// Idle returns a Pod that only keeps its claims.
func Idle(name, node string, claims ...string) *corev1.Pod {
	return Pod(name, node, Container("main", "exec sleep infinity", claims...))
}

// ForADevicePlugin returns a Pod that asks for rdma/ib, and knows nothing of claims.
func ForADevicePlugin(name, node, script string) *corev1.Pod {
	return Asking(Pod(name, node, Container("main", script)), "rdma/ib", 1)
}

// Asking makes a Pod's first container ask for an extended resource.
func Asking(pod *corev1.Pod, name corev1.ResourceName, count int64) *corev1.Pod {
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{
		name: *resource.NewQuantity(count, resource.DecimalSI),
	}
	return pod
}

// On keeps one of the operator's workloads on some nodes, within the restricted level.
func On(nodes ...string) string {
	var terms []string
	for _, node := range nodes {
		terms = append(terms, fmt.Sprintf("{matchFields: [{key: metadata.name, operator: In, values: [%s]}]}", node))
	}
	return `podTemplate: {spec: {securityContext: {runAsNonRoot: true}, tolerations: [{operator: Exists}], affinity: {nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [` + strings.Join(terms, ", ") + `]}}}}}`
}

// Backend returns a KVCacheBackend for TryApply, with a member on each node. More is a line of its spec.
func Backend(name, protocol, more string, nodes ...string) string {
	return fmt.Sprintf(`
apiVersion: fabric-dra.io/v1alpha1
kind: KVCacheBackend
metadata: {name: %s}
spec:
  image: STAND-IN
  transport: {protocol: %s}
  allowedNamespaces: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
  members: [{name: all, capacity: 64Mi, localBuffer: 16Mi, %s}]
  %s`, name, protocol, On(nodes...), more)
}

// Model returns a ModelDeployment for TryApply. More is a line of its spec.
func Model(name, engine, more string, roles ...string) string {
	return fmt.Sprintf(`
apiVersion: fabric-dra.io/v1alpha1
kind: ModelDeployment
metadata: {name: %s}
spec:
  model: {name: example/model}
  engine: {type: %s, image: STAND-IN}
  roles: [%s]
  %s`, name, engine, strings.Join(roles, ", "), more)
}

// BoundTo is the line that binds a Model to a backend.
func BoundTo(backend string) string { return "kvCache: {backendRef: {name: " + backend + "}}" }

// Role returns a role of a Model, with more fields such as "replicas: 3".
func Role(kind, access, node string, more ...string) string {
	return fmt.Sprintf("{name: %s, type: %s, fabric: {access: %s}, %s}", strings.ToLower(kind), kind, access,
		strings.Join(append(more, On(node)), ", "))
}
