// Package doctor judges whether a cluster has what fabric-dra needs. It has no client.
package doctor

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// Facts are what was read of the cluster.
type Facts struct {
	cluster.State

	ServerVersion string
	// Gates are the API server's; GatesProblem is why there are none.
	Gates        map[string]bool
	GatesProblem error
	DaemonSets   []appsv1.DaemonSet
	DriverPods   []corev1.Pod
	// These are why the user may not list those.
	DaemonSetsProblem, DriverPodsProblem error
	// Drivers are by node, for those that answered; DriversProblem is why one has not.
	Drivers        map[string]Driver
	DriversProblem error
}

// Driver is what a node's driver says in its metrics.
type Driver struct {
	NRIConnected, ExclusiveNamespaces bool
	Problems                          []Problem
}

// Status is a check's outcome.
type Status string

// The outcomes. Unknown means that the facts could not be read.
const (
	OK      Status = "OK"
	Unknown Status = "Unknown"
	Warning Status = "Warning"
	Failed  Status = "Failed"
)

// Result is one check.
type Result struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	// Nodes are all that the message is about; it names only the first few.
	Nodes []string `json:"nodes,omitempty"`
	Fix   string   `json:"fix,omitempty"`
}

func result(status Status, format string, args ...any) Result {
	return Result{Status: status, Message: fmt.Sprintf(format, args...)}
}

func (r Result) on(nodes []string) Result {
	r.Nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	r.Message = "on " + cluster.Some(r.Nodes) + ": " + r.Message
	return r
}

func (r Result) fix(format string, args ...any) Result {
	r.Fix = fmt.Sprintf(format, args...)
	return r
}

// Examine makes every check.
func (f Facts) Examine() []Result {
	var results []Result
	for _, c := range []struct {
		name string
		run  func() Result
	}{
		{"version", f.version}, {"feature-gates", f.gates}, {"cdi", f.cdi}, {"driver", f.driver}, {"nri", f.nri},
		{"namespace-mode", f.namespaceMode},
		{"rival-plugin", f.rivals}, {"gpu-plugin", f.gpuPlugin}, {"extended-resources", f.staleResources},
		{"device-plugin", f.devicePlugin}, {"groups", f.groups},
	} {
		r := c.run()
		r.Check = c.name
		results = append(results, r)
	}
	return slices.Concat(results, f.adapters(), f.links())
}

// unread is the result of a check whose facts the user may not read.
func unread(problem error) Result {
	return result(Unknown, "%v", problem).fix("run this as someone who may list DaemonSets and Pods in all namespaces")
}

// before is false for a version that cannot be read.
func before(text string, major, minor uint) bool {
	v, err := version.ParseGeneric(text)
	return err == nil && v.LessThan(version.MajorMinor(major, minor))
}

// nodesWhere passes over nodes that do not run Linux.
func (f Facts) nodesWhere(test func(corev1.Node) bool) (names []string) {
	for _, node := range f.Nodes {
		if node.Labels[corev1.LabelOSStable] != "windows" && test(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (f Facts) version() Result {
	const fix = "upgrade to Kubernetes 1.34 or newer"
	if before(f.ServerVersion, 1, 34) {
		return result(Failed, "the API server is %s", f.ServerVersion).fix(fix)
	}
	old := f.nodesWhere(func(n corev1.Node) bool { return before(n.Status.NodeInfo.KubeletVersion, 1, 34) })
	if len(old) > 0 {
		return result(Failed, "the kubelet is older than 1.34").on(old).fix(fix)
	}
	return result(OK, "the API server is %s, and no kubelet is older than 1.34", f.ServerVersion)
}

func (f Facts) gates() Result {
	if len(f.Gates) == 0 {
		return result(Unknown, "the API server's metrics do not tell: %v", f.GatesProblem)
	}
	var on, off []string
	for _, gate := range [][2]string{
		{"DRAConsumableCapacity", "no alignment with GPUs"},
		{"DRADeviceTaints", "no eviction from failed adapters"},
		{"DRAExtendedResource", "no rdma/ib in unchanged Pods"},
		{"DRAResourceClaimDeviceStatus", "no health or use in claims"},
		{"ResourceHealthStatus", "no device health in Pods"},
	} {
		// A gate is removed some releases after it has become permanent.
		if enabled, known := f.Gates[gate[0]]; enabled || !known && !before(f.ServerVersion, 1, 37) {
			on = append(on, gate[0])
		} else {
			off = append(off, gate[0]+" ("+gate[1]+")")
		}
	}
	if len(off) > 0 {
		return result(Warning, "off in the API server: %s", strings.Join(off, ", ")).
			fix("grants work without them; to have them, upgrade to 1.36, " +
				"or turn them on in the control plane and the kubelets")
	}
	return result(OK, "on in the API server: %s", strings.Join(on, ", "))
}

func (f Facts) cdi() Result {
	runs := func(test func(name, version string) bool) []string {
		return f.nodesWhere(func(n corev1.Node) bool {
			name, release, _ := strings.Cut(n.Status.NodeInfo.ContainerRuntimeVersion, "://")
			return test(name, release)
		})
	}
	if nodes := runs(func(name, v string) bool { return name == "containerd" && before(v, 1, 7) }); len(nodes) > 0 {
		return result(Failed, "containerd is older than 1.7, and has no CDI").on(nodes).fix("upgrade to containerd 2")
	}
	if nodes := runs(func(name, v string) bool { return name == "containerd" && before(v, 2, 0) }); len(nodes) > 0 {
		return result(Warning,
			"containerd 1.7 has CDI off by default, and then starts containers without their devices").on(nodes).
			fix("set enable_cdi = true in its config, or upgrade to containerd 2; `kubectl fabric check` proves it")
	}
	if nodes := runs(func(name, _ string) bool { return name != "containerd" && name != "cri-o" }); len(nodes) > 0 {
		return result(Unknown, "the runtime is neither containerd nor CRI-O").on(nodes).
			fix("`kubectl fabric check` shows whether it applies CDI")
	}
	return result(OK, "every runtime has CDI on by default; `kubectl fabric check` proves it")
}
