package e2e

import (
	"testing"

	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// TestCore is the part that `make test` runs: for each promise, one case in which the kernel allows and refuses.
// Every other test of this package is in `make test-all`. The readings are what `make demo` shows.
func TestCore(t *testing.T) {
	w := install(t, values, "driver: {config: {extendedResources: [{name: rdma/hca, unit: group}]}}")
	w.BuildPrograms(t, "kubectl-fabric")
	t.Run("running", func(t *testing.T) {
		s := &store{w.Namespace(t, suite.Restricted), w.nodes}
		s.DeleteLater("kvb/pool")
		w.sideBySide(t, []test{
			{"reading 1", oneAdapter, (*world).mountIsNoGrant},
			{"reading 2", oneAdapter, (*world).claimIsAGrant},
			{"reading 3", twoAdapters, (*world).grantIsNarrow},
			{"reading 4", withStandIn, s.membersProveTheirGrant},
			{"cgroup rules", theLab, (*world).aWildcardRuleOpensALateDevice},
			{"limits", theLab, (*world).limitsHoldOnePodAlone},
			{"a refused claim", oneAdapter, (*world).whyRelaysTheKubeletsRefusal},
			{"doctor", theLab, (*world).doctorHearsTheDrivers},
		})
		w.inOrder(t, []test{
			{"reading 5", twoNodes, (*world).bytesCrossNodes},
			{"reading 6", withStandIn, s.membersAndEnginesTransfer},
			{"unchanged Pods", twoNodes, func(w *world, t *testing.T) { w.unchangedPodsTransfer(t, "rdma/hca") }},
			{"a silent fallback", theLab, s.aSilentFallbackIsCaught},
			{"a link goes down", theLab, s.holdersLearnOfALinkDown},
		})
	})
	t.Run("changing", func(t *testing.T) {
		w.inOrder(t, []test{
			{"UCX", withLibraries, (*world).ucxUsesTheAdapters},
			{"a kubelet restarts", theLab, (*world).aGrantOutlivesItsKubelet},
			{"upgrade", theLab, (*world).podsStartThroughAnUpgrade},
			{"macvlan", theLab, func(w *world, t *testing.T) { w.childrenReachEachOther(t, "macvlan") }},
		})
	})
}
