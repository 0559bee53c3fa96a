package tenancy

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
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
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
func (m *Manager) Deliver(ctx context.Context, sandbox network.Sandbox, grants []hook.Grant) (Delivery, error) {
	// A full scan, since the stamp does not follow netdevs.
	snapshot, err := m.Watcher.Fresh(ctx)
	if err != nil {
		return Delivery{}, err
	}
	inv := snapshot.Inventory
	var requests []grant.Request
	rules := map[string][]devicerule.Rule{}
	for _, g := range grants {
		record, request, err := m.lookUp(g)
		if err != nil {
			return Delivery{}, fmt.Errorf("the claim with UID %s: %w", g.Claim, err)
		}
		owner := fmt.Sprintf("claim %s/%s (request %s)", record.Namespace, record.Name, request.Name)
		rules[owner], _, err = resolveRules(request, inv)
		if err == nil {
			err = m.RuntimeProblem(len(request.CgroupRules) > 0)
		}
		if err == nil && request.OnePod {
			err = m.occupy(ctx, record, sandbox)
		}
		if err != nil {
			return Delivery{}, fmt.Errorf("%s: %w", owner, err)
		}
		requests = append(requests, request)
	}
	merged, err := devicerule.Merge(rules)
	moved, movedErr := m.movedNodes(ctx, requests)
	return Delivery{merged, grant.RDMAMax(requests, inv), moved}, errors.Join(err, movedErr)
}

func (m *Manager) movedNodes(ctx context.Context, requests []grant.Request) (nodes []inventory.Node, err error) {
	for _, r := range requests {
		if !r.MovesAdapters {
			continue
		}
		snapshot, err := m.Watcher.Fresh(ctx)
		if err != nil {
			return nil, err
		}
		for _, name := range r.Adapters() {
			adapter, _ := snapshot.Inventory.Find(name)
			nodes = append(nodes, adapter.Verbs)
		}
	}
	return nodes, nil
}

func (m *Manager) lookUp(g hook.Grant) (store.Record, grant.Request, error) {
	record, err := m.Store.Get(types.UID(g.Claim))
	if err != nil {
		return store.Record{}, grant.Request{}, err
	}
	if record != nil {
		i := slices.IndexFunc(record.Requests, func(r grant.Request) bool { return r.CDIName() == g.Request })
		if i >= 0 {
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
		reserved = append(reserved, devicerule.Rule{
			Major: devicerule.Major{Type: "c", Number: node.Major}, Minor: node.Minor,
		})
	}
	table := devicerule.ParseTable(string(text))
	rules, err := table.Resolve(r.CgroupRules, reserved)
	return rules, table, err
}

// Check refuses a new grant that Deliver could not complete, while the kubelet still retries.
func (m *Manager) Check(r grant.Request, snapshot *watch.Snapshot) error {
	if !r.NeedsNRI() {
		return nil
	}
	if !m.HasNRI {
		return m.RuntimeProblem(false)
	}
	inv := snapshot.Inventory
	rules, table, err := resolveRules(r, inv)
	if err == nil {
		_, conflict := devicerule.Merge(map[string][]devicerule.Rule{"its DeviceClass": rules})
		err = errors.Join(conflict, table.Permit(rules, snapshot.Config.DeviceMajors), m.RuntimeProblem(len(rules) > 0))
	}
	if err == nil && r.Limits != (config.Limits{}) && !m.HasRDMACgroup {
		err = errors.New("its limits need cgroup v2 with the rdma controller, which this node lacks; " +
			"use a class without them")
	}
	return errors.Join(err, m.checkNetwork(r, inv))
}

func (m *Manager) checkNetwork(r grant.Request, inv inventory.Inventory) (err error) {
	if m.Network == nil && (r.MovesAdapters || len(r.Interfaces) > 0) {
		return errNoNetwork
	}
	for _, name := range r.Adapters() {
		if a, _ := inv.Find(name); r.MovesAdapters && a.LinkType() == v1alpha1.LinkInfiniBand {
			if len(r.Interfaces) > 0 {
				return fmt.Errorf("adapter %s moves into the Pod, which deletes its IPoIB netdev; "+
					"use a class without a network", a.IBDev)
			}
			err = errors.Join(err, m.Network.CheckIPoIB(a.Netdev))
		}
	}
	for _, wanted := range r.Interfaces {
		err = errors.Join(err, m.Network.Check(linkFor(wanted, inv)))
	}
	return err
}
