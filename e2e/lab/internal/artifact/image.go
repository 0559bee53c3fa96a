package artifact

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fabric-dra/fabric-dra/hack/image"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// The images that every node holds.
const (
	Image      = "localhost/fabric-dra:lab"
	PauseImage = "localhost/pause:lab"
	// StandInImage plays Mooncake, the engines and their routers.
	StandInImage = "localhost/stand-in:lab"
	// ReleasedImage has the programs of the released commit. Only a lab that is asked for it has it.
	ReleasedImage = "localhost/fabric-dra:released"
	// LibrariesImage has UCX and Open MPI.
	LibrariesImage = "localhost/libraries:lab"
)

// The images' layers, which are also their folders on the disk.
const (
	systemLayer    = "system"
	programsLayer  = "programs"
	standInLayer   = "stand-in"
	releasedLayer  = "released"
	librariesLayer = "libraries"
)

// WriteImages builds the checkout's programs into images. An emulated CPU takes minutes to hash and unpack real layers.
// So each layer in the archive holds only its name, and its files go onto a disk, from which the guest mounts them in
// its place.
func WriteImages(ctx context.Context, cache *tools.Cache, archive, disk string, withReleased bool) error {
	r, err := image.ReadRecipe(cache.Checkout)
	if err != nil {
		return err
	}
	root, err := r.Root(ctx, cache, "amd64")
	if err != nil {
		return err
	}
	return cache.Step("building the images", func() error {
		tree := disk + ".tree"
		defer os.RemoveAll(tree)
		if err := buildPrograms(ctx, cache.Checkout, r, tree); err != nil {
			return err
		}
		readable := []string{
			"chmod", "-R", "a+rX", filepath.Join(tree, programsLayer), filepath.Join(tree, standInLayer),
		}
		if withReleased {
			source, err := cache.Released(ctx)
			if err == nil {
				err = buildRecipe(ctx, source, r, filepath.Join(tree, releasedLayer))
			}
			if err != nil {
				return err
			}
			readable = append(readable, filepath.Join(tree, releasedLayer))
		}
		if HasLibraries() {
			libraries, err := buildLibraries(ctx, cache)
			if err == nil {
				err = tools.Run(tools.Command(ctx, "cp", "--archive", libraries, filepath.Join(tree, librariesLayer)))
			}
			if err != nil {
				return err
			}
			readable = append(readable, filepath.Join(tree, librariesLayer))
		}
		system := filepath.Join(tree, systemLayer)
		if err := os.Mkdir(system, 0o755); err != nil {
			return err
		}
		return errors.Join(
			runAsRoot(ctx, extract(root, system), readable, makeDisk(tree, disk, "2G")),
			writeArchive(archive, r.Config, withReleased))
	})
}

func buildRecipe(ctx context.Context, source string, r image.Recipe, layer string) error {
	args := []string{"-tags=" + r.Tags}
	for _, program := range r.Programs {
		args = append(args, "./cmd/"+program)
	}
	return tools.GoBuild(ctx, source, filepath.Join(layer, "usr/local/bin"), args...)
}

func buildPrograms(ctx context.Context, checkout string, r image.Recipe, tree string) error {
	standIn := filepath.Join(tree, standInLayer, "usr/local/bin")
	err := errors.Join(
		buildRecipe(ctx, checkout, r, filepath.Join(tree, programsLayer)),
		tools.GoBuild(ctx, checkout, standIn, "./e2e/standin"))
	for _, alias := range []string{"vllm", "vllm-router", "python3"} {
		if err == nil {
			err = os.Symlink("standin", filepath.Join(standIn, alias))
		}
	}
	return err
}

func writeArchive(archive string, config v1.Config, withReleased bool) error {
	running := func(entrypoint ...string) v1.Config {
		return v1.Config{Env: config.Env, User: config.User, Entrypoint: entrypoint}
	}
	withLibraries := v1.Config{
		User: config.User, Env: []string{"PATH=" + librariesPrefix + "/bin:/usr/bin", "HOME=/tmp"},
	}
	images := map[name.Reference]v1.Image{}
	for reference, parts := range map[name.Reference]struct {
		config v1.Config
		layers []string
	}{
		name.MustParseReference(Image):          {config, []string{systemLayer, programsLayer}},
		name.MustParseReference(PauseImage):     {running("sleep", "infinity"), []string{systemLayer}},
		name.MustParseReference(StandInImage):   {running("standin"), []string{systemLayer, standInLayer}},
		name.MustParseReference(ReleasedImage):  {config, []string{systemLayer, releasedLayer}},
		name.MustParseReference(LibrariesImage): {withLibraries, []string{systemLayer, librariesLayer}},
	} {
		if reference.String() == ReleasedImage && !withReleased ||
			reference.String() == LibrariesImage && !HasLibraries() {
			continue
		}
		var layers []v1.Layer
		for _, layer := range parts.layers {
			content, err := placeholder(layer)
			if err != nil {
				return err
			}
			layers = append(layers, static.NewLayer(content, types.DockerUncompressedLayer))
		}
		assembled, err := image.Assemble("amd64", parts.config, layers...)
		if err != nil {
			return err
		}
		images[reference] = assembled
	}
	return tarball.MultiRefWriteToFile(archive, images)
}

// placeholder is a layer with one empty file, which guest-init.sh looks for.
func placeholder(layer string) ([]byte, error) {
	var content bytes.Buffer
	files := tar.NewWriter(&content)
	err := errors.Join(files.WriteHeader(&tar.Header{Name: "lab-layer." + layer, Mode: 0o644}), files.Close())
	return content.Bytes(), err
}
