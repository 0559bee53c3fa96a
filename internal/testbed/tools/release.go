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
	kubernetesVersion = "1.34.3"
	helmVersion       = "4.2.0"
)

// release is a set of programs that come from one source, so that their versions agree.
type release struct {
	name        string
	programs    []string
	versionArgs []string
	oldest      string
	condaSpec   string
	// url locates the official build of a program; sumSuffix, appended to it, its SHA-256.
	url       func(program string) string
	sumSuffix string
}

func kubernetesURL(program string) string {
	return fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/%s/%s/%s", kubernetesVersion, runtime.GOOS, runtime.GOARCH, program)
}

func releases() []release {
	return []release{{
		name:        "kubernetes",
		programs:    []string{"kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "kubelet"},
		versionArgs: []string{"--version"},
		oldest:      "1.34",
		condaSpec:   "kubernetes-server=" + kubernetesVersion,
		url:         kubernetesURL,
		sumSuffix:   ".sha256",
	}, {
		name:        "kubectl",
		programs:    []string{"kubectl"},
		versionArgs: []string{"version", "--client"},
		oldest:      "1.34",
		condaSpec:   "kubernetes-client=" + kubernetesVersion,
		url:         kubernetesURL,
		sumSuffix:   ".sha256",
	}, {
		name:        "helm",
		programs:    []string{"helm"},
		versionArgs: []string{"version", "--short"},
		oldest:      "3.17",
		condaSpec:   "kubernetes-helm=" + helmVersion,
		url: func(string) string {
			return fmt.Sprintf("https://get.helm.sh/helm-v%s-%s-%s.tar.gz", helmVersion, runtime.GOOS, runtime.GOARCH)
		},
		sumSuffix: ".sha256sum",
	}}
}

// Program returns the path of helm, kubectl, kubelet or a control plane program: from PATH if
// it is new enough there, else through micromamba if that is installed, else its official release.
func (c *Cache) Program(ctx context.Context, program string) (string, error) {
	for _, r := range releases() {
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
	dir, err := c.Entry(ctx, r.name, append([]string{r.condaSpec}, r.programs...), func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err == nil {
			return r.fromConda(ctx, dir)
		}
		return r.download(ctx, dir)
	})
	return filepath.Join(dir, program), err
}

var printedVersion = regexp.MustCompile(`v\d+\.\d+\.\d+`)

func (r release) onPath(ctx context.Context) bool {
	for _, program := range r.programs {
		out, err := Command(ctx, program, r.versionArgs...).Output()
		if err != nil {
			return false
		}
		found, err := version.ParseGeneric(string(printedVersion.Find(out)))
		if err != nil || found.LessThan(version.MustParseGeneric(r.oldest)) {
			return false
		}
	}
	return true
}

func (r release) fromConda(ctx context.Context, dir string) error {
	prefix := filepath.Join(dir, "conda")
	defer os.RemoveAll(prefix)
	err := Run(Command(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", r.condaSpec))
	if err != nil {
		return err
	}
	for _, program := range r.programs {
		if err := os.Rename(filepath.Join(prefix, "bin", program), filepath.Join(dir, program)); err != nil {
			return err
		}
	}
	return nil
}
