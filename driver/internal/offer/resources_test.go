package offer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func TestABadResourceIsNamed(t *testing.T) {
	for entries, want := range map[string]string{
		"{name: a/b, unit: group}, {name: a/b, unit: adapter}":     "extendedResources[1].name: extendedResources[0] is also named a/b",
		"{name: kubernetes.io/ib, unit: group}":                    "extendedResources[0].name: kubernetes.io/ib is under kubernetes.io",
		"{name: x.kubernetes.io/ib, unit: group}":                  "is under kubernetes.io",
		"{name: ib, unit: group}":                                  `extendedResources[0].name: "ib" is not the name`,
		"{name: a/b}":                                              `extendedResources[0].unit: "" is not group or adapter (a/b)`,
		"{name: a/b, unit: group, count: 0}":                       "extendedResources[0].count: 0 is not between 1 and 10000",
		"{name: a/b, unit: adapter, count: 2}":                     "extendedResources[0].count",
		"{name: a/b, unit: group, group: storage}":                 `extendedResources[0].group: there is no group "storage"; name one of infiniband,`,
		"{name: a/b, unit: group, group: roce, selector: 'true'}":  "extendedResources[0].selector",
		"{name: a/b, unit: group, selector: 'it.vendor == \"a\"'}": "extendedResources[0].selector: it fails on an adapter",
		"{name: a/b, unit: group, management: [all]}":              "extendedResources[0].management[0]",
		strings.Repeat("{name: a/b, unit: group},", 33):            "more than the limit of 32",
	} {
		_, err := ParseConfig(document("extendedResources: [" + entries + "]"))
		assert.ErrorContains(t, err, want)
	}
	_, err := ParseConfig(document("groups: [{name: a, selector: 'true'}]\nextendedResources: [{name: a/b, unit: group}]"))
	assert.ErrorContains(t, err, "no group is the default")
}

func TestAResourcesAdapters(t *testing.T) {
	inv := scan(t, gpuNode(t))
	for entry, want := range map[string]string{
		"group: roce":                          "mlx5_6",
		"group: efa":                           "rdmap23s0",
		"group: iwarp":                         "",
		`selector: 'it.ibdev >= "mlx5_4"'`:     "mlx5_4,mlx5_5,mlx5_6,rdmap23s0",
		`selector: 'it.linkType == "missing"'`: "",
	} {
		r := build(t, inv, "extendedResources: [{name: a/b, unit: group, "+entry+"}]", Holds{}).Resource("a/b")
		assert.Equal(t, want, ibdevsOf(r.Group.Members), entry)
		assert.Equal(t, want != "", r.Healthy() == 64, entry)
	}
	o := build(t, inv, "extendedResources: [{name: a/b, unit: adapter, group: efa, management: [umad]}]", Holds{})
	assert.Zero(t, o.Resources[0].Healthy(), "every Pod would be refused")
	assert.Contains(t, o.Table(), "rdmap23s0 has no management node")
}

func TestASelectorPassesOverASparePort(t *testing.T) {
	spare := sysfstree.RoCE(2)
	spare.Ports = sysfstree.Dark(spare.Ports)
	inv := scan(t, sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1), spare))
	r := build(t, inv, `extendedResources: [{name: a/b, unit: group, selector: 'it.vendorID == "15b3"'}]`, Holds{}).Resources[0]
	assert.Equal(t, "mlx5_0,mlx5_1", ibdevsOf(r.Group.Members))
	assert.Equal(t, 64, r.Healthy())
}

func TestASelectorOfTheRailsWaitsForOneWithoutADevice(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1))
	tree.AddFunction(sysfstree.Function{PCI: sysfstree.InfiniBand(2).PCI, ID: "15b3:1021", Class: "020700"})
	o := build(t, scan(t, tree), `extendedResources: [{name: a/all, unit: group, selector: 'it.ibdev in ["mlx5_0", "mlx5_1", "mlx5_2"]'},
  {name: a/one, unit: group, selector: 'it.ibdev == "mlx5_0"'}]`, Holds{})
	require.False(t, o.Groups[0].Active())
	assert.Zero(t, o.Resource("a/all").Healthy())
	assert.Equal(t, 64, o.Resource("a/one").Healthy())
}

