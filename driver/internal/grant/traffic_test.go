package grant

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

// inPartitions is an InfiniBand adapter with a partition table.
func inPartitions(n int, keys ...string) sysfstree.Adapter {
	a := sysfstree.InfiniBand(n)
	a.Files = map[string]string{}
	for index, key := range keys {
		a.Files[fmt.Sprint("ports/1/pkeys/", index)] = key
	}
	return a
}

// groupEnv grants the first two adapters as a group that needs one, and returns its variables but the lists of devices.
func groupEnv(t *testing.T, c configs, adapters ...sysfstree.Adapter) ([]string, error) {
	t.Helper()
	inv, err := inventory.NewScanner(sysfstree.New(t, adapters...).Root).Scan()
	require.NoError(t, err)
	cfg, err := offer.ParseConfig([]byte("{apiVersion: fabric-dra.io/v1alpha1, kind: DriverConfig, groups: [{name: any, selector: 'true', minActive: 1}]}"))
	require.NoError(t, err)
	g, err := Plan(allocated(c, "r=node-any"), offer.Build(inv, cfg, offer.Holds{}), Policy{Pool: "node", Ceiling: memlock.Unlimited})
	if err != nil {
		return nil, err
	}
	devices, err := g.Edits(inv)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(devices[0].Env, func(v string) bool { return strings.Contains(v, "mlx5_") && !strings.Contains(v, "MIN_ACTIVE") }), nil
}

func TestTheProbeIsToldWhatAGroupPromises(t *testing.T) {
	env, err := groupEnv(t, nil, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1))
	require.NoError(t, err)
	assert.Equal(t, []string{"FABRIC_MIN_ACTIVE_NODE_ANY=1:mlx5_0,mlx5_1"}, env)
}

func TestALenientGroupExcusesNoAdapterOfAnotherRequest(t *testing.T) {
	inv, err := inventory.NewScanner(sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1)).Root).Scan()
	require.NoError(t, err)
	one, other := inv.Adapters[0].Name, inv.Adapters[1].Name
	strict := Request{Name: "b", Devices: []Device{{Name: "strict", Adapters: []string{other}}}}
	g := Grant{Requests: []Request{{Name: "a", Devices: []Device{{Name: "lenient", Adapters: []string{one, other}, MinActive: 1}}}, strict}}
	assert.Equal(t, []string{"FABRIC_MIN_ACTIVE_STRICT=1:mlx5_1"}, g.minActiveEnv(strict, inv))
	assert.Empty(t, Grant{Requests: []Request{strict}}.minActiveEnv(strict, inv))
}

func TestEachLibraryIsToldOfTheTraffic(t *testing.T) {
	tenant := inPartitions(0, "0x7fff", "0x8001", "0x0000", "0x8002")
	env, err := groupEnv(t, configs{fromClass("trafficClass: 106, serviceLevel: 0, partitionKey: 0x8002"), fromClaim("exportEnv: [nccl, ucx, mooncake, libfabric]")}, tenant)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{
		`FABRIC_TRAFFIC_PCI_0000_10_00_0={"trafficClass":106,"serviceLevel":0,"partitionKey":"0x8002"}`,
		"NCCL_IB_TC=106", "NCCL_IB_SL=0", "NCCL_IB_PKEY=3", "MC_IB_TC=106", "MC_IB_SL=0", "MC_PKEY_INDEX=3",
		"UCX_IB_TRAFFIC_CLASS=106", "UCX_IB_SL=0", "UCX_IB_PKEY=0x2",
	}, env)

	env, err = groupEnv(t, configs{fromClass(`trafficClass: 8, serviceLevel: 5, partitionKey: "0X1", exportEnv: [nvshmem]`)}, inPartitions(0, "0x8001"))
	require.NoError(t, err)
	assert.Subset(t, env, []string{"NVSHMEM_IB_TRAFFIC_CLASS=8", "NVSHMEM_IB_SL=5", "NVSHMEM_IB_PKEY_INDEX=0"})
}

func TestOpenMPIIsToldOfAdaptersThatItWouldPassOver(t *testing.T) {
	for ibdev, told := range map[string]bool{"mlx5_0": false, "ibp16s0": true} {
		adapter := sysfstree.InfiniBand(0)
		adapter.IBDev = ibdev
		env, err := groupEnv(t, configs{fromClaim("exportEnv: [ucx]")}, adapter)
		require.NoError(t, err)
		assert.Equal(t, told, slices.Contains(env, "OMPI_MCA_opal_common_ucx_devices=any"), ibdev)
	}
}

func TestWithoutAKeyLibrariesGetTheFirstFullMembership(t *testing.T) {
	all := configs{fromClaim("exportEnv: [nccl, ucx, nvshmem, mooncake]")}
	env, err := groupEnv(t, all, inPartitions(0, "0x7fff", "0x8001"))
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"NCCL_IB_PKEY=1", "MC_PKEY_INDEX=1", "NVSHMEM_IB_PKEY_INDEX=1"}, env)

	env, err = groupEnv(t, all, inPartitions(0, "0xffff", "0x8001"))
	require.NoError(t, err)
	assert.Empty(t, env)
}

func TestAPortThatIsDownNeedsNoPartition(t *testing.T) {
	down := inPartitions(1, "0xffff")
	down.Ports = []sysfstree.Port{{State: sysfstree.Down}}
	env, err := groupEnv(t, configs{fromClass("partitionKey: '0x8001', exportEnv: [nccl]")}, inPartitions(0, "0x7fff", "0x8001"), down)
	require.NoError(t, err)
	assert.Contains(t, env, "NCCL_IB_PKEY=1")
}

func TestTrafficThatIsRefused(t *testing.T) {
	adapters := []sysfstree.Adapter{inPartitions(0, "0x7fff", "0x8001", "0x8002", "0x0003"), inPartitions(1, "0x7fff", "0x8001", "0x0003", "0x8002")}
	for want, c := range map[string]configs{
		"trafficClass: only a DeviceClass":                                  {fromClass("trafficClass: 106"), fromClaim("trafficClass: 0")},
		"serviceLevel: only a DeviceClass":                                  {fromClaim("serviceLevel: 0")},
		"partitionKey: only a DeviceClass":                                  {fromClaim("partitionKey: '0x8001'")},
		"trafficClass: 256 is out of range":                                 {fromClass("trafficClass: 256")},
		"serviceLevel: -1 is out of range":                                  {fromClass("serviceLevel: -1")},
		`partitionKey: "0x8000" names no partition`:                         {fromClass("partitionKey: '0x8000'")},
		`partitionKey: "0x18001" names no partition`:                        {fromClass("partitionKey: '0x18001'")},
		"port 1 of adapter mlx5_0 is not a full member of partition 0x8003": {fromClass("partitionKey: '0x8003'")},
		"is not a full member of partition 0x8004":                          {fromClass("partitionKey: '0x8004'")},
		"exportEnv nccl: partition 0x8002 is at the indexes [2 3]":          {fromClass("partitionKey: '0x8002', exportEnv: [ucx, nccl]")},
	} {
		_, err := groupEnv(t, c, adapters...)
		require.ErrorContains(t, err, want)
	}

	twoClasses := configs{fromClass("trafficClass: 106", "a"), fromClass("trafficClass: 0", "b")}
	_, err := edits(t, allocated(twoClasses, "a="+first, "b="+roce), Policy{})
	require.NoError(t, err)
	_, err = edits(t, allocated(append(twoClasses, fromClaim("exportEnv: [nccl]")), "a="+first, "b="+roce), Policy{})
	assert.ErrorContains(t, err, "the library takes one for all adapters")
}
