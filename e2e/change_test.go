package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// TestChanges replaces what lies under running Pods, and ends with the driver's removal.
func TestChanges(t *testing.T) {
	install(t, values).inOrder(t, []test{
		{"renumbering", theLab, (*world).restartedContainerKeepsItsAdapter},
		{"bad upgrade", theLab, (*world).badUpgradeLeavesTheOldDriver},
		{"nothing is left", oneAdapter, (*world).nothingIsLeft},
	})
}

const deleteAdapters = "rdma link delete rxe0; rdma link delete rxe1; "

func addAdapters(order string) string {
	return "for i in " + order + "; do rdma link add rxe$i type rxe netdev rail$i; done"
}

// swapAdapters has a node list its two adapters in the other order, until the test ends.
func (w *world) swapAdapters(t *testing.T, node string) {
	t.Cleanup(func() { w.restoreAdapters(t, node) })
	w.OnHost(t, node, deleteAdapters+addAdapters("1 0"))
}

// restoreAdapters waits for the offer to go before it waits for its return, or it could take the old one for the new.
func (w *world) restoreAdapters(t *testing.T, node string) {
	w.OnHost(t, node, deleteAdapters)
	w.AwaitOffer(t, node, 0, 0)
	w.OnHost(t, node, addAdapters("0 1"))
	w.AwaitOffer(t, node, 2, w.nodes[0].Members)
}

func (w *world) restartedContainerKeepsItsAdapter(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0]
	w.AwaitQuiet(t, node.Name)
	ns.Template("one", suite.ClaimFor("rxe0"))
	pod := suite.Pod("holder", node.Name, suite.Container("main", suite.Look+"exec sleep 31536000", "one"))
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	ns.Start(pod)
	before := ns.Sight("holder", "main")

	w.swapAdapters(t, node.Name)
	suite.Await(t, "the spec to follow", func(context.Context) error {
		if spec := w.OnHost(t, node.Name, "cat /var/run/cdi/fabric-dra.io-claim_* || true"); !strings.Contains(spec, before.Verbs["rxe1"]) {
			return fmt.Errorf("it is %s", spec)
		}
		return nil
	})
	w.OnHost(t, node.Name, "pkill -KILL -xf 'sleep 31536000'")
	ns.Restarted("holder")

	after := ns.Sight("holder", "main")
	assert.NotEqual(t, before.Verbs["rxe0"], after.Verbs["rxe0"])
	assert.Equal(t, []string{"rxe0"}, after.Opens())
}

func (w *world) badUpgradeLeavesTheOldDriver(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	t.Cleanup(func() { w.Install(t, values) })
	for _, node := range w.nodes {
		w.OnHost(t, node.Name, "mkdir -p /mnt/noexec; mountpoint -q /mnt/noexec || mount -t tmpfs -o noexec tmpfs /mnt/noexec")
	}
	for _, c := range []struct{ values, complaint string }{
		{`driver: {config: {groups: [{name: a, selector: "1 +"}]}}`, "groups[0].selector"},
		{`paths: {hook: /mnt/noexec/bin}`, "not mounted noexec"},
	} {
		w.Apply(t, values, c.values)
		suite.Await(t, "a new driver to stop and say "+c.complaint, func(ctx context.Context) error {
			pods, err := w.DriverPods(ctx)
			var said []string
			for _, pod := range pods {
				for _, status := range pod.Status.ContainerStatuses {
					for _, ended := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
						if ended != nil {
							said = append(said, ended.Message)
						}
					}
				}
			}
			if strings.Contains(fmt.Sprint(said), c.complaint) {
				return nil
			}
			return errors.Join(err, fmt.Errorf("they say %q", said))
		})
	}

	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	for _, node := range w.nodes {
		ns.Start(suite.Pod(node.Name, node.Name, suite.Container("main", suite.Look, "group")))
	}
	for _, node := range w.nodes {
		assert.Equal(t, node.Adapters, ns.Sight(node.Name, "main").Opens())
	}
}

func (w *world) nothingIsLeft(t *testing.T) {
	w.AwaitQuiet(t, "")
	ns := w.Namespace(t, suite.Restricted)
	files := func() (all []string) {
		for _, node := range w.nodes {
			all = append(all, strings.Fields(w.OnHost(t, node.Name, `find /var/run/cdi/ -name 'fabric-dra.io*'
				find /var/lib/kubelet/plugins/fabric-dra.io -mindepth 2 -type f`))...)
		}
		return all
	}
	ns.Template("group", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Start(suite.Pod("holder", w.nodes[0].Name, suite.Container("main", suite.LookAndStay, "group")))
	ns.Running("holder")
	during := files()
	for _, kind := range []string{"/claims/", "/fabric-dra.io-claim_"} {
		assert.True(t, slices.ContainsFunc(during, func(path string) bool { return strings.Contains(path, kind) }), "no %s in %v", kind, during)
	}
	ns.DeletePods()
	assert.Empty(t, files())

	published, err := w.Slices(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, published)
	w.Uninstall(t)
	suite.Await(t, "the kubelets to remove the slices", func(ctx context.Context) error {
		published, err = w.Slices(ctx)
		if len(published) > 0 {
			return fmt.Errorf("%d are left", len(published))
		}
		return err
	})
}
