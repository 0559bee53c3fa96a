package doctor

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// Problem is one that a driver has found with an adapter or a card.
type Problem struct {
	IBDev string
	Kind  v1alpha1.Problem
	Rail  bool
}

var problemMetric = regexp.MustCompile(
	`(?m)^fabric_dra_adapter_problem\{ibdev="([\w.+@-]+)",problem="(\w+)",rail="(\w+)"\} 1$`)

// ParseDriver reads a driver's page of metrics.
func ParseDriver(page string) Driver {
	isSet := func(gauge string) bool { return strings.Contains(page, "\nfabric_dra_"+gauge+" 1\n") }
	d := Driver{NRIConnected: isSet("nri_connected"), ExclusiveNamespaces: isSet("exclusive_namespace_mode")}
	for _, match := range problemMetric.FindAllStringSubmatch(page, -1) {
		d.Problems = append(d.Problems, Problem{match[1], v1alpha1.Problem(match[2]), match[3] == "true"})
	}
	return d
}

// adapters has a result for each kind of problem. One with a rail fails, since claims of the node's rails cannot work.
func (f Facts) adapters() (results []Result) {
	type finding struct {
		nodes, adapters []string
		status          Status
	}
	findings := map[v1alpha1.Problem]finding{}
	for _, node := range slices.Sorted(maps.Keys(f.Drivers)) {
		for _, p := range f.Drivers[node].Problems {
			found := findings[p.Kind]
			found.nodes = append(found.nodes, node)
			found.adapters = append(found.adapters, p.IBDev)
			if p.Rail {
				found.status = Failed
			}
			findings[p.Kind] = found
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(findings)) {
		found := findings[kind]
		cause, fix := kind.Explain()
		adapters := cluster.Some(slices.Compact(slices.Sorted(slices.Values(found.adapters))))
		results = append(results, result(cmp.Or(found.status, Warning), "%s: %s", adapters, cause).on(found.nodes).
			fix("%s", fix))
	}
	if len(results) == 0 {
		results = append(results,
			f.ifAllAnswered(result(OK, "%d drivers have found nothing wrong with their cards and ports",
				len(f.Drivers))))
	}
	for i := range results {
		results[i].Check = "adapters"
	}
	return results
}
