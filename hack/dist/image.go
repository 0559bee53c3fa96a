package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fabric-dra/fabric-dra/hack/image"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

// writeImage writes one image for all the platforms, from the programs that were built for them.
func (r release) writeImage(ctx context.Context, recipe image.Recipe, platforms []platform) error {
	var index v1.ImageIndex = empty.Index
	for _, p := range platforms {
		built, err := r.imageFor(ctx, recipe, p)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: built, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}},
		})
	}
	dir := filepath.Join(r.scratch, "oci")
	folder, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	err = folder.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": r.image.TagStr(),
		"io.containerd.image.name":          r.image.String(),
	}))
	if err != nil {
		return err
	}
	var members []member
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			members = append(members, member{name: name, source: filepath.Join(dir, name), mode: 0o644})
		}
		return err
	})
	if err != nil {
		return err
	}
	return writeArchive(filepath.Join(r.out, "fabric-dra-"+version.Release+".oci.tar"), members)
}

func (r release) imageFor(ctx context.Context, recipe image.Recipe, p platform) (v1.Image, error) {
	root, err := recipe.Root(ctx, r.cache, p.arch)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(root)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var members []member
	for _, program := range recipe.Programs {
		members = append(members, member{
			name: "usr/local/bin/" + program, source: filepath.Join(r.binDir(p), program), mode: 0o755,
		})
	}
	var system, programs bytes.Buffer
	if err := errors.Join(withoutHostFiles(&system, file), writeTar(&programs, members)); err != nil {
		return nil, err
	}
	var layers []v1.Layer
	for _, archive := range [][]byte{system.Bytes(), programs.Bytes()} {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(archive)), nil
		},
			tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	recipe.Config.Labels = map[string]string{"org.opencontainers.image.version": tagged}
	built, err := image.Assemble(p.arch, recipe.Config, layers...)
	if err != nil {
		return nil, err
	}
	return mutate.ConfigMediaType(mutate.MediaType(built, types.OCIManifestSchema1), types.OCIConfigJSON), nil
}

// withoutHostFiles copies a root's archive, but for the builder's name and resolver, which mmdebstrap
// copies in, and device nodes, which a rootless engine cannot unpack. A runtime supplies all of them.
func withoutHostFiles(w io.Writer, root io.Reader) error {
	in := tar.NewReader(root)
	out := tar.NewWriter(w)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		}
		if err != nil {
			return err
		}
		name := path.Clean(header.Name)
		if name == "etc/hostname" || name == "etc/resolv.conf" || strings.HasPrefix(name, "dev/") {
			continue
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
}
