package artifact

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/internal/testbed/tools"
)

// debianRoot returns a tar archive of a Debian system without documentation, like the slim images.
func debianRoot(ctx context.Context, cache *tools.Cache, name string, suites, packages []string, options ...string) (string, error) {
	args := append([]string{
		"--variant=apt", "--keyring=" + debianKeyring, "--format=tar",
		"--include=" + strings.Join(packages, ","),
		"--dpkgopt=path-exclude=/usr/share/doc/*",
		"--dpkgopt=path-exclude=/usr/share/info/*",
		"--dpkgopt=path-exclude=/usr/share/locale/*",
		"--dpkgopt=path-exclude=/usr/share/man/*",
		"--dpkgopt=force-unsafe-io",
	}, options...)
	args = append(args, suites[0])
	var sources []string
	if len(suites) > 1 {
		for _, suite := range suites {
			sources = append(sources, "deb http://deb.debian.org/debian "+suite+" main")
		}
	}
	dir, err := cache.Entry(ctx, name, slices.Concat(args, sources), func(dir string) error {
		return tools.Run(tools.Command(ctx, "mmdebstrap", slices.Concat(args, []string{filepath.Join(dir, "root.tar")}, sources)...))
	})
	return filepath.Join(dir, "root.tar"), err
}
