package offer

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func TestInExclusiveModeOnlyWhatCanMoveIsOffered(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.RoCE(0), sysfstree.EFA(1))
	tree.Write("module/ib_core/parameters/netns_mode", "N")
	o := build(t, scan(t, tree), "adapters: [{selector: 'true', maxHolders: 4}]", Holds{})
	require.Len(t, o.Adapters, 1)
	assert.True(t, o.Adapters[0].Exclusive)
	assert.Empty(t, o.Groups)
	assert.Contains(t, fmt.Sprint(o.Notes), "the kernel cannot move this kind of adapter")

	o = Build(scan(t, tree), config.Driver{WithoutNetwork: true}, Holds{})
	assert.Empty(t, o.Adapters)
	assert.Contains(t, fmt.Sprint(o.Notes), "network.enabled")
}

func TestMultusSeesOnlyDevicesThatAreMeantForIt(t *testing.T) {
	o := build(t, scan(t, sysfstree.New(t, sysfstree.RoCE(0))), "adapters: [{selector: 'true', multusResourceName: example.com/rail}]", Holds{})
	adapter := published(o, ConsumableCapacity, o.Adapters[0].Name)
	group := published(o, ConsumableCapacity, "node-roce")
	assert.Equal(t, new("0000:10:00.0"), adapter.Attributes["k8s.cni.cncf.io/deviceID"].StringValue)
	assert.Equal(t, new("example.com/rail"), adapter.Attributes["k8s.cni.cncf.io/resourceName"].StringValue)
	assert.Nil(t, group.Attributes["k8s.cni.cncf.io/deviceID"].StringValue)
}

func FuzzDriverConfig(f *testing.F) {
	const header = "apiVersion: fabric-dra.io/v1alpha1\nkind: DriverConfig\n"
	f.Add(header + "adapters: [{selector: 'true', exclusive: true}]\nceiling: {memlock: 1Gi, deviceMajors: [c 1]}")
	f.Add(header + "groups: [{name: a, selector: '1 +', minActive: 2}]")
	f.Fuzz(func(t *testing.T, text string) {
		cfg, _ := ParseConfig([]byte(text))
		for _, g := range cfg.Groups {
			require.Positive(t, g.MaxHolders)
		}
	})
}
