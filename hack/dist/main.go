// Command dist builds the files of a release into dist/.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/fabric-dra/fabric-dra/hack/tools"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run() error {
	image := flag.String("image", version.Image(), "the reference that the image will be pushed to")
	platforms := flag.String("platforms", "", "OS/ARCH, separated by commas")
	baseURL := flag.String("url", "", "where the files will be served, for the krew manifest")
	flag.Parse()
	options, err := parseOptions(*image, *platforms, *baseURL)
	if err != nil {
		return err
	}
	cache, err := tools.Open(os.Stderr)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return replaceDir(filepath.Join(cache.Checkout, "dist"), func(out, scratch string) error {
		return release{options: options, cache: cache, out: out, scratch: scratch}.build(ctx)
	})
}
