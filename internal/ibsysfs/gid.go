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

// GIDs returns the used entries of a port's table, in order.
func (d Device) GIDs(port int) []GID {
	dir := d.Path("ports", strconv.Itoa(port))
	indexes, _ := numberedEntries(dir + "/gids")
	var gids []GID
	for _, index := range indexes {
		name := strconv.Itoa(index)
		address, err := netip.ParseAddr(Text(dir, "gids", name))
		// An unused entry is all zeros, or on InfiniBand a subnet prefix alone.
		if raw := address.As16(); err != nil || [8]byte(raw[8:]) == [8]byte{} {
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
