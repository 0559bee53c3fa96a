package image

import (
	"context"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// DebianKeyring is the file that packages are verified with.
const DebianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// DebianRoot returns a tar archive of a Debian system without documentation, like the slim images.
func DebianRoot(
	ctx context.Context, cache *tools.Cache, name string, suites, packages []string, options ...string,
) (string, error) {
	args := append([]string{
		"--variant=apt", "--keyring=" + DebianKeyring, "--format=tar",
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
		return tools.Run(tools.Command(ctx, "mmdebstrap",
			slices.Concat(args, []string{filepath.Join(dir, "root.tar")}, sources)...))
	})
	return filepath.Join(dir, "root.tar"), err
}

// Root returns a tar archive of the image's Debian system for an architecture, amd64 or arm64.
func (r Recipe) Root(ctx context.Context, cache *tools.Cache, arch string) (string, error) {
	if arch == runtime.GOARCH {
		return DebianRoot(ctx, cache, "image-root", []string{r.Suite}, r.Packages)
	}
	// Another architecture's install scripts cannot run here. Its packages are only unpacked, and the hooks
	// make what matters of the rest: the users, and the list of packages that scanners read.
	return DebianRoot(ctx, cache, "image-root-"+arch, []string{r.Suite}, r.Packages,
		"--variant=extract", "--architectures="+arch, "--include=?essential",
		`--extract-hook=for f in passwd group; do cp "$1/usr/share/base-passwd/$f.master" "$1/etc/$f"; done`,
		`--extract-hook=for deb in "$1"/var/cache/apt/archives/*.deb; do `+
			`dpkg-deb --field "$deb" && printf 'Status: install ok unpacked\n\n' || exit; done >"$1/var/lib/dpkg/status"`)
}
