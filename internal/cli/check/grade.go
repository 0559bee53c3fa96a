package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Status is the grade of a rail.
type Status string

// The grades.
const (
	Passed Status = "Passed"
	Slow   Status = "Slow"
	Failed Status = "Failed"
	// Fake means that the adapters are, and no bytes moved.
	Fake Status = "Fake"
	// Unproven means that the image cannot drive the adapters, and no bytes moved.
	Unproven Status = "Unproven"
)

// Result is one rail between two nodes. A node that could not take part has one with no To.
type Result struct {
	From string `json:"from"`
	To   string `json:"to,omitempty"`
	v1alpha1.Measurement
	Status Status `json:"status"`
}

// Limits say what is slow.
type Limits struct {
	// Percent is of what a rail's path can carry, and of the median among like rails.
	Percent float64
	Gbps    float64
}

// kind is what rails must share to be compared.
type kind struct {
	link v1alpha1.LinkType
	gbps float64
}

// shape is what the two ends tell of a rail before it is measured.
type shape struct {
	link               v1alpha1.LinkType
	linkGbps, pathGbps float64
}

func (r Result) shape() shape { return shape{r.LinkType, r.LinkGbps, r.PathGbps} }

// kinds gives each shape the rate that it can carry. One figure far above that of the path shows that the
// path was misjudged for all rails of that shape, as on a hypervisor that invents its PCIe links.
func kinds(results []Result) map[shape]kind {
	all := map[shape]kind{}
	for _, r := range results {
		if r.PathGbps == 0 || r.Gbps > 1.3*r.PathGbps {
			all[r.shape()] = kind{r.LinkType, r.LinkGbps}
		} else if _, known := all[r.shape()]; !known {
			all[r.shape()] = kind{r.LinkType, r.PathGbps}
		}
	}
	return all
}

// medians takes each adapter's best figure, so that a slow one does not drag its partners down with it.
func medians(results []Result, kindOf map[shape]kind) map[kind]float64 {
	best := map[kind]map[end]float64{}
	for _, r := range results {
		if r.Reason != v1alpha1.ReasonUsable || r.Emulated {
			continue
		}
		k := kindOf[r.shape()]
		if best[k] == nil {
			best[k] = map[end]float64{}
		}
		for _, e := range []end{{node: r.From, adapter: r.FromAdapter}, {node: r.To, adapter: r.ToAdapter}} {
			best[k][e] = max(best[k][e], r.Gbps)
		}
	}
	all := map[kind]float64{}
	for k, figures := range best {
		all[k] = slices.Sorted(maps.Values(figures))[len(figures)/2]
	}
	return all
}

// grade sets the status of each result.
func grade(results []Result, limits Limits) {
	kindOf := kinds(results)
	usual := medians(results, kindOf)
	for i := range results {
		switch r := &results[i]; r.Reason {
		case v1alpha1.ReasonFake:
			r.Status = Fake
		case v1alpha1.ReasonNoProvider:
			r.Status = Unproven
		case v1alpha1.ReasonUsable:
			k := kindOf[r.shape()]
			r.Status, r.Message = Passed, r.whySlow(limits, k.gbps, usual[k])
			if r.Message != "" {
				r.Status = Slow
			}
		default:
			r.Status = Failed
		}
	}
}

func (r Result) whySlow(limits Limits, capacity, median float64) string {
	switch {
	case r.Gbps < limits.Gbps:
		return fmt.Sprintf("below the %g Gb/s that were asked for", limits.Gbps)
	case r.Uneven != "" || r.Emulated:
		return r.Uneven
	// One stream of single packets does not fill an EFA link.
	case r.LinkType != v1alpha1.LinkEFA && 100*r.Gbps < limits.Percent*capacity:
		return fmt.Sprintf("%.0f%% of the %.0f Gb/s that its path can carry; look at the PCIe link's width, "+
			"the MTU, and the ports' error counters",
			100*r.Gbps/capacity, capacity)
	case 100*r.Gbps < limits.Percent*median:
		return fmt.Sprintf("%.0f%% of what like rails reach", 100*r.Gbps/median)
	}
	return ""
}
