package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// kindOf is equal for nodes that should have the same adapters.
func kindOf(node corev1.Node) string {
	capacity := node.Status.Capacity
	// Memory differs by what firmware and kernel keep, so it is left out.
	return fmt.Sprint(node.Labels[corev1.LabelInstanceTypeStable], "/", node.Labels[v1alpha1.LabelFakeProfile], "/",
		node.Labels["nvidia.com/gpu.product"], "/", node.Status.NodeInfo.Architecture, "/", capacity.Cpu().Value())
}

// groups finds the rail that was never cabled, or trained at half its rate: no port is down for it.
func (f Facts) groups() Result {
	offers := map[string][]string{}
	for _, p := range f.Published() {
		if !p.Ours() || p.Text(v1alpha1.AttributeScope) != string(v1alpha1.ScopeNode) {
			continue
		}
		offer := fmt.Sprintf("node-%s of %d adapters and %d Gb/s",
			p.Text(v1alpha1.AttributeGroup), p.Number(v1alpha1.AttributeAdapters), p.Number(v1alpha1.AttributeRateGbps))
		// A group's tickets are alike.
		if i, known := slices.BinarySearch(offers[p.Node], offer); !known {
			offers[p.Node] = slices.Insert(offers[p.Node], i, offer)
		}
	}
	byKind := map[string]map[string][]string{}
	for _, node := range f.Nodes {
		kind := kindOf(node)
		offer := strings.Join(offers[node.Name], " and ")
		// Without a driver a node offers nothing, which another check reports.
		if _, answered := f.Drivers[node.Name]; offer == "" && !answered {
			continue
		}
		if byKind[kind] == nil {
			byKind[kind] = map[string][]string{}
		}
		offer = cmp.Or(offer, "no group")
		byKind[kind][offer] = append(byKind[kind][offer], node.Name)
	}

	var odd []string
	example := ""
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		nodes := byKind[kind]
		ranked := slices.SortedFunc(maps.Keys(nodes), func(a, b string) int {
			return cmp.Or(len(nodes[b])-len(nodes[a]), strings.Compare(b, a))
		})
		for _, offer := range ranked[1:] {
			odd = append(odd, nodes[offer]...)
			example = cmp.Or(example, fmt.Sprintf("%s has %s, and %s has %s", nodes[offer][0], offer,
				nodes[ranked[0]][0], ranked[0]))
		}
	}
	if len(odd) > 0 {
		return result(Warning, "the groups differ from those of like nodes; %s", example).on(odd).
			fix("uneven rails hang collectives; compare them with `kubectl fabric devices`, " +
				"and look for a port that has not been up since boot")
	}
	return result(OK, "%d nodes have groups, and like nodes have like ones", len(offers))
}
