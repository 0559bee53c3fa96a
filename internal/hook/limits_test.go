package hook

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Plain files cannot show that each line is a write of its own; the lab does.
func TestLimitsGoIntoTheProcessesOwnCgroup(t *testing.T) {
	const limits = "a hca_handle=max hca_object=6\nb hca_handle=max hca_object=6"
	process := t.TempDir()
	cgroups := t.TempDir()
	file := filepath.Join(cgroups, "pod/container/rdma.max")
	require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	in := func(cgroup string) error {
		require.NoError(t, os.WriteFile(filepath.Join(process, "cgroup"), []byte("1:name=old:/other\n0::"+cgroup+"\n"), 0o600))
		return Limits(limits).apply(process, cgroups)
	}
	require.NoError(t, in("/pod/container"))
	require.NoError(t, in("/pod/container/leaf"))
	require.ErrorIs(t, in("/pod"), os.ErrNotExist)
	written, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, limits+"\n", string(written))
}
