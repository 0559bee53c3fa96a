package check

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// surveyModel checks modelled nodes n0, n1 and so on, with adapters a and b. The model gives each rail's Gb/s, or 0 for a failure.
func surveyModel(t *testing.T, size int, link v1alpha1.LinkType, model func(from, to, adapter string) float64) (conclusions []string, pairs int) {
	t.Helper()
	var nodes []string
	for n := range size {
		nodes = append(nodes, fmt.Sprint("n", n))
	}
	results, err := Survey(nodes, Limits{Percent: 70}, func(rounds [][]Pair) (results []Result, _ error) {
		assert.LessOrEqual(t, len(rounds), 12)
		for _, pair := range slices.Concat(rounds...) {
			pairs++
			for _, adapter := range []string{"a", "b"} {
				rail := v1alpha1.Measurement{FromAdapter: adapter, ToAdapter: adapter, LinkType: link, LinkGbps: 400, Reason: v1alpha1.ReasonUsable}
				rail.Gbps = model(pair.From, pair.To, adapter)
				if rail.Gbps == 0 {
					rail.Reason = v1alpha1.ReasonTransferFailed
				}
				results = append(results, Result{From: pair.From, To: pair.To, Measurement: rail})
			}
		}
		return results, nil
	})
	require.NoError(t, err)
	return Conclusions(results), pairs
}

func bad(gbps float64, when func(from, to, adapter string) bool) func(from, to, adapter string) float64 {
	return func(from, to, adapter string) float64 {
		if when(from, to, adapter) {
			return gbps
		}
		return 390
	}
}

func TestOneBadAdapterIsNamedAndNoOther(t *testing.T) {
	for _, size := range []int{3, 4, 5, 8, 33} {
		for n := range size {
			node := fmt.Sprint("n", n)
			for name, when := range map[string]func(from, to, adapter string) bool{
				"both ways": func(from, to, adapter string) bool { return adapter == "b" && (from == node || to == node) },
				"sending":   func(from, _, adapter string) bool { return adapter == "b" && from == node },
				"receiving": func(_, to, adapter string) bool { return adapter == "b" && to == node },
			} {
				// EFA is held only to its peers.
				for link, gbps := range map[v1alpha1.LinkType]float64{v1alpha1.LinkRoCE: 0, v1alpha1.LinkInfiniBand: 190, v1alpha1.LinkEFA: 100} {
					conclusions, pairs := surveyModel(t, size, link, bad(gbps, when))
					assert.Equal(t, []string{"At fault: " + node + " b."}, conclusions, "%d nodes, %s, %s", size, link, name)
					assert.LessOrEqual(t, pairs, size+4)
				}
			}
		}
	}
}

func TestOtherFaults(t *testing.T) {
	survey := func(size int, when func(from, to, adapter string) bool) []string {
		conclusions, _ := surveyModel(t, size, v1alpha1.LinkRoCE, bad(0, when))
		return conclusions
	}
	conclusions, pairs := surveyModel(t, 9, v1alpha1.LinkRoCE, func(_, _, _ string) float64 { return 390 })
	assert.Empty(t, conclusions)
	assert.Equal(t, 9, pairs, "a healthy ring is measured once")

	assert.Equal(t, []string{"At fault: n1 a, n2 a."}, survey(6, func(from, to, adapter string) bool {
		return adapter == "a" && (from == "n1" || to == "n1" || from == "n2" || to == "n2")
	}), "two neighbours")
	assert.Equal(t, []string{"Both ends pass with other nodes, so look at the path: n1 a to n2 a."},
		survey(4, func(from, to, adapter string) bool { return adapter == "a" && from == "n1" && to == "n2" }))
	for _, size := range []int{4, 6, 9} {
		split := survey(size, func(from, to, _ string) bool { return (from < "n2") != (to < "n2") })
		require.Len(t, split, 1)
		assert.Contains(t, split[0], "look at the path: n1 a to n2 a", "two islands among %d nodes", size)
	}
	for _, size := range []int{2, 3, 1000} {
		conclusions := survey(size, func(_, _, adapter string) bool { return adapter == "a" })
		require.Len(t, conclusions, 1)
		assert.Contains(t, conclusions[0], "cannot be told", "a whole rail of %d nodes", size)
	}
}

func TestANodeThatLacksAnAdapterIsNamed(t *testing.T) {
	results, err := Survey([]string{"n0", "n1", "n2", "n3"}, Limits{}, func(rounds [][]Pair) (results []Result, _ error) {
		for _, pair := range slices.Concat(rounds...) {
			a := v1alpha1.Measurement{FromAdapter: "a", ToAdapter: "a", Reason: v1alpha1.ReasonUsable}
			b := v1alpha1.Measurement{FromAdapter: "b", ToAdapter: "b", Reason: v1alpha1.ReasonUsable}
			if pair.From == "n1" {
				b.FromAdapter, b.Uneven, b.Lacking = "a", "1 and 2", v1alpha1.PlaceSender
			} else if pair.To == "n1" {
				b.ToAdapter, b.Uneven, b.Lacking = "a", "2 and 1", v1alpha1.PlaceReceiver
			}
			results = append(results, Result{From: pair.From, To: pair.To, Measurement: a}, Result{From: pair.From, To: pair.To, Measurement: b})
		}
		return results, nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"At fault: n1 b."}, Conclusions(results))
}

func TestAPodThatDoesNotRunIsNoFaultOfTheFabric(t *testing.T) {
	assert.Equal(t, []string{"At fault: n2.", "The check's own Pod did not work on n1, which says nothing about the fabric."}, Conclusions([]Result{
		{From: "n0", To: "n1", Status: Failed, Measurement: failed(v1alpha1.PlaceReceiver, "no image")[0]},
		{From: "n2", Status: Failed, Measurement: v1alpha1.Measurement{Reason: v1alpha1.ReasonPortDown}},
	}))
}
