package operator

import (
	"context"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// This file reads what package diagnose needs. While everything runs, all of it comes from the cache.

func (o *operator) gather(ctx context.Context, namespace string, seen *observed) error {
	if err := o.addClaims(ctx, namespace, seen.Pods); err != nil {
		return err
	}
	warnings := map[types.UID][]corev1.Event{}
	seen.poll = slices.ContainsFunc(seen.Pods, diagnose.Pod.NeedsEvents) ||
		slices.ContainsFunc(seen.workloads, seen.lacksPods)
	var events corev1.EventList
	if seen.poll {
		err := o.live.List(ctx, &events, client.InNamespace(namespace),
			client.MatchingFields{"type": corev1.EventTypeWarning})
		if err != nil {
			return err
		}
		for _, event := range events.Items {
			warnings[event.InvolvedObject.UID] = append(warnings[event.InvolvedObject.UID], event)
		}
	}
	for i := range seen.Pods {
		p := &seen.Pods[i]
		p.Events = warnings[p.UID]
		if p.NeedsSearch() {
			p.Search = o.searches.get(ctx, *p)
			seen.poll = true
		}
	}
	for _, w := range seen.workloads {
		if refusal := seen.whyNoPod(w, events.Items); refusal != "" {
			v := diagnose.New(diagnose.PodsRefused, diagnose.Other, "%s cannot make its Pods: %s", w.GetName(), refusal)
			seen.Faults = append(seen.Faults, v.Advise("lift the quota, or meet the policy, that is named"))
			if strings.Contains(refusal, "exceeded quota") {
				seen.overQuota = append(seen.overQuota, w.GetLabels()[v1alpha1.LabelRole])
			}
		}
	}
	return nil
}

// addClaims asks the API server before it holds a claim against a Pod that is starting. The cache may be
// behind the Pod, and never has the claims that a podTemplate adds.
func (o *operator) addClaims(ctx context.Context, namespace string, pods []diagnose.Pod) error {
	for i := range pods {
		p := &pods[i]
		p.Claims = map[string]*resourceapi.ResourceClaim{}
		for own, name := range diagnose.ClaimNames(p.Pod) {
			claim := new(resourceapi.ResourceClaim)
			err := o.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, claim)
			if err == nil {
				p.Claims[own] = claim
			} else if !apierrors.IsNotFound(err) {
				return err
			}
			if !p.IsStarting() || err == nil && (p.Spec.NodeName == "" || claim.Status.Allocation != nil) {
				continue
			}
			var live resourceapi.ResourceClaimList
			if err := o.live.List(ctx, &live, client.InNamespace(namespace),
				client.MatchingFields{"metadata.name": name}); err != nil {
				return err
			}
			if len(live.Items) > 0 {
				p.Claims[own] = &live.Items[0]
			}
		}
	}
	return nil
}

func (o *operator) missingClasses(
	ctx context.Context, rendered []render.Object,
) (faults []*diagnose.Verdict, err error) {
	for _, object := range rendered {
		template, ok := object.(*resourceapi.ResourceClaimTemplate)
		if !ok {
			continue
		}
		for _, request := range template.Spec.Spec.Devices.Requests {
			class := request.Exactly.DeviceClassName
			if err := o.client.Get(ctx, client.ObjectKey{Name: class},
				&resourceapi.DeviceClass{}); apierrors.IsNotFound(err) {
				faults = append(faults, diagnose.MissingClass(request.Name, class))
			} else if err != nil {
				return nil, err
			}
		}
	}
	return faults, nil
}

// lacksPods is for the workloads that tell only by an Event why they do.
func (seen observed) lacksPods(w workload) bool {
	switch set := w.Object.(type) {
	case *appsv1.DaemonSet:
		return set.Status.CurrentNumberScheduled < set.Status.DesiredNumberScheduled
	case *lws.LeaderWorkerSet:
		missing := w.wanted * ptr.Deref(set.Spec.LeaderWorkerTemplate.Size, 1)
		for _, p := range seen.Pods {
			if p.Labels[lws.SetNameLabelKey] == set.Name {
				missing--
			}
		}
		return missing > 0 && len(seen.terminating) == 0
	}
	return false
}

// The StatefulSets of a LeaderWorkerSet have its name, the workers' with their replica's number.
var replicaNumber = regexp.MustCompile(`^(-[0-9]+)?$`)

// whyNoPod quotes a refusal of the Pods themselves, as by Pod Security or a quota.
func (seen observed) whyNoPod(w workload, events []corev1.Event) string {
	if seen.lacksPods(w) {
		own := slices.DeleteFunc(slices.Clone(events), func(e corev1.Event) bool {
			rest, found := strings.CutPrefix(e.InvolvedObject.Name, w.GetName())
			isOfSet := e.InvolvedObject.Kind == "StatefulSet" && found && replicaNumber.MatchString(rest)
			return e.InvolvedObject.UID != w.GetUID() && !isOfSet
		})
		return podstate.LatestEvent(own, diagnose.EventNoPod).Message
	}
	if deployment, ok := w.Object.(*appsv1.Deployment); ok {
		for _, c := range deployment.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Reason == diagnose.EventNoPod {
				return c.Message
			}
		}
	}
	return ""
}
