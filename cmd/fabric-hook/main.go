// Command fabric-hook sets a container's memlock limit. The container runtime runs it on the host.
package main

import (
	"fmt"
	"os"

	"github.com/fabric-dra/fabric-dra/internal/hook"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		fmt.Println(hook.Name, "version", version.String())
		return
	}
	if err := hook.Run(os.Args[1:], os.Stdin); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", hook.Name, err)
		os.Exit(1)
	}
}
