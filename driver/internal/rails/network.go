package rails

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// network is one answer to which ports are the rails: those of one link type, around one kind of card.
type network struct {
	linkType v1alpha1.LinkType
	kind     string
	// nearness is how close its cards are to the GPUs.
	nearness nearness
	// mbps is the rate of most of its bandwidth; 0 if no port has had a link.
	mbps int64
	// subnet is that of more than half of its ports; zero if there is none.
	subnet  inventory.Subnet
	members []port
	// left says why other ports of its link type are not members.
	left map[string]v1alpha1.RailReason
}

// linkTypes is in the order of preference among equally fast networks.
func linkTypes() []v1alpha1.LinkType {
	return []v1alpha1.LinkType{v1alpha1.LinkInfiniBand, v1alpha1.LinkRoCE, v1alpha1.LinkIWARP}
}

// networks returns those that have a member.
func networks(candidates []port, gpus []inventory.GPU) (all []*network) {
	for _, linkType := range linkTypes() {
		ports := filter(candidates, func(p port) bool { return p.LinkType() == linkType })
		near, level := besideGPUs(ports, gpus)
		for _, kind := range kindsOf(near) {
			n := newNetwork(linkType, kind, near)
			n.nearness = level
			n.takeBeside(cardsOf(near), len(gpus))
			all = append(all, n)
		}
		// A card that is set to InfiniBand has no other use, so its driver may just not be loaded yet.
		far := filter(ports, func(p port) bool {
			return (!p.isBare || linkType == v1alpha1.LinkInfiniBand) && !has(near, p)
		})
		for _, kind := range kindsOf(far) {
			n := newNetwork(linkType, kind, far)
			n.takeLike(n.inUse(cardsOf(far), candidates, len(gpus)), len(gpus))
			all = append(all, n)
		}
	}
	// Cards without any RDMA device are the rails only while nothing else is beside the GPUs: RDMA may be off on
	// purpose.
	hasDevice := func(n *network) bool { return slices.ContainsFunc(n.members, func(p port) bool { return !p.isBare }) }
	isOutdone := slices.ContainsFunc(all, func(n *network) bool { return n.nearness != apart && hasDevice(n) })
	return filter(all, func(n *network) bool { return len(n.members) > 0 && (hasDevice(n) || !isOutdone) })
}

func newNetwork(linkType v1alpha1.LinkType, kind string, ports []port) *network {
	n := &network{linkType: linkType, kind: kind, left: map[string]v1alpha1.RailReason{}}
	ports = filter(ports, func(p port) bool { return p.kind == kind })
	bandwidth := map[int64]int64{}
	for _, p := range ports {
		bandwidth[p.BestMbps()] += p.BestMbps()
	}
	n.mbps = slices.MaxFunc(slices.Collect(maps.Keys(bandwidth)), func(a, b int64) int {
		return cmp.Or(cmp.Compare(bandwidth[a], bandwidth[b]), cmp.Compare(a, b))
	})
	known := filter(ports, func(p port) bool { return p.Subnet() != inventory.Subnet{} && p.BestMbps() == n.mbps })
	n.subnet = majority(known, func(p port) inventory.Subnet { return p.Subnet() })
	return n
}

// unlike tells what is known to set a port apart from the network's own. Of a port that has had no link, little is.
func (n *network) unlike(p port) v1alpha1.RailReason {
	switch none := (inventory.Subnet{}); {
	case n.subnet != none && p.Subnet() != none && p.Subnet() != n.subnet:
		return v1alpha1.NoRailOtherSubnet
	case p.WasLinked() && p.BestMbps() < n.mbps:
		return v1alpha1.NoRailSlower
	case p.kind != n.kind:
		return v1alpha1.NoRailOtherKind
	}
	return ""
}

// isProven tells that a port has had a link like the network's own.
func (n *network) isProven(p port) bool {
	p.kind = n.kind
	return p.WasLinked() && n.unlike(p) == ""
}

