package network

import (
	"net/netip"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

func TestWhatTheNodeDependsOnIsNotMoved(t *testing.T) {
	runtime.LockOSThread() // The thread ends with the test, and its namespace with it.
	ns, err := netns.New()
	if err != nil {
		t.Skip("cannot make a network namespace:", err)
	}
	defer ns.Close()
	add := func(name, address string, metric int) netlink.Link {
		link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name}, PeerName: name + "-peer"}
		peer := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name + "-peer"}}
		require.NoError(t, netlink.LinkAdd(link))
		require.NoError(t, netlink.LinkSetUp(peer))
		require.NoError(t, netlink.LinkSetUp(link))
		require.NoError(t, netlink.AddrAdd(link, &netlink.Addr{IPNet: toIPNet(netip.MustParsePrefix(address))}))
		require.NoError(t, route{To: netip.MustParsePrefix("0.0.0.0/0"), Metric: metric}.add(link))
		return link
	}
	host := Host{Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}
	cluster := add("cluster", "192.0.2.1/26", 200)
	uplink := add("uplink", "192.0.2.65/26", 100)
	rail := add("rail", "192.0.2.129/26", 300)
	assert.ErrorContains(t, host.checkMovable(cluster), "has the node's own address")
	assert.ErrorContains(t, host.checkMovable(uplink), "carries the node's default route")
	assert.NoError(t, host.checkMovable(rail), "its default route is not the one in use")
	rail.Attrs().MasterIndex = uplink.Attrs().Index
	assert.ErrorContains(t, host.checkMovable(rail), "member of a bond")
}
