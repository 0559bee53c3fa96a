package smallfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	_, err := Read(path, nil)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, path)
	_, err = Read(filepath.Dir(path), nil)
	assert.ErrorIs(t, err, syscall.EISDIR)

	buffer := []byte("what was read before")
	for _, content := range []string{"", strings.Repeat("long\n", 5000), "short"} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		buffer, err = Read(path, buffer)
		require.NoError(t, err)
		assert.Equal(t, content, string(buffer))
	}
}

func TestAHeldFileFollowsItsPath(t *testing.T) {
	held := Held{Path: filepath.Join(t.TempDir(), "file")}
	defer held.Close()
	read := func() string { return string(held.Read(make([]byte, 16))) }
	assert.Empty(t, read())
	for _, content := range []string{"made", "rewritten"} {
		require.NoError(t, os.WriteFile(held.Path, []byte(content), 0o600))
		assert.Equal(t, content, read())
	}
	require.NoError(t, os.WriteFile(held.Path+".new", []byte("replaced"), 0o600))
	require.NoError(t, os.Rename(held.Path+".new", held.Path))
	assert.Equal(t, "replaced", read())
	require.NoError(t, os.Remove(held.Path))
	assert.Empty(t, read())
}
