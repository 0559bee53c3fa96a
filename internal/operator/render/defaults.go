package render

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// These are set on the merged Pod, and only where its owner gave nothing.

// In seconds.
const (
	// A Pod that is deleted still gets requests until Services and routers have heard of it.
	leaveDelay = 5
	// How long an engine may go on with the requests that it has.
	drainTimeout = 120
	// SGLang's split roles take 28 s to exit.
	exitTime = 30
)

func defaultEnv(spec *corev1.PodSpec, name, value string) {
	main := &spec.Containers[0]
	if !slices.ContainsFunc(main.Env, func(e corev1.EnvVar) bool { return e.Name == name }) {
		main.Env = append(main.Env, corev1.EnvVar{Name: name, Value: value})
	}
}

// poolConnections keeps Mooncake on TCP from opening one for each transfer, until no local port is left.
func poolConnections(spec *corev1.PodSpec) {
	if slices.ContainsFunc(spec.Containers[0].Env, func(e corev1.EnvVar) bool { return e.Name == "MC_FORCE_TCP" }) {
		defaultEnv(spec, "MC_TCP_ENABLE_CONNECTION_POOL", "1")
	}
}

// outliveTheLeader bounds the wait for a leader that is silent, which is otherwise 30 s for each lookup.
func outliveTheLeader(spec *corev1.PodSpec) {
	defaultEnv(spec, "MC_RPC_TIMEOUT_MS", "5000")
	defaultEnv(spec, "MC_RPC_CONNECT_TIMEOUT_MS", "2000")
}

// leaveGracefully gives a server the seconds to finish its requests.
func leaveGracefully(spec *corev1.PodSpec, drain int64) {
	if spec.TerminationGracePeriodSeconds == nil {
		spec.TerminationGracePeriodSeconds = new(leaveDelay + drain + exitTime)
	}
	main := &spec.Containers[0]
	if main.Lifecycle == nil {
		main.Lifecycle = &corev1.Lifecycle{}
	}
	// The API server refuses a sleep that outlasts the grace period.
	if main.Lifecycle.PreStop == nil && *spec.TerminationGracePeriodSeconds > leaveDelay {
		main.Lifecycle.PreStop = &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: leaveDelay}}
	}
	if *main.Lifecycle == (corev1.Lifecycle{}) {
		main.Lifecycle = nil
	}
}

// requestPinned asks for the host memory that each of an engine's ranks pins. A limit is also a request.
func requestPinned(spec *corev1.PodSpec, role v1alpha1.Role, perRank int64) {
	main := &spec.Containers[0]
	_, requested := main.Resources.Requests[corev1.ResourceMemory]
	_, limited := main.Resources.Limits[corev1.ResourceMemory]
	ranks := int64(ptr.Deref(role.GPUs, v1alpha1.GPUs{}).Count)
	for name, amount := range main.Resources.Limits {
		if strings.HasSuffix(string(name), "/gpu") {
			ranks = max(ranks, min(amount.Value(), 1024))
		}
	}
	if requested || limited || ranks*perRank == 0 {
		return
	}
	if main.Resources.Requests == nil {
		main.Resources.Requests = corev1.ResourceList{}
	}
	main.Resources.Requests[corev1.ResourceMemory] = bytesOf(ranks * perRank)
}

// letRootRead gives back the one capability without which the stock images' root cannot read weights that
// another user stored with mode 0600. It is within the baseline level, and of no use to any other user.
func letRootRead(spec *corev1.PodSpec) {
	pod := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	own := spec.Containers[0].SecurityContext
	if own == nil || own.Capabilities == nil || own.Capabilities.Add != nil {
		return
	}
	isRoot := !ptr.Deref(own.RunAsNonRoot, ptr.Deref(pod.RunAsNonRoot, false)) &&
		ptr.Deref(own.RunAsUser, ptr.Deref(pod.RunAsUser, 0)) == 0
	if isRoot && slices.ContainsFunc(spec.Volumes, holdsOthersFiles) {
		own.Capabilities.Add = []corev1.Capability{"DAC_OVERRIDE"}
	}
}

func holdsOthersFiles(v corev1.Volume) bool {
	return v.EmptyDir == nil && v.DownwardAPI == nil && v.ConfigMap == nil && v.Secret == nil && v.Projected == nil
}
