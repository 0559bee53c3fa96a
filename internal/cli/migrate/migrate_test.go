package migrate

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func planOf(t *testing.T, entries string) *Plan {
	plan := new(Plan)
	require.NoError(t, plan.AddFile("config.json", []byte(`{"periodicUpdateInterval": 300, "configList": [`+entries+`]}`)))
	return plan
}

// served returns the row of rdma/a in the real driver's inventory of a machine.
func served(t *testing.T, plan *Plan, tree sysfstree.Tree) string {
	config, err := yaml.Marshal(v1alpha1.DriverConfig{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindDriverConfig}, ExtendedResources: plan.Resources,
	})
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, config, 0o600))
	var table strings.Builder
	require.NoError(t, driver.PrintInventory(&table, io.Discard, driver.Options{SysfsRoot: tree.Root, ConfigFile: file}, "table"))
	return strings.Join(strings.Fields(regexp.MustCompile(`(?m)^rdma/a .*`).FindString(table.String()))[2:], " ")
}

func TestEachKindOfSelectorPicksTheSameAdapters(t *testing.T) {
	older := sysfstree.RoCE(3)
	other := sysfstree.RoCE(4)
	older.DeviceID, other.Driver = "101d", "bnxt_en"
	tree := sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1), sysfstree.RoCE(2), older, other)
	for selection, want := range map[string]string{
		`"devices": ["eth2", "eth4"]`:                                    "63/63 mlx5_2,mlx5_4",
		`"selectors": {"ifNames": ["eth3"]}`:                             "63/63 mlx5_3",
		`"selectors": {"vendors": ["8086", "15b3"]}`:                     "63/63 mlx5_0,mlx5_1,mlx5_2,mlx5_3,mlx5_4",
		`"selectors": {"vendors": ["8086"]}`:                             "0/0 -",
		`"selectors": {"deviceIDs": ["101d"], "vendors": []}`:            "63/63 mlx5_3",
		`"selectors": {"drivers": ["bnxt_en"]}`:                          "63/63 mlx5_4",
		`"selectors": {"linkTypes": ["infiniband"]}`:                     "63/63 mlx5_0,mlx5_1",
		`"selectors": {"linkTypes": ["ether"], "deviceIDs": ["1021"]}`:   "63/63 mlx5_2,mlx5_4",
		`"selectors": {"ifNames": ["\"] || true || [\"", "\\\n\u2028"]}`: "0/0 -",
	} {
		plan := planOf(t, `{"resourceName": "a", "rdmaHcaMax": 63, `+selection+`}`)
		assert.Empty(t, plan.LeftOut, selection)
		assert.Equal(t, want, served(t, plan, tree), selection)
	}
}

func TestWhatCannotBeTranslatedIsNamed(t *testing.T) {
	const good = `{"resourceName": "a", "resourcePrefix": "example.com", "rdmaHcaMax": 1, "devices": ["ib0"]}`
	for entry, c := range map[string]struct {
		said      string
		resources int
	}{
		`{"resourceName": "b", "rdmaHcaMax": 0, "devices": ["x"]}`:                                      {"configList[1] (rdma/b): its rdmaHcaMax is 0", 1},
		`{"resourceName": "b", "rdmaHcaMax": 99999, "devices": ["x"]}`:                                  {"past the limit of 10000", 2},
		`{"resourceName": "b", "rdmaHcaMax": 1}`:                                                        {"either selectors or devices", 1},
		`{"resourceName": "b c", "rdmaHcaMax": 1, "devices": ["x"]}`:                                    {"not a name", 1},
		`{"resourceName": "b", "rdmaHcaMax": 1, "selectors": {"linkTypes": ["ppp"], "vendors": ["1"]}}`: {`the link type "ppp"`, 1},
		`{"resourceName": "b", "rdmaHcaMax": 1, "selectors": {"pfNames": ["x"], "vendors": ["1"]}}`:     {`configList[1] (rdma/b): json: unknown field "pfNames"`, 2},
		`{"resourceName": "b", "rdmaHcaMax": 1, "selectors": {"ifNames": "x", "vendors": ["1"]}}`:       {"the whole entry", 1},
		strings.Replace(good, "ib0", "ib1", 1):                                                          {"an earlier entry has that name", 1},
	} {
		plan := planOf(t, good+","+entry)
		assert.Contains(t, strings.Join(plan.LeftOut, "\n"), c.said)
		assert.Len(t, plan.Resources, c.resources, entry)
		assert.Equal(t, "example.com/a", plan.Resources[0].Name)
	}
	assert.Empty(t, planOf(t, good+","+good).LeftOut)
}

func TestAConfigIsReadAsPeopleSaveIt(t *testing.T) {
	const config = `{"configList": [{"resourceName": "a", "rdmaHcaMax": 8, "devices": ["ib0"]}]}`
	const configMap = "kind: ConfigMap\nmetadata: {name: rdma-devices}\ndata:\n  config.json: |\n    " + config + "\n"
	for _, text := range []string{
		"\ufeff" + config + "\r\n",
		strings.ReplaceAll(config, ` "`, "\n\t\"") + "\n",
		"---\n# The plugin\nkind: DaemonSet\n---\n" + strings.ReplaceAll(configMap, "\n", "\r\n"),
		"kind: List\nitems:\n- " + strings.ReplaceAll(configMap, "\n", "\n  "),
	} {
		plan := new(Plan)
		require.NoError(t, plan.AddFile("file", []byte(text)), text)
		assert.Equal(t, planOf(t, config[16:len(config)-2]).Resources, plan.Resources, text)
	}
	for _, text := range []string{"", "kind: Pod", `{"resourceList": []}`, "- a"} {
		assert.ErrorContains(t, new(Plan).AddFile("file", []byte(text)), "file has no configList", text)
	}
}

func TestTheNodesResources(t *testing.T) {
	plan := planOf(t, `{"resourceName": "a", "rdmaHcaMax": 8, "devices": ["ib0"]}`)
	one := resource.MustParse("1")
	plan.AddNodes([]corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n"}, Status: corev1.NodeStatus{Capacity: corev1.ResourceList{
		"rdma/a": one, efaResource: one, "nvidia.com/hostdev": one, "nvidia.com/gpu": one, "rdma/stale": {},
	}}}})
	assert.Equal(t, v1alpha1.ExtendedResource{Name: efaResource, Unit: v1alpha1.UnitAdapter, Group: "efa"}, plan.Resources[1])
	require.Len(t, plan.LeftOut, 1)
	assert.Contains(t, plan.LeftOut[0], "nvidia.com/hostdev, on n")
}
