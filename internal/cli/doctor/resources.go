package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cli/migrate"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// devicePlugin looks at the extended resources that the driver serves to the kubelets.
func (f Facts) devicePlugin() Result {
	resources := f.Resources()
	if len(resources) == 0 {
		return result(OK, "no node hands out adapters by the DriverConfig's extendedResources")
	}
	names := sets.New[string]()
	nodes := sets.New[string]()
	unregistered := map[string][]string{}
	for _, r := range resources {
		names.Insert(r.Name)
		nodes.Insert(r.Node.Name)
		if r.Allocatable == 0 && len(r.Inactive()) == 0 {
			unregistered[r.Name] = append(unregistered[r.Name], r.Node.Name)
		}
	}
	for _, class := range f.Classes {
		if name := class.Spec.ExtendedResourceName; name != nil && names.Has(*name) {
			return result(Failed, "both the driver's device plugin and the class %s serve %s, so Pods get either grant",
				class.Name, *name).
				fix("remove the class's extendedResourceName")
		}
	}
	if len(unregistered) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(unregistered)))
		return result(Failed, "the kubelet has no healthy unit of %s, although its adapters are active", name).
			on(unregistered[name]).
			fix("a Node's status takes ten seconds to follow; if this lasts, the driver's log says why")
	}
	if f.DaemonSetsProblem != nil {
		return unread(f.DaemonSetsProblem)
	}
	for i, set := range f.DaemonSets {
		if plugin := migrate.PluginOf(&f.DaemonSets[i]); plugin != "" && set.Status.CurrentNumberScheduled > 0 {
			return result(Warning,
				"DaemonSet %s/%s still runs %s, and a kubelet takes a name from whichever plugin has registered last",
				set.Namespace, set.Name, plugin).fix("remove it from the nodes on which the driver serves its names")
		}
	}
	return result(OK, "%d nodes serve %s", len(nodes), cluster.Some(sets.List(names)))
}

// staleResources looks at those that classes serve.
func (f Facts) staleResources() Result {
	// In fake mode, the driver advertises the resource itself.
	withRealAdapters := sets.New[string]()
	for _, p := range f.Published() {
		if p.IsAdapter() && !p.Is(v1alpha1.AttributeFake) {
			withRealAdapters.Insert(p.Node)
		}
	}
	served := map[corev1.ResourceName]string{}
	for _, class := range f.Classes {
		if class.Spec.ExtendedResourceName != nil && cluster.IsOurClass(class) {
			served[corev1.ResourceName(*class.Spec.ExtendedResourceName)] = class.Name
		}
	}
	if len(served) == 0 {
		return result(OK, "no class of ours serves an extended resource")
	}
	var names []string
	found := result(OK, "")
	for _, name := range slices.Sorted(maps.Keys(served)) {
		names = append(names, string(name))
		advertising := func(zero bool) []string {
			return f.nodesWhere(func(n corev1.Node) bool {
				amount, has := n.Status.Allocatable[name]
				return has && amount.IsZero() == zero && withRealAdapters.Has(n.Name)
			})
		}
		// From 1.35 the scheduler passes over a 0.
		if stale := advertising(true); len(stale) > 0 && before(f.ServerVersion, 1, 35) {
			return result(Failed, "a leftover %s of 0 hides the class %s, and Pods that ask for it stay Pending", name,
				served[name]).on(stale).
				fix("kubectl patch node %s --subresource=status --type=merge --patch '%s'", stale[0],
					fmt.Sprintf(`{"status": {"capacity": {%q: null}, "allocatable": {%[1]q: null}}}`, name))
		}
		if live := advertising(false); len(live) > 0 {
			found = result(Warning, "the Node advertises %s, so Pods that ask for it get no grant from %s", name,
				served[name]).on(live).
				fix("remove the old device plugin from these nodes, and then the resource from their status")
		}
	}
	if found.Status == OK {
		return result(OK, "no node hides %s", strings.Join(names, ", "))
	}
	return found
}
