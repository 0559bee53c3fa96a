// Command fabric-hook sets a container's memlock limit. The container runtime runs it on the host.
package main

import (
	"fmt"
	"os"

	"github.com/fabric-dra/fabric-dra/internal/hook"
)

func main() {
	if err := hook.Run(os.Args[1:], os.Stdin); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", hook.Name, err)
		os.Exit(1)
	}
}
