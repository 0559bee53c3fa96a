package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// DefaultClass is the nodes' group; where there is none, as in exclusive namespace mode, one adapter.
func DefaultClass(state cluster.State) string {
	published := slices.DeleteFunc(state.Published(), func(p cluster.Published) bool { return !p.Ours() })
	efa := slices.DeleteFunc(slices.Clone(published), func(p cluster.Published) bool {
		return p.Text(v1alpha1.AttributeLinkType) != string(v1alpha1.LinkEFA)
	})
	switch {
	case slices.ContainsFunc(published, func(p cluster.Published) bool {
		return p.Is(v1alpha1.AttributePreferred)
	}) || len(published) == 0:
		return deviceclass.NodeRDMA
	case slices.ContainsFunc(efa, func(p cluster.Published) bool { return !p.IsAdapter() }):
		return deviceclass.NodeEFA
	case len(efa) > 0:
		return deviceclass.EFA
	}
	return deviceclass.RDMA
}

// Choice sorts the nodes of a check.
type Choice struct {
	// Able can grant the class now, and PassedOver are not meant to.
	Able, PassedOver []string
	// Unable has a failure for each of the others.
	Unable []Result
}

// Candidates are the nodes that a check could take.
type Candidates struct {
	cluster.State

	DriverPods []corev1.Pod
	// AskedFor means that the user has named or selected the nodes, so none is passed over.
	AskedFor bool
}

// Choose asks the allocator about each node.
func (all Candidates) Choose(ctx context.Context, class string) (c Choice, err error) {
	scheduler := diagnose.NewScheduler(all.State)
	claims := []*resourceapi.ResourceClaim{diagnose.ClaimFor("check", class)}
	if v := scheduler.Explain(ctx, claims, nil); v != nil {
		return c, fmt.Errorf("%s; %s", v.Message, v.Fix)
	}
	dead := all.deadFabrics(scheduler.Matching(ctx, class))
	for i, node := range all.Nodes {
		isDown := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		})
		v := scheduler.Explain(ctx, claims, []*corev1.Node{&all.Nodes[i]})
		offersNothing := v != nil && v.Reason == diagnose.NoDeviceMatches
		fail := func(rail v1alpha1.Measurement) {
			c.Unable = append(c.Unable, Result{From: node.Name, Measurement: rail, Status: Failed})
		}
		switch cause, isDead := dead[node.Name]; {
		case offersNothing && !isDead && !all.AskedFor:
			c.PassedOver = append(c.PassedOver, node.Name)
		case isDown:
			fail(failed("", "the node is not Ready")[0])
		case offersNothing && isDead:
			fail(cause)
		case v != nil:
			fail(railOf(*v))
		default:
			c.Able = append(c.Able, node.Name)
		}
	}
	if len(c.Able) < 2 && len(c.Unable) == 0 {
		return c,
			fmt.Errorf("it takes two nodes that offer %s, and there are %d; "+
				"`kubectl fabric devices` shows what there is", class, len(c.Able))
	}
	return c, ctx.Err()
}

// deadFabrics finds the nodes that can offer nothing only because of a fault: the driver does not run, or no
// port is active among the adapters of the link types that the class has elsewhere.
func (all Candidates) deadFabrics(matching []cluster.Published) map[string]v1alpha1.Measurement {
	linkTypes := sets.New[string]()
	for _, p := range matching {
		linkTypes.Insert(p.Text(v1alpha1.AttributeLinkType))
	}
	down := map[string][]cluster.Published{}
	alive := sets.New[string]()
	for _, p := range all.Published() {
		switch {
		case !p.IsAdapter() || len(linkTypes) > 0 && !linkTypes.Has(p.Text(v1alpha1.AttributeLinkType)):
		case p.Is(v1alpha1.AttributeActive):
			alive.Insert(p.Node)
		default:
			down[p.Node] = append(down[p.Node], p)
		}
	}
	dead := map[string]v1alpha1.Measurement{}
	for i, node := range all.Nodes {
		if adapters := down[node.Name]; len(adapters) > 0 && !alive.Has(node.Name) {
			dead[node.Name] = railOf(*diagnose.Inactive(&all.Nodes[i], adapters))
		}
	}
	for i, pod := range all.DriverPods {
		if !podstate.IsReady(&all.DriverPods[i]) {
			dead[podstate.Node(&all.DriverPods[i])] = failed("",
				"the driver is not ready; see `kubectl describe pod -n %s %s`", pod.Namespace, pod.Name)[0]
		}
	}
	return dead
}

func railOf(v diagnose.Verdict) v1alpha1.Measurement {
	parts := []string{v.Message}
	if v.Reason != diagnose.PortDown {
		parts = append(parts, v.Evidence...)
	}
	return v1alpha1.Measurement{
		Reason:  v1alpha1.ProbeReason(v.Reason),
		Message: strings.TrimSuffix(strings.Join(append(parts, v.Fix), "; "), "; "),
	}
}
