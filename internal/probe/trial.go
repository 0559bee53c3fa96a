package probe

import (
	"fmt"
	"math"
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
	line := []string{"ib_" + verb + "_lat", "--iters=1000", "--output=latency"}
	if t.Seconds > 0 {
		// 4 MiB in flight fill a link of 800 Gb/s for 40 microseconds.
		line = []string{"ib_" + verb + "_bw", fmt.Sprint("--size=", size), fmt.Sprint("--tx-depth=", 4<<20/size),
			fmt.Sprint("--duration=", t.Seconds), "--report_gbits", "--output=bandwidth"}
	}
	line = append(line, p.perftestFlags(ibdev, strconv.Itoa(controlPort), t.IPv6)...)
	if p.port.LinkType == v1alpha1.LinkEFA {
		line = append(line, "--connection=SRD", "--gid-index=0")
	} else {
		// A quarter of a second for each of 7 retries: a busy peer is not a broken one.
		line = append(line, "--qp-timeout=16")
	}
	return exchange{server: line, client: append(slices.Clip(line), peer.String()), finished: figure}
}

var figure = regexp.MustCompile(`(?m)^\d+\.\d+$`)

// figureIn returns 0 unless perftest has printed a result.
func figureIn(said []byte) float64 {
	value, err := strconv.ParseFloat(string(figure.Find(said)), 64)
	if err != nil || math.IsInf(value, 0) {
		return 0
	}
	return value
}
