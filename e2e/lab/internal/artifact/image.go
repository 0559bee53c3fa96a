package artifact

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fabric-dra/fabric-dra/internal/testbed/tools"
)

// The images that every node holds.
const (
	Image      = "localhost/fabric-dra:lab"
	PauseImage = "localhost/pause:lab"
	// StandInImage plays Mooncake, the engines and their routers.
	StandInImage = "localhost/stand-in:lab"
)

// recipe is what the Dockerfile puts into the image.
type recipe struct {
	suite, user        string
	packages, programs []string
}

func readRecipe(checkout string) (recipe, error) {
	dockerfile, err := os.ReadFile(filepath.Join(checkout, "Dockerfile"))
	if err != nil {
		return recipe{}, err
	}
	after := func(prefix string) string {
		match := regexp.MustCompile(`(?m)^` + prefix + `"?([^"\r\n]+)`).FindSubmatch(dockerfile)
		if match == nil {
			err = fmt.Errorf("the Dockerfile has no line that starts with %q", prefix)
			return ""
		}
		return string(match[1])
	}
	r := recipe{
		suite:    after("ARG SUITE="),
		user:     after("USER "),
		packages: strings.Fields(after("ARG PACKAGES=")),
		programs: strings.Fields(after("ARG PROGRAMS=")),
	}
	return r, err
}

// WriteImages builds the checkout's programs, and writes the images to one archive.
func WriteImages(ctx context.Context, cache *tools.Cache, archive string) error {
	r, err := readRecipe(cache.Checkout)
	if err != nil {
		return err
	}
	root, err := debianRoot(ctx, cache, "image-root", []string{r.suite}, r.packages)
	if err != nil {
		return err
	}
	return cache.Step("building the image", func() error {
		system, err := os.ReadFile(root)
		if err != nil {
			return err
		}
		var packages []string
		for _, program := range r.programs {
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
		env := []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
		image, err := assemble(v1.Config{Env: env, User: r.user, Cmd: []string{"fabric-probe", "check"}}, system, programs)
		if err != nil {
			return err
		}
		pause, err := assemble(v1.Config{Env: env, User: r.user, Entrypoint: []string{"sleep", "infinity"}}, system)
		if err != nil {
			return err
		}
		standIn, err := assemble(v1.Config{Env: env, User: r.user, Entrypoint: []string{"standin"}}, system, impostor)
		if err != nil {
			return err
		}
		return tarball.MultiRefWriteToFile(archive, map[name.Reference]v1.Image{
			name.MustParseReference(Image):        image,
			name.MustParseReference(PauseImage):   pause,
			name.MustParseReference(StandInImage): standIn,
		})
	})
}

// programsLayer builds packages into /usr/local/bin. Aliases are more names of the first.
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
		if err := os.Symlink(filepath.Base(packages[0]), filepath.Join(bin, alias)); err != nil {
			return nil, err
		}
	}
	return tools.Command(ctx, "tar", "--create", "--owner=0", "--group=0", "--mode=755", "--directory", dir, "usr").Output()
}

// assemble leaves the layers uncompressed, since an emulated CPU would have to unpack them.
func assemble(config v1.Config, layers ...[]byte) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	for _, layer := range layers {
		if err != nil {
			break
		}
		image, err = mutate.AppendLayers(image, static.NewLayer(layer, types.DockerUncompressedLayer))
	}
	return image, err
}
