package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// Topology prints a node's adapters and GPUs by NUMA node and PCIe root.
func (c *Client) Topology(ctx context.Context, node string) error {
	if _, err := c.api.CoreV1().Nodes().Get(ctx, node, metav1.GetOptions{}); err != nil {
		return err
	}
	state, err := c.read(ctx, c.slices(fields.OneTermEqualSelector("spec.nodeName", node).String()), c.claims)
	if err != nil {
		return err
	}
	topology := state.Topology(node)
	if c.isData() {
		return printData(c.Output, "TopologyList", []cluster.Topology{topology})
	}
	c.line(neutral, "%s", node)
	if len(topology.NUMANodes) == 0 {
		c.Note(noDevices)
	}
	for i, numa := range topology.NUMANodes {
		twig, trunk := branch("", i, len(topology.NUMANodes))
		c.line(neutral, "%sNUMA node %s", twig, cmp.Or(numa.ID, "unknown"))
		for j, root := range numa.PCIeRoots {
			twig, bough := branch(trunk, j, len(numa.PCIeRoots))
			c.line(neutral, "%sPCIe root %s", twig, cmp.Or(root.Name, "unknown"))
			for k, device := range root.Devices {
				twig, _ := branch(bough, k, len(root.Devices))
				text, colour := c.describePlaced(device)
				c.line(colour, "%s%s", twig, text)
			}
		}
	}
	return nil
}

// branch returns what stands before the ith of n children, and before its own children.
func branch(indent string, i, n int) (twig, below string) {
	if i == n-1 {
		return indent + "└── ", indent + "    "
	}
	return indent + "├── ", indent + "│   "
}

func (o Output) describePlaced(p cluster.Placed) (text string, colour tone) {
	name, details := p.Name, []string{p.Driver}
	if a := p.Adapter; a != nil {
		var state string
		state, colour = stateOf(*a)
		name = a.IBDev
		details = []string{fmt.Sprintf("%s %d Gb/s", a.LinkType, a.RateGbps), state}
	}
	if p.Product != "" {
		details = append(details, p.Product)
	}
	if o.wide() && p.PCIBusID != "" {
		details = append(details, p.PCIBusID)
	}
	if len(p.Holders) > 0 {
		details = append(details, "held by "+o.holders(p.Holders))
	}
	return name + " (" + strings.Join(details, ", ") + ")", colour
}
