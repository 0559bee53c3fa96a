package grant

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

const (
	first, second = "pci-0000-10-00-0", "pci-0000-11-00-0"
	roce, efa     = "pci-0000-12-00-0", "pci-0000-13-00-0"
)

type configs = []resourceapi.DeviceAllocationConfiguration

func fromClass(fields string, requests ...string) resourceapi.DeviceAllocationConfiguration {
	raw := fmt.Appendf(nil, "{apiVersion: fabric-dra.io/v1alpha1, kind: GrantConfig, %s}", fields)
	return resourceapi.DeviceAllocationConfiguration{
		Source: resourceapi.AllocationConfigSourceClass, Requests: requests,
		DeviceConfiguration: resourceapi.DeviceConfiguration{Opaque: &resourceapi.OpaqueDeviceConfiguration{
			Driver: v1alpha1.DriverName, Parameters: runtime.RawExtension{Raw: raw},
		}},
	}
}

func fromClaim(fields string, requests ...string) resourceapi.DeviceAllocationConfiguration {
	c := fromClass(fields, requests...)
	c.Source = resourceapi.AllocationConfigSourceClaim
	return c
}

// allocated takes results as "request=device".
func allocated(c configs, results ...string) resourceapi.DeviceAllocationResult {
	allocation := resourceapi.DeviceAllocationResult{Config: c}
	for _, result := range results {
		request, device, _ := strings.Cut(result, "=")
		allocation.Results = append(allocation.Results, resourceapi.DeviceRequestAllocationResult{
			Request: request, Driver: v1alpha1.DriverName, Pool: "node", Device: device,
		})
	}
	return allocation
}

func edits(t *testing.T, allocation resourceapi.DeviceAllocationResult, policy Policy) ([]cdi.Device, error) {
	t.Helper()
	inv, err := inventory.NewScanner(sysfstree.New(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1), sysfstree.RoCE(2), sysfstree.EFA(3)).Root).Scan()
	require.NoError(t, err)
	policy.Pool = cmp.Or(policy.Pool, "node")
	policy.Ceiling = cmp.Or(policy.Ceiling, memlock.Unlimited)
	g, err := Plan(allocation, offer.Build(inv, config.Driver{}, offer.Holds{}), policy)
	if err != nil {
		return nil, err
	}
	return g.Edits(inv)
}

func paths(device cdi.Device) (names []string) {
	for _, node := range device.Nodes {
		names = append(names, strings.TrimPrefix(node.Path, "/dev/infiniband/"))
	}
	return names
}

func TestTheDefaultGrant(t *testing.T) {
	devices, err := edits(t, allocated(nil, "r="+second), Policy{})
	require.NoError(t, err)
	assert.Equal(t, []cdi.Device{{
		Name:    "r",
		Env:     []string{"FABRIC_DEVICE_PCI_0000_11_00_0=mlx5_1"},
		Nodes:   []cdi.Node{{Path: "/dev/infiniband/uverbs1", Major: 231, Minor: 193, Mode: 0o666}, {Path: "/dev/infiniband/rdma_cm", Major: 10, Minor: 121, Mode: 0o666}},
		Memlock: &cdi.Memlock{Bytes: math.MaxUint64},
	}}, devices)
}

func TestEachRequestHasItsOwnNodes(t *testing.T) {
	foreign := fromClaim("not: ours")
	foreign.Opaque.Driver = "gpu.example.com"
	allocation := allocated(configs{foreign, fromClass("management: [ISSM, umad]", "managed")},
		"gpu=gpu-0", "twice=ticket-3-infiniband", "twice=node-infiniband", "aws/fallback="+efa, "managed="+first)
	allocation.Results[0].Driver = "gpu.example.com"

	devices, err := edits(t, allocation, Policy{})
	require.NoError(t, err)
	got := map[string][]string{}
	for _, device := range devices {
		got[device.Name] = paths(device)
	}
	assert.Equal(t, map[string][]string{
		"twice":   {"uverbs0", "uverbs1", "rdma_cm"},
		"aws":     {"uverbs3"},
		"managed": {"uverbs0", "issm0", "umad0", "rdma_cm"},
	}, got)
}

