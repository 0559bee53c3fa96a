// Package failover decides which engines leave their Service and their router, or are replaced, when their adapters
// fail.
//
// An engine is taken out by its label, and not by its readiness. A readiness gate could only be given to new Pods,
// and none would turn ready while the operator is down.
package failover

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

const (
	// AnnotationOutSince is on an engine that is out of service, and on the routers that have started since.
	AnnotationOutSince = v1alpha1.DriverName + "/out-of-service-since"
	// outSuffix follows the value of render.LabelRoleType on such an engine.
	outSuffix = "-failed"

	// A short outage is no reason to load a model again.
	restartAfter = 30 * time.Second
	// Each engine that leaves a router replaces the router, so a flapping link must not do that every few seconds.
	leastTimeOut = time.Minute
)

// Plan is what to do now.
type Plan struct {
	TakeOut, PutBack, Evict []diagnose.Pod
	// RoutersSince is when the last engine left a router. Routers keep every engine that they have found until it is
	// deleted, whatever its labels or readiness, so older ones must be replaced. It is "" if none is out.
	RoutersSince string
	// Recheck is how soon the plan may change without an event, or 0.
	Recheck time.Duration
}

// IsOut tells whether an engine is out of service.
func IsOut(pod *corev1.Pod) bool {
	return strings.HasSuffix(pod.Labels[render.LabelRoleType], outSuffix)
}

// RoleType returns an engine's label, in service or out of it.
func RoleType(pod *corev1.Pod, out bool) string {
	roleType := strings.TrimSuffix(pod.Labels[render.LabelRoleType], outSuffix)
	if out {
		return roleType + outSuffix
	}
	return roleType
}

type engine struct {
	diagnose.Pod

	policy v1alpha1.FailurePolicy
	// failed is zero while its adapters work.
	failed time.Time
}

func (e engine) isSound() bool { return e.failed.IsZero() && podstate.IsReady(e.Pod.Pod) }

// Decide takes a deployment's Pods that are neither terminating nor ended, and how many each role should have.
func Decide(roles []v1alpha1.Role, wanted map[string]int, pods []diagnose.Pod, now time.Time) (plan Plan) {
	engines := enginesOf(roles, pods)
	for _, e := range engines {
		// Where no other of its type serves well, a slow service is better than none.
		isSpare := slices.ContainsFunc(engines, func(other engine) bool {
			return other.isLike(e) && other.isSound() && !IsOut(other.Pod.Pod)
		})
		plan.place(e, isSpare, now)
	}
	for _, role := range roles {
		if role.Fabric.OnFailure == v1alpha1.OnFailureRestart {
			plan.restartOne(role.Name, wanted[role.Name], engines, now)
		}
	}
	return plan
}

func enginesOf(roles []v1alpha1.Role, pods []diagnose.Pod) (engines []engine) {
	// A replica of several Pods has failed once one of them has, and its leader stands for it.
	failed := map[string]time.Time{}
	for _, p := range pods {
		replica := render.ReplicaOf(p.Pod)
		since := p.FailedSince()
		if !since.IsZero() && (failed[replica].IsZero() || since.Before(failed[replica])) {
			failed[replica] = since
		}
	}
	for _, p := range pods {
		if p.Labels[render.LabelComponent] != render.Engine || render.IsWorker(p.Pod) {
			continue
		}
		e := engine{Pod: p, policy: v1alpha1.OnFailureUnready, failed: failed[p.Name]}
		i := slices.IndexFunc(roles, func(r v1alpha1.Role) bool { return r.Name == p.Labels[v1alpha1.LabelRole] })
		if i >= 0 {
			e.policy = cmp.Or(roles[i].Fabric.OnFailure, e.policy)
		}
		engines = append(engines, e)
	}
	return engines
}

func (e engine) isLike(other engine) bool {
	return e.UID != other.UID && RoleType(e.Pod.Pod, false) == RoleType(other.Pod.Pod, false)
}

func (p *Plan) place(e engine, isSpare bool, now time.Time) {
	isOut := IsOut(e.Pod.Pod)
	isRouted := RoleType(e.Pod.Pod, false) != render.RoleTypeLabel(v1alpha1.RoleBoth)
	mayLeave := isSpare && e.policy != v1alpha1.OnFailureIgnore
	since, _ := time.Parse(time.RFC3339, e.Annotations[AnnotationOutSince])
	switch left := leastTimeOut - now.Sub(since); {
	case !isOut && mayLeave && !e.failed.IsZero():
		p.TakeOut = append(p.TakeOut, e.Pod)
		return
	case !isOut:
		return
	case mayLeave && !e.failed.IsZero():
	case mayLeave && isRouted && left > 0 && left <= leastTimeOut:
		p.Recheck = podstate.Sooner(p.Recheck, left)
	default:
		p.PutBack = append(p.PutBack, e.Pod)
		return
	}
	if isRouted {
		p.RoutersSince = max(p.RoutersSince, e.Annotations[AnnotationOutSince])
	}
}

// restartOne evicts nothing while an earlier replacement is not ready, and never the last ready engine of its type.
func (p *Plan) restartOne(role string, wanted int, engines []engine, now time.Time) {
	own := slices.DeleteFunc(slices.Clone(engines), func(e engine) bool { return e.Labels[v1alpha1.LabelRole] != role })
	if len(own) < wanted || slices.ContainsFunc(own, func(e engine) bool { return e.failed.IsZero() && !e.isSound() }) {
		return
	}
	for _, e := range own {
		isSpare := !podstate.IsReady(e.Pod.Pod) ||
			slices.ContainsFunc(engines, func(other engine) bool {
				return other.isLike(e) && podstate.IsReady(other.Pod.Pod)
			})
		// Two roles of a type would otherwise each count on the other's engine.
		isSecond := slices.ContainsFunc(p.Evict, func(other diagnose.Pod) bool { return e.isLike(engine{Pod: other}) })
		if e.failed.IsZero() || !isSpare || isSecond {
			continue
		}
		if left := restartAfter - now.Sub(e.failed); left > 0 {
			p.Recheck = podstate.Sooner(p.Recheck, left)
			continue
		}
		p.Evict = append(p.Evict, e.Pod)
		return
	}
}
