package diagnose

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// This file has all that is read from Kubernetes' own words, where no object shows the same.
// The table in e2e/controlplane holds it against the real scheduler and controllers.

// The reasons of Events.
const (
	eventNoClaim     = "FailedResourceClaimCreation"
	eventNotAttached = "FailedAttachVolume"
	eventNotMounted  = "FailedMount"
	eventNotPrepared = "FailedPrepareDynamicResources"
	eventNoSandbox   = "FailedCreatePodSandBox"
	// EventNoPod is also the reason of a Deployment's condition.
	EventNoPod = "FailedCreate"
)

// The kubelet's reasons for the state of a container or a Pod.
const (
	stateBadConfig  = "CreateContainerConfigError"
	stateBackOff    = "CrashLoopBackOff"
	stateStartError = "StartError"
	stateOOMKilled  = "OOMKilled"
	stateEvicted    = "Evicted"
)

func isImageFailure(reason string) bool {
	return slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"},
		reason)
}

var (
	overQuota = regexp.MustCompile(
		`exceeded quota: .*requested: (?:\S+,)?([^\s,=]+)\.deviceclass\.resource\.k8s\.io/`)
	unregistered = regexp.MustCompile(`driver (\S+) is not registered`)

	noDevices = regexp.MustCompile(
		`cannot allocate all claims|allocate devices|resource pools|"DynamicResources" filter`)
	noClass    = regexp.MustCompile(`request (\S+): device class (\S+) does not exist`)
	notItsNode = regexp.MustCompile(`node affinity/selector|\[NodeAffinity\]|untolerated taint|were unschedulable`)
	// For a moment the scheduler may know of a Pod, and not of its claim.
	tooEarly = regexp.MustCompile(
		`ResourceClaim not created yet|resourceclaim\S* ".*" not found|could not find ResourceClaim|` +
			`in the process of being allocated`)
	afterword = regexp.MustCompile(`\.( (no new claims to deallocate|still not schedulable|preemption:|not found).*)?$`)
)

func group(pattern *regexp.Regexp, text string, i int) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[i]
	}
	return ""
}

func namesClaim(refusal, claim string) bool {
	return strings.Contains(refusal, "PodResourceClaim "+claim+":")
}

func classOverQuota(refusal string) string   { return group(overQuota, refusal, 1) }
func driverThatIsDown(failure string) string { return group(unregistered, failure, 1) }

// rejection is why the scheduler has taken no node, as in "0/3 nodes are available: 1 Insufficient cpu, 2 cannot
// allocate all claims". It gives each node's first obstacle, and looks at devices last. So a node that was never
// meant to have any counts as one that cannot allocate.
type rejection string

// rejectionOf returns "" if the scheduler has not judged the Pod.
func rejectionOf(pod *corev1.Pod) rejection {
	for _, c := range pod.Status.Conditions {
		if c.Type != corev1.PodScheduled || c.Status != corev1.ConditionFalse || tooEarly.MatchString(c.Message) {
			continue
		}
		said := rejection(afterword.ReplaceAllString(c.Message, ""))
		if c.Reason == corev1.PodReasonUnschedulable || said.isOfDevices() {
			return said
		}
	}
	return ""
}

func (r rejection) isOfDevices() bool {
	return noDevices.MatchString(string(r)) || noClass.MatchString(string(r))
}
func (r rejection) isOfPorts() bool       { return strings.Contains(string(r), "free ports") }
func (r rejection) isOfPodAffinity() bool { return strings.Contains(string(r), "match pod affinity") }
func (r rejection) isOfTaints() bool      { return strings.Contains(string(r), "untolerated taint") }

func (r rejection) missingClass() (request, class string) {
	return group(noClass, string(r), 1), group(noClass, string(r), 2)
}

// obstacles are those of the nodes that the Pod may run on, devices aside.
func (r rejection) obstacles() string {
	_, list, found := strings.Cut(string(r), "nodes are available: ")
	if !found {
		list = string(r)
	}
	return strings.Join(slices.DeleteFunc(strings.Split(list, ", "), func(obstacle string) bool {
		return rejection(obstacle).isOfDevices() || notItsNode.MatchString(obstacle)
	}), ", ")
}
