// Package diagnose says why a Pod of the operator has no working grant, from what the API server knows of it.
package diagnose

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/hook"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/phrase"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// The reasons of conditions, beside the probe's own.
const (
	ReasonNoSuchClass   = "NoSuchClass"
	ReasonNoDeviceFree  = "NoDeviceFree"
	ReasonCannotAlign   = "CannotAlign"
	ReasonClaimRefused  = "ClaimRefused"
	ReasonGrantRefused  = "GrantRefused"
	ReasonPortConflict  = "PortConflict"
	ReasonWrongZone     = "WrongZone"
	ReasonUnschedulable = "Unschedulable"
	ReasonProbeFailed   = "ProbeFailed"
	ReasonNotRunning    = "NotRunning"
	ReasonNotRequested  = "NotRequested"
	ReasonWaiting       = "Waiting"
)

// The reasons of the Events that tell why a Pod is held up.
const (
	EventNoClaim     = "FailedResourceClaimCreation"
	EventNotPrepared = "FailedPrepareDynamicResources"
)

// EventReasons are those of the Events that matter here.
func EventReasons() []string { return []string{EventNoClaim, EventNotPrepared} }

// Evidence is one Pod and what belongs to it.
type Evidence struct {
	Pod *corev1.Pod
	// Claim is nil while there is none.
	Claim *resourceapi.ResourceClaim
	// Events are needed only where NeedsEvents says so.
	Events []corev1.Event
	// Topology is needed only where NeedsTopology says so.
	Topology *Topology
}

// Finding is why a Pod does not run.
type Finding struct {
	Pod             *corev1.Pod
	Reason, Message string
	// OfFabric is false for causes such as a taken port.
	OfFabric bool
}

func (f Finding) String() string {
	if node := podstate.Node(f.Pod); node != "" {
		return fmt.Sprintf("Pod %s on node %s: %s", f.Pod.Name, node, f.Message)
	}
	return fmt.Sprintf("Pod %s: %s", f.Pod.Name, f.Message)
}

// asksForFabric tells whether the Pod was rendered with a grant.
func asksForFabric(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == render.ProbeContainer })
}

// ClaimName returns the name of the claim that was made for the Pod, or "".
func ClaimName(pod *corev1.Pod) string {
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name == render.ClaimName && status.ResourceClaimName != nil {
			return *status.ResourceClaimName
		}
	}
	return ""
}

// NeedsEvents is true while a Pod could be held up by something that only an Event tells of.
func NeedsEvents(pod *corev1.Pod) bool {
	return asksForFabric(pod) && (ClaimName(pod) == "" || pod.Spec.NodeName != "" && lastProbe(pod) == nil && probeStatus(pod).State.Running == nil)
}

// Proven tells whether the Pod holds an allocated claim through which its probe has moved bytes.
func (e Evidence) Proven() bool {
	report, ok := ParseReport(lastProbe(e.Pod))
	return ok && report.Usable && e.Claim != nil && e.Claim.Status.Allocation != nil
}

// inconclusive returns why the Pod's probe passed without proof, or nil.
func (e Evidence) inconclusive() *Finding {
	if report, _ := ParseReport(lastProbe(e.Pod)); report.Reason.Inconclusive() {
		return &Finding{Pod: e.Pod, Reason: string(report.Reason), Message: fmt.Sprintf("%.700s", report.Message)}
	}
	return nil
}

// Problem returns nil for a Pod that runs, or is on its way.
func (e Evidence) Problem() *Finding {
	found := func(reason, message string, ofFabric bool) *Finding {
		return &Finding{e.Pod, reason, fmt.Sprintf("%.700s", strings.Join(strings.Fields(message), " ")), ofFabric}
	}
	if ended := lastProbe(e.Pod); ended != nil && ended.ExitCode != 0 {
		reason, message := probeFailure(ended)
		return found(reason, message, true)
	}
	if failed := e.deviceCondition(v1alpha1.ConditionHealthy, metav1.ConditionFalse); failed != nil && conditionReason.MatchString(failed.Reason) {
		return found(failed.Reason, failed.Message, true)
	}
	if message := NRIRefusal(e.Pod); message != "" {
		return found(ReasonGrantRefused, message, true)
	}
	if NeedsEvents(e.Pod) {
		if message := podstate.LatestEvent(e.Events, EventNoClaim); message != "" && ClaimName(e.Pod) == "" {
			return found(ReasonClaimRefused, message, true)
		}
		if message := podstate.LatestEvent(e.Events, EventNotPrepared); message != "" && !podstate.HasSandbox(e.Pod) {
			return found(ReasonGrantRefused, message, true)
		}
	}
	if reason, message, ofFabric := whyUnscheduled(e.Pod); reason != "" {
		if why := e.whyUnaligned(); why != "" && reason == ReasonNoDeviceFree {
			return found(ReasonCannotAlign, why, true)
		}
		return found(reason, message, ofFabric)
	}
	for _, status := range slices.Concat(e.Pod.Status.InitContainerStatuses, e.Pod.Status.ContainerStatuses) {
		if waiting := HeldUp(status); waiting != nil {
			// A back-off's own message changes with every try.
			return found(ReasonNotRunning, fmt.Sprintf("container %s is in %s; see its events and log", status.Name, waiting.Reason), false)
		}
	}
	return nil
}

