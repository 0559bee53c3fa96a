package artifact

import (
	"context"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fabric-dra/fabric-dra/internal/testbed/image"
	"github.com/fabric-dra/fabric-dra/internal/testbed/tools"
)

// The images that every node holds.
const (
	Image      = "localhost/fabric-dra:lab"
	PauseImage = "localhost/pause:lab"
	// StandInImage plays Mooncake, the engines and their routers.
	StandInImage = "localhost/stand-in:lab"
)

// WriteImages builds the checkout's programs, and writes the images to one archive.
func WriteImages(ctx context.Context, cache *tools.Cache, archive string) error {
	r, err := image.ReadRecipe(cache.Checkout)
	if err != nil {
		return err
	}
	root, err := r.Root(ctx, cache, "amd64")
	if err != nil {
		return err
	}
	return cache.Step("building the image", func() error {
		system, err := os.ReadFile(root)
		if err != nil {
			return err
		}
		packages := []string{"-tags=" + r.Tags}
		for _, program := range r.Programs {
			packages = append(packages, "./cmd/"+program)
		}
		programs, err := programsLayer(ctx, cache.Checkout, packages)
		if err != nil {
			return err
		}
		impostor, err := programsLayer(ctx, cache.Checkout, []string{"./e2e/standin"}, "vllm", "vllm-router", "python3")
		if err != nil {
			return err
		}
		product, err := assemble(r.Config, system, programs)
		if err != nil {
			return err
		}
		pause, err := assemble(v1.Config{Env: r.Config.Env, User: r.Config.User, Entrypoint: []string{"sleep", "infinity"}}, system)
		if err != nil {
			return err
		}
		standIn, err := assemble(v1.Config{Env: r.Config.Env, User: r.Config.User, Entrypoint: []string{"standin"}}, system, impostor)
		if err != nil {
			return err
		}
		return tarball.MultiRefWriteToFile(archive, map[name.Reference]v1.Image{
			name.MustParseReference(Image):        product,
			name.MustParseReference(PauseImage):   pause,
			name.MustParseReference(StandInImage): standIn,
		})
	})
}

// programsLayer builds packages, which flags may precede, into /usr/local/bin. Aliases are more names of the last.
func programsLayer(ctx context.Context, checkout string, packages []string, aliases ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "fabric-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	bin := filepath.Join(dir, "usr/local/bin")
	if err := tools.GoBuild(ctx, checkout, bin, packages...); err != nil {
		return nil, err
	}
	for _, alias := range aliases {
		if err := os.Symlink(filepath.Base(packages[len(packages)-1]), filepath.Join(bin, alias)); err != nil {
			return nil, err
		}
	}
	return tools.Command(ctx, "tar", "--create", "--owner=0", "--group=0", "--mode=755", "--directory", dir, "usr").Output()
}

// assemble leaves the layers uncompressed, since an emulated CPU would have to unpack them.
func assemble(config v1.Config, archives ...[]byte) (v1.Image, error) {
	var layers []v1.Layer
	for _, archive := range archives {
		layers = append(layers, static.NewLayer(archive, types.DockerUncompressedLayer))
	}
	return image.Assemble("amd64", config, layers...)
}
