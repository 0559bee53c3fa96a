package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// sendTo runs both sides over loopback, with scripts in place of perftest.
func sendTo(t *testing.T, sender, receiver Options, client, server string) (rails []v1alpha1.Measurement) {
	t.Helper()
	bin := t.TempDir()
	for _, name := range []string{"ib_write_bw", "ib_write_lat", "ib_send_bw", "ib_send_lat"} {
		text := "#!/bin/sh\nline=\"${0##*/} $*\"\ncase \"$*\" in *' 127.0.0.1') " + client + " ;; *) " + server + " ;; esac\n"
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte(text), 0o755))
	}
	standInForProviders(t, bin)
	port, err := freePort(t.Context())
	require.NoError(t, err)
	peer := netip.MustParseAddrPort(loopback + ":" + port)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Receive(ctx, receiver, peer.String()) }()

	var out bytes.Buffer
	require.NoError(t, Send(t.Context(), sender, peer, 1, &out))
	stop()
	require.NoError(t, <-ended)
	for line := range bytes.Lines(out.Bytes()) {
		rails = append(rails, v1alpha1.Measurement{})
		require.NoError(t, json.Unmarshal(line, &rails[len(rails)-1]))
	}
	return rails
}

const (
	waits = "exec sleep 60"
	// Like perftest 25.01, it loses half of the rate under --output.
	measures = `case "$line" in *--output*) echo 195.7 ;;
		ib_write_bw*--duration=1*|ib_send_bw*=SRD*) echo ' 262144     186681           0.00               391.50		     0.186681' ;;
		*_lat*) echo ' 2       1000          1.61           4.20         1.70     	       1.75        	0.09   		1.99    		4.20' ;; esac`
)

func TestEachRailIsMeasuredOrExplained(t *testing.T) {
	down := sysfstree.InfiniBand(1)
	down.Ports = []sysfstree.Port{{State: "1: DOWN"}}
	rails := sendTo(t, granted(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1)), granted(t, sysfstree.InfiniBand(0), down), measures, waits)
	require.Len(t, rails, 2)
	assert.Equal(t, v1alpha1.Measurement{
		FromAdapter: "mlx5_0", ToAdapter: "mlx5_0", LinkType: v1alpha1.LinkInfiniBand, LinkGbps: 400, PathGbps: 400,
		Gbps: 391.5, LatencyMicroseconds: 1.75, Reason: v1alpha1.ReasonUsable,
	}, rails[0])
	assert.Equal(t, v1alpha1.ReasonPortDown, rails[1].Reason)
	assert.Contains(t, rails[1].Message, "at the receiver: port 1 is DOWN")
	assert.Equal(t, v1alpha1.PlaceReceiver, rails[1].Fault)

	rails = sendTo(t, granted(t, sysfstree.InfiniBand(0), sysfstree.InfiniBand(1)), granted(t, sysfstree.InfiniBand(0)), measures, waits)
	assert.Equal(t, []string{"", "the nodes have 2 and 1 adapters"}, []string{rails[0].Uneven, rails[1].Uneven})
	assert.Equal(t, v1alpha1.PlaceReceiver, rails[1].Lacking)
	halved := sysfstree.InfiniBand(0)
	halved.Files = map[string]string{"ports/1/rate": "200 Gb/sec (2X NDR)"}
	assert.Equal(t, "the ports run at 400 and 200 Gb/s", sendTo(t, granted(t, sysfstree.InfiniBand(0)), granted(t, halved), measures, waits)[0].Uneven)

	assert.InDelta(t, 391.5, sendTo(t, granted(t, sysfstree.EFA(0)), granted(t, sysfstree.EFA(0)), measures, waits)[0].Gbps, 0)
}

func TestATransferThatFailsHasNoFigure(t *testing.T) {
	one := granted(t, sysfstree.InfiniBand(0))
	hurried := one
	hurried.Timeout = time.Second
	for _, c := range []struct {
		sender, receiver        Options
		client, server, message string
	}{
		{one, one, "echo ' 262144  0  0.00  0.00  0.000000'", waits, "no message arrived"},
		{one, one, "echo Completion with error; false", waits, "Completion with error"},
		{one, one, `echo "Couldn't connect to"; false`, "echo no memory; false", "the receiver said \"no memory"},
		{hurried, one, waits, waits, "did not finish|does not answer"},
		{one, granted(t), measures, waits, "at the receiver: this container has no RDMA device"},
		{one, granted(t, sysfstree.EFA(0)), measures, waits, "infiniband cannot reach efa"},
	} {
		rails := sendTo(t, c.sender, c.receiver, c.client, c.server)
		require.Len(t, rails, 1)
		assert.NotEqual(t, v1alpha1.ReasonUsable, rails[0].Reason)
		assert.Zero(t, rails[0].Gbps)
		assert.Regexp(t, c.message, rails[0].Message)
	}
}

func TestEveryAdapterIsMatched(t *testing.T) {
	named := func(names string) (all []end) {
		for _, name := range names {
			all = append(all, end{AdapterReport: v1alpha1.AdapterReport{IBDev: string(name)}})
		}
		return all
	}
	for sides, want := range map[[2]string]string{{"ab", "ba"}: "aa bb", {"abc", "bcd"}: "bb cc ad", {"a", "xyz"}: "ax ay az", {"abc", "a"}: "aa ba ca"} {
		var got []string
		for _, pair := range match(named(sides[0]), named(sides[1])) {
			got = append(got, pair[0].IBDev+pair[1].IBDev)
		}
		assert.Equal(t, want, strings.Join(got, " "))
	}
}

func TestAClockThatIsOffOnceIsNoFailure(t *testing.T) {
	once := `if mkdir "$0.seen" 2>/dev/null; then echo 'Correlation coefficient r^2: 0.47 < 0.9'; echo " 2 1000 inf inf inf inf "; exit; fi; `
	one := granted(t, sysfstree.InfiniBand(0))
	assert.InDelta(t, 1.75, sendTo(t, one, one, once+measures, waits)[0].LatencyMicroseconds, 0)
	standIn(t, once+finishes)
	assert.True(t, Check(t.Context(), one).Usable)
}

func TestWhatAPathCanCarry(t *testing.T) {
	pathMbps := func(a sysfstree.Adapter, files map[string]string) int64 {
		a.Files = files
		return newChecker(t.Context(), granted(t, a)).ends()[0].PathMbps
	}
	behindASwitch := sysfstree.InfiniBand(0)
	bond := sysfstree.RoCE(0)
	behindASwitch.PCI, bond.IBDev = "pci0000:10/0000:10:01.0/0000:11:00.0", "mlx5_bond_0"
	const card, slot = "../../", "../../../"
	assert.EqualValues(t, 400_000, pathMbps(behindASwitch, nil), "the machine does not say")
	assert.EqualValues(t, 204_800, pathMbps(behindASwitch, map[string]string{
		card + "max_link_speed": "32.0 GT/s PCIe", card + "max_link_width": "16", slot + "max_link_speed": "16.0 GT/s PCIe", slot + "max_link_width": "16",
	}), "a PCIe 5 card in a PCIe 4 slot")
	assert.EqualValues(t, 400_000, pathMbps(behindASwitch, map[string]string{
		card + "max_link_speed": "32.0 GT/s PCIe", card + "max_link_width": "16", card + "current_link_width": "4",
	}), "a link that has trained lower is a fault")
	assert.EqualValues(t, 100_000, pathMbps(bond, nil))
}
