package offer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// Prefer picks count units: the required ones, and then available ones that lie together.
func (r Resource) Prefer(available, required []string, count int) []string {
	free := slices.DeleteFunc(slices.Clone(available), func(id string) bool { return slices.Contains(required, id) })
	count = max(0, min(count-len(required), len(free)))
	if r.Unit == v1alpha1.UnitGroup {
		// Each set of units has a record, so the same few are used again.
		slices.SortFunc(free, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
		return slices.Concat(required, free[:count])
	}
	among := func(ids []string) []inventory.Adapter {
		return filter(r.Group.Members, func(a inventory.Adapter) bool { return slices.Contains(ids, unitID(a)) })
	}
	candidates := among(free)
	if given := among(required); len(given) > 0 {
		slices.SortStableFunc(candidates, func(a, b inventory.Adapter) int {
			return closeness(b, given[0]) - closeness(a, given[0])
		})
	} else {
		candidates = together(candidates, count, 0)
	}
	ids := slices.Clone(required)
	for _, a := range candidates[:min(count, len(candidates))] {
		ids = append(ids, unitID(a))
	}
	return ids
}

// placeOf goes from the widest to the narrowest: the NUMA node, the PCIe root and each bridge.
func placeOf(a inventory.Adapter) []string {
	return slices.Concat([]string{numaNodeOf(a), gpuRootOf(a)}, a.PCIPath.Bridges(), []string{a.Name})
}

func closeness(a, b inventory.Adapter) (shared int) {
	ofA := placeOf(a)
	ofB := placeOf(b)
	for shared < min(len(ofA), len(ofB)) && ofA[shared] == ofB[shared] {
		shared++
	}
	return shared
}

// together takes from the smallest place that has enough, which leaves the larger ones whole for later Pods.
func together(adapters []inventory.Adapter, count, depth int) (picked []inventory.Adapter) {
	if count >= len(adapters) {
		return adapters
	}
	byPlace := partition(adapters, func(a inventory.Adapter) string {
		place := placeOf(a)
		return place[min(depth, len(place)-1)]
	})
	var places [][]inventory.Adapter
	for _, key := range slices.Sorted(maps.Keys(byPlace)) {
		places = append(places, byPlace[key])
	}
	slices.SortStableFunc(places, func(a, b []inventory.Adapter) int { return len(a) - len(b) })
	for len(picked) < count {
		wanted := count - len(picked)
		if i := slices.IndexFunc(places, func(place []inventory.Adapter) bool { return len(place) >= wanted }); i >= 0 {
			return append(picked, together(places[i], wanted, depth+1)...)
		}
		largest := len(places) - 1
		picked = append(picked, places[largest]...)
		places = places[:largest]
	}
	return picked
}
