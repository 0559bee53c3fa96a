package probe

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// quorums returns what must work: --min-adapters of all; or else what each group has promised, and every other adapter.
func (o Options) quorums(adapters []v1alpha1.AdapterReport) []quorum {
	var all []string
	for _, a := range adapters {
		all = append(all, nameOf(a))
	}
	if o.MinAdapters > 0 {
		return []quorum{{o.MinAdapters, all}}
	}
	groups := groupQuorums(o.Environ)
	others := slices.DeleteFunc(all, func(name string) bool {
		return slices.ContainsFunc(groups, func(q quorum) bool { return slices.Contains(q.ibdevs, name) })
	})
	return append(groups, quorum{len(others), others})
}

func nameOf(a v1alpha1.AdapterReport) string { return cmp.Or(a.IBDev, a.Node) }

// shortfall returns the first adapter that keeps a quorum from being met, if only some reasons count.
func shortfall(
	adapters []v1alpha1.AdapterReport, quorums []quorum, counts func(v1alpha1.ProbeReason) bool,
) (first v1alpha1.AdapterReport, short bool) {
	for _, q := range quorums {
		var others []v1alpha1.AdapterReport
		for _, a := range adapters {
			switch {
			case !slices.Contains(q.ibdevs, nameOf(a)):
			case counts(a.Reason):
				q.needed--
			default:
				others = append(others, a)
			}
		}
		if q.needed > 0 {
			// Where only proof is lacking, that is the cause, and not a failure that the quorum bears.
			unproven := slices.IndexFunc(others, func(a v1alpha1.AdapterReport) bool { return a.Reason.Inconclusive() })
			if len(others) > 0 {
				first = others[max(0, unproven)]
			}
			return first, true
		}
	}
	return first, false
}

func (c checker) summarize(adapters []v1alpha1.AdapterReport) v1alpha1.ProbeReport {
	report := v1alpha1.ProbeReport{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindProbeReport},
		Memlock:  v1alpha1.Memlock(c.memlock.limit.String()),
		Adapters: adapters,
	}
	isUsable := func(r v1alpha1.ProbeReason) bool { return r == v1alpha1.ReasonUsable }
	quorums := c.quorums(adapters)
	cause, short := shortfall(adapters, quorums, func(r v1alpha1.ProbeReason) bool {
		return isUsable(r) || r.Inconclusive()
	})
	if !short {
		cause, short = shortfall(adapters, quorums, isUsable)
	}
	switch {
	case len(adapters) == 0:
		report.Reason = v1alpha1.ReasonNoDeviceGranted
		report.Message = "this container has no RDMA device; give the Pod a ResourceClaim, " +
			"and name it in the container's resources.claims"
	case short && cause.Reason == "":
		report.Reason = v1alpha1.ReasonNoDeviceGranted
		report.Message = fmt.Sprintf("this container has %d adapters, and --min-adapters is %d; claim a larger group",
			len(adapters), c.MinAdapters)
	case short:
		report.Reason = cause.Reason
		report.Message = nameOf(cause) + ": " + cause.Message
	default:
		usable := slices.DeleteFunc(slices.Clone(adapters), func(a v1alpha1.AdapterReport) bool {
			return !isUsable(a.Reason)
		})
		report.Usable, report.Reason = true, v1alpha1.ReasonUsable
		report.Message = fmt.Sprintf("%d of %d adapters opened and moved bytes", len(usable), len(adapters))
	}
	return report
}
