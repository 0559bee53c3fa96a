package grant

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// trafficVariables are a library's names for the fields of Traffic.
type trafficVariables struct{ class, level, partitionIndex, partition string }

// libfabric is exported for EFA only, which has none of the three.
func trafficVariablesOf(library v1alpha1.Library) (trafficVariables, bool) {
	names, has := map[v1alpha1.Library]trafficVariables{
		v1alpha1.LibraryNCCL:     {class: "NCCL_IB_TC", level: "NCCL_IB_SL", partitionIndex: "NCCL_IB_PKEY"},
		v1alpha1.LibraryMooncake: {class: "MC_IB_TC", level: "MC_IB_SL", partitionIndex: "MC_PKEY_INDEX"},
		v1alpha1.LibraryUCX:      {class: "UCX_IB_TRAFFIC_CLASS", level: "UCX_IB_SL", partition: "UCX_IB_PKEY"},
		v1alpha1.LibraryNVSHMEM: {
			class: "NVSHMEM_IB_TRAFFIC_CLASS", level: "NVSHMEM_IB_SL", partitionIndex: "NVSHMEM_IB_PKEY_INDEX",
		},
	}[library]
	return names, has
}

// disagree tells whether a field is set on both, to different values.
func disagree(a, b v1alpha1.Traffic) bool {
	return !reflect.DeepEqual(overlayTraffic(a, b), overlayTraffic(b, a))
}

func trafficEnv(
	library v1alpha1.Library, adapters []inventory.Adapter, traffic v1alpha1.Traffic, inv inventory.Inventory,
) (env []string, err error) {
	names, has := trafficVariablesOf(library)
	adapters = slices.DeleteFunc(slices.Clone(adapters), func(a inventory.Adapter) bool {
		return a.LinkType() == v1alpha1.LinkEFA
	})
	if !has || len(adapters) == 0 {
		return nil, nil
	}
	if traffic.TrafficClass != nil {
		env = append(env, fmt.Sprintf("%s=%d", names.class, *traffic.TrafficClass))
	}
	if traffic.ServiceLevel != nil {
		env = append(env, fmt.Sprintf("%s=%d", names.level, *traffic.ServiceLevel))
	}
	partition, err := partitionEnv(names, adapters, traffic.PartitionKey, inv)
	return append(env, partition...), err
}

// partitionEnv also serves a class that names no partition: libraries take the table's first entry,
// which on a tenant's port is often a limited membership of the default partition.
func partitionEnv(
	names trafficVariables, adapters []inventory.Adapter, key v1alpha1.PartitionKey, inv inventory.Inventory,
) ([]string, error) {
	// UCX finds a full membership by itself, and refuses a key with its top bit.
	if partition, _ := key.Partition(); names.partition != "" && partition != 0 {
		return []string{fmt.Sprintf("%s=%#x", names.partition, partition)}, nil
	}
	if names.partitionIndex == "" {
		return nil, nil
	}
	var indexes []int
	for _, a := range adapters {
		own, err := partitionIndexes(inv, a, key)
		if err != nil {
			return nil, err
		}
		indexes = append(indexes, own...)
	}
	slices.Sort(indexes)
	indexes = slices.Compact(indexes)
	switch {
	case key == "" && (len(indexes) != 1 || indexes[0] == 0):
		return nil, nil
	case len(indexes) == 0:
		return nil, fmt.Errorf("no port is active, so the index of partition %s is not known; bring one up", key)
	case len(indexes) > 1:
		return nil,
			fmt.Errorf("partition %s is at the indexes %v of the ports' tables, and the library takes one for all; "+
				"order the partitions alike in the subnet manager", key, indexes)
	}
	return []string{fmt.Sprintf("%s=%d", names.partitionIndex, indexes[0])}, nil
}

// partitionIndexes returns the partition's index on each of an adapter's active ports. Without a key, that is
// the first full membership. A port that is down has lost its table, and so is not held against a grant.
func partitionIndexes(
	inv inventory.Inventory, a inventory.Adapter, key v1alpha1.PartitionKey,
) (indexes []int, err error) {
	partition, _ := key.Partition() // It was checked with the config.
	for _, port := range a.UsedPorts() {
		if !port.Active {
			continue
		}
		index, isMember := inv.PartitionIndex(a, port.Number, partition)
		if !isMember && key != "" {
			return nil, fmt.Errorf("port %d of adapter %s is not a full member of partition %s; "+
				"make it one in the subnet manager, or correct the partitionKey of the DeviceClass",
				port.Number, a.IBDev, key)
		}
		indexes = append(indexes, index)
	}
	return indexes, nil
}
