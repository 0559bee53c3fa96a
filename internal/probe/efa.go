package probe

import (
	"regexp"
	"slices"
	"strconv"
)

// efaLoopback uses libfabric. Older EFA cannot write remotely, and sends only 8 KiB at a time; libfabric hides both.
func efaLoopback(ibdev, controlPort string) exchange {
	size, count := strconv.Itoa(messageBytes), strconv.Itoa(messages)
	line := []string{"fi_pingpong", "-p", "efa", "-e", "rdm", "-d", ibdev + "-rdm", "-S", size, "-I", count}
	return exchange{
		server: slices.Concat(line, []string{"-B", controlPort}),
		client: slices.Concat(line, []string{"-P", controlPort, loopback}),
		// Between processes of one host, libfabric would bypass the adapter.
		env:      []string{"FI_EFA_ENABLE_SHM_TRANSFER=0", "FI_EFA_USE_HUGE_PAGE=0", "FI_PROVIDER=efa", "FI_EFA_IFACE=" + ibdev},
		finished: regexp.MustCompile(`(?m)^\S+\s+` + count + `\s+=` + count + `\s`),
	}
}
