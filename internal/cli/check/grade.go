package check

import (
	"fmt"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/measurement"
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
)

// Result is one rail between two nodes. A node that could not take part has one with no To.
type Result struct {
	From string `json:"from"`
	To   string `json:"to,omitempty"`
	measurement.Rail
	Status Status `json:"status"`
}

// Limits say what is slow.
type Limits struct {
	// Percent is of the link's rate, and of the median among rails of that rate.
	Percent float64
	Gbps    float64
}

// Grade sets the status of each result.
func Grade(results []Result, limits Limits) {
	type link struct {
		kind v1alpha1.LinkType
		gbps float64
	}
	alike := map[link][]float64{}
	for _, r := range results {
		if key := (link{r.LinkType, r.LinkGbps}); r.Reason == v1alpha1.ReasonUsable && !r.Emulated {
			alike[key] = append(alike[key], r.Gbps)
		}
	}
	medians := map[link]float64{}
	for key, figures := range alike {
		slices.Sort(figures)
		medians[key] = figures[len(figures)/2]
	}
	for i := range results {
		r := &results[i]
		switch median := medians[link{r.LinkType, r.LinkGbps}]; {
		case r.Reason == v1alpha1.ReasonFake:
			r.Status = Fake
		case r.Reason != v1alpha1.ReasonUsable:
			r.Status = Failed
		case r.Gbps < limits.Gbps:
			r.Status, r.Message = Slow, fmt.Sprintf("below the %g Gb/s that were asked for", limits.Gbps)
		case r.Uneven != "":
			r.Status, r.Message = Slow, r.Uneven
		case r.Emulated:
			r.Status = Passed
		// One stream of single packets does not fill an EFA link.
		case r.LinkType != v1alpha1.LinkEFA && 100*r.Gbps < limits.Percent*r.LinkGbps:
			r.Status, r.Message = Slow, fmt.Sprintf("%.0f%% of the link's rate; look at the PCIe link's width, the MTU, and the ports' error counters", 100*r.Gbps/r.LinkGbps)
		case 100*r.Gbps < limits.Percent*median:
			r.Status, r.Message = Slow, fmt.Sprintf("%.0f%% of what like rails reach", 100*r.Gbps/median)
		default:
			r.Status = Passed
		}
	}
}
