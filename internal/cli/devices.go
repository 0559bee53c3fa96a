package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// DevicesOptions narrow `kubectl fabric devices`.
type DevicesOptions struct {
	Nodes             []string
	Selector          string
	Inactive, Summary bool
}

// Devices prints adapters and groups with their holders.
func (c *Client) Devices(ctx context.Context, options DevicesOptions) error {
	devices, err := c.devices(ctx, options)
	if err != nil {
		return err
	}
	if options.Summary {
		return c.printSummaries(slices.DeleteFunc(cluster.Summarize(devices), func(s cluster.NodeSummary) bool {
			return options.Inactive && len(s.Inactive) == 0
		}))
	}
	devices = slices.DeleteFunc(devices, func(d cluster.Device) bool { return options.Inactive && d.Active })
	if c.isData() {
		return printData(c.Output, "DeviceList", devices)
	}
	if len(devices) == 0 {
		c.Note(noDevices)
		return nil
	}
	rail := "+RAIL"
	if slices.ContainsFunc(devices, func(d cluster.Device) bool { return d.RailReason != "" && !d.Rail }) {
		rail = "RAIL"
	}
	t := newTable("NODE", "DEVICE", "ADAPTERS", "LINK", "GBPS", "STATE", rail, "NUMA", "+PCIE ROOT", "+NETDEV",
		"+DRIVER", "+FIRMWARE", "HOLDERS", "PODS")
	if slices.ContainsFunc(devices, func(d cluster.Device) bool { return noteOn(d) != "" }) {
		t.headings = append(t.headings, "NOTE")
	}
	for _, d := range devices {
		// A node has up to a dozen parts, which say nothing new while nobody holds them.
		if d.IsPart() && len(d.Holders) == 0 && !c.wide() {
			continue
		}
		var adapters, numa string
		switch d.Type {
		case v1alpha1.TypeGroup:
			adapters = fmt.Sprint("group of ", d.Adapters)
		case cluster.TypeExtendedResource:
			adapters = fmt.Sprint("units of ", d.Adapters)
		case v1alpha1.TypeAdapter:
			adapters = d.IBDev
		}
		if d.NUMANode != nil {
			numa = fmt.Sprint(*d.NUMANode)
		}
		state, colour := stateOf(d)
		cells := []string{
			d.Node, d.Name, adapters, string(d.LinkType), fmt.Sprint(d.RateGbps), state, railOf(d), numa, d.PCIeRoot,
			d.Netdev, d.Driver, d.Firmware,
			fmt.Sprintf("%d/%d", d.Taken(), d.MaxHolders), c.holders(d.Holders), noteOn(d),
		}
		t.add(colour, cells[:len(t.headings)]...)
	}
	return c.printTable(t)
}

// noteOn tells why and since when an adapter is degraded or cordoned.
func noteOn(d cluster.Device) string {
	var notes []string
	if d.Degradation != nil {
		notes = append(notes, d.Degradation.String())
	}
	if d.Cordon != nil {
		notes = append(notes, d.Cordon.String())
	}
	return strings.Join(notes, "; ")
}

const noDevices = "No such devices. If there should be, `kubectl fabric doctor` says what is missing."

func (c *Client) devices(ctx context.Context, options DevicesOptions) ([]cluster.Device, error) {
	var only string
	if len(options.Nodes) == 1 {
		only = options.Nodes[0]
	}
	state, err := c.read(ctx, c.ourSlices(only), c.claims)
	if err != nil {
		return nil, err
	}
	narrowed := len(options.Nodes) > 0 || options.Selector != ""
	isCordoned := func(p cluster.Published) bool { return p.Is(v1alpha1.AttributeCordoned) }
	if narrowed || len(state.AdaptersOfResources()) > 0 || slices.ContainsFunc(state.Published(), isCordoned) {
		if err := c.nodes(options.Selector)(ctx, &state); apierrors.IsForbidden(err) && !narrowed {
			c.Note("Extended resources and the reasons for cordons are left out, since the Nodes tell of them: %v", err)
		} else if err != nil {
			return nil, err
		}
	}
	if state.Nodes, err = keepNodes(state.Nodes, options.Nodes); err != nil {
		return nil, err
	}
	kept := sets.New[string]()
	for _, node := range state.Nodes {
		kept.Insert(node.Name)
	}
	devices := slices.DeleteFunc(state.Devices(), func(d cluster.Device) bool { return narrowed && !kept.Has(d.Node) })
	resources, err := c.resourceDevices(ctx, state.Resources())
	if apierrors.IsForbidden(err) {
		c.Note("Extended resources are left out, since only the Pods tell who holds them: %v", err)
		return devices, nil
	}
	return cluster.Sort(append(devices, resources...)), err
}

func railOf(d cluster.Device) string {
	switch {
	case d.RailReason == "":
		return ""
	case d.Rail:
		return "yes:" + string(d.RailReason)
	}
	return "no:" + string(d.RailReason)
}

func stateOf(d cluster.Device) (state string, colour tone) {
	state = "active"
	if !d.Active {
		state, colour = "inactive", bad
	}
	if d.Degraded {
		state, colour = state+",degraded", bad
	}
	if d.Cordoned {
		state, colour = state+",cordoned", doubtful
	}
	if d.Exclusive {
		state += ",exclusive"
	}
	if d.Fake {
		state += ",fake"
	}
	return state, colour
}

func (o Output) holders(holders []cluster.Holder) string {
	var names []string
	for _, holder := range holders {
		names = append(names, holder.Names()...)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if o.wide() {
		return strings.Join(names, ", ")
	}
	return cluster.Some(names)
}

func (o Output) printSummaries(summaries []cluster.NodeSummary) error {
	if o.isData() {
		return printData(o, "NodeSummaryList", summaries)
	}
	if len(summaries) == 0 {
		o.Note(noDevices)
		return nil
	}
	t := newTable("NODE", "LINK", "ACTIVE", "GBPS", "HOLDERS", "INACTIVE")
	for _, s := range summaries {
		var links []string
		for _, link := range s.LinkTypes {
			links = append(links, string(link))
		}
		colour := neutral
		if len(s.Inactive) > 0 {
			colour = bad
		}
		t.add(colour, s.Node, strings.Join(links, ","), fmt.Sprintf("%d/%d", s.Adapters-len(s.Inactive), s.Adapters),
			fmt.Sprint(s.RateGbps), fmt.Sprint(s.Holders), cluster.Some(s.Inactive))
	}
	return o.printTable(t)
}
