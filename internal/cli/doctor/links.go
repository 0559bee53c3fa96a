package doctor

import (
	"maps"
	"slices"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// links has a result for each kind of trouble. It needs only the slices, and so no answer from the drivers.
func (f Facts) links() (results []Result) {
	troubles := f.Troubles()
	for _, reason := range []string{
		cluster.ReasonGone, cluster.ReasonDown, cluster.ReasonDegraded, cluster.ReasonCordoned,
	} {
		var nodes []string
		var first []cluster.Trouble
		for _, node := range slices.Sorted(maps.Keys(troubles)) {
			own := slices.DeleteFunc(slices.Clone(troubles[node]), func(t cluster.Trouble) bool {
				return t.Reason() != reason
			})
			if len(own) > 0 {
				nodes = append(nodes, node)
			}
			if len(first) == 0 {
				first = own
			}
		}
		if len(nodes) == 0 {
			continue
		}
		status, example := Failed, ""
		if reason == cluster.ReasonCordoned {
			status = Warning
		}
		if len(nodes) > 1 {
			example = "on " + nodes[0] + ", for one, "
		}
		results = append(results, result(status, "%s%s", example, cluster.Describe(first)).on(nodes).
			fix("%s", first[0].Fix()))
	}
	if len(results) == 0 {
		results = append(results, f.noTrouble())
	}
	for i := range results {
		results[i].Check = "links"
	}
	return results
}

func (f Facts) noTrouble() Result {
	var silent []string
	adapters := slices.DeleteFunc(f.Published(), func(p cluster.Published) bool { return !p.IsAdapter() })
	for _, p := range adapters {
		if !p.TellsHealth() {
			silent = append(silent, p.Node)
		}
	}
	switch {
	case len(adapters) == 0:
		return result(Unknown, "no adapter is published")
	case len(silent) > 0:
		return result(Unknown, "the driver does not publish its adapters' health").on(silent).fix("upgrade the chart")
	}
	return result(OK, "none of %d adapters has lost its link, or is degraded or cordoned", len(adapters))
}
