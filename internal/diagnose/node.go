package diagnose

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/hook"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// This file reads what the node has said: the kubelet, the driver and the probe.

const mendIt = "mend what is named; the kubelet tries again by itself"

// A reason that a node has written must be one that a condition can have.
var validReason = regexp.MustCompile(`^[A-Z][A-Za-z]{0,63}$`)

func (p Pod) statuses() []corev1.ContainerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// lastEnd keeps an end while the container is tried again, so that a condition does not flap.
func lastEnd(status corev1.ContainerStatus) corev1.ContainerStateTerminated {
	var none corev1.ContainerStateTerminated
	if status.State.Running != nil && status.Ready {
		return none
	}
	return *cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated, &none)
}

// Probe returns the report of the container that ran fabric-probe; of several, one that failed.
func (p Pod) Probe() (found v1alpha1.ProbeReport, container string) {
	for _, status := range p.statuses() {
		var report v1alpha1.ProbeReport
		err := json.Unmarshal([]byte(lastEnd(status).Message), &report)
		isReport := err == nil && report.Kind == v1alpha1.KindProbeReport &&
			validReason.MatchString(string(report.Reason))
		if isReport && (container == "" || found.Usable) {
			found, container = report, status.Name
		}
	}
	return found, container
}

// CitingProbe adds what the probe has said, if it has run.
func (p Pod) CitingProbe(v *Verdict) *Verdict {
	if report, container := p.Probe(); container != "" {
		return v.Because("fabric-probe in container %s says %s: %s", container, report.Reason, report.Message)
	}
	return v
}

func (p Pod) failedProbe() *Verdict {
	report, container := p.Probe()
	if container == "" || report.Usable || report.Reason.Inconclusive() {
		return nil
	}
	// The probe's message has its own advice.
	v := New(Reason(report.Reason), Fabric, "%s", report.Message).
		Because("fabric-probe says so in container %s on %s", container, p.Spec.NodeName)
	var adapters []string
	for _, a := range report.Adapters {
		adapters = append(adapters, cmp.Or(a.IBDev, a.Node)+" is "+string(a.Reason))
	}
	if len(adapters) > 0 {
		v = v.Because("%s", cluster.Some(adapters))
	}
	return v
}

// refusedStart finds a refusal by the NRI plugin or the hook, within the runtime's error.
func (p Pod) refusedStart() *Verdict {
	for _, status := range p.statuses() {
		refusal, said := hook.RefusalIn(ptr.Deref(status.State.Waiting, corev1.ContainerStateWaiting{}).Message)
		if end := lastEnd(status); refusal == "" && end.Reason == stateStartError && status.State.Running == nil {
			refusal, said = hook.RefusalIn(end.Message)
		}
		const format = "container %s was not started, since it would have lacked a part of its grant: %s"
		switch refusal {
		case hook.GrantPending:
			return New(Waiting, Fabric, format, status.Name, said)
		case hook.GrantRefused:
			return New(PrepareFailed, Fabric, format, status.Name, said).Advise(mendIt)
		case hook.MemlockRefused:
			return New(MemlockTooLow, Fabric, format, status.Name, said).Advise(mendIt)
		}
	}
	return nil
}

func (p Pod) noSandbox() *Verdict {
	event := podstate.LatestEvent(p.Events, eventNotAttached, eventNotMounted, eventNotPrepared, eventNoSandbox)
	switch event.Reason {
	case eventNotAttached, eventNotMounted:
		return New(NotRunning, Other, "the Pod lacks a volume: %s", event.Message).Advise(mendIt)
	case eventNoSandbox:
		return New(NotRunning, Unknown, "the runtime cannot make the Pod's sandbox: %s", event.Message).Advise(mendIt)
	case eventNotPrepared:
		return p.unprepared(event.Message)
	}
	return nil
}

