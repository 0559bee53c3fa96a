// Package e2e tests what a kernel or a container runtime decides. It installs the chart on the cluster
// of the current kubeconfig, and uses it as its users would.
package e2e

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// values serve most tests, so that the lab's driver seldom has to be replaced. They give it no further privilege.
const values = `
operator: {inUseGrace: 15s, tolerations: [{operator: Exists}]}
driver: {config: {ceiling: {deviceMajors: [b loop]}}}
classes:
  small: {like: node-rdma, config: {memlock: 64Mi}}
  managed: {like: node-rdma, config: {management: [umad]}}
  loop: {like: node-rdma, config: {cgroupRules: ["b loop:* rw"]}}
  loop-read: {like: node-rdma, config: {cgroupRules: ["b loop:* r"]}}
  limited: {like: node-rdma, config: {limits: {objects: 6}}}
  marked: {like: node-rdma, config: {trafficClass: 106, serviceLevel: 3, partitionKey: 0xffff}}
`

// world is the cluster, and what it turned out to have.
type world struct {
	*suite.Cluster

	// nodes have a preferred group; the first is where most tests run.
	nodes []suite.Node
	isLab bool
	// readings takes what `make demo` shows.
	readings io.Writer
}

// needs is what a test cannot run without.
type needs struct {
	nodes, adapters int
	// lab is for tests that break the hardware, or count on nobody else using it.
	lab                bool
	standIn, libraries bool
	// mapping means that classes can serve extended resources, and parts that groups are published in parts.
	mapping, parts bool
}

var (
	oneAdapter    = needs{nodes: 1, adapters: 1}
	twoAdapters   = needs{nodes: 1, adapters: 2}
	twoNodes      = needs{nodes: 2, adapters: 1}
	withStandIn   = needs{nodes: 2, adapters: 1, standIn: true}
	withLibraries = needs{nodes: 2, adapters: 1, lab: true, libraries: true}
	theLab        = needs{nodes: 1, adapters: 2, lab: true}
)

func connect(t *testing.T) *world {
	w := &world{Cluster: suite.Connect(t), readings: os.Stdout}
	w.SaveOnFailure(t)
	return w
}

func install(t *testing.T, values ...string) *world {
	w := connect(t)
	fmt.Println("\nInstalling the chart ...")
	w.Install(t, values...)
	w.survey(t)
	return w
}

// installInLab is for tests that need the lab's networks, or restart its parts.
func installInLab(t *testing.T, values ...string) *world {
	needLab(t)
	return install(t, values...)
}

func needLab(t *testing.T) {
	if !suite.InLab() {
		t.Skip("runs only in the lab")
	}
}

// installAfresh is for tests that expect sound adapters. The links that earlier tests broke would count as flapping.
func installAfresh(t *testing.T, values ...string) *world {
	if suite.InLab() {
		connect(t).forgetHistory(t)
	}
	return install(t, values...)
}

// forgetHistory removes the lab's drivers, and what they remember of their adapters.
func (w *world) forgetHistory(t *testing.T) {
	w.Uninstall(t)
	suite.Await(t, "the drivers to go", func(ctx context.Context) error {
		pods, err := w.DriverPods(ctx)
		if len(pods) > 0 {
			return fmt.Errorf("%d are left", len(pods))
		}
		return err
	})
	for _, node := range []string{"node-1", "node-2"} {
		w.OnHost(t, node, "rm -f /var/lib/kubelet/plugins/fabric-dra.io/history.json")
	}
}

type test struct {
	name  string
	needs needs
	run   func(*world, *testing.T)
}

func (c test) in(w *world) func(*testing.T) {
	return func(t *testing.T) {
		w.require(t, c.needs)
		c.run(w, t)
	}
}

// inOrder is for tests that disturb the cluster, or read counters that other traffic would raise.
func (w *world) inOrder(t *testing.T, tests []test) {
	for _, test := range tests {
		t.Run(test.name, test.in(w))
	}
}

// sideBySide starts all its tests at once, each with the next node as its first. Their readings are shown in order.
func (w *world) sideBySide(t *testing.T, tests []test) {
	var finished []chan string
	for i := range tests {
		own := *w
		readings := new(strings.Builder)
		done := make(chan string, 1)
		first := i % max(1, len(w.nodes))
		own.nodes = slices.Concat(w.nodes[first:], w.nodes[:first])
		own.readings = readings
		finished = append(finished, done)
		go func() {
			defer func() { done <- readings.String() }()
			t.Run(tests[i].name, tests[i].in(&own))
		}()
	}
	for _, done := range finished {
		fmt.Fprint(w.readings, <-done)
	}
}

// spread is for tests that need a node to themselves. It uses two nodes at once.
func (w *world) spread(t *testing.T, tests []test) {
	queue := make(chan test, len(tests))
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
				t.Run(next.name, next.in(&own))
			}
		})
	}
	workers.Wait()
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
	case n.libraries && w.Libraries == "":
		t.Skip("needs the lab's image with UCX and Open MPI, which it builds only if micromamba is installed")
	case w.isLab:
		require.True(t, enough, "the lab has everything else, so nothing more may be skipped there: %+v", w.nodes)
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

func (w *world) heading(text string) { fmt.Fprintf(w.readings, "\n%s\n", text) }

func (w *world) reading(format string, args ...any) {
	fmt.Fprintf(w.readings, "   "+format+"\n", args...)
}
