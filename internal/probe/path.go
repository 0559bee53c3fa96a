package probe

import (
	"net"
	"net/netip"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// path is a port and an address to send from.
type path struct {
	port ibsysfs.Port
	gid  ibsysfs.GID
	// foreign means that the GID's address belongs to another network namespace.
	foreign bool

	traffic        v1alpha1.Traffic
	partitionIndex int
	// limited means that an InfiniBand port is a full member of no partition.
	limited bool
}

// addresses maps this network namespace's interfaces to their addresses.
type addresses map[string][]netip.Addr

func localAddresses() addresses {
	local := addresses{}
	interfaces, _ := net.Interfaces()
	for _, link := range interfaces {
		assigned, _ := link.Addrs()
		for _, address := range assigned {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				local[link.Name] = append(local[link.Name], prefix.Addr().Unmap())
			}
		}
	}
	return local
}

// choosePath never fixes a GID index: all Pods of a node share one table, which moves as they come and go.
func choosePath(device ibsysfs.Device, active []ibsysfs.Port, local addresses, requireAddress bool) (path, *finding) {
	var paths []path
	for _, port := range active {
		for _, gid := range device.GIDs(port.Number) {
			p := path{port: port, gid: gid}
			switch port.LinkType {
			case v1alpha1.LinkRoCE:
				p.foreign = !slices.Contains(local[gid.Netdev], gid.Address)
			case v1alpha1.LinkIWARP:
				// Its GID is a MAC address, and it connects through rdma_cm only.
				own := slices.IndexFunc(local[gid.Netdev], netip.Addr.IsGlobalUnicast)
				p.foreign = own < 0
				if !p.foreign {
					p.gid.Address = local[gid.Netdev][own]
				}
			default:
			}
			if !p.foreign || !requireAddress && port.LinkType != v1alpha1.LinkIWARP {
				paths = append(paths, p)
			}
		}
	}
	if len(paths) == 0 {
		return path{port: active[0]}, noGID(active[0])
	}
	return slices.MaxFunc(paths, func(a, b path) int { return a.rank() - b.rank() }), nil
}

// setTraffic takes the class's settings, and finds the partition: the class's, or else the first that reaches its own
// members.
func (p *path) setTraffic(device ibsysfs.Device, traffic v1alpha1.Traffic) *finding {
	p.traffic = traffic
	if p.port.LinkType != v1alpha1.LinkInfiniBand {
		return nil
	}
	partition, _ := traffic.PartitionKey.Partition() // The driver has checked it.
	index, isMember := device.PartitionIndex(p.port.Number, partition)
	p.partitionIndex, p.limited = index, !isMember
	if !isMember && partition != 0 {
		return noPartition(p.port, "partition "+string(traffic.PartitionKey))
	}
	return nil
}

func noPartition(port ibsysfs.Port, which string) *finding {
	return found(v1alpha1.ReasonNoPartition, "port %d is not a full member of %s; make it one in the subnet manager",
		port.Number, which)
}

// rank prefers what reaches other nodes, then what belongs here. Ties go to the lowest index.
func (p path) rank() int {
	rank := 0
	for _, better := range []bool{!p.linkLocal(), !p.foreign, p.gid.RoCEv2, p.gid.Address.Is4()} {
		rank <<= 1
		if better {
			rank++
		}
	}
	return rank
}

// linkLocal marks the GID that a RoCE port has even without an address.
func (p path) linkLocal() bool {
	return p.port.LinkType == v1alpha1.LinkRoCE && p.gid.Address.IsLinkLocalUnicast()
}

func noGID(port ibsysfs.Port) *finding {
	return found(v1alpha1.ReasonNoGID,
		"port %d has no usable GID in this network namespace; give the adapter's netdev an IP address, "+
			"and use hostNetwork or put an addressed interface of that adapter in the Pod", port.Number)
}