func (n *network) leave(c card, reason v1alpha1.RailReason) {
	for _, p := range c {
		n.left[p.Name] = reason
	}
}

func (n *network) reasonFor(p port) v1alpha1.RailReason {
	switch {
	case n == nil:
		return v1alpha1.NoRailNotCabled
	case has(n.members, p) && n.nearness != apart:
		return v1alpha1.RailBesideGPU
	case has(n.members, p):
		return v1alpha1.RailLikeCards
	case p.LinkType() != n.linkType:
		return v1alpha1.NoRailOtherLinkType
	case n.nearness != apart:
		return cmp.Or(n.left[p.Name], v1alpha1.NoRailAwayFromGPUs)
	}
	return cmp.Or(n.left[p.Name], n.unlike(p), v1alpha1.NoRailOtherKind)
}

// slowestGuessMbps is the least that a card is taken for before its first link.
const slowestGuessMbps = 100_000

func (n *network) wasLinked() bool { return slices.ContainsFunc(n.members, port.WasLinked) }

// weight is the network's bandwidth. A card that may yet get a link is taken for the machine's fastest, as far as its
// PCIe allows, so that the network is not passed over for what came up first.
func (n *network) weight(fastest int64, hasInfiniBand bool) (mbps int64) {
	for _, c := range cardsOf(n.members) {
		switch {
		case slices.ContainsFunc(c, port.WasLinked), n.wasLinked() && !slices.ContainsFunc(c, port.WasCabled):
			mbps += n.mbps * int64(len(c))
		// Unused Ethernet cards are common, and InfiniBand that has a link is there for RDMA.
		case hasInfiniBand && n.linkType != v1alpha1.LinkInfiniBand && n.nearness == apart:
			mbps += min(fastest, c[0].PCIeMbps)
		default:
			mbps += min(fastest, cmp.Or(c[0].PCIeMbps, fastest))
		}
	}
	// Traffic from a GPU to a card beside it does not cross between the CPUs.
	if n.nearness == sameSwitch || n.nearness == sameRoot && n.wasLinked() {
		mbps *= 2
	}
	return mbps
}

// bestOf returns the network with the most weight, or nil.
func bestOf(all []*network) *network {
	fastest := int64(slowestGuessMbps)
	hasInfiniBand := false
	for _, n := range all {
		fastest = max(fastest, n.mbps*int64(len(n.members)/len(cardsOf(n.members))))
		hasInfiniBand = hasInfiniBand || n.linkType == v1alpha1.LinkInfiniBand && n.wasLinked()
	}
	weight := func(n *network) int64 { return n.weight(fastest, hasInfiniBand) }
	// Of equals beside the GPUs, one that is dark is waited for. Elsewhere it is the less certain.
	certainty := func(n *network) int {
		if n.wasLinked() == (n.nearness == apart) {
			return 1
		}
		return 0
	}
	if len(all) == 0 {
		return nil
	}
	return slices.MaxFunc(all, func(a, b *network) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)),
			slices.Index(linkTypes(), b.linkType)-slices.Index(linkTypes(), a.linkType),
			cmp.Compare(a.nearness, b.nearness), certainty(a)-certainty(b), len(a.members)-len(b.members))
	})
}

func kindsOf(ports []port) []string {
	return slices.Sorted(maps.Keys(count(ports, func(p port) string { return p.kind })))
}

func has(ports []port, wanted port) bool {
	return slices.ContainsFunc(ports, func(p port) bool { return p.Name == wanted.Name })
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !keep(one) })
}

func count[T any, K comparable](all []T, key func(T) K) map[K]int {
	counts := map[K]int{}
	for _, one := range all {
		counts[key(one)]++
	}
	return counts
}

// majority returns the key of more than half, or the zero value.
func majority[T any, K comparable](all []T, key func(T) K) (most K) {
	for k, n := range count(all, key) {
		if 2*n > len(all) {
			return k
		}
	}
	return most
}
