package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/devicerule"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/network"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/internal/hook"
)

// Delivery is the part of a container's grants that CDI cannot express.
type Delivery struct {
	Rules   []devicerule.Rule
	RDMAMax string
	// Moved are the verbs nodes of adapters that have moved, which the kernel may have numbered anew.
	Moved []inventory.Node
}

// Deliver completes a container's grants from their records. It makes no API call.
func (n *Node) Deliver(ctx context.Context, sandbox network.Sandbox, grants []hook.Grant) (Delivery, error) {
	// A full scan, since the stamp does not follow netdevs.
	inv, err := n.Inventory(ctx)
	if err != nil {
		return Delivery{}, err
	}
	var requests []grant.Request
	rules := map[string][]devicerule.Rule{}
	for _, g := range grants {
		record, request, err := n.lookUp(g)
		if err != nil {
			return Delivery{}, fmt.Errorf("the claim with UID %s: %w", g.Claim, err)
		}
		owner := fmt.Sprintf("claim %s/%s (request %s)", record.Namespace, record.Name, request.Name)
		if rules[owner], _, err = resolveRules(request, inv); err == nil {
			err = n.NRI(len(request.CgroupRules) > 0)
		}
		if err == nil && request.OnePod {
			err = n.occupy(ctx, record, sandbox)
		}
		if err != nil {
			return Delivery{}, fmt.Errorf("%s: %w", owner, err)
		}
		requests = append(requests, request)
	}
	merged, err := devicerule.Merge(rules)
	moved, movedErr := n.movedNodes(ctx, requests)
	return Delivery{merged, grant.RDMAMax(requests, inv), moved}, errors.Join(err, movedErr)
}

func (n *Node) movedNodes(ctx context.Context, requests []grant.Request) (nodes []inventory.Node, err error) {
	for _, r := range requests {
		if !r.MovesAdapters {
			continue
		}
		inv, err := n.Inventory(ctx)
		if err != nil {
			return nil, err
		}
		for _, name := range r.Adapters() {
			adapter, _ := inv.Find(name)
			nodes = append(nodes, adapter.Verbs)
		}
	}
	return nodes, nil
}

func (n *Node) lookUp(g hook.Grant) (store.Record, grant.Request, error) {
	record, err := n.Store.Get(types.UID(g.Claim))
	if err != nil {
		return store.Record{}, grant.Request{}, err
	}
	if record != nil {
		if i := slices.IndexFunc(record.Requests, func(r grant.Request) bool { return r.CDIName() == g.Request }); i >= 0 {
			return *record, record.Requests[i], nil
		}
	}
	return store.Record{}, grant.Request{}, errors.New("it is not prepared; delete the Pod")
}

// resolveRules reads the majors afresh, since a module that is loaded again can get another.
func resolveRules(r grant.Request, inv inventory.Inventory) ([]devicerule.Rule, devicerule.Table, error) {
	if len(r.CgroupRules) == 0 {
		return nil, nil, nil
	}
	text, err := os.ReadFile("/proc/devices")
	if err != nil {
		return nil, nil, err
	}
	var reserved []devicerule.Rule
	for _, node := range inv.Nodes() {
		reserved = append(reserved, devicerule.Rule{Major: devicerule.Major{Type: "c", Number: node.Major}, Minor: node.Minor})
	}
	table := devicerule.ParseTable(string(text))
	rules, err := table.Resolve(r.CgroupRules, reserved)
	return rules, table, err
}

// checkDeliverable refuses a new grant that Deliver could not complete, while the kubelet still retries.
func (n *Node) checkDeliverable(r grant.Request, inv inventory.Inventory) error {
	if !r.NeedsNRI() {
		return nil
	}
	if n.NRI == nil {
		return errors.New("its limits, cgroup rules or network need NRI and the hook, and this driver runs without; set the chart's paths.nri and paths.hook")
	}
	rules, table, err := resolveRules(r, inv)
	if err == nil {
		_, conflict := devicerule.Merge(map[string][]devicerule.Rule{"its DeviceClass": rules})
		err = errors.Join(conflict, table.Permit(rules, n.Config().DeviceMajors), n.NRI(len(rules) > 0))
	}
	if err == nil && r.Limits != (config.Limits{}) && !n.HasRDMACgroup {
		err = errors.New("its limits need cgroup v2 with the rdma controller, which this node lacks; use a class without them")
	}
	return errors.Join(err, n.checkNetwork(r, inv))
}

func (n *Node) checkNetwork(r grant.Request, inv inventory.Inventory) (err error) {
	if n.Network == nil && (r.MovesAdapters || len(r.Interfaces) > 0) {
		return errNoNetwork
	}
	for _, name := range r.Adapters() {
		if a, _ := inv.Find(name); r.MovesAdapters && a.LinkType() == v1alpha1.LinkInfiniBand {
			if len(r.Interfaces) > 0 {
				return fmt.Errorf("adapter %s moves into the Pod, which deletes its IPoIB netdev; use a class without a network", a.IBDev)
			}
			err = errors.Join(err, n.Network.CheckIPoIB(a.Netdev))
		}
	}
	for _, wanted := range r.Interfaces {
		err = errors.Join(err, n.Network.Check(linkFor(wanted, inv)))
	}
	return err
}
