package check

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

const (
	// Label marks all that a check creates, with the check's name.
	Label = v1alpha1.DriverName + "/check"

	// The receiver listens here, and perftest on the next port.
	port = 18514
	// No claim is allocated more devices, and no node is known to have more adapters.
	maxRails = 32
)

// Options are what a check's Pods are made from.
type Options struct {
	Namespace, Class, Image string
	PullSecrets             []string
	HostNetwork             bool
	// Seconds is how long each bandwidth is measured.
	Seconds int
	// Timeout bounds the start of a Pod, and each transfer.
	Timeout time.Duration
	// Parallel is how many pairs run at once.
	Parallel int
}

// lifetime is the longest that a pair can take. It also ends the Pods of a check that was killed.
func (o Options) lifetime() time.Duration {
	return 2*o.Timeout + maxRails*(time.Duration(o.Seconds)*time.Second+2*o.transferTimeout())
}

func (o Options) transferTimeout() time.Duration { return min(o.Timeout, time.Minute) }

func (o Options) template(name string) *resourceapi.ResourceClaimTemplate {
	return &resourceapi.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{Label: name}},
		Spec:       resourceapi.ResourceClaimTemplateSpec{Spec: diagnose.ClaimFor(name, o.Class).Spec},
	}
}

// pod meets the restricted level, unless it is on the host's network. It has no CPU limit, which would bound the
// figures.
func (o Options) pod(template *resourceapi.ResourceClaimTemplate, name, node string, args ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: o.Namespace, Labels: template.Labels,
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceClaimTemplate", Name: template.Name,
				UID: template.UID,
			}},
			// A mesh's sidecar would never let the Pod end.
			Annotations: map[string]string{"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"},
		},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(o.lifetime().Seconds())),
			TerminationGracePeriodSeconds: new(int64(2)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			HostNetwork:                   o.HostNetwork,
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Affinity:                      podstate.PinTo(node),
			ResourceClaims: []corev1.PodResourceClaim{{
				Name: "fabric", ResourceClaimTemplateName: &template.Name,
			}},
			Containers: []corev1.Container{{
				Name:    container,
				Image:   o.Image,
				Command: append([]string{"fabric-probe"}, args...),
				Resources: corev1.ResourceRequirements{
					Claims: []corev1.ResourceClaim{{Name: "fabric"}},
					Requests: corev1.ResourceList{
						corev1.ResourceCPU:    resource.MustParse("10m"),
						corev1.ResourceMemory: resource.MustParse("64Mi"),
					},
				},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot:             new(true),
					ReadOnlyRootFilesystem:   new(true),
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
	for _, secret := range o.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
	}
	return pod
}

const container = "probe"
