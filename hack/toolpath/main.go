// Toolpath prints the path of the helm, kubectl or golangci-lint that the checks use, and fetches it if need be.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "toolpath:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("name one program, such as helm or kubectl")
	}
	cache, err := tools.Open(os.Stderr)
	if err != nil {
		return err
	}
	path, err := cache.Program(ctx, args[0])
	if err != nil {
		return err
	}
	_, err = fmt.Println(path)
	return err
}
