package offer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

const header = "apiVersion: fabric-dra.io/v1alpha1\nkind: DriverConfig\n"

// document spells out "it", which stands for the device's attributes.
func document(fields string) []byte {
	return []byte(header + strings.ReplaceAll(fields, "it.", `device.attributes["fabric-dra.io"].`))
}

func scan(t *testing.T, tree sysfstree.Tree) inventory.Inventory {
	t.Helper()
	inv, err := inventory.NewScanner(tree.Root).Scan()
	require.NoError(t, err)
	return inv
}

func build(t *testing.T, inv inventory.Inventory, fields string, holds Holds) Offer {
	t.Helper()
	cfg, err := ParseConfig(document(fields))
	require.NoError(t, err)
	return Build(inv, cfg, holds)
}

// gpuNode has four InfiniBand adapters, an uncabled one, a virtual function, and one each for RoCE and EFA.
func gpuNode(t *testing.T) sysfstree.Tree {
	t.Helper()
	uncabled := sysfstree.InfiniBand(3)
	function := sysfstree.InfiniBand(5)
	uncabled.Ports, function.VirtualFunction = []sysfstree.Port{{State: sysfstree.Down}}, true
	return sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1), sysfstree.InfiniBand(2), uncabled,
		sysfstree.InfiniBand(4), function, sysfstree.RoCE(6), sysfstree.EFA(7))
}

func groupsOf(o Offer, prefix string) map[string]string {
	groups := map[string]string{}
	for _, g := range o.Groups {
		if strings.HasPrefix(g.DeviceName(), prefix) {
			var members []string
			for _, a := range g.Members {
				members = append(members, a.IBDev)
			}
			groups[g.DeviceName()] = strings.TrimSpace(fmt.Sprintf("%s %s %s", strings.Join(members, ","), state(g.Active(), g.Degraded()), g.role()))
		}
	}
	return groups
}

func TestAutomaticGroups(t *testing.T) {
	o := build(t, scan(t, gpuNode(t)), "", Holds{})
	assert.Len(t, o.Adapters, 8)
	assert.Empty(t, o.Notes)
	assert.Equal(t, map[string]string{
		"node-infiniband":         "mlx5_0,mlx5_1,mlx5_2,mlx5_4 active preferred",
		"numa-0-infiniband":       "mlx5_0,mlx5_1,mlx5_2 active preferred",
		"numa-1-infiniband":       "mlx5_4 active preferred",
		"pcie-0000-10-infiniband": "mlx5_0,mlx5_1 active preferred",
		"pcie-0000-12-infiniband": "mlx5_2 active preferred",
		"pcie-0000-14-infiniband": "mlx5_4 active preferred",
		"node-roce":               "mlx5_6 active default",
		"numa-1-roce":             "mlx5_6 active default",
		"pcie-0000-16-roce":       "mlx5_6 active default",
		"node-efa":                "rdmap23s0 active default",
		"numa-1-efa":              "rdmap23s0 active default",
		"pcie-0000-16-efa":        "rdmap23s0 active default",
	}, groupsOf(o, ""))
}

func TestPreferenceDoesNotMoveWithHealth(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1), sysfstree.RoCE(2))
	history := scan(t, tree).History()
	tree.Write("class/infiniband/mlx5_0/ports/1/state", sysfstree.Down)
	tree.Unplug(sysfstree.InfiniBand(1))

	o := build(t, scan(t, tree).WithHistory(history), "", Holds{})
	assert.Equal(t, map[string]string{"node-infiniband": "mlx5_0,mlx5_1 inactive preferred", "node-roce": "mlx5_2 active default"}, groupsOf(o, "node"))
	_, err := o.Resolve("node-infiniband")
	require.ErrorContains(t, err, "needs 2 adapters, and the node has 1")

	tolerant := build(t, scan(t, tree).WithHistory(history), `groups: [{name: any, selector: 'it.linkType == "infiniband"', minActive: 1}]`, Holds{})
	target, err := tolerant.Resolve("node-any")
	require.NoError(t, err)
	assert.Len(t, target.Adapters, 1)
}

func TestRulesAndConfiguredGroups(t *testing.T) {
	o := build(t, scan(t, gpuNode(t)), `
adapters:
- {selector: 'it.ibdev == "mlx5_0"', exclude: true}
- {selector: 'it.ibdev in ["mlx5_0", "mlx5_1"] || it.virtualFunction', exclusive: true}
groups:
- {name: compute, selector: 'it.rateGbps >= 400', default: true}
- {name: rival, selector: 'it.linkType == "infiniband"', default: true, minActive: 2}
- {name: strict, selector: 'it.linkType == "infiniband"'}
- {name: mixed, selector: 'true'}
- {name: empty, selector: 'it.rateGbps > 800'}
- {name: storage, selector: 'it.netdev == "eth6"', minActive: 2}`, Holds{})

	assert.Equal(t, map[string]string{
		"node-compute": "mlx5_2,mlx5_4 active preferred",
		"node-rival":   "mlx5_2,mlx5_3,mlx5_4 active",
		"node-strict":  "mlx5_2,mlx5_3,mlx5_4 inactive",
		"node-storage": "mlx5_6 inactive",
	}, groupsOf(o, "node"))
	for _, note := range []string{
		`adapter "mlx5_0": not offered: excluded by adapters[0]`,
		`group "rival": not the default: group compute comes first`,
		`group "mixed": not offered: it mixes efa and infiniband and roce`,
		`group "empty": not offered: its selector matches no adapter`,
		`group "storage": adapter "mlx5_2" is left out, since the selector fails on it: no such key: netdev`,
		`group "storage": inactive: minActive is 2, and it has 1 members`,
	} {
		assert.Contains(t, o.Table(), note)
	}
	target, err := o.Resolve("pci-0000-11-00-0")
	require.NoError(t, err)
	assert.True(t, target.Exclusive)
	_, err = o.Resolve("pci-0000-10-00-0")
	assert.ErrorContains(t, err, "no longer offers")
}

