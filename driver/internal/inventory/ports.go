package inventory

import (
	"net/netip"
	"os"
	"strconv"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// The kernel fills a table of 255 from its start.
const gidsToTry = 16

func readPorts(a *Adapter, device ibsysfs.Device, ports []ibsysfs.Port) {
	_, err := os.Stat(device.Path("ports", strconv.Itoa(ports[0].Number), "gids", "0"))
	// Only RoCE can be turned off. Of an adapter that has no verbs node, that is the first thing to tell.
	a.NoGIDTable = err != nil && ports[0].LinkType == v1alpha1.LinkRoCE && a.Verbs.Name != ""
	for _, p := range ports {
		port := Port{Number: p.Number, LinkType: p.LinkType, Active: p.Active() && !a.NoGIDTable}
		isInfiniBand := p.LinkType == v1alpha1.LinkInfiniBand
		port.Cabled = p.Linked() || isInfiniBand &&
			(p.Physical == "Polling" || p.Physical == "PortConfigurationTraining")
		if p.Linked() {
			port.BestMbps = p.RateMbps
		}
		switch {
		case a.NoGIDTable:
			a.Problem = v1alpha1.ProblemNoGIDTable
		case p.Active():
			port.WasActive, port.RateMbps = true, p.RateMbps
			if gid, found := firstGID(device, p.Number); !found {
				a.Problem = v1alpha1.ProblemNoGID
			} else if isInfiniBand {
				port.Subnet.Prefix = netip.PrefixFrom(gid, 64).Masked().String()
				port.Subnet.ManagerLID, _ = strconv.ParseInt(ibsysfs.Text(device.Path("ports", strconv.Itoa(p.Number),
					"sm_lid")), 0, 32)
			}
		case p.Linked() && isInfiniBand:
			a.Problem = v1alpha1.ProblemNoSubnetManager
		}
		a.Ports = append(a.Ports, port)
	}
}

func firstGID(device ibsysfs.Device, port int) (netip.Addr, bool) {
	for index := range gidsToTry {
		if gid, used := device.GID(port, index); used {
			return gid, true
		}
	}
	return netip.Addr{}, false
}

// PartitionIndex returns where a port's table makes it a full member of a partition, or with 0 of any.
// It reads the table now: no event tells of a change, and reading every table would slow each scan.
func (inv Inventory) PartitionIndex(a Adapter, port int, partition uint16) (index int, found bool) {
	return ibsysfs.Open(inv.sysfsRoot, a.IBDev).PartitionIndex(port, partition)
}
