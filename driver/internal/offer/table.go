package offer

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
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
		row(a.Name, a.IBDev, a.Netdev, string(a.LinkType()), state(a.Active()), FormatGbps(a.RateMbps()),
			numaNodeOf(a.Adapter), a.PCIeRoot, a.Verbs.Name, holders)
	}
	if len(o.Groups) > 0 {
		fmt.Fprintln(w)
		row("GROUP", "SCOPE", "LINK", "STATE", "GBPS", "ROLE", "HOLDERS", "MEMBERS")
	}
	for _, g := range o.Groups {
		var members []string
		for _, a := range g.Members {
			members = append(members, a.IBDev)
		}
		row(g.DeviceName(), string(g.Scope), string(g.LinkType()), state(g.Active()), FormatGbps(g.RateMbps()),
			g.role(), strconv.Itoa(g.MaxHolders), strings.Join(members, ","))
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

func (g Group) role() string {
	switch {
	case g.Preferred:
		return "preferred"
	case g.Default:
		return "default"
	}
	return ""
}

func state(active bool) string {
	if active {
		return "active"
	}
	return "inactive"
}
