package grant

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

func plan(t *testing.T, device string, c configs) (Grant, inventory.Inventory, error) {
	t.Helper()
	inv, err := inventory.NewScanner(sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.RoCE(1), sysfstree.RoCE(2)).Root).Scan()
	require.NoError(t, err)
	g, err := Plan(allocated(c, "r="+device), offer.Build(inv, config.Driver{}, offer.Holds{}),
		Policy{Pool: "node", Ceiling: memlock.Unlimited, Limits: config.Limits{Objects: 1000}})
	return g, inv, err
}

func TestLimitsAreBounded(t *testing.T) {
	for want, c := range map[string]configs{
		"mlx5_0 hca_handle=max hca_object=1000": nil,
		"mlx5_0 hca_handle=4 hca_object=1000":   {fromClass("limits: {handles: 4, objects: 5000}")},
		"mlx5_0 hca_handle=4 hca_object=10":     {fromClaim("limits: {objects: 10}"), fromClass("limits: {handles: 4}")},
	} {
		g, inv, err := plan(t, first, c)
		require.NoError(t, err)
		assert.Equal(t, want, RDMAMax(g.Requests, inv))
	}
}

func TestEachRailGetsItsIPAM(t *testing.T) {
	g, _, err := plan(t, "node-roce", configs{fromClass(`network: {mode: MacVLAN, ipam: {type: dhcp},
		rails: [{node: other, ipam: {type: wrong}}, {netdev: eth2, ipam: {type: static}}]}`)})
	require.NoError(t, err)
	require.Len(t, g.Interfaces(), 2)
	assert.JSONEq(t, `{"type": "dhcp"}`, string(g.Interfaces()[0].IPAM))
	assert.JSONEq(t, `{"type": "static"}`, string(g.Interfaces()[1].IPAM))
	assert.True(t, g.OnePod())
}

func TestWhatCannotBeGranted(t *testing.T) {
	for want, c := range map[string]configs{
		"limits: that is more than":           {fromClaim("limits: {objects: 1001}")},
		"must be 1 or more":                   {fromClaim("limits: {handles: 0}")},
		"cgroupRules: only a DeviceClass":     {fromClaim(`cgroupRules: ["c 1:3 r"]`)},
		"network: only a DeviceClass":         {fromClaim("network: {mode: none}"), fromClass("network: {mode: move}")},
		`cgroupRules[1]: "c 1" does not read`: {fromClass(`cgroupRules: ["c 1:3 r", "c 1"]`)},
		"make it exclusive":                   {fromClass("network: {mode: move}")},
		"needs an address":                    {fromClass("network: {mode: ipvlan}")},
		"not the name of a CNI plugin":        {fromClass("network: {mode: ipvlan, ipam: {type: ../../bin/sh}}")},
		"no entry of network.rails matches":   {fromClass("network: {mode: ipvlan, rails: [{netdev: eth9, ipam: {type: dhcp}}]}")},
	} {
		_, _, err := plan(t, roce, c)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzGrantConfig(f *testing.F) {
	f.Add(fromClass(`memlock: 1Gi, limits: {handles: 1}, cgroupRules: ["c 1:* r"], network: {mode: move, rails: [{ipam: {type: a}}]}`).Opaque.Parameters.Raw)
	f.Add([]byte("a: &a [*a]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if g, err := config.ParseGrant(data); err == nil {
			require.GreaterOrEqual(t, min(g.Limits.Handles, g.Limits.Objects), int32(0))
		}
	})
}
