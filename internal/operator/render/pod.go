package render

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// pod is a template under construction. Its first container runs the program.
type pod struct {
	corev1.PodTemplateSpec

	// together are the Pods whose zone this one must be in, and zone is the one that was asked for.
	together *corev1.PodAffinityTerm
	zone     string
}

func (o owner) newPod(component string, image v1alpha1.Image, selector map[string]string) *pod {
	return &pod{PodTemplateSpec: corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: o.meta("", selector).Labels},
		Spec: corev1.PodSpec{
			// If left out, a name that an overlay once set would come back from its deprecated twin.
			ServiceAccountName:           "default",
			AutomountServiceAccountToken: new(false),
			// A Service named vllm or mooncake would set variables that these programs read.
			EnableServiceLinks: new(false),
			SecurityContext: &corev1.PodSecurityContext{
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name:                     component,
				Image:                    string(image),
				SecurityContext:          unprivileged(),
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}}
}

func unprivileged() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

func (p *pod) main() *corev1.Container { return &p.Spec.Containers[0] }

// Kubernetes expands $(NAME) and reduces $$ in arguments and variables.
var expanded = regexp.MustCompile(`\$+[$(]`)

// literal makes text arrive in the container as written.
func literal(text string) string {
	return expanded.ReplaceAllStringFunc(text, func(run string) string { return strings.Repeat("$", len(run)-1) + run })
}

func (p *pod) addArgs(args ...string) {
	for _, arg := range args {
		p.main().Args = append(p.main().Args, literal(arg))
	}
}

func (p *pod) setEnv(name, value string) { p.putEnv(corev1.EnvVar{Name: name, Value: literal(value)}) }

// setPodIP is for the address that peers dial, which most of these programs take to be localhost.
func (p *pod) setPodIP(name string) {
	p.putEnv(corev1.EnvVar{
		Name: name,
		ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{
			APIVersion: "v1", FieldPath: "status.podIP",
		}},
	})
}

func (p *pod) putEnv(variable corev1.EnvVar) {
	p.unsetEnv(variable.Name)
	p.main().Env = append(p.main().Env, variable)
}

func (p *pod) unsetEnv(name string) {
	p.main().Env = slices.DeleteFunc(p.main().Env, func(e corev1.EnvVar) bool { return e.Name == name })
}

// addPort declares a port. With hostNetwork, the scheduler then keeps two Pods that need it apart.
func (p *pod) addPort(name string, number int32) {
	p.main().Ports = append(p.main().Ports, corev1.ContainerPort{
		Name: name, ContainerPort: number, Protocol: corev1.ProtocolTCP,
	})
}

func (p *pod) mount(volume corev1.Volume, mount corev1.VolumeMount) {
	mount.Name = volume.Name
	p.Spec.Volumes, p.main().VolumeMounts = append(p.Spec.Volumes, volume), append(p.main().VolumeMounts, mount)
}

func (p *pod) request(name corev1.ResourceName, amount resource.Quantity) {
	if p.main().Resources.Requests == nil {
		p.main().Resources.Requests = corev1.ResourceList{}
	}
	p.main().Resources.Requests[name] = amount
}

// requestExactly is for resources that cannot be overcommitted.
func (p *pod) requestExactly(name corev1.ResourceName, amount resource.Quantity) {
	p.request(name, amount)
	p.main().Resources.Limits = corev1.ResourceList{name: amount}
}

func (p *pod) useHostNetwork(on bool) {
	if on {
		p.Spec.HostNetwork, p.Spec.DNSPolicy = true, corev1.DNSClusterFirstWithHostNet
	}
}

func httpProbe(port, path string) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromString(port), Path: path}},
		PeriodSeconds: 5, TimeoutSeconds: 10,
	}
}