func TestMemlockBounds(t *testing.T) {
	const gi = 1 << 30
	for _, c := range []struct {
		policy       Policy
		class, claim string
		want         *cdi.Memlock
		wantErr      string
	}{
		{class: "2Gi", want: &cdi.Memlock{Bytes: 2 * gi}},
		{class: "2Gi", claim: "1073741824", want: &cdi.Memlock{Bytes: gi}},
		{class: "2Gi", claim: "unlimited", wantErr: "unlimited is more than its DeviceClass allows (2Gi)"},
		{class: "inherit"},
		{claim: "inherit"},
		{class: "inherit", claim: "1Ki", wantErr: "more than its DeviceClass allows (inherit)"},
		{class: "2Gi", claim: "inherit", want: &cdi.Memlock{Bytes: 2 * gi, AtMost: true}},
		{policy: Policy{Ceiling: gi}, want: &cdi.Memlock{Bytes: gi}},
		{policy: Policy{Ceiling: gi}, class: "unlimited", want: &cdi.Memlock{Bytes: gi}},
		{policy: Policy{Ceiling: gi}, class: "inherit", want: &cdi.Memlock{Bytes: gi, AtMost: true}},
		{policy: Policy{Ceiling: gi}, class: "4Gi", claim: "2Gi", wantErr: "2Gi is more than the driver's ceiling allows (1Gi)"},
		{policy: Policy{NoHook: true}},
		{policy: Policy{NoHook: true}, class: "1Gi", wantErr: "needs the hook"},
		{policy: Policy{NoHook: true}, claim: "1Gi", wantErr: "a driver without the hook"},
	} {
		// The claim's comes first, to show that order gives a tenant nothing.
		devices, err := edits(t, allocated(configs{fromClaim("memlock: " + c.claim), fromClass("memlock: " + c.class)}, "r="+first), c.policy)
		if c.wantErr != "" {
			require.ErrorContains(t, err, c.wantErr)
			continue
		}
		require.NoError(t, err, "%+v", c)
		assert.Equal(t, c.want, devices[0].Memlock, "%+v", c)
	}
}

func TestExportEnv(t *testing.T) {
	all := fromClass("exportEnv: [nccl, UCX, nvshmem, mooncake, libfabric]")
	env := func(c configs, results ...string) []string {
		devices, err := edits(t, allocated(c, results...), Policy{})
		require.NoError(t, err)
		return devices[0].Env[1:]
	}
	assert.ElementsMatch(t, []string{
		"NCCL_IB_HCA==mlx5_0:1,mlx5_1:1", "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1", "NVSHMEM_HCA_LIST=mlx5_0:1,mlx5_1:1",
		"MC_TE_FILTERS=mlx5_0,mlx5_1", "MOONCAKE_DEVICE=mlx5_0,mlx5_1",
	}, env(configs{all}, "a="+first, "b="+second), "a container that names both requests gets only the last one's lists")
	assert.ElementsMatch(t, []string{
		"UCX_NET_DEVICES=rdmap19s0:1", "MC_TE_FILTERS=rdmap19s0", "MOONCAKE_DEVICE=rdmap19s0", "FI_EFA_IFACE=rdmap19s0", "FI_PROVIDER=efa",
	}, env(configs{all}, "a="+efa))
	assert.Equal(t, []string{"NCCL_IB_HCA==mlx5_0:1"}, env(configs{fromClaim("exportEnv: [nccl]", "compute")}, "compute="+first, "storage="+roce))
	assert.Equal(t, []string{"UCX_NET_DEVICES=mlx5_2:1", "UCX_IB_ROCE_REACHABILITY_MODE=all"}, env(configs{fromClaim("exportEnv: [ucx]")}, "a="+roce))
	assert.Empty(t, env(configs{all, fromClaim("exportEnv: []")}, "a="+first))
}

func TestRefusals(t *testing.T) {
	for want, allocation := range map[string]resourceapi.DeviceAllocationResult{
		`request r: the GrantConfig of the claim: unknown field "memlok"`: allocated(configs{fromClaim("memlok: 1Gi")}, "r="+first),
		`the GrantConfig of its DeviceClass: exportEnv[0]: "mpi"`:         allocated(configs{fromClass("exportEnv: [mpi]")}, "r="+first),
		"management: only a DeviceClass may set it":                       allocated(configs{fromClass("management: [umad]"), fromClaim("management: [umad]")}, "r="+first),
		"adapter " + roce + " has no issm node":                           allocated(configs{fromClass("management: [issm]")}, "r="+roce),
		"no longer offers device ticket-1-nothing":                        allocated(nil, "r=ticket-1-nothing"),
	} {
		_, err := edits(t, allocation, Policy{})
		require.ErrorContains(t, err, want)
	}
	_, err := edits(t, allocated(nil, "r="+first), Policy{Pool: "other"})
	assert.ErrorContains(t, err, "belongs to node node, not to other")
}

func TestAnInheritingCeilingKeepsTheClassBound(t *testing.T) {
	limit, atMost, err := boundMemlock(new(memlock.Limit(4096)), nil, Policy{Ceiling: memlock.Inherit})
	require.NoError(t, err)
	assert.EqualValues(t, 4096, limit)
	assert.True(t, atMost)
}
