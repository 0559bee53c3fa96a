package artifact

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/fabric-dra/fabric-dra/internal/testbed/tools"
)

// debianRoot returns a tar archive of a Debian system without documentation, like the slim images.
func debianRoot(ctx context.Context, cache *tools.Cache, name, suite string, packages []string, options ...string) (string, error) {
	args := append([]string{
		"--variant=apt", "--keyring=" + debianKeyring, "--format=tar",
		"--include=" + strings.Join(packages, ","),
		"--dpkgopt=path-exclude=/usr/share/doc/*",
		"--dpkgopt=path-exclude=/usr/share/info/*",
		"--dpkgopt=path-exclude=/usr/share/locale/*",
		"--dpkgopt=path-exclude=/usr/share/man/*",
		"--dpkgopt=force-unsafe-io",
	}, options...)
	args = append(args, suite)
	dir, err := cache.Entry(ctx, name, args, func(dir string) error {
		return tools.Run(tools.Command(ctx, "mmdebstrap", append(args, filepath.Join(dir, "root.tar"))...))
	})
	return filepath.Join(dir, "root.tar"), err
}
