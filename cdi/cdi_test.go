package cdi_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimecdi "tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/fabric-dra/fabric-dra/cdi"
)

const claim = "0b6e2c1a-claim"

func devices() []cdi.Device {
	return []cdi.Device{
		{Name: "a", Env: []string{"A=$(x) `y`"}, Nodes: []cdi.Node{{Path: "/dev/a", Major: 231, Minor: 0, Mode: 0o666}}, Memlock: &cdi.Memlock{Bytes: math.MaxUint64}},
		{Name: "b", Nodes: []cdi.Node{{Path: "/dev/b", Major: 231, Minor: 193, Mode: 0o666}}},
	}
}

func TestARuntimeInjectsOnlyTheDeviceAskedFor(t *testing.T) {
	dir := cdi.Dir{Path: t.TempDir(), HookPath: "/opt/hook"}
	require.NoError(t, dir.Write(claim, devices()))
	cache, err := runtimecdi.NewCache(runtimecdi.WithSpecDirs(dir.Path), runtimecdi.WithAutoRefresh(false))
	require.NoError(t, err)
	require.Empty(t, cache.GetErrors())
	assert.Equal(t, "0.5.0", cache.GetDevice(cdi.ID(claim, "a")).GetSpec().Version, "what containerd 1.7 reads")

	var spec oci.Spec
	_, err = cache.InjectDevices(&spec, cdi.ID(claim, "a"))
	require.NoError(t, err)
	assert.Equal(t, []oci.LinuxDeviceCgroup{{Allow: true, Type: "c", Major: new(int64(231)), Minor: new(int64(0)), Access: "rw"}}, spec.Linux.Resources.Devices)
	assert.Equal(t, []string{"A=$(x) `y`"}, spec.Process.Env)
	assert.Equal(t, []oci.Hook{{Path: "/opt/hook", Args: []string{"fabric-hook", "--memlock=unlimited"}}}, spec.Hooks.CreateRuntime)
}

func TestAnUnchangedSpecIsNotWrittenAgain(t *testing.T) {
	dir := cdi.Dir{Path: t.TempDir(), HookPath: "/opt/hook"}
	write := func(devices []cdi.Device) os.FileInfo {
		require.NoError(t, dir.Write(claim, devices))
		info, err := os.Stat(filepath.Join(dir.Path, "fabric-dra.io-claim_"+claim+".json"))
		require.NoError(t, err)
		return info
	}
	first := write(devices())
	assert.True(t, os.SameFile(first, write(devices())))
	assert.False(t, os.SameFile(first, write(devices()[:1])))
}

func TestOthersFilesAreLeftAlone(t *testing.T) {
	dir := cdi.Dir{Path: t.TempDir(), HookPath: "/opt/hook"}
	others := []string{"nvidia.json", "fabric-dra.io_metadata_" + claim + "_a.json"}
	for _, name := range append(others, "fabric-dra.io-claim_"+claim+".json.tmp") {
		require.NoError(t, os.WriteFile(filepath.Join(dir.Path, name), nil, 0o600))
	}
	require.NoError(t, dir.Write(claim, devices()))
	claims, err := dir.Claims()
	require.NoError(t, err)
	assert.Equal(t, []string{claim}, claims)

	require.NoError(t, dir.Remove(claim))
	require.NoError(t, dir.Remove(claim))
	left, err := os.ReadDir(dir.Path)
	require.NoError(t, err)
	assert.Len(t, left, len(others))
}

func TestWhatARuntimeWouldRejectIsRefused(t *testing.T) {
	dir := cdi.Dir{Path: t.TempDir()}
	require.ErrorContains(t, dir.Write("../escape", devices()[1:]), "cannot name a CDI spec")
	require.ErrorContains(t, dir.Write(claim, []cdi.Device{{Name: "a"}}), "no edits")
	require.ErrorContains(t, dir.Write(claim, nil), "needs a device")
	require.ErrorContains(t, dir.Write(claim, devices()), "needs the hook")
	left, err := os.ReadDir(dir.Path)
	require.NoError(t, err)
	assert.Empty(t, left)
}
