package probe

import (
	"regexp"
	"slices"
	"strconv"
)

// efaLoopback uses libfabric. Older EFA cannot write remotely, and sends only 8 KiB at a time; libfabric hides both.
func efaLoopback(ibdev, controlPort string) exchange {
	size := strconv.Itoa(messageBytes)
	count := strconv.Itoa(messages)
	// Without -f it takes the fabric efa-direct, whose messages are single packets, and silently skips a larger size.
	line := []string{
		"fi_pingpong", "-p", "efa", "-f", "efa", "-e", "rdm", "-d", ibdev + "-rdm", "-S", size, "-I", count,
	}
	return exchange{
		server: slices.Concat(line, []string{"-B", controlPort}),
		client: slices.Concat(line, []string{"-P", controlPort, loopback}),
		env: []string{
			"FI_PROVIDER=efa",
			"FI_EFA_IFACE=" + ibdev,
			// Between processes of one host, libfabric would bypass the adapter.
			"FI_EFA_ENABLE_SHM_TRANSFER=0",
			"FI_EFA_USE_HUGE_PAGE=0",
			// By default it registers over 100 MiB of packets. These are twice what one message has in flight.
			"FI_EFA_TX_SIZE=64",
			"FI_EFA_RX_SIZE=64",
			// The copies would take 9 MiB more, and no message arrives before its receive is posted.
			"FI_EFA_RX_COPY_UNEXP=0",
		},
		finished: regexp.MustCompile(`(?m)^\S+\s+` + count + `\s+=` + count + `\s`),
	}
}
