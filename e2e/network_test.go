package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/internal/suite"
)

// Moving a netdev deletes its Soft-RoCE device, so fake adapters stand on the real netdevs for that.
const moveValues = `
driver: {config: {adapters: [{selector: 'device.attributes["fabric-dra.io"].fake', exclusive: true}]}}
fake:
  profile: none
  profiles:
    wired: {adapters: [{linkType: roce, devices: [{ibdev: rail, netdev: rail1}, {ibdev: uplink, netdev: eth0}]}]}
classes:
  move: {like: rdma, config: {network: {mode: move}}}
`

// The lab's rails are 10.200.1.0/24 and 10.200.2.0/24.
const networkValues = `
paths: {cniPlugins: /usr/lib/cni}
classes:
  macvlan:
    like: node-rdma
    config:
      network:
        mode: macvlan
        rails: &rails
          - {node: node-1, netdev: rail0, ipam: {type: host-local, subnet: 10.200.1.0/24, rangeStart: 10.200.1.100}}
          - {node: node-1, netdev: rail1, ipam: {type: host-local, subnet: 10.200.2.0/24, rangeStart: 10.200.2.100}}
          - {netdev: rail0, ipam: {type: host-local, subnet: 10.200.1.0/24, rangeStart: 10.200.1.200, routes: [{dst: 0.0.0.0/0}]}}
          - {netdev: rail1, ipam: {type: host-local, subnet: 10.200.2.0/24, rangeStart: 10.200.2.200, routes: [{dst: 0.0.0.0/0}]}}
  ipvlan: {like: node-rdma, config: {network: {mode: ipvlan, rails: *rails}}}
  broken:
    like: node-rdma
    config:
      network:
        mode: macvlan
        rails: [{netdev: rail0, ipam: {type: host-local, subnet: 10.200.1.0/24}}]
        ipam: {type: static, addresses: [{address: nonsense}]}
`

// TestNetwork is about the interfaces that a Pod gets.
func TestNetwork(t *testing.T) {
	w := installInLab(t, values, networkValues, moveValues)
	w.inOrder(t, []test{{"ipvlan", needs{}, func(w *world, t *testing.T) { w.childrenReachEachOther(t, "ipvlan") }}})
	w.spread(t, []test{
		{"one Pod at a time", needs{}, (*world).aSecondPodWaitsForTheFirst},
		{"no interface", needs{}, (*world).somePodsGetNoInterface},
	})
	w.inOrder(t, []test{{"move", needs{}, (*world).aNetdevMovesAndReturns}})
}

// unchanged returns a check that a node's rails, routes, rules and leases are as they are now.
func (w *world) unchanged(t *testing.T, node string) (check func()) {
	w.AwaitQuiet(t, node)
	const script = `for rail in rail0 rail1; do ip -oneline link show $rail | cut -d: -f2-; ip -4 -oneline address show $rail | cut -d: -f2-; done
		ip -4 route show table all | grep rail; ip rule; find /var/lib/cni/networks -path '*fabric-dra*' -name '10.*' 2>/dev/null || true
		find /var/lib/kubelet/plugins/fabric-dra.io -mindepth 2 -type f`
	before := w.OnHost(t, node, script)
	return func() {
		t.Helper()
		suite.Await(t, node+" to be as before", func(context.Context) error {
			if now := w.OnHost(t, node, script); now != before {
				return fmt.Errorf("it was\n%s\nand is\n%s", before, now)
			}
			return nil
		})
	}
}

func interfacesOf(t *testing.T, ns *suite.Namespace, pod string) []v1alpha1.Interface {
	ns.Running(pod)
	status := ns.AwaitClaim(pod, "list its interfaces", func(d resourceapi.AllocatedDeviceStatus) bool { return d.Data != nil })
	var data v1alpha1.DeviceData
	require.NoError(t, json.Unmarshal(status.Data.Raw, &data))
	assert.Equal(t, data.Interfaces[0].IPs, status.NetworkData.IPs)
	return data.Interfaces
}

func addressOf(i v1alpha1.Interface) netip.Addr { return netip.MustParsePrefix(i.IPs[0]).Addr() }

