// Package check measures RDMA between nodes, with pairs of unprivileged Pods.
package check

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Pair is a sending and a receiving node.
type Pair struct{ From, To string }

// Survey measures the ring of the nodes, and then both ends of each bad pair with other partners.
// It returns the graded results, also those so far if measure fails.
func Survey(nodes []string, limits Limits, measure func(rounds [][]Pair) ([]Result, error)) ([]Result, error) {
	results, err := measure(ring(nodes))
	grade(results, limits)
	if pairs := retests(nodes, results); err == nil && len(pairs) > 0 {
		var more []Result
		more, err = measure(inRounds(pairs))
		results = append(results, more...)
		grade(results, limits)
	}
	blame(results)
	return results, err
}

// ring has each node send to the next, so that each is tried in both directions.
// That takes two rounds, or three for an odd number.
func ring(nodes []string) [][]Pair {
	if len(nodes) < 2 {
		return nil
	}
	var pairs []Pair
	for i, node := range nodes {
		pairs = append(pairs, Pair{node, nodes[(i+1)%len(nodes)]})
	}
	return inRounds(pairs)
}

// inRounds puts each pair into the first round in which both of its nodes are free.
func inRounds(pairs []Pair) (rounds [][]Pair) {
	var busy []sets.Set[string]
	for _, pair := range pairs {
		i := slices.IndexFunc(busy, func(nodes sets.Set[string]) bool { return !nodes.HasAny(pair.From, pair.To) })
		if i < 0 {
			i = len(busy)
			busy = append(busy, sets.New[string]())
			rounds = append(rounds, nil)
		}
		busy[i].Insert(pair.From, pair.To)
		rounds[i] = append(rounds[i], pair)
	}
	return rounds
}

// A partner comes from this near in the ring: it then shares the zone, and no node is everybody's partner.
const partnerDistance = 4

// retests gives the sender of each open fault another receiver, and its receiver another sender.
func retests(nodes []string, results []Result) (pairs []Pair) {
	faults, passed := map[string]int{}, map[Pair]bool{}
	for _, r := range results {
		pair := Pair{r.From, r.To}
		soFar, tried := passed[pair]
		passed[pair] = (soFar || !tried) && !r.isBad()
		if r.isBad() {
			faults[r.From]++
			faults[r.To]++
		}
	}
	for _, r := range results {
		if !r.isOpen() {
			continue
		}
		partner := func(node string) string {
			near := slices.DeleteFunc(neighbours(nodes, node), func(other string) bool {
				return other == r.From || other == r.To
			})
			// Where the fabric is split, only one that it has passed with is sure to be on its side.
			i := slices.IndexFunc(near, func(other string) bool {
				return passed[Pair{node, other}] || passed[Pair{other, node}]
			})
			if i >= 0 {
				return near[i]
			}
			slices.SortStableFunc(near, func(a, b string) int { return faults[a] - faults[b] })
			return cmp.Or(near...)
		}
		for _, pair := range []Pair{{r.From, partner(r.From)}, {partner(r.To), r.To}} {
			if _, tried := passed[pair]; !tried && pair.From != "" && pair.To != "" {
				passed[pair] = false
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}

// neighbours returns the nodes near one in the ring, the nearest first.
func neighbours(nodes []string, node string) (near []string) {
	at := slices.Index(nodes, node)
	for distance := 1; distance <= min(partnerDistance, len(nodes)); distance++ {
		near = append(near, nodes[(at+distance)%len(nodes)], nodes[(at+len(nodes)-distance)%len(nodes)])
	}
	return near
}
