package grant

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// RDMAMax returns the rdma.max of a container that names some requests: for each adapter, the
// lowest of their limits. The kernel does not know fake adapters, and would refuse their names.
func RDMAMax(requests []Request, inv inventory.Inventory) string {
	byIBDev := map[string]config.Limits{}
	for _, r := range requests {
		for _, name := range r.Adapters() {
			if a, present := inv.Find(name); present && !a.Fake && r.Limits != (config.Limits{}) {
				byIBDev[a.IBDev] = byIBDev[a.IBDev].Within(r.Limits)
			}
		}
	}
	var lines []string
	for _, ibdev := range slices.Sorted(maps.Keys(byIBDev)) {
		limits := []string{
			"hca_handle=" + formatLimit(byIBDev[ibdev].Handles), "hca_object=" + formatLimit(byIBDev[ibdev].Objects),
		}
		// Where runc writes all lines in one piece, the kernel overlooks a line break after a number, and refuses one
		// after max.
		if byIBDev[ibdev].Objects == 0 {
			slices.Reverse(limits)
		}
		lines = append(lines, ibdev+" "+strings.Join(limits, " "))
	}
	return strings.Join(lines, "\n")
}

func formatLimit(n int32) string {
	if n == 0 {
		return "max"
	}
	return strconv.Itoa(int(n))
}

func formatLimits(l config.Limits) string {
	return "handles: " + formatLimit(l.Handles) + ", objects: " + formatLimit(l.Objects)
}