// whyUnscheduled reads the scheduler's message, which is all that it tells.
func whyUnscheduled(pod *corev1.Pod) (reason, message string, ofFabric bool) {
	asks := asksForFabric(pod)
	for _, c := range pod.Status.Conditions {
		if c.Type != corev1.PodScheduled || c.Reason != corev1.PodReasonUnschedulable && c.Reason != corev1.PodReasonSchedulerError {
			continue
		}
		switch said, _, _ := strings.Cut(c.Message, " preemption:"); {
		case strings.Contains(said, "cannot allocate all claims"):
			return ReasonNoDeviceFree, "no active device that fits the claim is free; see the node's ResourceSlices. The scheduler says: " + said, asks
		case strings.Contains(said, "free ports"):
			return ReasonPortConflict, "another Pod with hostNetwork has its port; give one of them another port", false
		case strings.Contains(said, "match pod affinity") && asks && isHeldInZone(pod):
			return ReasonWrongZone, "EFA does not cross zones, and its peers are in another, or the node has no zone label. The scheduler says: " + said, true
		// Every new Pod is unschedulable for the moment in which its claim is made.
		case !asks || ClaimName(pod) != "":
			return ReasonUnschedulable, said, false
		}
	}
	return "", "", false
}

// isHeldInZone tells the operator's affinity from one of another kind in the podTemplate.
func isHeldInZone(pod *corev1.Pod) bool {
	a := pod.Spec.Affinity
	return a != nil && a.PodAffinity != nil && slices.ContainsFunc(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		return term.TopologyKey == corev1.LabelTopologyZone && term.LabelSelector != nil && term.LabelSelector.MatchLabels[render.LabelComponent] != ""
	})
}

// HeldUp returns nil unless a container waits for more than its turn, or a grant that is still being set up.
func HeldUp(status corev1.ContainerStatus) *corev1.ContainerStateWaiting {
	if waiting := status.State.Waiting; waiting != nil && waiting.Message != "" && !strings.Contains(waiting.Message, phrase.NextTry) {
		return waiting
	}
	return nil
}

// NRIRefusal returns why the driver's NRI plugin keeps a container from being created, or "".
func NRIRefusal(pod *corev1.Pod) string {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := HeldUp(status); waiting != nil {
			if _, message, found := strings.Cut(waiting.Message, phrase.Refusal); found {
				return message
			}
		}
	}
	return ""
}

func probeFailure(ended *corev1.ContainerStateTerminated) (reason, message string) {
	if report, ok := ParseReport(ended); ok {
		return string(report.Reason), report.Message
	}
	if strings.Contains(ended.Message, phrase.NeedsNRI) {
		return ReasonGrantRefused, ended.Message
	}
	if strings.Contains(ended.Message, hook.Name) {
		return string(v1alpha1.ReasonMemlockTooLow), ended.Message
	}
	return ReasonProbeFailed, fmt.Sprintf("the probe ended without a report (%s, status %d) %s", ended.Reason, ended.ExitCode, ended.Message)
}

var conditionReason = regexp.MustCompile(`^[A-Z][A-Za-z]{0,63}$`)

// ParseReport reads the termination message of a container that ran the probe.
func ParseReport(ended *corev1.ContainerStateTerminated) (report v1alpha1.ProbeReport, ok bool) {
	ok = ended != nil && json.Unmarshal([]byte(ended.Message), &report) == nil && conditionReason.MatchString(string(report.Reason))
	return report, ok
}

func probeStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.InitContainerStatuses {
		if status.Name == render.ProbeContainer {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// lastProbe keeps the earlier result while the probe is tried again, so that a condition does not flap.
func lastProbe(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	status := probeStatus(pod)
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}
