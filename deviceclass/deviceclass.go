// Package deviceclass defines fabric-dra's DeviceClasses and builds claims for them.
// The chart's classes are generated from it.
package deviceclass

import (
	"fmt"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const suffix = "." + v1alpha1.DriverName

// The built-in classes. Each selects active devices only.
const (
	// RDMA is one adapter that is not EFA.
	RDMA = "rdma" + suffix
	// InfiniBand, RoCE and EFA are one adapter of that link type.
	InfiniBand = "infiniband" + suffix
	RoCE       = "roce" + suffix
	EFA        = "efa" + suffix

	// NodeRDMA is the node's preferred group.
	NodeRDMA = "node-rdma" + suffix
	// NodeInfiniBand, NodeRoCE and NodeEFA are the node's default group of that link type.
	NodeInfiniBand = "node-infiniband" + suffix
	NodeRoCE       = "node-roce" + suffix
	NodeEFA        = "node-efa" + suffix

	// NUMARDMA and NUMAEFA are the part of NodeRDMA and NodeEFA on one NUMA node.
	NUMARDMA = "numa-rdma" + suffix
	NUMAEFA  = "numa-efa" + suffix
	// PCIeRDMA and PCIeEFA are their part under one PCIe root.
	PCIeRDMA = "pcie-rdma" + suffix
	PCIeEFA  = "pcie-efa" + suffix
)

// Builtin returns the built-in classes.
func Builtin() []*resourceapi.DeviceClass {
	adapter := is(v1alpha1.AttributeType, v1alpha1.TypeAdapter)
	link := func(t v1alpha1.LinkType) string { return is(v1alpha1.AttributeLinkType, t) }
	preferred := attribute(v1alpha1.AttributePreferred)
	isDefault := attribute(v1alpha1.AttributeDefault)
	node := group(v1alpha1.ScopeNode)
	numa := group(v1alpha1.ScopeNUMANode)
	pcie := group(v1alpha1.ScopePCIeRoot)
	return []*resourceapi.DeviceClass{
		class(RDMA, adapter, "!("+link(v1alpha1.LinkEFA)+")"),
		class(InfiniBand, adapter, link(v1alpha1.LinkInfiniBand)),
		class(RoCE, adapter, link(v1alpha1.LinkRoCE)),
		class(EFA, adapter, link(v1alpha1.LinkEFA)),
		class(NodeRDMA, node, preferred),
		class(NodeInfiniBand, node, isDefault, link(v1alpha1.LinkInfiniBand)),
		class(NodeRoCE, node, isDefault, link(v1alpha1.LinkRoCE)),
		class(NodeEFA, node, isDefault, link(v1alpha1.LinkEFA)),
		class(NUMARDMA, numa, preferred),
		class(NUMAEFA, numa, isDefault, link(v1alpha1.LinkEFA)),
		class(PCIeRDMA, pcie, preferred),
		class(PCIeEFA, pcie, isDefault, link(v1alpha1.LinkEFA)),
	}
}

// ForGroup returns the class of a group that the DriverConfig names.
func ForGroup(name string) *resourceapi.DeviceClass {
	return class(name+suffix, group(v1alpha1.ScopeNode), is(v1alpha1.AttributeGroup, name))
}

// class tests the driver first, and callers test the type before its attributes:
// reading an attribute that a device lacks aborts the whole allocation.
func class(name string, conditions ...string) *resourceapi.DeviceClass {
	all := append([]string{
		"device.driver == " + strconv.Quote(v1alpha1.DriverName), attribute(v1alpha1.AttributeActive),
	}, conditions...)
	return &resourceapi.DeviceClass{
		TypeMeta:   metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "DeviceClass"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: resourceapi.DeviceClassSpec{Selectors: []resourceapi.DeviceSelector{
			{CEL: &resourceapi.CELDeviceSelector{Expression: strings.Join(all, and)}},
		}},
	}
}

const and = " &&\n"

func group(scope v1alpha1.Scope) string {
	return is(v1alpha1.AttributeType, v1alpha1.TypeGroup) + and + is(v1alpha1.AttributeScope, scope)
}

func attribute(name string) string {
	return fmt.Sprintf("device.attributes[%q].%s", v1alpha1.DriverName, name)
}

func is[T ~string](name string, value T) string {
	return attribute(name) + " == " + strconv.Quote(string(value))
}
