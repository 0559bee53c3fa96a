package offer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// FormatGbps writes 2500 as "2.5".
func FormatGbps(mbps int64) string { return strconv.FormatFloat(float64(mbps)/1000, 'f', -1, 64) }

// Table describes the offer to a person.
func (o Offer) Table() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}

	if len(o.Adapters) == 0 {
		fmt.Fprintln(w, "No RDMA adapter is offered.")
	} else {
		row("ADAPTER", "IBDEV", "NETDEV", "LINK", "STATE", "GBPS", "NUMA", "PCIE ROOT", "VERBS", "HOLDERS")
	}
	for _, a := range o.Adapters {
		holders := strconv.Itoa(a.MaxHolders)
		if a.Exclusive {
			holders = "exclusive"
		}
		row(a.Name, a.IBDev, a.Netdev, string(a.LinkType()), state(a.Available(), len(a.Degraded) > 0),
			FormatGbps(a.RateMbps()), numaNodeOf(a.Adapter), a.PCIeRoot, a.Verbs.Name, holders)
	}
	if len(o.Groups) > 0 {
		fmt.Fprintln(w)
		row("GROUP", "SCOPE", "LINK", "STATE", "GBPS", "ROLE", "HOLDERS", "MEMBERS")
	}
	for _, g := range o.Groups {
		row(g.DeviceName(), string(g.Scope), string(g.LinkType()), state(g.Active(), g.Degraded()),
			FormatGbps(g.RateMbps()), g.role(), strconv.Itoa(g.MaxHolders), ibdevsOf(g.Members))
	}
	if len(o.Resources) > 0 {
		fmt.Fprintln(w)
		row("RESOURCE", "UNIT", "HEALTHY", "MEMBERS")
	}
	for _, r := range o.Resources {
		row(r.Name, string(r.Unit), fmt.Sprintf("%d/%d", r.Healthy(), len(r.Units())), ibdevsOf(r.Group.Members))
	}
	if len(o.Adapters) > 0 {
		fmt.Fprintln(w)
		row("RAIL", "REASON", "ADAPTERS")
	}
	for _, adapters := range o.byRailReason() {
		reason := adapters.reason
		row(map[bool]string{true: "yes", false: "no"}[reason.IsRail()], string(reason),
			ibdevsOf(adapters.all)+": "+reason.Explain())
	}
	if len(o.Notes) > 0 {
		fmt.Fprintln(w)
	}
	for _, note := range o.Notes {
		fmt.Fprintln(w, note)
	}
	_ = w.Flush() // A strings.Builder does not fail.
	return out.String()
}

type likeAdapters struct {
	reason v1alpha1.RailReason
	all    []inventory.Adapter
}

// byRailReason lists the rails first.
func (o Offer) byRailReason() (lists []likeAdapters) {
	for _, areRails := range []bool{true, false} {
		for _, a := range o.Adapters {
			if a.RailReason.IsRail() != areRails {
				continue
			}
			i := slices.IndexFunc(lists, func(l likeAdapters) bool { return l.reason == a.RailReason })
			if i < 0 {
				i = len(lists)
				lists = append(lists, likeAdapters{reason: a.RailReason})
			}
			lists[i].all = append(lists[i].all, a.Adapter)
		}
	}
	return lists
}

func (g Group) role() string {
	switch {
	case g.Preferred:
		return "preferred"
	case g.Default:
		return "default"
	}
	return ""
}

func state(active, degraded bool) string {
	text := "inactive"
	if active {
		text = "active"
	}
	if degraded {
		text += ",degraded"
	}
	return text
}
