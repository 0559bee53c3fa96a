package doctor

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// DriverLabels are those of the driver's DaemonSet and Pods.
func DriverLabels() labels.Set {
	return labels.Set{"app.kubernetes.io/name": "fabric-dra", "app.kubernetes.io/component": "driver"}
}

func (f Facts) driver() Result {
	// The Pods tell all but whether the chart is installed.
	if problem := cmp.Or(f.DriverPodsProblem, f.DaemonSetsProblem); problem != nil && len(f.DriverPods) == 0 {
		return unread(problem)
	}
	isOurs := func(d appsv1.DaemonSet) bool { return DriverLabels().AsSelector().Matches(labels.Set(d.Labels)) }
	if f.DaemonSetsProblem == nil && !slices.ContainsFunc(f.DaemonSets, isOurs) {
		return result(Failed, "the driver is not installed").fix("install the chart")
	}
	podOn := map[string]corev1.Pod{}
	ready := sets.New[string]()
	offering := sets.New[string]()
	for i, pod := range f.DriverPods {
		podOn[podstate.Node(&f.DriverPods[i])] = pod
		if podstate.IsReady(&f.DriverPods[i]) {
			ready.Insert(pod.Spec.NodeName)
		}
	}
	for _, p := range f.Published() {
		if p.IsAdapter() {
			offering.Insert(p.Node)
		}
	}
	broken := f.nodesWhere(func(n corev1.Node) bool { return podOn[n.Name].Name != "" && !ready.Has(n.Name) })
	if len(broken) > 0 {
		pod := podOn[broken[0]]
		return result(Failed, "the driver's Pod is not ready").on(broken).
			fix("see `kubectl describe pod -n %s %s`", pod.Namespace, pod.Name)
	}
	if len(ready) > 0 && len(offering) == 0 {
		return result(Failed, "the driver runs on %d nodes, and none offers an adapter", len(ready)).
			fix("see the check adapters; if it has found nothing, " +
				"the driver's log names each adapter that it leaves out")
	}
	absent := f.nodesWhere(func(n corev1.Node) bool {
		_, isControlPlane := n.Labels["node-role.kubernetes.io/control-plane"]
		return !ready.Has(n.Name) && (!isControlPlane || len(ready) == 0)
	})
	if len(absent) > 0 {
		status := Warning
		if len(ready) == 0 {
			status = Failed
		}
		return result(status, "there is no driver").on(absent).
			fix("if they have adapters, change the chart's driver.nodeSelector and driver.tolerations")
	}
	return result(OK, "ready on %d nodes, of which %d offer adapters", len(ready), len(offering))
}

// ofDrivers returns bad for the nodes whose driver passes a test, and good only if every driver has answered.
func (f Facts) ofDrivers(test func(Driver) bool, bad, good Result) Result {
	nodes := f.nodesWhere(func(n corev1.Node) bool {
		d, answered := f.Drivers[n.Name]
		return answered && test(d)
	})
	if len(nodes) > 0 {
		return bad.on(nodes)
	}
	return f.ifAllAnswered(good)
}

func (f Facts) ifAllAnswered(good Result) Result {
	switch {
	case f.DriverPodsProblem != nil:
		return unread(f.DriverPodsProblem)
	case f.DriversProblem != nil:
		return result(Unknown, "%d drivers have answered, and one has not: %v", len(f.Drivers), f.DriversProblem).
			fix("this needs the verb get on pods/proxy, and a way from the API server to port 8081 of the " +
				"driver's Pods")
	case len(f.Drivers) == 0:
		return result(Unknown, "only a running driver can tell")
	}
	return good
}

func (f Facts) nri() Result {
	return f.ofDrivers(func(d Driver) bool { return !d.NRIConnected },
		result(Warning, "the driver is not connected to NRI, so `kubectl exec` lacks the memlock limit, and limits, "+
			"cgroup rules and networks are refused").
			fix("the default grant works without it; turn NRI on in the container runtime, "+
				"or check the chart's paths.nri"),
		result(OK, "%d drivers are connected to their runtime", len(f.Drivers)))
}

func (f Facts) namespaceMode() Result {
	return f.ofDrivers(func(d Driver) bool { return d.ExclusiveNamespaces },
		result(Warning, "the RDMA namespace mode is exclusive, so there are no groups, and an adapter serves one Pod").
			fix("set `options ib_core netns_mode=1` and reboot; or keep it, set the chart's network.enabled, "+
				"and claim single adapters"),
		result(OK, "shared on %d nodes", len(f.Drivers)))
}