// unprepared tells whose failure it is, since the kubelet has one Event for all drivers.
func (p Pod) unprepared(failure string) *Verdict {
	if refusal, said := hook.RefusalIn(failure); refusal != "" {
		return New(PrepareFailed, Fabric, "the driver has refused the claim: %s", said).Advise(mendIt)
	}
	v := New(PrepareFailed, Unknown, "the Pod's claims are not prepared: %s", failure).Advise(mendIt)
	suspects := driversOf(p.claims()...)
	if driver := driverThatIsDown(failure); driver != "" {
		v = v.Advise("start the driver %s on %s", driver, p.Spec.NodeName)
		suspects = []string{driver}
	}
	if !slices.Contains(suspects, v1alpha1.DriverName) {
		v.Cause = Other
	} else if len(suspects) == 1 {
		v.Cause = Fabric
		v.Fix += "; `kubectl fabric doctor` says what the driver lacks"
	}
	return v
}

func (p Pod) unhealthy() *Verdict {
	failed := p.deviceConditions(v1alpha1.ConditionHealthy, metav1.ConditionFalse)
	if len(failed) == 0 || !validReason.MatchString(failed[0].Reason) || podstate.HasEnded(p.Pod) {
		return nil
	}
	v := citing(New(Reason(failed[0].Reason), Fabric, "%s", failed[0].Message), failed)
	if v.Reason == PortDown {
		return v.Advise(cluster.MendPort)
	}
	return v.Advise("look at the node's kernel log, and restart the Pod once the adapter is back")
}

// FailedSince returns when a device of the Pod has failed, or zero if none has.
func (p Pod) FailedSince() time.Time {
	if failed := p.deviceConditions(v1alpha1.ConditionHealthy, metav1.ConditionFalse); len(failed) > 0 {
		return failed[0].LastTransitionTime.Time
	}
	return time.Time{}
}

func (p Pod) notRunning() *Verdict {
	switch s := p.Status; {
	case s.Phase == corev1.PodSucceeded:
		return nil
	case s.Phase == corev1.PodFailed && s.Reason == stateEvicted:
		return New(NotRunning, Other, "the Pod was evicted: %s", s.Message).
			Advise("raise its requests, or free the node")
	case s.Phase == corev1.PodFailed && s.Reason != "":
		return New(NotRunning, Unknown, "the kubelet has ended the Pod as %s: %s", s.Reason, s.Message)
	}
	for _, status := range p.statuses() {
		if v := cmp.Or(heldUp(status), failed(status)); v != nil {
			return p.CitingProbe(v)
		}
	}
	return nil
}

// heldUp is for a container that waits for more than its turn, or the end of a back-off.
func heldUp(status corev1.ContainerStatus) *Verdict {
	switch w := status.State.Waiting; {
	case w == nil || w.Message == "" || w.Reason == stateBackOff:
		return nil
	case isImageFailure(w.Reason):
		return New(NotRunning, Other, "container %s cannot pull its image %s", status.Name, status.Image).
			Because("the kubelet says: %s", w.Message).
			Advise("correct the image's name, or give the Pod a pull secret")
	case w.Reason == stateBadConfig:
		return New(NotRunning, Other, "container %s cannot be configured: %s", status.Name, w.Message).Advise(mendIt)
	default:
		return New(NotRunning, Unknown, "container %s is in %s: %s", status.Name, w.Reason, w.Message).Advise(mendIt)
	}
}

func failed(status corev1.ContainerStatus) *Verdict {
	end := lastEnd(status)
	switch {
	case end.ExitCode != 0 && status.Name == render.ProbeContainer:
		return New(ProbeFailed, Fabric, "the probe ended without a report (%s, status %d) %s",
			end.Reason, end.ExitCode, end.Message).Advise("read the log of container %s", status.Name)
	// A program may take many minutes to turn ready, and an earlier failure says nothing of this try.
	case status.State.Running != nil:
		return nil
	case end.Reason == stateOOMKilled:
		return New(NotRunning, Other, "container %s has run out of memory", status.Name).
			Advise("raise its memory limit")
	case end.ExitCode == 0 && ptr.Deref(status.State.Waiting, corev1.ContainerStateWaiting{}).Reason != stateBackOff:
		return nil
	}
	v := New(NotRunning, Unknown, "container %s has ended with status %d (%s)", status.Name, end.ExitCode, end.Reason)
	if end.Message != "" {
		v = v.Because("its last words: %s", end.Message[max(0, len(end.Message)-500):])
	}
	return v.Advise("read its log, after a restart with `kubectl logs --previous`")
}
