package check

import (
	"context"
	"errors"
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
	switch {
	case slices.ContainsFunc(published, func(p cluster.Published) bool { return p.Is(v1alpha1.AttributePreferred) }) || len(published) == 0:
		return deviceclass.NodeRDMA
	case slices.ContainsFunc(published, func(p cluster.Published) bool { return p.Text(v1alpha1.AttributeLinkType) == string(v1alpha1.LinkEFA) }):
		return deviceclass.NodeEFA
	}
	return deviceclass.RDMA
}

// Choose asks the allocator which of the state's nodes can grant the class now, and returns a
// failure for each of the others. Unless the nodes were named, those that never could are passed over.
func Choose(ctx context.Context, state cluster.State, class string, named bool) (able []string, failed []Result, err error) {
	scheduler, err := why.NewScheduler(ctx, state)
	if err != nil {
		return nil, nil, err
	}
	claims := []*resourceapi.ResourceClaim{why.ClaimFor("check", class)}
	if v := scheduler.Explain(ctx, claims, nil); v != nil {
		return nil, nil, fmt.Errorf("%s; %s", v.Message, v.Fix)
	}
	for i, node := range state.Nodes {
		switch v := scheduler.Explain(ctx, claims, []*corev1.Node{&state.Nodes[i]}); {
		case v == nil:
			able = append(able, node.Name)
		case named || v.Reason != why.NoDeviceMatches:
			failed = append(failed, Result{From: node.Name, Rail: railOf(*v)})
		}
	}
	if len(able) < 2 && len(failed) == 0 {
		return nil, nil, fmt.Errorf("it takes two nodes that offer %s, and there are %d; `kubectl fabric devices` shows what there is", class, len(able))
	}
	return able, failed, ctx.Err()
}

func railOf(v why.Verdict) measurement.Rail {
	parts := []string{v.Message}
	if v.Reason != why.PortDown {
		parts = append(parts, v.Evidence...)
	}
	return measurement.Rail{Reason: v1alpha1.ProbeReason(v.Reason), Message: strings.TrimSuffix(strings.Join(append(parts, v.Fix), "; "), "; ")}
}

// ErrInterrupted means that the check was stopped before its end.
var ErrInterrupted = errors.New("interrupted")
