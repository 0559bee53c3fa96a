package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/hack/tools"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

func TestWrongOptionsNameTheirVariable(t *testing.T) {
	for _, c := range []struct{ image, platforms, url, want string }{
		{"registry.example.com/fabric-dra", "linux/amd64", "", "IMAGE"},
		{"fabric-dra:1", "linux/amd64", "", "IMAGE"},
		{version.Image(), "", "", "DIST_PLATFORMS"},
		{version.Image(), "linux/amd64,linux", "", "DIST_PLATFORMS"},
		{version.Image(), "linux/amd64", "example.com/files", "DIST_URL"},
	} {
		_, err := parseOptions(c.image, c.platforms, c.url)
		assert.ErrorContains(t, err, c.want, "%+v", c)
	}
	o, err := parseOptions(version.Image(), "linux/amd64, linux/amd64", "")
	require.NoError(t, err)
	assert.Equal(t, []platform{{"linux", "amd64"}}, o.platforms)
}

func TestOnlyAWholeReleaseReplacesTheLast(t *testing.T) {
	parent := t.TempDir()
	write := func(name string, failure error) error {
		return replaceDir(filepath.Join(parent, "dist"), func(out, _ string) error {
			return errors.Join(os.WriteFile(filepath.Join(out, name), nil, 0o644), failure)
		})
	}
	onlyFileIs := func(name string) {
		files, err := filepath.Glob(filepath.Join(parent, "*", "*"))
		require.NoError(t, err)
		assert.Equal(t, []string{filepath.Join(parent, "dist", name)}, files)
	}
	require.NoError(t, write("first", nil))
	require.ErrorIs(t, write("half", io.ErrShortWrite), io.ErrShortWrite)
	onlyFileIs("first")
	require.NoError(t, write("second", nil))
	onlyFileIs("second")
}

func newRelease(t *testing.T, image, baseURL string) release {
	t.Helper()
	o, err := parseOptions(image, "windows/amd64", baseURL)
	require.NoError(t, err)
	cache, err := tools.Open(io.Discard)
	require.NoError(t, err)
	return release{options: o, cache: cache, out: t.TempDir(), scratch: t.TempDir()}
}

func TestTheManifestRunsTheGivenImage(t *testing.T) {
	// The tag must not become a number.
	const image = "registry.example.com:5000/team/fabric:1.10"
	r := newRelease(t, image, "")
	require.NoError(t, r.writeChart(t.Context()))
	text, err := os.ReadFile(filepath.Join(r.out, "fabric-dra-"+version.Release+".yaml"))
	require.NoError(t, err)
	manifest := string(text)
	assert.Contains(t, manifest, image)
	assert.NotContains(t, manifest, "localhost/")
	assert.Contains(t, manifest, "kind: CustomResourceDefinition")
	assert.Contains(t, manifest, "app.kubernetes.io/name: fabric-dra")
	assert.NotContains(t, manifest, "managed-by: Helm")
}

func TestTheManifestAppliesAndItsDeletionTakesTheCRDs(t *testing.T) {
	server := apiserver.Start(t, "")
	r := newRelease(t, version.Image(), "")
	require.NoError(t, r.writeChart(t.Context()))
	manifest := "--filename=" + filepath.Join(r.out, "fabric-dra-"+version.Release+".yaml")
	program, err := r.cache.Program(t.Context(), "kubectl")
	require.NoError(t, err)
	kubectl := func(args ...string) string {
		out, err := tools.Command(t.Context(), program, append(args, "--kubeconfig", server.Kubeconfig)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	kubectl("apply", manifest)
	assert.Contains(t, kubectl("get", "daemonsets", "--namespace=kube-system"), "fabric-dra-driver")
	assert.Contains(t, kubectl("get", "crds"), "fabric-dra.io")
	// The deletion of a CRD that is still being set up can stall until the API server's next resync, in five minutes.
	kubectl("wait", "--for=condition=Established", "--timeout=5m", "crds", "--all")
	kubectl("delete", manifest)
	assert.NotContains(t, kubectl("get", "crds"), "fabric-dra.io")
}

func TestKrewGetsAURLOnlyIfThereIsOne(t *testing.T) {
	archive := "kubectl-fabric-" + version.Release + "-windows-amd64.zip"
	for baseURL, want := range map[string]string{"": archive, "https://example.com/files": "https://example.com/files/" + archive} {
		r := newRelease(t, version.Image(), baseURL)
		require.NoError(t, os.WriteFile(filepath.Join(r.out, archive), []byte("abc"), 0o644))
		require.NoError(t, r.writeKrewManifest())
		text, err := os.ReadFile(filepath.Join(r.out, "fabric.yaml"))
		require.NoError(t, err)
		var manifest krewManifest
		require.NoError(t, yaml.UnmarshalStrict(text, &manifest))
		require.Len(t, manifest.Spec.Platforms, 1)
		entry := manifest.Spec.Platforms[0]
		assert.Equal(t, want, entry.URI)
		assert.Equal(t, "kubectl-fabric.exe", entry.Bin)
		assert.Equal(t, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", entry.SHA256)
	}
}

func TestTheImageSaysNothingOfItsBuilder(t *testing.T) {
	var root, layer bytes.Buffer
	archive := tar.NewWriter(&root)
	for _, name := range []string{"./dev/", "./dev/null", "./etc/hostname", "./etc/passwd", "./etc/resolv.conf"} {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: name}))
	}
	require.NoError(t, errors.Join(archive.Close(), withoutHostFiles(&layer, &root)))
	var names []string
	for files := tar.NewReader(&layer); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		names = append(names, header.Name)
	}
	assert.Equal(t, []string{"./dev/", "./etc/passwd"}, names)
}
