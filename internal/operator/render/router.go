package render

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

func (m model) router(pair Pair) ([]Object, error) {
	const port, metricsPort = 30000, 29000
	name := Name(m.name, Router)
	selector := m.selector(Router)
	p := m.newPod(Router, cmp.Or(m.Router.Image, m.program.routerImage), selector)
	p.Spec.ServiceAccountName = name
	p.Spec.AutomountServiceAccountToken = new(true)
	p.main().Command = m.program.routerCommand
	p.addArgs(m.program.routerArgs...)
	p.addArgs("--host", "0.0.0.0", "--port", fmt.Sprint(port), "--prometheus-host", "0.0.0.0", "--prometheus-port",
		fmt.Sprint(metricsPort),
		"--service-discovery", "--service-discovery-namespace", m.namespace, "--service-discovery-port",
		fmt.Sprint(m.port))
	for _, role := range []v1alpha1.RoleType{v1alpha1.RolePrefill, v1alpha1.RoleDecode} {
		// Each label is an argument of its own.
		p.addArgs("--" + strings.ToLower(string(role)) + "-selector")
		p.addArgs(strings.Split(labels.Set(union(m.label, ofType(role))).String(), ",")...)
	}
	// A router keeps an engine that was unready when it was deleted, and by default finds out after minutes.
	p.defaultFlag(m.Router.Args, "health-check-interval-secs", 5)
	p.addPort("http", port)
	p.addPort("metrics", metricsPort)
	// At /health, vLLM's fails while any one engine does, and both pass with no engine at all.
	p.main().ReadinessProbe = httpProbe("http", "/readiness")
	p.request(corev1.ResourceCPU, resource.MustParse("100m"))
	p.request(corev1.ResourceMemory, resource.MustParse("128Mi"))
	template, err := p.finish(m.Router.Workload, "spec.router")
	if err != nil {
		return nil, err
	}
	leaveGracefully(&template.Spec, drainTimeout)
	routers := deployment(stamped(m.meta(name, selector), m.routerInputs(), template), selector,
		m.Router.Replicas, template)
	// After the stamp: which engines they pair is no update of the routers.
	pair.Route(&routers.Spec.Template.Spec)

	return []Object{
		&corev1.ServiceAccount{
			TypeMeta: kind(corev1.SchemeGroupVersion, "ServiceAccount"), ObjectMeta: m.meta(name, selector),
		},
		&rbacv1.Role{
			TypeMeta: kind(rbacv1.SchemeGroupVersion, "Role"), ObjectMeta: m.meta(name, selector),
			Rules: []rbacv1.PolicyRule{{
				APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list", "watch"},
			}},
		},
		&rbacv1.RoleBinding{
			TypeMeta: kind(rbacv1.SchemeGroupVersion, "RoleBinding"), ObjectMeta: m.meta(name, selector),
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name, Namespace: m.namespace}},
		},
		routers, DisruptionBudget(routers),
	}, nil
}
