package grant

import (
	"fmt"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// libraryEnv pins a library to adapters. It sets nothing where the library would use none of
// them, since to most an empty list means every device.
func libraryEnv(library v1alpha1.Library, adapters []inventory.Adapter) []string {
	var names, ports, efaNames, verbsPorts []string
	for _, a := range adapters {
		var own []string
		for _, p := range a.UsedPorts() {
			own = append(own, fmt.Sprintf("%s:%d", a.IBDev, p.Number))
		}
		names, ports = append(names, a.IBDev), append(ports, own...)
		// NCCL and NVSHMEM reach EFA through libfabric.
		if a.LinkType() == v1alpha1.LinkEFA {
			efaNames = append(efaNames, a.IBDev)
		} else {
			verbsPorts = append(verbsPorts, own...)
		}
	}
	list := func(prefix string, items []string, more ...string) []string {
		if len(items) == 0 {
			return nil
		}
		return append([]string{prefix + strings.Join(items, ",")}, more...)
	}
	switch library {
	case v1alpha1.LibraryNCCL:
		// Without the second "=", mlx5_1 also matches mlx5_10.
		return list("NCCL_IB_HCA==", verbsPorts)
	case v1alpha1.LibraryUCX:
		return list("UCX_NET_DEVICES=", ports)
	case v1alpha1.LibraryNVSHMEM:
		return list("NVSHMEM_HCA_LIST=", verbsPorts, "NVSHMEM_ENABLE_NIC_PE_MAPPING=1")
	case v1alpha1.LibraryMooncake:
		return append(list("MC_TE_FILTERS=", names), list("MOONCAKE_DEVICE=", names)...)
	case v1alpha1.LibraryLibfabric:
		return list("FI_EFA_IFACE=", efaNames, "FI_PROVIDER=efa")
	}
	return nil
}
