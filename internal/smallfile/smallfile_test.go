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
