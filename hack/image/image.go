// Package image assembles the Dockerfile's image without a container engine, for the lab and for releases.
package image

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// Recipe is what the Dockerfile puts into the image.
type Recipe struct {
	Suite, Tags        string
	Packages, Programs []string
	Config             v1.Config
}

// ReadRecipe reads the Dockerfile of a checkout.
func ReadRecipe(checkout string) (Recipe, error) {
	dockerfile, err := os.ReadFile(filepath.Join(checkout, "Dockerfile"))
	if err != nil {
		return Recipe{}, err
	}
	after := func(prefix string) string {
		match := regexp.MustCompile(`(?m)^` + prefix + `([^\r\n]+)`).FindSubmatch(dockerfile)
		if match == nil {
			err = fmt.Errorf("the Dockerfile has no line that starts with %q", prefix)
			return ""
		}
		return strings.Trim(string(match[1]), `"`)
	}
	r := Recipe{
		Suite:    after("ARG SUITE="),
		Tags:     after("ARG TAGS="),
		Packages: strings.Fields(after("ARG PACKAGES=")),
		Programs: strings.Fields(after("ARG PROGRAMS=")),
		Config: v1.Config{
			User: after("USER "), Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
		},
	}
	command := after("CMD ")
	if err != nil {
		return Recipe{}, err
	}
	if err := json.Unmarshal([]byte(command), &r.Config.Cmd); err != nil {
		return Recipe{}, fmt.Errorf("the Dockerfile's CMD: %w; write it as a JSON list", err)
	}
	return r, nil
}

// Assemble returns a Linux image of the layers.
func Assemble(arch string, config v1.Config, layers ...v1.Layer) (v1.Image, error) {
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layers...)
}