func TestAGoneAdapterOfNoGroupIsToldOf(t *testing.T) {
	inv := scan(t, sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1)))
	inv.Adapters[1].Gone = true
	for rule, want := range map[string]*string{"exclusive": new("mlx5_1"), "exclude": nil} {
		o := build(t, inv, `adapters: [{selector: 'it.ibdev == "mlx5_1"', `+rule+`: true}]`, Holds{})
		assert.Equal(t, want, published(o, Tickets, o.Adapters[0].Name).Attributes[v1alpha1.AttributeMissing].StringValue, rule)
	}
}

func TestOnlyARealOverlapWithAnExclusiveRuleIsRefused(t *testing.T) {
	inv := scan(t, gpuNode(t))
	for selector, want := range map[string]string{"it.virtualFunction": "", `it.ibdev == "mlx5_6"`: "adapters[1] makes mlx5_6 exclusive, and extendedResources[1]"} {
		cfg, err := ParseConfig(document(`adapters: [{selector: 'false', exclusive: true}, {selector: '` + selector + `', exclusive: true}]
extendedResources: [{name: a/b, unit: group}, {name: a/c, unit: adapter, group: roce}]`))
		require.NoError(t, err)
		if err := CheckResources(inv, cfg); want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

// Two adapters are under each PCIe root, and four on each NUMA node.
func TestAdaptersThatLieTogetherArePreferred(t *testing.T) {
	var adapters []sysfstree.Adapter
	for n := range 8 {
		adapters = append(adapters, sysfstree.InfiniBand(n))
	}
	r := build(t, scan(t, sysfstree.New(t, adapters...)), "extendedResources: [{name: a/b, unit: adapter}]", Holds{}).Resources[0]
	ids := func(digits string) (ids []string) {
		for _, n := range digits {
			ids = append(ids, fmt.Sprintf("0000:1%c:00.0", n))
		}
		return ids
	}
	for _, c := range []struct{ free, required, want string }{
		{"01234567", "", "01"},
		{"1234567", "", "23"},
		{"1234567", "", "1"},
		{"1234567", "", "4567"},
		{"1234567", "", "234567"},
		{"01234567", "6", "67"},
		{"01234567", "6", "4567"},
		{"07", "", "07"},
	} {
		assert.ElementsMatch(t, ids(c.want), r.Prefer(ids(c.free), ids(c.required), len(c.want)), "%+v", c)
	}
	r.Unit = v1alpha1.UnitGroup
	assert.Equal(t, []string{"2", "9"}, r.Prefer([]string{"10", "9", "2"}, nil, 2))
}

func TestAnAdapterWithEveryAttributeFitsASlice(t *testing.T) {
	inv := scan(t, sysfstree.New(t, sysfstree.Adapter{
		IBDev: "mlx5_0", PCI: sysfstree.OnCPU(0, 0), Netdev: "ib0", GUID: "0000:0000:0000:0001", Ports: sysfstree.IB(400, 1),
	}))
	a := &inv.Adapters[0]
	a.Fake = true
	a.Withheld = true
	a.Degraded = []inventory.Degradation{{Cause: v1alpha1.CausePCIe, Detail: strings.Repeat("x", 100)}}
	long := []string{"rdma/" + strings.Repeat("a", 40), "rdma/" + strings.Repeat("b", 40)}
	o := build(t, inv, fmt.Sprintf(`adapters: [{selector: 'true', maxHolders: 2, multusResourceName: a/b}]
extendedResources: [{name: %s, unit: group}, {name: %s, unit: group}]`, long[0], long[1]), Holds{})
	o.SchedulingOnly = true
	device := published(o, ConsumableCapacity, a.Name)
	assert.LessOrEqual(t, len(device.Attributes)+len(device.Capacity), resourceapi.ResourceSliceMaxAttributesAndCapacitiesPerDevice)
	assert.Subset(t, slices.Collect(maps.Keys(device.Attributes)), []resourceapi.QualifiedName{"degradedDetail", "subnetManagerLID", "inactiveReason", "nodeGUID"})
	list := *device.Attributes[v1alpha1.AttributeExtendedResources].StringValue
	assert.True(t, v1alpha1.ListsResource(list, long[0]) && v1alpha1.ListsResource(list, long[1]))
	assert.False(t, v1alpha1.ListsResource(list, "rdma/ib"))
}
