package rails

import (
	"maps"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// nearness is how many elements of its PCI path a card has in common with a GPU, at least.
type nearness int

const (
	apart nearness = iota
	sameRoot
	// Devices can share a root port only through a switch below it.
	sameSwitch
)

func shared(a, b inventory.Path) (elements int) {
	ours := a.Bridges()
	theirs := b.Bridges()
	for elements < min(len(ours), len(theirs)) && ours[elements] == theirs[elements] {
		elements++
	}
	return elements
}

// besideGPUs returns the ports that are as close to a GPU as the machine usually has them. It returns none unless
// that is how the machine is built: one card can be beside a GPU by chance, and on a guest's flat bus all are.
func besideGPUs(ports []port, gpus []inventory.GPU) ([]port, nearness) {
	closest := make([]int, len(gpus))
	for i, gpu := range gpus {
		for _, p := range ports {
			closest[i] = max(closest[i], shared(gpu.PCIPath, p.PCIPath))
		}
	}
	served := func(level nearness) []int {
		return filter(closest, func(elements int) bool { return elements >= int(level) })
	}
	level := sameSwitch
	if 2*len(served(sameSwitch)) < max(1, len(gpus)) {
		level = sameRoot
		if 2*len(served(sameRoot)) <= len(gpus) {
			return nil, apart
		}
	}
	depths := slices.Sorted(slices.Values(served(level)))
	usual := depths[(len(depths)-1)/2]
	near := filter(ports, func(p port) bool {
		for i, gpu := range gpus {
			if shared(gpu.PCIPath, p.PCIPath) >= max(int(level), min(usual, closest[i])) {
				return !p.Software
			}
		}
		return false
	})
	if len(count(near, func(p port) string {
		return p.anchor(level)
	})) < 2 && (level == sameRoot || 2*len(depths) == len(gpus)) {
		return nil, apart
	}
	return near, level
}

// anchor is the root or the switch that a port shares with its GPUs.
func (p port) anchor(level nearness) string { return strings.Join(p.PCIPath.Bridges()[:level], "/") }

// slot is the way down from there, without the bus numbers, so it is the same for cards that are seated alike.
func (p port) slot(level nearness) string {
	var way []string
	for _, bridge := range p.PCIPath.Bridges()[level:] {
		way = append(way, bridge[strings.LastIndex(bridge, ":")+1:])
	}
	return strings.Join(way, "/")
}

// takeBeside takes from each switch or root as many cards as most of them have, the most like first.
func (n *network) takeBeside(cards []card, gpus int) {
	anchors := map[string][]card{}
	for _, c := range cards {
		anchors[c[0].anchor(n.nearness)] = append(anchors[c[0].anchor(n.nearness)], c)
	}
	if len(anchors) == 1 {
		n.takeLike(cards, gpus)
		return
	}
	isLike := func(c card) bool { return n.unlikeCard(c) == "" }
	var counts []int
	for _, own := range anchors {
		counts = append(counts, len(filter(own, isLike)))
	}
	slices.Sort(counts)
	usual := max(1, counts[len(counts)/2])
	like := filter(cards, isLike)
	board := majority(like, func(c card) string { return c[0].Board })
	slot := majority(like, func(c card) string { return c[0].slot(n.nearness) })
	// A rail that is down must rank above another network's card that is up, so the link counts last.
	rank := func(c card) []int {
		return penalties(c[0].kind != n.kind, board != "" && c[0].Board != board, !isLike(c),
			slot != "" && c[0].slot(n.nearness) != slot, !slices.ContainsFunc(c, n.isProven))
	}

	var taken []card
	for _, anchor := range slices.Sorted(maps.Keys(anchors)) {
		own := anchors[anchor]
		slices.SortStableFunc(own, func(a, b card) int { return slices.Compare(rank(a), rank(b)) })
		for i, c := range own {
			isProven := slices.ContainsFunc(c, n.isProven)
			switch {
			case c[0].kind != n.kind && !isProven:
				n.leave(c, n.unlikeCard(c))
			// Nothing tells it from one that is taken.
			case i < usual, isProven && slices.Equal(rank(c), rank(own[usual-1])):
				taken = append(taken, c)
			default:
				n.leave(c, v1alpha1.NoRailExtraCard)
			}
		}
	}
	n.takePorts(taken)
}

func penalties(faults ...bool) []int {
	scores := make([]int, len(faults))
	for i, fault := range faults {
		if fault {
			scores[i] = 1
		}
	}
	return scores
}
