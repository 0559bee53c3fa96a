package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

const (
	helmVersion = "4.2.0"
	// hack/tools/golangci-lint pins the same.
	linterVersion = "2.12.2"
)

// release is a set of programs that come from one source, so that their versions agree.
type release struct {
	name        string
	programs    []string
	versionArgs []string
	// oldest is the oldest minor version that is taken from PATH, and with sameMinor the only one.
	oldest    string
	sameMinor bool
	condaSpec string
	// url locates the official build of a program; sumSuffix, appended to it, its SHA-256.
	url       func(program string) string
	sumSuffix string
	// build, if set, is used in place of url, and returns the programs' folder.
	build func(context.Context) (string, error)
}

func (c *Cache) releases() []release {
	return append(c.kubernetesReleases(), release{
		name:        "helm",
		programs:    []string{"helm"},
		versionArgs: []string{"version", "--short"},
		oldest:      "3.17",
		condaSpec:   "kubernetes-helm=" + helmVersion,
		url: func(string) string {
			return fmt.Sprintf("https://get.helm.sh/helm-v%s-%s-%s.tar.gz", helmVersion, runtime.GOOS, runtime.GOARCH)
		},
		sumSuffix: ".sha256sum",
	}, release{
		name:        "golangci-lint",
		programs:    []string{"golangci-lint"},
		versionArgs: []string{"version", "--short"},
		oldest:      linterVersion,
		sameMinor:   true,
		condaSpec:   "golangci-lint=" + linterVersion,
		build:       func(ctx context.Context) (string, error) { return c.buildTools(ctx, "golangci-lint") },
	})
}

// Program returns the path of helm, golangci-lint or a program of Kubernetes: from PATH if its version
// fits there, else through micromamba if that is installed, else its official release or its source.
func (c *Cache) Program(ctx context.Context, program string) (string, error) {
	for _, r := range c.releases() {
		if slices.Contains(r.programs, program) {
			return c.fromRelease(ctx, r, program)
		}
	}
	return "", fmt.Errorf("no source is known for the program %q", program)
}

func (c *Cache) fromRelease(ctx context.Context, r release, program string) (string, error) {
	if r.onPath(ctx) {
		return exec.LookPath(program)
	}
	hasConda := HasConda() && r.condaSpec != ""
	if !hasConda && r.build != nil {
		dir, err := r.build(ctx)
		return filepath.Join(dir, program), err
	}
	dir, err := c.Entry(ctx, r.name, append([]string{r.condaSpec}, r.programs...), func(dir string) error {
		if hasConda {
			return r.fromConda(ctx, dir)
		}
		return r.download(ctx, dir)
	})
	return filepath.Join(dir, program), err
}

var printedVersion = regexp.MustCompile(`\d+\.\d+\.\d+`)

func (r release) onPath(ctx context.Context) bool {
	for _, program := range r.programs {
		out, err := Command(ctx, program, r.versionArgs...).Output()
		if err != nil {
			return false
		}
		found, err := version.ParseGeneric(string(printedVersion.Find(out)))
		oldest := version.MustParseGeneric(r.oldest)
		if err != nil || found.LessThan(oldest) || r.sameMinor && found.Minor() != oldest.Minor() {
			return false
		}
	}
	return true
}

// HasConda tells whether micromamba is installed.
func HasConda() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil
}

// InstallFromConda puts packages of conda-forge into a new folder.
func InstallFromConda(ctx context.Context, prefix string, args ...string) error {
	line := []string{
		"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge",
	}
	return Run(Command(ctx, "micromamba", append(line, args...)...))
}

func (r release) fromConda(ctx context.Context, dir string) error {
	prefix := filepath.Join(dir, "conda")
	defer os.RemoveAll(prefix)
	if err := InstallFromConda(ctx, prefix, r.condaSpec); err != nil {
		return err
	}
	for _, program := range r.programs {
		if err := os.Rename(filepath.Join(prefix, "bin", program), filepath.Join(dir, program)); err != nil {
			return err
		}
	}
	return nil
}
