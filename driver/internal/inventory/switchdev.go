package inventory

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strconv"

	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// The port name of a netdev that stands for a function on the adapter's own switch.
var representorPort = regexp.MustCompile(`^(c\d+)?pf\d+((vf|sf)\d+)?$`)

// netdevsOf lists the netdevs of a device's function, apart by whether they are representors.
func netdevsOf(device ibsysfs.Device) (own, representors []string) {
	entries, _ := os.ReadDir(device.Path("device", "net"))
	for _, entry := range entries {
		if representorPort.MatchString(ibsysfs.Text(device.Path("device", "net", entry.Name(), "phys_port_name"))) {
			representors = append(representors, entry.Name())
		} else {
			own = append(own, entry.Name())
		}
	}
	return own, representors
}

// readNetdev names the adapter's netdev, and reports whether that is a representor. In switchdev
// mode it returns only the first port: the others are the representors', and carry no user traffic.
func readNetdev(a *Adapter, device ibsysfs.Device, ports []ibsysfs.Port) (used []ibsysfs.Port, isRepresentor bool) {
	own, representors := netdevsOf(device)
	if len(representors) > 0 {
		ports = ports[:1]
	}
	// The RDMA core knows best: device/net shows one member of a bond, and nothing where the netdev is another device.
	a.Netdev = cmp.Or(ibsysfs.Text(device.Path("parent")),
		ibsysfs.Text(device.Path("ports", strconv.Itoa(ports[0].Number), "gid_attrs", "ndevs", "0")))
	if a.Netdev == "" && len(own) > 0 {
		a.Netdev = own[0]
	}
	return ports, slices.Contains(representors, a.Netdev)
}
