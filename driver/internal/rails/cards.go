package rails

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// card is the ports of one link type on one card.
type card []port

func cardsOf(ports []port) []card {
	byCard := map[string]card{}
	for _, p := range ports {
		key := cmp.Or(p.Card(), p.Name)
		byCard[key] = append(byCard[key], p)
	}
	var cards []card
	for _, key := range slices.Sorted(maps.Keys(byCard)) {
		cards = append(cards, byCard[key])
	}
	return cards
}

// unlikeCard is unlike, for the most like of its ports. A dark port speaks only for a card that has no other.
func (n *network) unlikeCard(c card) v1alpha1.RailReason {
	if i := slices.IndexFunc(c, n.isProven); i >= 0 {
		return n.unlike(c[i])
	}
	return n.unlike(c[max(0, slices.IndexFunc(c, port.WasLinked))])
}

// inUse leaves out the cards that show no sign of being meant for use. No GPU is beside them to tell.
func (n *network) inUse(cards []card, machine []port, gpus int) []card {
	like := len(filter(cards, func(c card) bool { return c[0].kind == n.kind }))
	// An Ethernet port that is down looks the same with and without a cable, so numbers must tell.
	byDesign := like >= 2 && like <= gpus || like >= 3 && n.linkType != v1alpha1.LinkInfiniBand ||
		like >= 2 && n.hasTheLargestCards(machine)
	return filter(cards, func(c card) bool {
		servesElsewhere := slices.ContainsFunc(machine, func(p port) bool {
			return p.WasLinked() && p.Card() != "" && p.Card() == c[0].Card()
		})
		isMeant := slices.ContainsFunc(c, func(p port) bool {
			return p.WasLinked() || p.isBare || p.IsSoftware() || p.VirtualFunction ||
				(p.WasCabled() || p.NoGIDTable) && !servesElsewhere
		})
		isMeant = isMeant || byDesign && (!servesElsewhere || like == gpus)
		if !isMeant {
			n.leave(c, v1alpha1.NoRailNotCabled)
		}
		return isMeant
	})
}

// hasTheLargestCards tells that the machine has cards of other kinds, and that PCIe can carry less for each of them.
func (n *network) hasTheLargestCards(machine []port) bool {
	var own, others int64
	for _, p := range machine {
		if p.kind == n.kind {
			own = max(own, p.PCIeMbps)
		} else {
			others = max(others, p.PCIeMbps)
		}
	}
	return others > 0 && own > others
}

// reachesHalf tells that a port has had half of the network's rate, as a rail that has trained badly does.
func (n *network) reachesHalf(p port) bool { return 2*p.BestMbps() >= n.mbps }

// takeLike takes the cards of the network's kind. One at half of the rate is a rail that has trained badly, unless
// the others already go evenly with the GPUs. A lone card is joined by other kinds of its rate.
func (n *network) takeLike(cards []card, gpus int) {
	like := filter(cards, func(c card) bool { return n.unlikeCard(c) == "" })
	halved := filter(cards, func(c card) bool {
		return c[0].kind == n.kind && n.unlikeCard(c) == v1alpha1.NoRailSlower && slices.ContainsFunc(c, n.reachesHalf)
	})
	isEven := func(cards int) bool { return gpus > 0 && cards > 0 && (gpus%cards == 0 || cards%gpus == 0) }
	if isEven(len(like)) && !isEven(len(like)+len(halved)) {
		halved = nil
	}
	taken := slices.Concat(like, halved)
	// A link can also train at one lane of four. Only the numbers tell that from a slower network.
	slower := filter(cards, func(c card) bool {
		return c[0].kind == n.kind && n.unlikeCard(c) == v1alpha1.NoRailSlower
	})
	if !isEven(len(taken)) && len(like) > len(slower) && isEven(len(like)+len(slower)) {
		taken = slices.Concat(like, slower)
	}
	if len(taken) == 1 {
		taken = append(taken, filter(cards, func(c card) bool {
			return n.unlikeCard(c) == v1alpha1.NoRailOtherKind && slices.ContainsFunc(c, func(p port) bool {
				return p.WasLinked() && p.BestMbps() == n.mbps
			})
		})...)
	}
	for _, c := range cards {
		n.leave(c, n.unlikeCard(c))
	}
	n.takePorts(taken)
}

// takePorts takes from each card as many ports as the best-connected one has had links on.
func (n *network) takePorts(cards []card) {
	wanted, used, linked := 1, map[string]bool{}, []int{}
	for _, c := range cards {
		proven := filter(c, n.isProven)
		// A virtual function was made on purpose.
		wanted = max(wanted, len(filter(c, func(p port) bool { return p.Rail })),
			len(filter(c, func(p port) bool { return p.VirtualFunction })))
		linked = append(linked, len(proven))
		for _, p := range proven {
			used[p.position()] = true
		}
	}
	// Once the rails have served, it takes half of the cards, so that one stray cable does not stop the node.
	slices.Sort(linked)
	if slices.ContainsFunc(slices.Concat(cards...), func(p port) bool { return p.Rail }) {
		wanted = max(wanted, linked[len(linked)/2])
	} else if len(linked) > 0 {
		wanted = max(wanted, slices.Max(linked))
	}
	// On a lone card, nothing says that a port at half of the rate is another network's.
	isHalved := func(p port) bool { return n.unlike(p) == v1alpha1.NoRailSlower && n.reachesHalf(p) }
	if len(cards) == 1 {
		wanted = max(wanted, len(filter(cards[0], n.isProven))+len(filter(cards[0], isHalved)))
	}
	rank := func(p port) int {
		return slices.Index([]bool{
			p.Rail, n.isProven(p), p.VirtualFunction, used[p.position()], p.WasLinked(), p.WasCabled(), true,
		}, true)
	}
	for _, c := range cards {
		for i, p := range slices.SortedStableFunc(slices.Values(c), func(a, b port) int { return rank(a) - rank(b) }) {
			if i < wanted {
				n.members = append(n.members, p)
			} else {
				n.left[p.Name] = cmp.Or(n.unlike(p), v1alpha1.NoRailSparePort)
			}
		}
	}
}

// position is the number of the function on its card.
func (p port) position() string {
	_, number, _ := strings.Cut(cmp.Or(p.Parent, p.PCIAddress), ".")
	return number
}
