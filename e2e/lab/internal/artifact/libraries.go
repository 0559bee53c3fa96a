package artifact

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

//go:embed testdata/exchange.c
var mpiProgram string

// The libraries lie here in their image.
const librariesPrefix = "/opt/conda"

// HasLibraries tells whether the lab gets LibrariesImage. Debian's UCX is older than the one that users run.
func HasLibraries() bool { return tools.HasConda() }

// buildLibraries returns the files of a layer with UCX, Open MPI and a program for it.
func buildLibraries(ctx context.Context, cache *tools.Cache) (string, error) {
	specs := []string{"ucx=1.22", "openmpi=5.0"}
	dir, err := cache.Entry(ctx, "libraries", append(specs, mpiProgram), func(dir string) error {
		prefix := filepath.Join(dir, librariesPrefix)
		source := filepath.Join(dir, "exchange.c")
		if err := tools.InstallFromConda(ctx, prefix,
			append(specs, "--relocate-prefix="+librariesPrefix)...); err != nil {
			return err
		}
		if err := os.WriteFile(source, []byte(mpiProgram), 0o644); err != nil {
			return err
		}
		return tools.Run(tools.Command(ctx, "gcc", "-Wall", "-Werror", "-o",
			filepath.Join(prefix, "bin", "exchange"), source,
			"-I"+filepath.Join(prefix, "include"), "-L"+filepath.Join(prefix, "lib"), "-lmpi",
			"-Wl,--allow-shlib-undefined,-rpath,"+librariesPrefix+"/lib"))
	})
	return dir, err
}
