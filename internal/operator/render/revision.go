package render

import (
	"math"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// A decode that takes the blocks of a prefill with other weights answers wrongly, with no error. So each side's
// LabelRoleType ends in a hash of what the other relies on, its revision, and a router finds one revision of each.

// Pair is the LabelRoleType of the prefills and of the decodes that a router finds.
type Pair [2]string

// pairedTypes is in the order of a Pair.
var pairedTypes = [2]v1alpha1.RoleType{v1alpha1.RolePrefill, v1alpha1.RoleDecode}

// Side returns the place of a role's type in a Pair, or -1.
func Side(t v1alpha1.RoleType) int { return slices.Index(pairedTypes[:], t) }

func (m model) transferIdentity(template *corev1.PodTemplateSpec, role v1alpha1.Role) string {
	// That key is a word about the store alone.
	m.cache.SharedKey = ""
	return encode(m.identity(template, role)) + encode(m.Transfer) + encode(m.port)
}

// markRevisions labels the engines, and returns their pair.
func markRevisions(engines []engine) (pair Pair) {
	for side, t := range pairedTypes {
		var identities []string
		for _, e := range engines {
			if e.role.Type == t {
				identities = append(identities, e.identity)
			}
		}
		slices.Sort(identities)
		pair[side] = RoleTypeLabel(t) + "-" + digest(encode(slices.Compact(identities)))
		for i, e := range engines {
			if e.role.Type == t {
				engines[i].template.Labels = union(e.template.Labels, map[string]string{LabelRoleType: pair[side]})
			}
		}
	}
	return pair
}

// selectorOf returns the argument by which a router finds one side, or nil.
func selectorOf(router *corev1.PodSpec, side int) *string {
	prefix := LabelRoleType + "=" + RoleTypeLabel(pairedTypes[side])
	if i := indexOf(router.Containers, Router); i >= 0 {
		args := router.Containers[i].Args
		if j := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, prefix) }); j >= 0 {
			return &args[j]
		}
	}
	return nil
}

// PairOf returns what a router finds.
func PairOf(router *corev1.PodSpec) (pair Pair) {
	for side := range pair {
		pair[side] = strings.TrimPrefix(ptr.Deref(selectorOf(router, side), ""), LabelRoleType+"=")
	}
	return pair
}

// Route makes a router find the pair.
func (p Pair) Route(router *corev1.PodSpec) {
	for side, label := range p {
		if arg := selectorOf(router, side); arg != nil {
			*arg = LabelRoleType + "=" + label
		}
	}
}

// Steps returns how many of a role's replicas its strategy lets a rollout lack, and add. They are not both 0.
func Steps(role v1alpha1.Role, replicas int) (unavailable, surge int) {
	rolling := strategy(ptr.Deref(role.Strategy, appsv1.DeploymentStrategy{})).RollingUpdate
	if rolling == nil {
		return max(1, replicas), 0
	}
	// The API server reports a value that is no percentage.
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, replicas, false)
	surge, _ = intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, replicas, true)
	if surge == 0 {
		unavailable = max(1, unavailable)
	}
	return unavailable, surge
}

// Pace replaces a role's own strategy while its pair changes.
type Pace struct {
	Replicas, Unavailable, Surge int
	// Holds means that the rollout stops once it has replaced Unavailable replicas and added Surge.
	Holds bool
}

// Apply sets the pace of a Deployment or a LeaderWorkerSet.
func (p Pace) Apply(workload Object) {
	switch w := workload.(type) {
	case *appsv1.Deployment:
		w.Spec.Strategy = appsv1.DeploymentStrategy{
			Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxUnavailable: new(intstr.FromInt(p.Unavailable)), MaxSurge: new(intstr.FromInt(p.Surge)),
			},
		}
		// A Deployment has no partition, and a pause would come too late. But its new Pods now never count as
		// available.
		if p.Holds {
			w.Spec.MinReadySeconds = math.MaxInt32 - 1
			w.Spec.ProgressDeadlineSeconds = new(int32(math.MaxInt32))
		}
	case *lws.LeaderWorkerSet:
		rolling := w.Spec.RolloutStrategy.RollingUpdateConfiguration
		rolling.MaxUnavailable = intstr.FromInt(p.Unavailable)
		rolling.MaxSurge = intstr.FromInt(p.Surge)
		if p.Holds {
			rolling.Partition = new(int32(p.Replicas - p.Unavailable))
			// The two must not both be 0.
			rolling.MaxUnavailable = intstr.FromInt(max(p.Unavailable, 1-p.Surge))
		} else if p.Surge > 0 {
			// It would otherwise begin by removing the added replicas, which may be all that serve.
			rolling.MaxUnavailable = intstr.FromInt(0)
		}
	}
}
