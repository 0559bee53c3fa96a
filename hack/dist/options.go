package main

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "/" + p.arch }

func (p platform) executable(program string) string {
	if p.os == "windows" {
		return program + ".exe"
	}
	return program
}

type options struct {
	image     name.Tag
	platforms []platform
	// baseURL is empty, or ends in a slash.
	baseURL string
}

func parseOptions(image, platforms, baseURL string) (options, error) {
	tag, err := name.NewTag(image, name.StrictValidation)
	if err != nil {
		return options{}, fmt.Errorf("IMAGE %q: %w; write it as REGISTRY/REPOSITORY:TAG", image, err)
	}
	o := options{image: tag}
	for word := range strings.SplitSeq(platforms, ",") {
		system, arch, _ := strings.Cut(strings.TrimSpace(word), "/")
		if !slices.Contains([]string{"linux", "darwin", "windows"}, system) || (arch != "amd64" && arch != "arm64") {
			return options{},
				fmt.Errorf("DIST_PLATFORMS has %q; write linux, darwin or windows, a slash, and amd64 or arm64", word)
		}
		if p := (platform{system, arch}); !slices.Contains(o.platforms, p) {
			o.platforms = append(o.platforms, p)
		}
	}
	if baseURL != "" {
		parsed, err := url.Parse(baseURL)
		if err != nil || parsed.Host == "" || (parsed.Scheme != "https" && parsed.Scheme != "http") {
			return options{},
				fmt.Errorf("DIST_URL %q is not an HTTP URL; name the folder that will serve the files, "+
					"or leave it empty", baseURL)
		}
		o.baseURL = strings.TrimSuffix(baseURL, "/") + "/"
	}
	return o, nil
}

// repository is as the user wrote it; the library would rewrite docker.io.
func (o options) repository() string {
	return strings.TrimSuffix(o.image.String(), ":"+o.image.TagStr())
}
