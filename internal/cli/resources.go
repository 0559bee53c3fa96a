package cli

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cli/why"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/listing"
)

// ourSlices reads this driver's, of one node or with "" of all.
func (c *Client) ourSlices(node string) reading {
	which := fields.Set{"spec.driver": v1alpha1.DriverName}
	if node != "" {
		which["spec.nodeName"] = node
	}
	return c.slices(fields.SelectorFromSet(which).String())
}

func (c *Client) node(name string) reading {
	return func(ctx context.Context, s *cluster.State) (err error) {
		one := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
		s.Nodes, err = listing.Nodes(ctx, c.api, one)
		return err
	}
}

// resourceDevices reads the Pods, which alone tell who holds an extended resource.
func (c *Client) resourceDevices(ctx context.Context, resources []cluster.Resource) ([]cluster.Device, error) {
	if len(resources) == 0 {
		return nil, nil
	}
	devices := make([]cluster.Device, len(resources))
	byNode := map[string][]int{}
	for i, r := range resources {
		devices[i] = r.Device()
		byNode[r.Node.Name] = append(byNode[r.Node.Name], i)
	}
	var which metav1.ListOptions
	if len(byNode) == 1 {
		which.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", resources[0].Node.Name).String()
	}
	err := listing.Each(ctx, c.api.CoreV1().Pods(metav1.NamespaceAll).List, which, func(pod *corev1.Pod) {
		for _, i := range byNode[pod.Spec.NodeName] {
			if holder := resources[i].Holder(pod); holder != nil {
				devices[i].Holders = append(devices[i].Holders, *holder)
			}
		}
	})
	return devices, err
}

// suppliers reads the nodes that could give a Pod its extended resources. A tenant may not, and then learns less.
func (c *Client) suppliers(ctx context.Context, pod *corev1.Pod) (state cluster.State, err error) {
	switch node := pod.Spec.NodeName; {
	case !why.NeedsSuppliers(pod):
	case node == "":
		state, err = c.read(ctx, c.nodes(""), c.ourSlices(""))
	default:
		state, err = c.read(ctx, c.node(node), c.ourSlices(node))
	}
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return cluster.State{}, nil
	}
	return state, err
}
