// Package rollout takes Prefill and Decode engines from one revision to the next, with a pair that serves throughout.
//
// The routers find one revision of each side. They keep the old pair while about half of each role is replaced,
// then they go to the new one, and then the rest is replaced.
package rollout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/failover"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// A new Pod that has had no node for so long has no room. Those that it replaces have left by then.
const roomPatience = 3 * time.Minute

// State is a deployment as it is.
type State struct {
	Roles []v1alpha1.Role
	// Replicas is by role.
	Replicas map[string]int
	// Blocked names the roles whose new Pods wait for what the old ones hold: a ResourceQuota or a volume.
	Blocked map[string]bool
	// IsQueued means that Kueue admits the replicas.
	IsQueued bool
	// Routed is the pair in the routers' template, and Target that of the engines' templates.
	Routed, Target render.Pair
	// Pods are the engines and routers that have not ended.
	Pods []*corev1.Pod
	Now  time.Time
}

// Plan is what to apply now.
type Plan struct {
	Route render.Pair
	// Paces is by role. One that it lacks follows its own strategy.
	Paces map[string]render.Pace
	// Progress is "" if there is one revision.
	Progress string
	// Recheck is how soon the plan may change without an event, or 0.
	Recheck time.Duration
}

type role struct {
	v1alpha1.Role

	replicas int
	// These count replicas: old ones, and new ones that are ready or have no room.
	old, ready, stuck int
	// hasAdded means that its LeaderWorkerSet has a replica beyond the wanted ones.
	hasAdded bool
	// cannotAdd is for a LeaderWorkerSet in a queue. Kueue ends an added replica once enough are new, ready or not.
	cannotAdd bool
}

// Decide has no memory but the routers' template.
func Decide(s State) Plan {
	plan := Plan{Route: s.Target, Paces: map[string]render.Pace{}}
	roles := plan.count(s)
	state := "the routers pair the new ones"
	switch {
	// An old pair that is not ready for a moment is still the better hope.
	case s.Routed != s.Target && (s.serves(s.Routed) || !s.serves(s.Target) && s.has(s.Routed, isPlaced)):
		changing := slices.DeleteFunc(slices.Clone(roles), func(r role) bool {
			return s.Routed[render.Side(r.Type)] == s.Target[render.Side(r.Type)]
		})
		if slices.ContainsFunc(changing, role.isUnderWay) {
			plan.Route = s.Routed
			state = "the routers pair the old ones until enough new ones are ready"
		}
		// Else there is no room for two pairs, and the service must stop for a while.
		if plan.Route == s.Routed || s.serves(s.Target) {
			plan.hold(changing)
		}
	case !s.serves(s.Target):
		state = "the routers wait for a new pair"
	case plan.awaitsOldRouters(s):
		plan.hold(roles)
		state = "the routers are being replaced by some that pair the new ones"
	default:
		plan.finish(roles)
	}
	if slices.ContainsFunc(roles, func(r role) bool { return r.old > 0 }) {
		plan.Progress = describe(roles) + "; " + state
	}
	return plan
}

func (p *Plan) count(s State) (roles []role) {
	stuck := map[string]bool{}
	for _, pod := range s.Pods {
		left := roomPatience - s.Now.Sub(podstate.Since(pod, corev1.PodScheduled).Time)
		if pod.Spec.NodeName == "" && left <= 0 {
			stuck[render.ReplicaOf(pod)] = true
		} else if pod.Spec.NodeName == "" && s.Routed != s.Target {
			p.Recheck = podstate.Sooner(p.Recheck, left)
		}
	}
	for _, given := range s.Roles {
		r := role{Role: given, replicas: s.Replicas[given.Name], cannotAdd: s.IsQueued && given.Size > 1}
		for _, pod := range s.Pods {
			if pod.Labels[v1alpha1.LabelRole] != r.Name || pod.DeletionTimestamp != nil || render.IsWorker(pod) {
				continue
			}
			index, err := strconv.Atoi(pod.Labels[lws.GroupIndexLabelKey])
			r.hasAdded = r.hasAdded || err == nil && index >= r.replicas
			switch {
			case failover.RoleType(pod, false) != s.Target[render.Side(r.Type)]:
				r.old++
			case podstate.IsReady(pod):
				r.ready++
			case stuck[pod.Name]:
				r.stuck++
			}
		}
		if s.Blocked[r.Name] {
			r.stuck = r.replicas
		}
		roles = append(roles, r)
	}
	return roles
}

