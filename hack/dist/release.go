package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fabric-dra/fabric-dra/hack/image"
	"github.com/fabric-dra/fabric-dra/hack/tools"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

const (
	plugin         = "kubectl-fabric"
	versionPackage = "github.com/fabric-dra/fabric-dra/internal/version"
	tagged         = "v" + version.Release
)

// release writes its files into out, and what they are made from into scratch.
type release struct {
	options
	cache        *tools.Cache
	out, scratch string
}

func (r release) build(ctx context.Context) error {
	recipe, err := image.ReadRecipe(r.cache.Checkout)
	if err != nil {
		return err
	}
	if err := r.cache.Step("packaging the chart", func() error { return r.writeChart(ctx) }); err != nil {
		return err
	}
	var linux []platform
	for _, p := range r.platforms {
		err := r.cache.Step("building for "+p.String(), func() error {
			return r.writePrograms(ctx, p, plugin, "", plugin)
		})
		if err != nil {
			return err
		}
		if p.os == "linux" {
			linux = append(linux, p)
		}
	}
	for _, p := range linux {
		err := r.cache.Step("building the image's programs for "+p.String(), func() error {
			return r.writePrograms(ctx, p, "fabric-dra", recipe.Tags, recipe.Programs...)
		})
		if err != nil {
			return err
		}
	}
	if len(linux) > 0 {
		if err := r.cache.Step("assembling the image", func() error {
			return r.writeImage(ctx, recipe, linux)
		}); err != nil {
			return err
		}
	}
	if err := r.writeKrewManifest(); err != nil {
		return err
	}
	return writeChecksums(r.out)
}

func archiveName(name string, p platform) string {
	extension := "tar.gz"
	if p.os == "windows" {
		extension = "zip"
	}
	return fmt.Sprintf("%s-%s-%s-%s.%s", name, version.Release, p.os, p.arch, extension)
}

func (r release) binDir(p platform) string { return filepath.Join(r.scratch, p.os+"-"+p.arch) }

// writePrograms builds programs, and packs them with the licence into the archive of that name.
func (r release) writePrograms(ctx context.Context, p platform, name, tags string, programs ...string) error {
	stamps := fmt.Sprintf("-X %[1]s.stamp=%[2]s -X %[1]s.image=%[3]s", versionPackage, tagged, r.image)
	args := []string{"build", "-tags=" + tags, "-trimpath", "-ldflags=-s -w " + stamps, "-o", r.binDir(p) + "/"}
	members := []member{{name: "LICENSE", source: filepath.Join(r.cache.Checkout, "LICENSE"), mode: 0o644}}
	for _, program := range programs {
		args = append(args, "./cmd/"+program)
		file := p.executable(program)
		members = append(members, member{name: file, source: filepath.Join(r.binDir(p), file), mode: 0o755})
	}
	cmd := tools.Command(ctx, "go", args...)
	cmd.Dir = r.cache.Checkout
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	if err := tools.Run(cmd); err != nil {
		return err
	}
	return writeArchive(filepath.Join(r.out, archiveName(name, p)), members)
}
