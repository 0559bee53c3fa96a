// Package e2e installs the chart on the cluster of the current kubeconfig, and tests it as its users would.
package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

const values = `
operator: {enabled: false}
classes:
  small: {like: node-rdma, config: {memlock: 64Mi}}
  managed: {like: node-rdma, config: {management: [umad]}}
`

// world is the cluster, and what it turned out to have.
type world struct {
	*suite.Cluster

	// nodes have a preferred group; the first is where most tests run.
	nodes []suite.Node
	isLab bool
}

// needs is what a test cannot run without.
type needs struct {
	nodes, adapters int
	// lab is for tests that break the hardware, or count on nobody else using it.
	lab     bool
	standIn bool
	// mapping means that classes can serve extended resources, and parts that groups are published in parts.
	mapping, parts bool
}

func install(t *testing.T, how, values string) *world {
	w := &world{Cluster: suite.Connect(t)}
	w.SaveOnFailure(t)
	fmt.Printf("\nInstalling the chart %s ...\n", how)
	w.Install(t, values)
	w.survey(t)
	return w
}

// TestDriver runs in order, on one installation. The readings are what `make demo` shows.
func TestDriver(t *testing.T) {
	w := install(t, "without the operator", values)
	one, two := needs{nodes: 1, adapters: 1}, needs{nodes: 1, adapters: 2}
	w.runAll(t, []test{
		{"reading 1", one, w.mountIsNoGrant},
		{"reading 2", one, w.claimIsAGrant},
		{"reading 3", needs{nodes: 2, adapters: 1}, w.bytesCrossNodes},
		{"reading 4", two, w.grantIsNarrow},
		{"reading 5", two, w.adaptersAreNotShared},
		{"reading 6", one, w.groupIsShared},
		{"no device", needs{}, w.podWaitsForItsDevice},
		{"examples", one, w.examplesRun},
	})
	breakable := needs{nodes: 1, adapters: 2, lab: true}
	w.spread(t, []nodeTest{
		{"probe with broken links", breakable, (*world).probeSeesBrokenLinks},
		{"probe", one, (*world).probeTellsCausesApart},
		{"renumbering", breakable, (*world).restartedContainerKeepsItsAdapter},
		{"extended resource", needs{nodes: 1, adapters: 1, mapping: true}, (*world).anUnchangedPodTransfers},
		{"requests", two, (*world).containersGetTheirOwnRequests},
		{"memlock", one, (*world).memlockIsTheLargestGranted},
		{"bad config", one, (*world).badConfigFailsItsClaimAlone},
		{"management", one, (*world).managementNeedsALabel},
		{"exec", needs{nodes: 1, adapters: 1, lab: true}, (*world).execHasTheLimit},
	})
	w.runAll(t, []test{
		{"bad upgrade", needs{nodes: 1, adapters: 1, lab: true}, w.badUpgradeLeavesTheOldDriver},
		{"reading 7", one, w.nothingIsLeft},
	})
}

type test struct {
	name  string
	needs needs
	run   func(*testing.T)
}

func (w *world) runAll(t *testing.T, tests []test) {
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w.require(t, test.needs)
			test.run(t)
		})
	}
}

// nodeTest needs one node, and disturbs no other.
type nodeTest struct {
	name  string
	needs needs
	run   func(*world, *testing.T)
}

// spread runs tests on up to two nodes at once, since an emulated node has one CPU.
func (w *world) spread(t *testing.T, tests []nodeTest) {
	queue := make(chan nodeTest, len(tests))
	for _, test := range tests {
		queue <- test
	}
	close(queue)
	var workers sync.WaitGroup
	for i := range max(1, min(2, len(w.nodes))) {
		own := *w
		own.nodes = w.nodes[i:min(i+1, len(w.nodes))]
		workers.Go(func() {
			for next := range queue {
				own.runAll(t, []test{{next.name, next.needs, func(t *testing.T) { next.run(&own, t) }}})
			}
		})
	}
	workers.Wait()
}

// installInLab is for tests that need the lab's networks, or restart its parts.
func installInLab(t *testing.T, how, values string) *world {
	if os.Getenv("FABRIC_E2E_LAB") == "" {
		t.Skip("runs only in the lab")
	}
	return install(t, how, values)
}

func (w *world) survey(t *testing.T) {
	labNodes := w.LabNodes(t)
	w.isLab = labNodes > 0
	// A ready driver has handed its slices over, but they may not be stored yet.
	var earlier string
	suite.Await(t, "the slices to settle", func(ctx context.Context) error {
		nodes, err := w.Nodes(ctx)
		w.nodes = slices.DeleteFunc(nodes, func(n suite.Node) bool { return n.Members == 0 })
		now := fmt.Sprint(w.nodes)
		if err == nil && (now != earlier || len(w.nodes) < labNodes) {
			err = fmt.Errorf("they offer %s", now)
		}
		earlier = now
		return err
	})
	for _, node := range w.nodes {
		fmt.Printf("%s offers %v\n", node.Name, node.Adapters)
	}
}

func (w *world) require(t *testing.T, n needs) {
	enough := len(w.nodes) >= n.nodes && (n.nodes == 0 || w.nodes[0].Members >= n.adapters)
	switch {
	case w.isLab:
		require.True(t, enough, "the lab has everything, so nothing may be skipped there: %+v", w.nodes)
	case n.lab:
		t.Skip("runs only in the lab")
	case n.standIn && w.StandIn == "":
		t.Skip("FABRIC_E2E_STANDIN names no image")
	case !enough:
		t.Skipf("needs %d nodes with %d active adapters", n.nodes, n.adapters)
	case n.mapping && !w.servesExtendedResources(t):
		t.Skip("needs the DRAExtendedResource feature")
	case n.parts && w.nodes[0].Tickets:
		t.Skip("needs the DRAConsumableCapacity feature")
	}
}

func (w *world) servesExtendedResources(t *testing.T) bool {
	return w.MustKubectl(t, "get", "deviceclass", deviceclass.NodeRDMA, "--output=jsonpath={.spec.extendedResourceName}") != ""
}

func heading(text string) { fmt.Printf("\n%s\n", text) }

func reading(format string, args ...any) { fmt.Printf("   "+format+"\n", args...) }

func claimOf(class string, configs ...v1alpha1.GrantConfig) resourceapi.DeviceClaim {
	claim := resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{deviceclass.Request("fabric", class)}}
	for _, config := range configs {
		claim.Config = append(claim.Config, resourceapi.DeviceClaimConfiguration{DeviceConfiguration: deviceclass.Configuration(config)})
	}
	return claim
}

func isIBDev(ibdev string) string {
	return fmt.Sprintf(`device.attributes["fabric-dra.io"].ibdev == %q`, ibdev)
}

func requestFor(name, ibdev string) resourceapi.DeviceRequest {
	request := deviceclass.Request(name, deviceclass.RDMA)
	request.Exactly.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: isIBDev(ibdev)}}}
	return request
}

func claimFor(ibdev string) resourceapi.DeviceClaim {
	return resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{requestFor("fabric", ibdev)}}
}
