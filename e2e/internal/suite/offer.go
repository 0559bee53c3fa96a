package suite

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Slices returns the driver's ResourceSlices.
func (c *Cluster) Slices(ctx context.Context) ([]resourceapi.ResourceSlice, error) {
	list, err := c.Client.ResourceV1().ResourceSlices().List(ctx,
		metav1.ListOptions{FieldSelector: "spec.driver=" + v1alpha1.DriverName})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Devices returns what all drivers publish for a node, by name.
func (c *Cluster) Devices(ctx context.Context, node string) (map[string]resourceapi.Device, error) {
	list, err := c.Client.ResourceV1().ResourceSlices().List(ctx,
		metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, err
	}
	devices := map[string]resourceapi.Device{}
	for _, slice := range list.Items {
		for _, device := range slice.Spec.Devices {
			devices[device.Name] = device
		}
	}
	return devices, nil
}

// Node is what a node offers.
type Node struct {
	Name string
	// Adapters are the ibdevs of the active adapters that are not EFA, in order.
	Adapters []string
	// Members counts the adapters of the preferred group, if that is active.
	Members int
	// Tickets means that the cluster lacks consumable capacity.
	Tickets bool
}

// Nodes returns the nodes that offer something, by name.
func (c *Cluster) Nodes(ctx context.Context) ([]Node, error) {
	published, err := c.Slices(ctx)
	byName := map[string]Node{}
	for _, slice := range published {
		node := byName[slice.Spec.Pool.Name]
		node.Name = slice.Spec.Pool.Name
		for _, device := range slice.Spec.Devices {
			text := func(name resourceapi.QualifiedName) string {
				return ptr.Deref(device.Attributes[name].StringValue, "")
			}
			is := func(name resourceapi.QualifiedName) bool {
				return ptr.Deref(device.Attributes[name].BoolValue, false)
			}
			switch {
			case !is(v1alpha1.AttributeActive) || text(v1alpha1.AttributeLinkType) == string(v1alpha1.LinkEFA):
			case text(v1alpha1.AttributeType) == string(v1alpha1.TypeAdapter):
				node.Adapters = append(node.Adapters, text(v1alpha1.AttributeIBDev))
			case is(v1alpha1.AttributePreferred) && text(v1alpha1.AttributeScope) == string(v1alpha1.ScopeNode):
				node.Members = int(*device.Attributes[v1alpha1.AttributeAdapters].IntValue)
				node.Tickets = device.AllowMultipleAllocations == nil
			}
		}
		slices.Sort(node.Adapters)
		byName[node.Name] = node
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Node) int { return strings.Compare(a.Name, b.Name) }), err
}

// AwaitOffer waits until a node offers so many active adapters, and a preferred group of so many members.
func (c *Cluster) AwaitOffer(t *testing.T, name string, adapters, members int) {
	t.Helper()
	Await(t, fmt.Sprintf("%s to offer %d adapters and a group of %d", name, adapters, members),
		func(ctx context.Context) error {
			nodes, err := c.Nodes(ctx)
			if slices.ContainsFunc(nodes, func(n Node) bool {
				return n.Name == name && len(n.Adapters) == adapters && n.Members == members
			}) {
				return nil
			}
			return errors.Join(err, fmt.Errorf("the offer is %+v", nodes))
		})
}

// BesideGPUs returns the fake GPUs of a Pod's claim, and its node's adapters of a link type that share an attribute
// with one of them.
func (ns *Namespace) BesideGPUs(
	pod string, attribute resourceapi.QualifiedName, link v1alpha1.LinkType,
) (gpus, ibdevs []string) {
	ns.t.Helper()
	devices, err := ns.Devices(ns.t.Context(), ns.Get(pod).Spec.NodeName)
	require.NoError(ns.t, err)
	for _, result := range ns.Claim(pod).Status.Allocation.Devices.Results {
		if result.Driver == v1alpha1.FakeGPUDriver {
			gpus = append(gpus, result.Device)
		}
	}
	for _, device := range devices {
		ibdev := device.Attributes[v1alpha1.AttributeIBDev].StringValue
		isBeside := slices.ContainsFunc(gpus, func(gpu string) bool {
			return reflect.DeepEqual(devices[gpu].Attributes[attribute], device.Attributes[attribute])
		})
		if ibdev != nil && isBeside && *device.Attributes[v1alpha1.AttributeLinkType].StringValue == string(link) {
			ibdevs = append(ibdevs, *ibdev)
		}
	}
	return gpus, ibdevs
}