func TestARuleThatFailsWithholdsTheAdapter(t *testing.T) {
	o := build(t, scan(t, sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.RoCE(1))), `adapters: [{selector: 'it.netdev == "eth9"', exclude: true}]`, Holds{})
	require.Len(t, o.Adapters, 1)
	assert.Equal(t, "mlx5_1", o.Adapters[0].IBDev)
	assert.Contains(t, o.Table(), `adapter "mlx5_0": not offered: adapters[0].selector fails on it`)
}

func TestMixedRatesAreWarnedAbout(t *testing.T) {
	slow := sysfstree.InfiniBand(1)
	slow.Ports = []sysfstree.Port{{Rate: "200 Gb/sec (4X HDR)"}}
	assert.Contains(t, build(t, scan(t, sysfstree.New(t, sysfstree.InfiniBand(0), slow)), "", Holds{}).Table(), "mixes adapters of 200 and 400 Gb/s")
}

func TestHoldersOutlastAChangeOfConfig(t *testing.T) {
	inv := scan(t, sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1)))
	first := sets.New("pci-0000-10-00-0")
	withoutFirst := map[string]string{"node-infiniband": "mlx5_1 active preferred"}

	becoming := build(t, inv, `adapters: [{selector: 'it.ibdev == "mlx5_0"', exclusive: true}]`, Holds{Shared: first})
	assert.Len(t, becoming.Adapters, 1)
	assert.Equal(t, withoutFirst, groupsOf(becoming, "node"))

	ceasing := build(t, inv, "", Holds{Exclusive: first})
	assert.True(t, ceasing.Adapters[0].Exclusive)
	assert.Equal(t, withoutFirst, groupsOf(ceasing, "node"))
}

func TestWrongConfigsNameTheField(t *testing.T) {
	for fields, want := range map[string]string{
		"adapters: []\n# caf\xe9\nadapters: []":                                `"adapters" already defined`,
		"groups: [{name: a, selector: true}]":                                  "put it in quotes",
		`adapter: []`:                                                          `unknown field "adapter"`,
		`adapters: [{exclude: true}]`:                                          "adapters[0].selector: it is empty",
		`adapters: [{selector: "1 +"}]`:                                        "adapters[0].selector: compilation failed",
		`adapters: [{selector: "1"}]`:                                          "adapters[0].selector: must evaluate to bool",
		`adapters: [{selector: 'it.ibdevv == "a"'}]`:                           "no such key: ibdevv",
		`adapters: [{selector: 'it.rateGbps > "a"'}]`:                          "no such overload",
		`adapters: [{selector: 'true', maxHolders: 0}]`:                        "adapters[0].maxHolders: 0 is not between 1 and 1024",
		`adapters: [{selector: 'true', exclusive: true, maxHolders: 2}]`:       "adapters[0].maxHolders: an exclusive adapter has one holder",
		`adapters: [{selector: 'true', exclusive: true, exclude: true}]`:       "adapters[0].exclude",
		`groups: [{name: A_b, selector: 'true'}]`:                              "groups[0].name",
		`groups: [{name: roce, selector: 'true'}]`:                             "groups[0].name: the group's class would replace the built-in roce.fabric-dra.io",
		`groups: [{name: a, selector: 'true'}, {name: a, selector: 'true'}]`:   "groups[1].name: an earlier group",
		`groups: [{name: a, selector: 'true', minActive: -1}]`:                 "groups[0].minActive",
		`ceiling: {memlock: 1GB}`:                                              "ceiling.memlock",
		"groups: [" + strings.Repeat("{name: a, selector: 'true'},", 33) + "]": "more than the limit of 32",
	} {
		_, err := ParseConfig(document(fields))
		assert.ErrorContains(t, err, want)
	}
	for text, want := range map[string]string{
		"groups: []":                                  `kind: want DriverConfig, not ""`,
		"kind: GrantConfig\nmemlock: 1Gi":             `kind: want DriverConfig, not "GrantConfig"`,
		"apiVersion: other.io/v1\nkind: DriverConfig": "apiVersion: want fabric-dra.io/v1alpha1",
	} {
		_, err := ParseConfig([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}
