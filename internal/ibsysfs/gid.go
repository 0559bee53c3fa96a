package ibsysfs

import (
	"net/netip"
	"strconv"
)

// GID is a used entry of a port's address table.
type GID struct {
	Index int
	// Address is an IPv4 address where the GID maps one.
	Address netip.Addr
	RoCEv2  bool
	Netdev  string
}

// GID reads one entry of a port's table. An unused one is all zeros, or on InfiniBand a subnet prefix alone.
func (d Device) GID(port, index int) (address netip.Addr, used bool) {
	address, err := netip.ParseAddr(Text(d.Path("ports", strconv.Itoa(port), "gids", strconv.Itoa(index))))
	raw := address.As16()
	return address, err == nil && [8]byte(raw[8:]) != [8]byte{}
}

// GIDs returns the used entries of a port's table, in order.
func (d Device) GIDs(port int) []GID {
	dir := d.Path("ports", strconv.Itoa(port))
	indexes, _ := numberedEntries(dir + "/gids")
	var gids []GID
	for _, index := range indexes {
		name := strconv.Itoa(index)
		address, used := d.GID(port, index)
		if !used {
			continue
		}
		gids = append(gids, GID{
			Index:   index,
			Address: address.Unmap(),
			RoCEv2:  Text(dir, "gid_attrs", "types", name) == "RoCE v2",
			Netdev:  Text(dir, "gid_attrs", "ndevs", name),
		})
	}
	return gids
}
