package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/driver/internal/rails"
)

// A port that is no slower than its like rails, and keeps a lower rate for so long, was lowered on purpose.
const acceptAfter = 30 * time.Minute

type portID struct {
	adapter string
	number  int
}

// lowered is a rate below a port's own best.
type lowered struct {
	mbps  int64
	since time.Time
}

// slowRates describes, by adapter, each rate that is too low. It notes in the inventory those that it accepts.
func (m *Monitor) slowRates(inv inventory.Inventory, expected map[string]int64, now time.Time) map[string]string {
	slow := map[string]string{}
	like := likeRates(inv)
	earlier := m.lowered
	m.lowered = map[portID]lowered{}
	below := func(rate, wanted int64, whose string) string {
		return fmt.Sprintf("%s Gb/s, and %s %s", offer.FormatGbps(rate), whose, offer.FormatGbps(wanted))
	}
	for i := range inv.Adapters {
		a := &inv.Adapters[i]
		switch rate := a.RateMbps(); {
		// EFA's rate is a constant of the instance type.
		case rate == 0 || a.LinkType() == v1alpha1.LinkEFA:
		case expected[a.Name] > rate:
			slow[a.Name] = below(rate, expected[a.Name], "the DriverConfig expects")
		case expected[a.Name] > 0:
		case like[a.Name] > fastestPort(*a):
			slow[a.Name] = below(fastestPort(*a), like[a.Name], "its like rails have")
		default:
			a.Ports = slices.Clone(a.Ports)
			for j := range a.Ports {
				if port := &a.Ports[j]; m.isLowered(portID{a.Name, port.Number}, port, earlier, now) {
					slow[a.Name] = below(port.RateMbps, cmp.Or(port.AcceptedMbps, port.BestMbps), "it has had")
				}
			}
		}
	}
	return slow
}

func (m *Monitor) isLowered(id portID, port *inventory.Port, earlier map[portID]lowered, now time.Time) bool {
	if port.AcceptedMbps > 0 {
		port.AcceptedMbps = max(port.AcceptedMbps, port.RateMbps)
	}
	if port.RateMbps == 0 || port.RateMbps >= cmp.Or(port.AcceptedMbps, port.BestMbps) {
		return false
	}
	state := earlier[id]
	if state.mbps != port.RateMbps || !port.Active {
		state = lowered{port.RateMbps, now}
	}
	if now.Sub(state.since) >= acceptAfter {
		port.AcceptedMbps = port.RateMbps
		return false
	}
	m.lowered[id] = state
	return true
}

func fastestPort(a inventory.Adapter) (mbps int64) {
	for _, port := range a.Ports {
		mbps = max(mbps, port.RateMbps)
	}
	return mbps
}

// likeRates returns for each rail the rate that at least half of the rails of its board have.
func likeRates(inv inventory.Inventory) map[string]int64 {
	// One PCI ID serves boards of 200 and of 400 Gb/s, and a bond adds its ports' rates up.
	kindOf := func(a inventory.Adapter) string {
		return fmt.Sprint(a.VendorID, a.DeviceID, a.Board, strings.Contains(a.IBDev+a.Netdev, "bond"))
	}
	all := slices.DeleteFunc(rails.Find(inv).Rails, func(a inventory.Adapter) bool {
		return a.Gone || a.IsSoftware() || a.RateMbps() == 0
	})
	rates := map[string][]int64{}
	for _, a := range all {
		rates[kindOf(a)] = append(rates[kindOf(a)], fastestPort(a))
	}
	like := map[string]int64{}
	for _, a := range all {
		own := slices.Sorted(slices.Values(rates[kindOf(a)]))
		// The ports of a lone card often serve two networks.
		if slices.ContainsFunc(all, func(b inventory.Adapter) bool {
			return kindOf(b) == kindOf(a) && b.Card() != a.Card()
		}) {
			like[a.Name] = own[len(own)/2]
		}
	}
	return like
}