func resolve(peer netip.Addr) string {
	// Nobody listens there, so it is ended once it has said how the route went.
	return fmt.Sprintf("grep -m 1 -E '%s|%s' <(timeout 60 stdbuf -oL rping -c -d -C 1 -a %s 2>&1); kill $!", resolved, unresolved, peer)
}

const resolved, unresolved = "rdma_resolve_route successful", "ADDR_ERROR|ROUTE_ERROR|rdma_resolve_addr: "

func (w *world) childrenReachEachOther(t *testing.T, class string) {
	ns := w.Namespace(t, suite.Restricted)
	ns.AwaitRefusal(suite.ClaimOf(class+".fabric-dra.io"), "grants network interfaces")
	ns.Allow(v1alpha1.LabelAllowNetwork, class)
	for _, node := range w.nodes {
		defer w.unchanged(t, node.Name)()
	}
	for _, node := range w.nodes {
		ns.Start(suite.Pod(node.Name, node.Name, suite.Container("main", "exec sleep infinity", class)))
	}
	ns.Template("none", suite.ClaimOf(deviceclass.NodeRDMA))
	ns.Start(suite.Idle("none", "node-1", "none"))
	defer ns.DeletePods()
	near := interfacesOf(t, ns, "node-1")
	far := interfacesOf(t, ns, "node-2")
	require.Len(t, near, 2)
	assert.Contains(t, w.OnHost(t, "node-1", "find /var/lib/cni/networks -name '10.200.*'"), addressOf(near[0]).String())
	for rail := range near {
		own := addressOf(near[rail])
		peer := addressOf(far[rail])
		ns.AwaitExec("node-1", fmt.Sprintf("ping -c 1 %s", peer), "1 received")
		assert.Contains(t, ns.Exec("node-1", fmt.Sprintf("ip route get %s", peer)), "dev "+near[rail].Name)
		assert.Contains(t, ns.Exec("node-2", fmt.Sprintf("ip route get 192.0.2.1 from %s", peer)), "dev "+far[rail].Name)
		octets := own.As4()
		assert.Contains(t, w.OnHost(t, "node-1", fmt.Sprintf("cat /sys/class/infiniband/rxe%d/ports/1/gids/? 2>/dev/null || true", rail)),
			fmt.Sprintf("ffff:%x:%x", octets[:2], octets[2:]))
		ns.AwaitExec("node-1", resolve(peer), resolved)
	}
	assert.Contains(t, ns.Exec("node-2", "ip route get 192.0.2.1"), "dev eth0", "the Pod's default route stays")

	// The same adapters, without their interfaces.
	ns.Running("none")
	assert.NotContains(t, ns.Exec("none", "ip -brief link"), near[0].Name)
	said := ns.AwaitExec("none", resolve(addressOf(far[0])), resolved+"|"+unresolved)
	assert.Regexp(t, "ADDR_ERROR|rdma_resolve_addr: ", said)
	assert.NotContains(t, said, resolved)
}

func (w *world) somePodsGetNoInterface(t *testing.T) {
	ns := w.Namespace(t, suite.Privileged)
	node := w.nodes[0]
	defer w.unchanged(t, node.Name)()
	defer ns.DeletePods()
	ns.Allow(v1alpha1.LabelAllowNetwork, "macvlan")
	ns.Allow(v1alpha1.LabelAllowNetwork, "broken")
	onHost := suite.Pod("host", node.Name, suite.Container("main", suite.LookAndStay, "macvlan"))
	onHost.Spec.HostNetwork = true
	failing := suite.Pod("broken", node.Name, suite.Container("bystander", "exec sleep infinity"), suite.Container("main", "true", "broken"))
	ns.Start(onHost, failing)

	assert.Equal(t, node.Adapters, ns.Sight("host", "main").Opens())
	assert.NotContains(t, ns.Exec("host", "ip -brief link"), "fabric")

	ns.AwaitEvent("broken", "the IPAM plugin static, for rail1")
	suite.Await(t, "a moment between two tries", func(context.Context) error {
		left := ns.Exec("broken", "ip -brief link; ip rule") + w.OnHost(t, node.Name, "find /var/lib/cni/networks -name '10.200.*'")
		if strings.Contains(left, "fabric") || strings.Contains(left, "10.200.") {
			return fmt.Errorf("there is still %s", left)
		}
		return nil
	})
}

