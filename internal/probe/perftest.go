package probe

import (
	"strconv"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// perftestFlags choose the port, the address and how the packets are marked.
func (p path) perftestFlags(ibdev, controlPort string, ipv6 bool) []string {
	flags := []string{
		"--ib-dev=" + ibdev, "--ib-port=" + strconv.Itoa(p.port.Number), "--port=" + controlPort, "--CPU-freq",
	}
	add := func(flag string, value *int) {
		if value != nil {
			flags = append(flags, flag+"="+strconv.Itoa(*value))
		}
	}
	switch p.port.LinkType {
	case v1alpha1.LinkIWARP:
		flags = append(flags, "--rdma_cm")
		add("--tos", p.traffic.TrafficClass)
	case v1alpha1.LinkRoCE, v1alpha1.LinkInfiniBand:
		// Only with a GID does perftest send a GRH, which some InfiniBand ports require.
		add("--gid-index", &p.gid.Index)
		add("--pkey_index", &p.partitionIndex)
		add("--tclass", p.traffic.TrafficClass)
		add("--sl", p.traffic.ServiceLevel)
	case v1alpha1.LinkEFA:
		flags = append(flags, "--connection=SRD", "--gid-index=0")
	}
	if ipv6 {
		flags = append(flags, "--ipv6-addr")
	}
	return flags
}

// despiteClock tries again where perftest has moved its bytes and then could not calibrate its
// clock, as happens when it loses the CPU at the wrong moment.
func despiteClock[T any](run func() (T, error)) (result T, err error) {
	for range 5 {
		result, err = run()
		if err == nil || !strings.Contains(err.Error(), "Correlation coefficient") {
			break
		}
	}
	return result, err
}
