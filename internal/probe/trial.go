package probe

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// trial is one run of perftest between two nodes. The sender posts it to the receiver.
type trial struct {
	IBDev string `json:"ibdev"`
	// Seconds is how long to measure the bandwidth; 0 measures the latency.
	Seconds int `json:"seconds"`
	// IPv6 tells the family of the receiver's address.
	IPv6 bool `json:"ipv6"`
}

// exchange returns the two command lines. Each side runs its own, with its own path.
func (t trial) exchange(ibdev string, p path, controlPort int, peer netip.Addr) exchange {
	verb, size := "write", 256<<10
	// Not every EFA can write remotely, and it sends one packet at a time.
	if p.port.LinkType == v1alpha1.LinkEFA {
		verb, size = "send", 8<<10
	}
	// The figures come from the table. With --output, perftest can starve the adapter's interrupts and lose half of the
	// rate.
	line, row := []string{"ib_" + verb + "_lat", "--iters=1000"}, latencyRow
	if t.Seconds > 0 {
		// 4 MiB in flight fill a link of 800 Gb/s for 40 microseconds.
		line = []string{"ib_" + verb + "_bw", fmt.Sprint("--size=", size), fmt.Sprint("--tx-depth=", 4<<20/size),
			fmt.Sprint("--duration=", t.Seconds), "--report_gbits"}
		row = bandwidthRow
	}
	line = append(line, p.perftestFlags(ibdev, strconv.Itoa(controlPort), t.IPv6)...)
	if p.port.LinkType != v1alpha1.LinkEFA {
		// A quarter of a second for each of 7 retries: a busy peer is not a broken one.
		line = append(line, "--qp-timeout=16")
	}
	return exchange{server: line, client: append(slices.Clip(line), peer.String()), finished: row}
}

// A row has the size, the count and then the figures. These capture the mean.
var (
	bandwidthRow = regexp.MustCompile(`(?m)^ *\d+\s+\d+\s+\S+\s+(\d+\.\d+)\s`)
	latencyRow   = regexp.MustCompile(`(?m)^ *\d+\s+\d+(?:\s+\d+\.\d+){3}\s+(\d+\.\d+)\s`)
)
