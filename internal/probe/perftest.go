package probe

import (
	"strconv"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// perftestFlags choose the port and the address.
func (p path) perftestFlags(ibdev, controlPort string, ipv6 bool) []string {
	flags := []string{"--ib-dev=" + ibdev, "--ib-port=" + strconv.Itoa(p.port.Number), "--port=" + controlPort, "--CPU-freq"}
	switch p.port.LinkType {
	case v1alpha1.LinkIWARP:
		flags = append(flags, "--rdma_cm")
	case v1alpha1.LinkRoCE:
		flags = append(flags, "--gid-index="+strconv.Itoa(p.gid.Index))
	default:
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
		if result, err = run(); err == nil || !strings.Contains(err.Error(), "Correlation coefficient") {
			break
		}
	}
	return result, err
}
