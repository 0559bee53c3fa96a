package tools

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// Kubernetes is a minor version, such as 1.34.
type Kubernetes string

// The two versions that the project pins. Any other must be on PATH.
const (
	OldestKubernetes Kubernetes = "1.34"
	NewestKubernetes Kubernetes = "1.37"

	// The newest one's patch release is that of hack/tools/kubernetes.
	oldestRelease = "1.34.3"
)

var minorVersion = regexp.MustCompile(`^1\.\d{2,3}$`)

// ChosenKubernetes returns $FABRIC_KUBERNETES, or else the oldest.
func ChosenKubernetes() (Kubernetes, error) {
	k := cmp.Or(Kubernetes(os.Getenv("FABRIC_KUBERNETES")), OldestKubernetes)
	if !minorVersion.MatchString(string(k)) || !k.AtLeast(OldestKubernetes) {
		return "", fmt.Errorf("FABRIC_KUBERNETES: %q is not a minor version from %s on; use %[2]s or %s", k,
			OldestKubernetes, NewestKubernetes)
	}
	return k, nil
}

// AtLeast tells whether k is other, or newer.
func (k Kubernetes) AtLeast(other Kubernetes) bool {
	return version.MustParseGeneric(string(k)).AtLeast(version.MustParseGeneric(string(other)))
}

// OptionalGates are the feature gates that the driver can use, and that k has off by default.
func (k Kubernetes) OptionalGates() []string {
	if k.AtLeast("1.36") {
		return nil
	}
	return []string{"DRAConsumableCapacity", "DRADeviceTaints", "DRAExtendedResource", "ResourceHealthStatus"}
}

// GatesOn returns the value of --feature-gates that turns gates on.
func GatesOn(gates []string) string {
	var settings []string
	for _, gate := range gates {
		settings = append(settings, gate+"=true")
	}
	return strings.Join(settings, ",")
}

// RuntimeConfig returns the API server's --runtime-config for a value of --feature-gates.
// With DRADeviceTaints as an alpha and without its API, the scheduler waits for ever and logs nothing.
func (k Kubernetes) RuntimeConfig(featureGates string) string {
	if slices.Contains(k.OptionalGates(), "DRADeviceTaints") && strings.Contains(featureGates, "DRADeviceTaints=true") {
		return "resource.k8s.io/v1alpha3=true"
	}
	return ""
}

func (c *Cache) kubernetesReleases() []release {
	server := release{
		name:        "kubernetes",
		programs:    []string{"kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "kubelet"},
		versionArgs: []string{"--version"},
		condaSpec:   "kubernetes-server=" + oldestRelease,
	}
	client := release{
		name:        "kubectl",
		programs:    []string{"kubectl"},
		versionArgs: []string{"version", "--client"},
		condaSpec:   "kubernetes-client=" + oldestRelease,
	}
	releases := []release{server, client}
	for i := range releases {
		r := &releases[i]
		r.oldest = string(c.Kubernetes)
		r.sameMinor = true
		r.url, r.sumSuffix = kubernetesURL, ".sha256"
		if c.Kubernetes != OldestKubernetes {
			r.condaSpec, r.build = "", c.buildKubernetes
		}
	}
	return releases
}

func kubernetesURL(program string) string {
	return fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/%s/%s/%s", oldestRelease, runtime.GOOS,
		runtime.GOARCH, program)
}

var requiredKubernetes = regexp.MustCompile(`(?m)^\s*k8s\.io/kubernetes (v(\d+)\.(\d+)\.\d+)`)

// buildKubernetes stamps the version, which the programs take their feature gates' defaults from.
func (c *Cache) buildKubernetes(ctx context.Context) (string, error) {
	goMod, err := os.ReadFile(filepath.Join(c.toolModule("kubernetes"), "go.mod"))
	if err != nil {
		return "", err
	}
	pinned := requiredKubernetes.FindStringSubmatch(string(goMod))
	if pinned == nil || pinned[2]+"."+pinned[3] != string(c.Kubernetes) {
		return "", fmt.Errorf("FABRIC_KUBERNETES: %s is not pinned; put its programs on PATH, or use %s or %s",
			c.Kubernetes, OldestKubernetes, NewestKubernetes)
	}
	stamp := func(pkg string) string {
		return fmt.Sprintf(" -X %s.gitVersion=%s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s", pkg, pinned[1],
			pinned[2], pinned[3])
	}
	return c.buildTools(ctx, "kubernetes",
		"-ldflags=-s -w"+stamp("k8s.io/component-base/version")+stamp("k8s.io/client-go/pkg/version"))
}
