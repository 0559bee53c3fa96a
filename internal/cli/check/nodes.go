package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/cli/cluster"
	"github.com/fabric-dra/fabric-dra/internal/cli/why"
	"github.com/fabric-dra/fabric-dra/internal/measurement"
)

// DefaultClass is the nodes' group; where there is none, as in exclusive namespace mode, one adapter.
func DefaultClass(state cluster.State) string {
	published := slices.DeleteFunc(state.Published(), func(p cluster.Published) bool { return !p.Ours() })
	efa := slices.DeleteFunc(slices.Clone(published), func(p cluster.Published) bool { return p.Text(v1alpha1.AttributeLinkType) != string(v1alpha1.LinkEFA) })
	switch {
	case slices.ContainsFunc(published, func(p cluster.Published) bool { return p.Is(v1alpha1.AttributePreferred) }) || len(published) == 0:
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
	// Able can grant the class now, and PassedOver never could.
	Able, PassedOver []string
	// Unable has a failure for each of the others.
	Unable []Result
}

// Choose asks the allocator about each of the state's nodes. If they were named, none is passed over.
func Choose(ctx context.Context, state cluster.State, class string, named bool) (c Choice, err error) {
	scheduler, err := why.NewScheduler(ctx, state)
	if err != nil {
		return c, err
	}
	claims := []*resourceapi.ResourceClaim{why.ClaimFor("check", class)}
	if v := scheduler.Explain(ctx, claims, nil); v != nil {
		return c, fmt.Errorf("%s; %s", v.Message, v.Fix)
	}
	for i, node := range state.Nodes {
		isDown := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		})
		switch v := scheduler.Explain(ctx, claims, []*corev1.Node{&state.Nodes[i]}); {
		case v != nil && v.Reason == why.NoDeviceMatches && !named:
			c.PassedOver = append(c.PassedOver, node.Name)
		case isDown:
			c.Unable = append(c.Unable, Result{From: node.Name, Rail: failed("the node is not Ready")[0]})
		case v != nil:
			c.Unable = append(c.Unable, Result{From: node.Name, Rail: railOf(*v)})
		default:
			c.Able = append(c.Able, node.Name)
		}
	}
	if len(c.Able) < 2 && len(c.Unable) == 0 {
		return c, fmt.Errorf("it takes two nodes that offer %s, and there are %d; `kubectl fabric devices` shows what there is", class, len(c.Able))
	}
	return c, ctx.Err()
}

func railOf(v why.Verdict) measurement.Rail {
	parts := []string{v.Message}
	if v.Reason != why.PortDown {
		parts = append(parts, v.Evidence...)
	}
	return measurement.Rail{Reason: v1alpha1.ProbeReason(v.Reason), Message: strings.TrimSuffix(strings.Join(append(parts, v.Fix), "; "), "; ")}
}
