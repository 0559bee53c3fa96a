package operator

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/operator/rollout"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// keepAPair sets what the rendered routers pair, and how fast the rendered roles roll. It returns how far a new
// revision has come or "", and how soon to look again or 0.
func keepAPair(
	md *v1alpha1.ModelDeployment, rendered []render.Object, seen observed,
) (progress string, recheck time.Duration) {
	name := render.Name(md.Name, render.Router)
	routers := workloadNamed(rendered, name)
	if routers == nil {
		return "", 0
	}
	state := rollout.State{
		Roles: md.Spec.Roles, Replicas: map[string]int{}, Blocked: map[string]bool{},
		IsQueued: md.Labels[render.LabelQueue] != "", Pods: seen.terminating, Now: seen.Now,
	}
	for _, role := range seen.overQuota {
		state.Blocked[role] = true
	}
	for _, p := range seen.Pods {
		state.Pods = append(state.Pods, p.Pod)
		// An Event outlives its cause.
		if p.IsStarting() && awaitsVolume(p) {
			state.Blocked[p.Labels[v1alpha1.LabelRole]] = true
		}
	}
	for _, status := range roleStatuses(md, seen) {
		state.Replicas[status.Name] = int(status.Replicas)
	}
	for _, role := range md.Spec.Roles {
		if role.Replicas != nil {
			state.Replicas[role.Name] = int(*role.Replicas)
		}
		// Not as it was rendered: an update may be held back.
		template := render.Template(workloadNamed(rendered, render.WorkloadName(md.Name, role)))
		state.Target[render.Side(role.Type)] = template.Labels[render.LabelRoleType]
	}
	state.Routed = state.Target
	for _, w := range seen.workloads {
		if w.GetName() == name {
			state.Routed = render.PairOf(podSpecOf(w.Object))
		}
	}

	plan := rollout.Decide(state)
	plan.Route.Route(podSpecOf(routers))
	for _, role := range md.Spec.Roles {
		if pace, found := plan.Paces[role.Name]; found {
			pace.Apply(workloadNamed(rendered, render.WorkloadName(md.Name, role)))
		}
	}
	return plan.Progress, plan.Recheck
}

// awaitsVolume is true for a Pod whose ReadWriteOnce volume is in use on another node.
func awaitsVolume(p diagnose.Pod) bool {
	return strings.Contains(podstate.LatestEvent(p.Events, "FailedAttachVolume").Message, "Multi-Attach")
}

func podSpecOf(workload render.Object) *corev1.PodSpec { return &render.Template(workload).Spec }

func workloadNamed(objects []render.Object, name string) render.Object {
	for _, object := range objects {
		if render.Template(object) != nil && object.GetName() == name {
			return object
		}
	}
	return nil
}
