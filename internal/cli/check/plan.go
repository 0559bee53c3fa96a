// Package check measures RDMA between nodes, with pairs of unprivileged Pods.
package check

import (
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
			i, busy, rounds = len(busy), append(busy, sets.New[string]()), append(rounds, nil)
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
	faults, tried := map[string]int{}, sets.New[Pair]()
	for _, r := range results {
		if tried.Insert(Pair{r.From, r.To}); r.isBad() {
			faults[r.From]++
			faults[r.To]++
		}
	}
	for _, r := range results {
		if !r.isOpen() {
			continue
		}
		var near []string
		for distance, at := 1, slices.Index(nodes, r.From); distance <= min(partnerDistance, len(nodes)); distance++ {
			near = append(near, nodes[(at+distance)%len(nodes)], nodes[(at+len(nodes)-distance)%len(nodes)])
		}
		if near = slices.DeleteFunc(near, func(node string) bool { return node == r.From || node == r.To }); len(near) == 0 {
			continue
		}
		partner := slices.MinFunc(near, func(a, b string) int { return faults[a] - faults[b] })
		for _, pair := range []Pair{{r.From, partner}, {partner, r.To}} {
			if !tried.Has(pair) {
				tried.Insert(pair)
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}
