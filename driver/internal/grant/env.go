package grant

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// exportedEnv returns the variables of a request's libraries.
func (g Grant) exportedEnv(r Request, inv inventory.Inventory) (env []string, err error) {
	for _, library := range r.ExportEnv {
		adapters, traffic, err := g.exportedTo(library, inv)
		if err != nil {
			return nil, fmt.Errorf("exportEnv %s: %w", library, err)
		}
		marks, err := trafficEnv(library, adapters, traffic, inv)
		if err != nil {
			return nil, fmt.Errorf("exportEnv %s: %w", library, err)
		}
		env = slices.Concat(env, deviceEnv(library, adapters), marks)
	}
	return env, nil
}

// exportedTo spans the claim's requests. A container's variables do not merge, so with a list per
// request, one that names several would use the last one's adapters only. A listed adapter whose
// node a container lacks is invisible to every library.
func (g Grant) exportedTo(
	library v1alpha1.Library, inv inventory.Inventory,
) (adapters []inventory.Adapter, traffic v1alpha1.Traffic, err error) {
	var names []string
	for _, r := range g.Requests {
		if !slices.Contains(r.ExportEnv, library) {
			continue
		}
		if disagree(traffic, r.Traffic) {
			return nil, traffic, fmt.Errorf(
				"the class of request %s has another trafficClass, serviceLevel or partitionKey than an earlier one, "+
					"and the library takes one for all adapters; export it from one of the requests only", r.Name)
		}
		names = append(names, r.Adapters()...)
		traffic = overlayTraffic(traffic, r.Traffic)
	}
	return slices.DeleteFunc(slices.Clone(inv.Adapters), func(a inventory.Adapter) bool {
		return a.Gone || !slices.Contains(names, a.Name)
	}), traffic, nil
}

// deviceEnv pins a library to adapters. It sets nothing where the library would use none of
// them, since to most an empty list means every device.
func deviceEnv(library v1alpha1.Library, adapters []inventory.Adapter) []string {
	var names, ports, efaNames, verbsPorts, reachability, openMPI []string
	for _, a := range adapters {
		var own []string
		for _, p := range a.UsedPorts() {
			own = append(own, a.IBDev+":"+strconv.Itoa(p.Number))
		}
		names = append(names, a.IBDev)
		ports = append(ports, own...)
		// NCCL and NVSHMEM reach EFA through libfabric.
		if a.LinkType() == v1alpha1.LinkEFA {
			efaNames = append(efaNames, a.IBDev)
		} else {
			verbsPorts = append(verbsPorts, own...)
		}
		// Open MPI takes TCP, and not UCX, unless an adapter has such a name.
		if a.LinkType() != v1alpha1.LinkEFA && !strings.HasPrefix(a.IBDev, "mlx") {
			openMPI = []string{"OMPI_MCA_opal_common_ucx_devices=any"}
		}
		// From 1.19, UCX looks for a route through the GID's netdev, which is not in the Pod's namespace.
		if a.LinkType() == v1alpha1.LinkRoCE {
			reachability = []string{"UCX_IB_ROCE_REACHABILITY_MODE=all"}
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
		return list("UCX_NET_DEVICES=", ports, append(reachability, openMPI...)...)
	case v1alpha1.LibraryNVSHMEM:
		// It takes the nearest of these. NVSHMEM_ENABLE_NIC_PE_MAPPING would give every GPU the first under DeepEP.
		return list("NVSHMEM_HCA_LIST=", verbsPorts)
	case v1alpha1.LibraryMooncake:
		return append(list("MC_TE_FILTERS=", names), list("MOONCAKE_DEVICE=", names)...)
	case v1alpha1.LibraryLibfabric:
		return list("FI_EFA_IFACE=", efaNames, "FI_PROVIDER=efa")
	}
	return nil
}
