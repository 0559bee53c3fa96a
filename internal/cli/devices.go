package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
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
		return c.printSummaries(slices.DeleteFunc(cluster.Summarize(devices), func(s cluster.NodeSummary) bool { return options.Inactive && len(s.Inactive) == 0 }))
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
	t := newTable("NODE", "DEVICE", "ADAPTERS", "LINK", "GBPS", "STATE", rail, "NUMA", "+PCIE ROOT", "+NETDEV", "+DRIVER", "+FIRMWARE", "HOLDERS", "PODS")
	for _, d := range devices {
		// A node has up to a dozen parts, which say nothing new while nobody holds them.
		if d.IsPart() && len(d.Holders) == 0 && !c.wide() {
			continue
		}
		adapters, numa := d.IBDev, ""
		if d.Type == v1alpha1.TypeGroup {
			adapters = fmt.Sprint("group of ", d.Adapters)
		}
		if d.NUMANode != nil {
			numa = fmt.Sprint(*d.NUMANode)
		}
		state, colour := stateOf(d)
		t.add(colour, d.Node, d.Name, adapters, string(d.LinkType), fmt.Sprint(d.RateGbps), state, railOf(d), numa, d.PCIeRoot, d.Netdev, d.Driver, d.Firmware,
			fmt.Sprintf("%d/%d", len(d.Holders), d.MaxHolders), c.holders(d.Holders))
	}
	return c.printTable(t)
}

const noDevices = "No such devices. If there should be, `kubectl fabric doctor` says what is missing."

func (c *Client) devices(ctx context.Context, options DevicesOptions) ([]cluster.Device, error) {
	which := fields.Set{"spec.driver": v1alpha1.DriverName}
	if len(options.Nodes) == 1 {
		which["spec.nodeName"] = options.Nodes[0]
	}
	readings, narrowed := []reading{c.slices(fields.SelectorFromSet(which).String()), c.claims}, len(options.Nodes) > 0 || options.Selector != ""
	if narrowed {
		readings = append(readings, c.nodes(options.Selector))
	}
	state, err := c.read(ctx, readings...)
	if err != nil {
		return nil, err
	}
	nodes, err := keepNodes(state.Nodes, options.Nodes)
	kept := sets.New[string]()
	for _, node := range nodes {
		kept.Insert(node.Name)
	}
	return slices.DeleteFunc(state.Devices(), func(d cluster.Device) bool { return narrowed && !kept.Has(d.Node) }), err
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
	if names = slices.Compact(names); o.wide() {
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
		t.add(colour, s.Node, strings.Join(links, ","), fmt.Sprintf("%d/%d", s.Adapters-len(s.Inactive), s.Adapters), fmt.Sprint(s.RateGbps), fmt.Sprint(s.Holders), cluster.Some(s.Inactive))
	}
	return o.printTable(t)
}
