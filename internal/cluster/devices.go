package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Device is an adapter, a group or an extended resource, with its holders.
type Device struct {
	Node     string              `json:"node"`
	Name     string              `json:"name"`
	Type     v1alpha1.DeviceType `json:"type"`
	LinkType v1alpha1.LinkType   `json:"linkType"`
	RateGbps int64               `json:"rateGbps"`
	Active   bool                `json:"active"`
	// Degraded and Cordoned are true for a group if they are for a member. An adapter also has the particulars.
	Degraded    bool             `json:"degraded,omitempty"`
	Cordoned    bool             `json:"cordoned,omitempty"`
	Degradation *Degradation     `json:"degradation,omitempty"`
	Cordon      *v1alpha1.Cordon `json:"cordon,omitempty"`
	Fake        bool             `json:"fake,omitempty"`
	NUMANode    *int64           `json:"numaNode,omitempty"`
	PCIeRoot    string           `json:"pcieRoot,omitempty"`

	IBDev     string `json:"ibdev,omitempty"`
	Netdev    string `json:"netdev,omitempty"`
	Driver    string `json:"driver,omitempty"`
	Firmware  string `json:"firmware,omitempty"`
	Exclusive bool   `json:"exclusive,omitempty"`
	// RailReason says why an adapter is a rail, or is not.
	Rail       bool                `json:"rail,omitempty"`
	RailReason v1alpha1.RailReason `json:"railReason,omitempty"`

	Scope    v1alpha1.Scope `json:"scope,omitempty"`
	Adapters int64          `json:"adapters,omitempty"`

	MaxHolders int64    `json:"maxHolders"`
	Holders    []Holder `json:"holders"`
}

// Devices returns this driver's devices by node, adapters first. A group's tickets are one device.
func (s State) Devices() []Device {
	holders := s.Holders()
	ours := slices.DeleteFunc(s.Published(), func(p Published) bool { return !p.Ours() })
	devices := make([]Device, 0, len(ours))
	index := map[ID]int{}
	for _, p := range ours {
		id := p.ID()
		if p.Text(v1alpha1.AttributeScope) == string(v1alpha1.ScopeNode) {
			id.Name = "node-" + p.Text(v1alpha1.AttributeGroup)
		}
		if _, known := index[id]; !known {
			index[id] = len(devices)
			devices = append(devices, describe(id.Name, p))
		}
		d, places := &devices[index[id]], p.Capacity[v1alpha1.CapacityHolders].Value
		d.MaxHolders += max(1, places.Value())
		d.Holders = append(d.Holders, holders[p.ID()]...)
	}
	for _, node := range s.Nodes {
		for adapter, cordon := range v1alpha1.CordonsOf(node.Annotations) {
			if i, known := index[ID{v1alpha1.DriverName, node.Name, adapter}]; known {
				devices[i].Cordon = &cordon
			}
		}
	}
	return Sort(devices)
}

// Sort orders devices by node: adapters, then groups, then extended resources.
func Sort(devices []Device) []Device {
	types := []v1alpha1.DeviceType{v1alpha1.TypeAdapter, v1alpha1.TypeGroup, TypeExtendedResource}
	slices.SortFunc(devices, func(a, b Device) int {
		return cmp.Or(strings.Compare(a.Node, b.Node), slices.Index(types, a.Type)-slices.Index(types, b.Type),
			strings.Compare(a.Name, b.Name))
	})
	return devices
}

func describe(name string, p Published) Device {
	return Device{
		Node:        p.Node,
		Name:        name,
		Type:        v1alpha1.DeviceType(p.Text(v1alpha1.AttributeType)),
		LinkType:    v1alpha1.LinkType(p.Text(v1alpha1.AttributeLinkType)),
		RateGbps:    p.Number(v1alpha1.AttributeRateGbps),
		Active:      p.Is(v1alpha1.AttributeActive),
		Degraded:    p.Is(v1alpha1.AttributeDegraded),
		Cordoned:    p.Is(v1alpha1.AttributeCordoned),
		Degradation: p.Degradation(),
		Fake:        p.Is(v1alpha1.AttributeFake),
		NUMANode:    p.Attributes[v1alpha1.StandardNUMANode].IntValue,
		PCIeRoot:    p.Text(v1alpha1.StandardPCIeRoot),
		IBDev:       p.Text(v1alpha1.AttributeIBDev),
		Netdev:      p.Text(v1alpha1.AttributeNetdev),
		Driver:      p.Text(v1alpha1.AttributeDriver),
		Firmware:    p.Text(v1alpha1.AttributeFirmware),
		Exclusive:   p.Is(v1alpha1.AttributeExclusive),
		Rail:        p.Is(v1alpha1.AttributeRail),
		RailReason:  v1alpha1.RailReason(p.Text(v1alpha1.AttributeRailReason)),
		Scope:       v1alpha1.Scope(p.Text(v1alpha1.AttributeScope)),
		Adapters:    p.Number(v1alpha1.AttributeAdapters),
		Holders:     []Holder{},
	}
}

// IsPart is true for the part of a group on one NUMA node or under one PCIe root.
func (d Device) IsPart() bool { return d.Type == v1alpha1.TypeGroup && d.Scope != v1alpha1.ScopeNode }

// NodeSummary is a node's devices in one line.
type NodeSummary struct {
	Node      string              `json:"node"`
	LinkTypes []v1alpha1.LinkType `json:"linkTypes"`
	Adapters  int                 `json:"adapters"`
	// Inactive names the adapters that take no new claim, and RateGbps sums the others.
	Inactive []string `json:"inactive,omitempty"`
	RateGbps int64    `json:"rateGbps"`
	Holders  int      `json:"holders"`
}

// Summarize takes devices in the order of Devices.
func Summarize(devices []Device) []NodeSummary {
	summaries := []NodeSummary{}
	for i, d := range devices {
		if i == 0 || d.Node != devices[i-1].Node {
			summaries = append(summaries, NodeSummary{Node: d.Node})
		}
		s := &summaries[len(summaries)-1]
		if !slices.Contains(s.LinkTypes, d.LinkType) {
			s.LinkTypes = append(s.LinkTypes, d.LinkType)
		}
		s.Holders += len(d.Holders)
		if d.Type != v1alpha1.TypeAdapter {
			continue
		}
		s.Adapters++
		if d.Active {
			s.RateGbps += d.RateGbps
		} else {
			s.Inactive = append(s.Inactive, d.IBDev)
		}
	}
	return summaries
}
