package efa

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/hack/image"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// testImage is the driver's image as folders.
type testImage struct {
	// root is its Debian system, which all runs share.
	root string
	// programs holds fabric-probe, released/fabric-probe and the stand-in.
	programs string
	env      []string
}

func buildImage(t *testing.T) testImage {
	t.Helper()
	ctx := t.Context()
	cache, err := tools.Open(os.Stderr)
	require.NoError(t, err)
	recipe, err := image.ReadRecipe(cache.Checkout)
	require.NoError(t, err)

	install := filepath.Join(cache.Checkout, "hack", "apt-install.sh")
	run(t, install, "gcc", "libc6-dev")
	run(t, install, "mmdebstrap", "debian-archive-keyring", "mount")
	if os.Geteuid() != 0 {
		run(t, install, "mmdebstrap", "uidmap")
	}

	system, err := recipe.Root(ctx, cache, runtime.GOARCH)
	require.NoError(t, err)
	built := testImage{root: unpack(t, cache, "efa-root", system, "."), programs: t.TempDir(), env: recipe.Config.Env}

	// The structures must be those that the image's libfabric was compiled with.
	development, err := image.DebianRoot(ctx, cache, "verbs-dev", []string{recipe.Suite}, []string{"libibverbs-dev"},
		"--variant=extract")
	require.NoError(t, err)
	headers := unpack(t, cache, "verbs-headers", development, "./usr/include/infiniband")
	sources, err := filepath.Glob("testdata/standin/*.c")
	require.NoError(t, err)
	run(t, "gcc", append(sources, "-shared", "-fPIC", "-O1", "-Wall", "-Wl,-Bsymbolic",
		"-isystem", filepath.Join(headers, "usr/include"), "-o", filepath.Join(built.programs, "standin.so"))...)

	released, err := cache.Released(ctx)
	require.NoError(t, err)
	for source, out := range map[string]string{cache.Checkout: ".", released: "released"} {
		out = filepath.Join(built.programs, out)
		require.NoError(t, tools.GoBuild(ctx, source, out, "-tags="+recipe.Tags, "./cmd/fabric-probe"))
	}
	return built
}

func unpack(t *testing.T, cache *tools.Cache, name, archive, member string) string {
	t.Helper()
	dir, err := cache.Entry(t.Context(), name, []string{archive, member}, func(dir string) error {
		return tools.Run(tools.Command(t.Context(),
			"tar", "--extract", "--no-same-owner", "--exclude=./dev/*", "--file", archive, "--directory", dir, member))
	})
	require.NoError(t, err)
	return dir
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	require.NoError(t, tools.Run(tools.Command(t.Context(), program, args...)))
}
