package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEntryIsMadeOnceAndOnlyWhole(t *testing.T) {
	cache := &Cache{Dir: t.TempDir(), Progress: io.Discard}
	fills := 0
	entry := func(input string, result error) (string, error) {
		return cache.Entry(t.Context(), "thing", []string{input}, func(dir string) error {
			fills++
			return errors.Join(os.WriteFile(filepath.Join(dir, fmt.Sprint(fills)), nil, 0o600), result)
		})
	}
	_, err := entry("a", errors.New("interrupted"))
	require.ErrorContains(t, err, "interrupted")
	for range 2 {
		dir, err := entry("a", nil)
		require.NoError(t, err)
		assert.NoFileExists(t, filepath.Join(dir, "1"))
		assert.FileExists(t, filepath.Join(dir, "2"))
	}
	_, err = entry("b", nil)
	require.NoError(t, err)
	assert.Equal(t, 3, fills)
}

func TestProgramComesFromPathOrElseItsRelease(t *testing.T) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	require.NoError(t, errors.Join(files.AddFS(fstest.MapFS{"linux-amd64/tool": {Data: []byte("released")}}), files.Close(), compressed.Close()))
	sum := func(data []byte) *fstest.MapFile {
		return &fstest.MapFile{Data: fmt.Appendf(nil, "%x  name\n", sha256.Sum256(data))}
	}
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"tool.tar.gz": {Data: archive.Bytes()}, "tool.tar.gz.sum": sum(archive.Bytes()),
		"tool": {Data: []byte("released")}, "tool.sum": sum([]byte("released")),
		"altered": {Data: []byte("altered")}, "altered.sum": sum([]byte("released")),
	}))
	defer server.Close()

	for _, c := range []struct {
		onPath, file, want, wantErr string
		sameMinor                   bool
	}{
		{onPath: "v1.34.9", sameMinor: true, file: "absent", want: "echo v1.34.9"},
		{onPath: "v1.35.0", sameMinor: true, file: "tool", want: "released"},
		{onPath: "v1.35.0", file: "absent", want: "echo v1.35.0"},
		{onPath: "v1.33.9", file: "tool", want: "released"},
		{onPath: "nonsense", file: "tool.tar.gz", want: "released"},
		{onPath: "v1.2.3", file: "altered", wantErr: "not the published one"},
		{onPath: "v1.2.3", file: "absent", wantErr: "404"},
	} {
		bin := t.TempDir()
		t.Setenv("PATH", bin)
		require.NoError(t, os.WriteFile(filepath.Join(bin, "tool"), []byte("#!/bin/sh\necho "+c.onPath), 0o755))
		r := release{
			name: "tool", programs: []string{"tool"}, oldest: "1.34", sameMinor: c.sameMinor, sumSuffix: ".sum",
			url: func(string) string { return server.URL + "/" + c.file },
		}

		path, err := (&Cache{Dir: t.TempDir(), Progress: io.Discard}).fromRelease(t.Context(), r, "tool")
		if c.wantErr != "" {
			require.ErrorContains(t, err, c.wantErr)
			continue
		}
		require.NoError(t, err)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Contains(t, string(content), c.want)
	}
}

func TestOneSettingChoosesKubernetes(t *testing.T) {
	for setting, want := range map[string]Kubernetes{"": OldestKubernetes, "1.37": NewestKubernetes, "1.100": "1.100"} {
		t.Setenv("FABRIC_KUBERNETES", setting)
		chosen, err := ChosenKubernetes()
		require.NoError(t, err)
		assert.Equal(t, want, chosen)
	}
	for _, setting := range []string{"1.33", "v1.37", "1.37.2", "newest"} {
		t.Setenv("FABRIC_KUBERNETES", setting)
		_, err := ChosenKubernetes()
		assert.ErrorContains(t, err, "use 1.34 or 1.37", setting)
	}
}