func (s State) serves(pair render.Pair) bool { return s.has(pair, podstate.IsReady) }

func isPlaced(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// has tells whether each side has a Pod that passes a test.
func (s State) has(pair render.Pair, test func(*corev1.Pod) bool) bool {
	return !slices.ContainsFunc(pair[:], func(label string) bool {
		return !slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool {
			return pod.Labels[render.LabelRoleType] == label && pod.DeletionTimestamp == nil && test(pod)
		})
	})
}

// awaitsOldRouters counts those that are terminating too, which still get requests. One on a dead node never ends.
func (p *Plan) awaitsOldRouters(s State) bool {
	return slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool {
		pair := render.PairOf(&pod.Spec)
		if pod.Labels[render.LabelComponent] != render.Router || pair == s.Target || !s.serves(pair) {
			return false
		}
		if pod.DeletionTimestamp == nil {
			return true
		}
		left := pod.DeletionTimestamp.Sub(s.Now)
		if left > 0 {
			p.Recheck = podstate.Sooner(p.Recheck, left)
		}
		return left > 0
	})
}

// halfway returns how many old replicas go before the routers change, and how many are added. Both revisions then have
// about as many.
func (r role) halfway() (replaced, added int) {
	_, added = render.Steps(r.Role, r.replicas)
	switch {
	case r.cannotAdd:
		added = 0
	case r.replicas == 1:
		added = 1
	}
	added = min(added, r.replicas)
	return (r.replicas - added) / 2, added
}

// isUnderWay is true until the role has done what it can before the routers change.
func (r role) isUnderWay() bool {
	replaced, added := r.halfway()
	if r.ready > 0 || replaced+added == 0 {
		return r.ready+r.stuck < replaced+added
	}
	// Only its last replica is in the way, and its strategy lets that go first.
	unavailable, _ := render.Steps(r.Role, r.replicas)
	return r.stuck == 0 || r.replicas > 1 || unavailable == 0
}

func (p *Plan) hold(roles []role) {
	for _, r := range roles {
		if r.old == 0 || r.replicas == 0 ||
			r.Strategy != nil && r.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
			continue
		}
		replaced, added := r.halfway()
		// Until one has shown that the new revision starts, the role loses no more than its strategy allows.
		if unavailable, _ := render.Steps(r.Role, r.replicas); r.ready == 0 {
			replaced = min(replaced, max(unavailable, 1-added))
		}
		p.Paces[r.Name] = render.Pace{Replicas: r.replicas, Unavailable: replaced, Surge: added, Holds: true}
	}
}

// finish replaces the old replicas all at once, since no router finds them.
func (p *Plan) finish(roles []role) {
	for _, r := range roles {
		// A LeaderWorkerSet needs its added replicas until the others are ready.
		if _, added := r.halfway(); r.replicas > 0 && (r.old > 0 || r.hasAdded && added > 0) {
			p.Paces[r.Name] = render.Pace{Replicas: r.replicas, Unavailable: r.replicas, Surge: added}
		}
	}
}

func describe(roles []role) string {
	var parts []string
	for _, r := range roles {
		parts = append(parts, fmt.Sprintf("%s has %d of %d new replicas ready, and %d old", r.Name, r.ready,
			r.replicas, r.old))
	}
	return strings.Join(parts, "; ")
}
