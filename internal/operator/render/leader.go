package render

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func (b backend) leader() ([]Object, error) {
	selector := b.selector(Leader)
	p := b.mooncakePod(Leader, selector)
	p.addArgs("mooncake_master", fmt.Sprint("--rpc_port=", b.leaderPort), fmt.Sprint("--metrics_port=", b.adminPort))
	p.addPort("rpc", b.leaderPort)
	p.addPort("admin", b.adminPort)
	p.request(corev1.ResourceMemory, resource.MustParse("256Mi"))
	// /health always answers 200; the list of segments is refused until the leader serves.
	p.main().LivenessProbe, p.main().ReadinessProbe = httpProbe("admin", "/health"),
		httpProbe("admin", "/get_all_segments")
	p.main().LivenessProbe.FailureThreshold = 12
	template, err := p.finish(b.Leader, "spec.leader")
	if err != nil {
		return nil, err
	}

	// Two leaders at once would each know half of the keys.
	leader := deployment(stamped(b.meta(Name(b.name), selector), b.leaderInputs(), template), selector,
		new(int32(1)), template)
	leader.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	ports := []corev1.ServicePort{{Name: "rpc", Port: b.leaderPort}, {Name: "admin", Port: b.adminPort}}
	return []Object{service(b.meta(Name(b.name), selector), selector, ports...), leader}, nil
}
