package driver_test

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/driver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// granted returns the members of the active, preferred group whose name starts with prefix.
func granted(table, prefix string) []string {
	if row := regexp.MustCompile(`(?m)^` + prefix + `\S+ +\S+ +\S+ +active +\S+ +preferred +\d+ +(\S+)$`).FindStringSubmatch(table); row != nil {
		return strings.Split(row[1], ",")
	}
	return nil
}

// The trees are not kept in this repository; sysfstree.Machines has one of each kind.
func TestModelledTrees(t *testing.T) {
	dir := filepath.Join(os.Getenv("FABRIC_CAPTURES"), "../modelled")
	data, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	if os.Getenv("FABRIC_CAPTURES") == "" || err != nil {
		t.Skip("no modelled trees beside the captured ones; set FABRIC_CAPTURES to the folder of those")
	}
	var trees map[string]struct {
		NodeRDMA   []string            `json:"nodeRDMA"`
		ByPCIeRoot map[string][]string `json:"byPCIeRoot"`
	}
	require.NoError(t, json.Unmarshal(data, &trees))
	require.NotEmpty(t, trees)
	for name, want := range trees {
		root := t.TempDir()
		out, err := exec.CommandContext(t.Context(), "tar", "-xf", filepath.Join(dir, name), "-C", root).CombinedOutput()
		require.NoError(t, err, "%s", out)
		table, _ := inventoryOf(t, root+"/sys", "table")
		assert.ElementsMatch(t, want.NodeRDMA, granted(table, "node-"), "%s\n%s", name, table)
		for pcieRoot, members := range want.ByPCIeRoot {
			assert.ElementsMatch(t, members, granted(table, strings.NewReplacer("pci", "pcie-", ":", "-").Replace(pcieRoot)), "%s\n%s", name, table)
		}
	}
}

func TestOtherAdaptersHaveGroupsOfTheirOwn(t *testing.T) {
	table, _ := inventoryOf(t, sysfstree.Machines()["storage like the rails"].Build(t).Root, "table")
	assert.Equal(t, []string{"rail0", "rail1", "rail2", "rail3"}, granted(table, "node-"))
	assert.Regexp(t, `node-infiniband-other +node +infiniband +active +800 +- +64 +storage4,storage6\n`, table)
	assert.Regexp(t, `node-roce +node +roce +active +200 +default +64 +front5,front7\n`, table)
	assert.Regexp(t, `yes +BesideGPU +rail0,rail1,rail2,rail3: beside a GPU`, table)
	assert.Regexp(t, `no +AwayFromGPUs +storage4,storage6: not beside a GPU`, table)
}

func TestAGPUsRootHasItsRailWithDataDirect(t *testing.T) {
	table, _ := inventoryOf(t, sysfstree.Machines()["data direct"].Build(t).Root, "table")
	assert.Equal(t, []string{"rail3"}, granted(table, "pcie-0000-10"))
	assert.Equal(t, []string{"rail0"}, granted(table, "pcie-0000-40"))
}

func TestSelectorsTellStorageFromCompute(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, []byte(`
apiVersion: fabric-dra.io/v1alpha1
kind: DriverConfig
groups:
  - {name: compute, selector: 'device.attributes["fabric-dra.io"].rail'}
  - {name: storage, selector: 'device.attributes["fabric-dra.io"].?subnetManagerLID.orValue(0) == 7', default: true}`), 0o600))
	var table strings.Builder
	options := driver.Options{SysfsRoot: sysfstree.Machines()["storage like the rails"].Build(t).Root, ConfigFile: config}
	require.NoError(t, driver.PrintInventory(&table, &table, options, "table"))
	assert.Regexp(t, `node-compute .* rail0,rail1,rail2,rail3\n`, table.String())
	assert.Equal(t, []string{"storage4", "storage6"}, granted(table.String(), "node-"), "the config wins")
}

func TestExcludingTheRailsLeavesTheOthers(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, []byte(`{apiVersion: fabric-dra.io/v1alpha1, kind: DriverConfig,
		adapters: [{selector: 'device.attributes["fabric-dra.io"].rail', exclude: true}]}`), 0o600))
	var table strings.Builder
	options := driver.Options{SysfsRoot: sysfstree.Machines()["storage like the rails"].Build(t).Root, ConfigFile: config}
	require.NoError(t, driver.PrintInventory(&table, &table, options, "table"))
	assert.Equal(t, []string{"storage4", "storage6"}, granted(table.String(), "node-"))
}

func TestEachProblemHasItsOwnAdvice(t *testing.T) {
	const port = "class/infiniband/mlx5_0/ports/1/"
	a := sysfstree.InfiniBand(0)
	for advice, harm := range map[string]func(sysfstree.Tree){
		"":                   func(sysfstree.Tree) {},
		"`modprobe mlx5_ib`": func(tree sysfstree.Tree) { tree.Unplug(a) },
		"no kernel driver has taken it; install": func(tree sysfstree.Tree) {
			tree.Unplug(a)
			tree.Remove("devices/" + a.PCI + "/driver")
		},
		"no verbs node; load the ib_uverbs": func(tree sysfstree.Tree) { tree.Write("class/infiniband_verbs/uverbs0/ibdev", "") },
		"no GID table.*enable_roce": func(tree sysfstree.Tree) {
			tree.Write(port+"link_layer", "Ethernet")
			tree.Remove(port + "gids")
		},
		"no usable GID; bring its netdev": func(tree sysfstree.Tree) { tree.Write(port+"gids/0", "0000:0000:0000:0000:0000:0000:0000:0000") },
		"no subnet manager.*opensm":       func(tree sysfstree.Tree) { tree.Write(port+"state", "2: INIT") },
	} {
		tree := sysfstree.New(t, a)
		tree.AddFunction(sysfstree.Function{PCI: sysfstree.OnCPU(0, 0), ID: "8086:1521", Class: "020000", Driver: "igb"})
		tree.AddFunction(sysfstree.Function{PCI: sysfstree.OnCPU(1, 0), ID: "15b3:1021", Class: "020700", Driver: "vfio-pci"})
		harm(tree)
		_, notes := inventoryOf(t, tree.Root, "json")
		assert.Regexp(t, advice, notes)
		assert.Equal(t, min(len(advice), 1), strings.Count(notes, `adapter "`), "%s: %s", advice, notes)
	}
}

func aProblemReachesTheMetrics(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	address := freeAddress(t)
	m.sysfs.Write("class/infiniband/mlx5_1/ports/1/state", "2: INIT")
	m.start("", "--health-address", address)
	awaitPage(t, address+"/metrics", http.StatusOK, `fabric_dra_adapter_problem{ibdev="mlx5_1",problem="NoSubnetManager",rail="true"} 1`)
}
