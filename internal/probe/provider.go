package probe

import (
	"context"
	"os/exec"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// providers is what ibv_devices prints. libibverbs leaves out an adapter for which it has no
// provider, or one for another version of the kernel's interface.
type providers struct {
	words []string
	// known is false where the program cannot tell, and the transfer must.
	known bool
}

func listProviders(ctx context.Context) providers {
	out, err := exec.CommandContext(ctx, "ibv_devices").Output()
	return providers{strings.Fields(string(out)), err == nil}
}

func (p providers) check(ibdev string) *finding {
	if !p.known || slices.Contains(p.words, ibdev) {
		return nil
	}
	return found(v1alpha1.ReasonNoProvider,
		"its node opens and its port is active, but this image has no verbs provider for it, "+
			"so no bytes moved; to prove the grant, run the probe in an image with the vendor's provider")
}