func (w *world) aSecondPodWaitsForTheFirst(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	node := w.nodes[0].Name
	defer w.unchanged(t, node)()
	defer ns.DeletePods()
	ns.Allow(v1alpha1.LabelAllowNetwork, "macvlan")
	ns.NamedClaim("shared", suite.ClaimOf("macvlan.fabric-dra.io"))
	start := func(name string) {
		ns.Start(suite.WithClaim(suite.Pod(name, node, suite.Container("main", "exec sleep infinity", "shared"))))
	}
	start("first")
	ns.Running("first")
	start("second")
	ns.AwaitEvent("second", "Pod first has it")
	ns.DeletePods("first")
	ns.Running("second")
	assert.Contains(t, ns.Exec("second", "ip -brief address show fabric1"), "10.200.2.")
}

func (w *world) aNetdevMovesAndReturns(t *testing.T) {
	ns := w.Namespace(t, suite.Restricted)
	const node, other = "node-2", "node-1"
	w.MustKubectl(t, "label", "node", node, v1alpha1.LabelFakeProfile+"=wired")
	w.OnHost(t, node, "ip route add 10.77.0.0/16 via 10.200.2.11 mtu 4200; ip route add default via 10.200.2.11 table 77; ip link set rail1 alias spare")
	t.Cleanup(func() {
		w.MustKubectl(t, "label", "node", node, v1alpha1.LabelFakeProfile+"-")
		w.OnHost(t, node, `ip route del 10.77.0.0/16; ip route flush table 77; ip link set rail1 alias ""
			rdma link show rxe1/1 || rdma link add rxe1 type rxe netdev rail1`)
	})
	w.AwaitOffer(t, node, 2, 0)
	isAsBefore := w.unchanged(t, node)
	otherIsAsBefore := w.unchanged(t, other)
	ns.Allow(v1alpha1.LabelAllowNetwork, "macvlan")
	for _, ibdev := range []string{"rail", "uplink"} {
		devices := suite.ClaimFor(ibdev)
		devices.Requests[0].Exactly.DeviceClassName = "move.fabric-dra.io"
		ns.Template(ibdev, devices)
	}
	start := func(name, node, template string) {
		ns.Start(suite.Pod(name, node, suite.Container("main", "exec sleep infinity", template)))
	}
	start("uplink", node, "uplink")
	ns.AwaitEvent("uplink", "netdev eth0 has the node's own address")

	start("first", node, "rail")
	assert.Equal(t, []string{"10.200.2.12/24"}, interfacesOf(t, ns, "first")[0].IPs)
	assert.NotContains(t, w.OnHost(t, node, "ip -brief link"), "rail1")
	ns.AwaitExec("first", "ping -c 1 10.200.2.11", "1 received")
	inside := ns.Exec("first", "ip link show rail1 && ip route")
	assert.Contains(t, inside, "mtu 9000")
	assert.Contains(t, inside, "10.77.0.0/16 via 10.200.2.11 dev rail1 mtu 4200")
	ns.DeletePods()
	isAsBefore()

	// The kernel returns the netdev bare, and a child's lease stays, until the driver is back.
	start("second", node, "rail")
	start("child", other, "macvlan")
	ns.Running("second")
	ns.Running("child")
	startDriver := w.StopDriver(t)
	w.MustKubectl(t, "delete", "pods", "--all", "--namespace", ns.Name, "--wait=false")
	suite.Await(t, "the kernel to return the netdev", func(context.Context) error {
		if links := w.OnHost(t, node, "ip -brief address"); !strings.Contains(links, "rail1") {
			return fmt.Errorf("there are %s", links)
		}
		return nil
	})
	assert.NotContains(t, w.OnHost(t, node, "ip -brief address"), "10.200.2.12")
	startDriver()
	ns.DeletePods()
	isAsBefore()
	otherIsAsBefore()
}
