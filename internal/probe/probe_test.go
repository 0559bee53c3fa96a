package probe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

// standIn puts scripts on PATH in place of perftest and libfabric, whose real transfers are in
// the e2e suite. The client's side runs script; the server's waits.
func standIn(t *testing.T, script string) {
	t.Helper()
	bin := t.TempDir()
	for _, name := range []string{"ib_write_bw", "fi_pingpong"} {
		text := "#!/bin/sh\ncase \"$*\" in *' 127.0.0.1') " + script + " ;; *) exec sleep 60 ;; esac\n"
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte(text), 0o755))
	}
	standInForProviders(t, bin)
}

// standInForProviders lists, as libibverbs does, only the adapters that it has a provider for.
func standInForProviders(t *testing.T, bin string) {
	t.Helper()
	text := "#!/bin/sh\nprintf '    %s\\t0002c90300000001\\n' mlx5_0 mlx5_1 mlx5_2 mlx5_3 mlx5_bond_0 rdmap16s0\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "ibv_devices"), []byte(text), 0o755))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
}

const finishes = "echo ' 4718592    5    16.08  16.08  0.000008'"

// granted is a container that has claimed the adapters.
func granted(t *testing.T, adapters ...sysfstree.Adapter) Options {
	t.Helper()
	options := Options{SysfsRoot: sysfstree.New(t, adapters...).Root, DevDir: t.TempDir(), MetadataDir: t.TempDir(), Timeout: time.Minute}
	for _, a := range adapters {
		require.NoError(t, os.Symlink(os.DevNull, filepath.Join(options.DevDir, fmt.Sprint("uverbs", a.Verbs))))
		options.Environ = append(options.Environ, fmt.Sprintf("FABRIC_DEVICE_PCI_%d=%s", a.Verbs, a.IBDev))
	}
	return options
}

func TestVerdicts(t *testing.T) {
	healthy := sysfstree.InfiniBand(0)
	waiting := sysfstree.InfiniBand(1)
	unaddressed := sysfstree.InfiniBand(2)
	waiting.Ports = []sysfstree.Port{{State: "2: INIT"}}
	unaddressed.Files = map[string]string{"ports/1/gids/0": "fe80:0000:0000:0000:0000:0000:0000:0000"}
	ionic := sysfstree.RoCE(4)
	ionicDown := sysfstree.RoCE(4)
	alsoWaiting := sysfstree.InfiniBand(3)
	tenant := healthy
	limited := healthy
	ionic.IBDev = "ionic_0"
	ionicDown.IBDev = "ionic_0"
	ionicDown.Ports[0].State = sysfstree.Down
	alsoWaiting.Ports = waiting.Ports
	tenant.Files = map[string]string{"ports/1/pkeys/0": "0x7fff", "ports/1/pkeys/1": "0x8001", "ports/1/pkeys/2": "0x0000", "ports/1/pkeys/3": "0x8002"}
	limited.Files = map[string]string{"ports/1/pkeys/0": "0x7fff"}
	with := func(options Options, edit func(*Options)) Options {
		edit(&options)
		return options
	}
	told := func(variable string, adapters ...sysfstree.Adapter) Options {
		return with(granted(t, adapters...), func(o *Options) { o.Environ = append(o.Environ, variable) })
	}
	// The switches drop what lacks a header or is in the wrong partition, and perftest then runs out of retries.
	needs := func(flags string) string {
		return `for flag in ` + flags + `; do echo "$*" | grep -q -e "$flag " || { echo 'Failed status 12: wr_id 0'; exit 1; }; done; ` + finishes
	}
	const either = "FABRIC_MIN_ACTIVE_NODE_A=1:mlx5_0,mlx5_1"
	for _, c := range []struct {
		options Options
		script  string
		reason  v1alpha1.ProbeReason
		message string
	}{
		{granted(t, healthy), finishes, v1alpha1.ReasonUsable, "1 of 1"},
		{granted(t, sysfstree.EFA(0)), `[ "$FI_EFA_ENABLE_SHM_TRANSFER" = 0 ] && echo '4.5m    5       =5       45m'`, v1alpha1.ReasonUsable, "1 of 1"},
		{with(granted(t, healthy), func(o *Options) {
			o.DevDir = "/absent"
			o.Environ = []string{"FABRIC_DEVICE_X_PORT=80"}
		}), finishes, v1alpha1.ReasonNoDeviceGranted, "resources.claims"},
		{with(granted(t, healthy), func(o *Options) { o.DevDir = "/absent" }), finishes, v1alpha1.ReasonDeviceMissing, "if a volume covers"},
		{with(granted(t, healthy), func(o *Options) { o.SysfsRoot = "/absent" }), finishes, v1alpha1.ReasonDeviceMissing, "namespace mode"},
		{granted(t, healthy, waiting), finishes, v1alpha1.ReasonPortDown, "mlx5_1: port 1 is INIT"},
		{with(granted(t, healthy, waiting), func(o *Options) { o.MinAdapters = 1 }), finishes, v1alpha1.ReasonUsable, "1 of 2"},
		{with(granted(t, healthy), func(o *Options) { o.MinAdapters = 2 }), finishes, v1alpha1.ReasonNoDeviceGranted, "--min-adapters is 2"},
		{told(either, healthy, waiting), finishes, v1alpha1.ReasonUsable, "1 of 2"},
		{told(either, healthy, waiting, alsoWaiting), finishes, v1alpha1.ReasonPortDown, "mlx5_3"},
		{told("FABRIC_MIN_ACTIVE_NODE_A=1:mlx5_1,mlx5_3", healthy, waiting, alsoWaiting), finishes, v1alpha1.ReasonPortDown, "mlx5_1"},
		{told("FABRIC_MIN_ACTIVE_X_PORT=tcp://10.0.0.1:80", healthy, waiting), finishes, v1alpha1.ReasonPortDown, "mlx5_1"},
		{granted(t, healthy), needs("--gid-index=0"), v1alpha1.ReasonUsable, "1 of 1"},
		{granted(t, tenant), needs("--pkey_index=1"), v1alpha1.ReasonUsable, "1 of 1"},
		{granted(t, limited), needs("--pkey_index=1"), v1alpha1.ReasonNoPartition, "not a full member of any partition"},
		{told(`FABRIC_TRAFFIC_PCI_0={"trafficClass":106,"serviceLevel":3,"partitionKey":"0x8002"}`, tenant),
			needs("--pkey_index=3 --tclass=106 --sl=3"), v1alpha1.ReasonUsable, "1 of 1"},
		{told(`FABRIC_TRAFFIC_PCI_0={"partitionKey":"0x8003"}`, tenant), finishes, v1alpha1.ReasonNoPartition, "partition 0x8003"},
		{granted(t, ionic), "false", v1alpha1.ReasonNoProvider, "ionic_0: its node opens"},
		{granted(t, healthy, ionic), finishes, v1alpha1.ReasonNoProvider, "ionic_0"},
		{told("FABRIC_MIN_ACTIVE_NODE_A=1:mlx5_1,ionic_0", waiting, ionic), finishes, v1alpha1.ReasonNoProvider, "ionic_0"},
		{granted(t, ionic, waiting), finishes, v1alpha1.ReasonPortDown, "mlx5_1"},
		{granted(t, ionicDown), finishes, v1alpha1.ReasonPortDown, "ionic_0"},
		{with(granted(t, ionic), func(o *Options) { o.DevDir = "/absent" }), finishes, v1alpha1.ReasonDeviceMissing, "ionic_0"},
		{granted(t, unaddressed), finishes, v1alpha1.ReasonNoGID, "port 1 has no usable GID"},
		{granted(t, sysfstree.RoCE(0)), "echo 'Failed to modify QP 17 to RTR'; false", v1alpha1.ReasonNoGID, "did not connect"},
		{granted(t, healthy), "echo ' Mtu : 4096[B]'; echo 'Completion with error'; false", v1alpha1.ReasonTransferFailed, `ib_write_bw said "Completion with error"`},
		{granted(t, healthy), "true", v1alpha1.ReasonTransferFailed, `said ""`},
		{with(granted(t, healthy), func(o *Options) { o.Timeout = 300 * time.Millisecond }), "exec sleep 60", v1alpha1.ReasonTimeout, "300ms"},
	} {
		standIn(t, c.script)
		report := Check(t.Context(), c.options)
		assert.Equal(t, c.reason, report.Reason, report.Message)
		assert.Contains(t, report.Message, c.message)
		assert.Equal(t, c.reason == v1alpha1.ReasonUsable, report.Usable)
		for _, a := range report.Adapters {
			assert.Equal(t, a.Reason == v1alpha1.ReasonUsable, a.BytesMoved > 0)
		}
	}
}

func TestChoosePath(t *testing.T) {
	a := sysfstree.RoCE(0)
	a.Files = map[string]string{}
	for index, gid := range map[int][3]string{
		0:  {"fe80:0000:0000:0000:0002:c903:0000:0001", "RoCE v2", "eth0"},
		2:  {"0000:0000:0000:0000:0000:ffff:c000:0201", "IB/RoCE v1", "eth0"},
		3:  {"0000:0000:0000:0000:0000:ffff:c000:0201", "RoCE v2", "eth0"},
		4:  {"0000:0000:0000:0000:0000:0000:0000:0000"},
		10: {"0000:0000:0000:0000:0000:ffff:c000:0202", "RoCE v2", "net1"},
		11: {"0000:0000:0000:0000:0000:ffff:c000:0203", "RoCE v2", "net1"},
	} {
		for i, file := range []string{"gids", "gid_attrs/types", "gid_attrs/ndevs"} {
			a.Files[fmt.Sprintf("ports/1/%s/%d", file, index)] = gid[i]
		}
	}
	device := ibsysfs.Open(sysfstree.New(t, a).Root, a.IBDev)
	ports, err := device.Ports()
	require.NoError(t, err)

	plainPod := addresses{"eth0": {netip.MustParseAddr("198.51.100.7")}}
	p, f := choosePath(device, ports, plainPod, false)
	require.Nil(t, f)
	assert.Equal(t, 3, p.gid.Index)
	assert.True(t, p.foreign, "the Pod's eth0 is not the host's")
	_, f = choosePath(device, ports, plainPod, true)
	assert.NotNil(t, f)

	p, f = choosePath(device, ports, addresses{"net1": {netip.MustParseAddr("192.0.2.3")}}, true)
	require.Nil(t, f)
	assert.Equal(t, 11, p.gid.Index, "not the entry of another Pod's net1")
}

func TestTheTerminationMessageFits(t *testing.T) {
	var adapters []v1alpha1.AdapterReport
	for n := range 64 {
		adapters = append(adapters, v1alpha1.AdapterReport{IBDev: fmt.Sprint("rdmap", n), Node: "/dev/infiniband/uverbs0", Reason: v1alpha1.ReasonUsable})
	}
	adapters[63].Reason, adapters[63].Message = v1alpha1.ReasonPortDown, strings.Repeat("<", 200)
	file := filepath.Join(t.TempDir(), "termination-log")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	var out bytes.Buffer
	require.NoError(t, Print(checker{}.summarize(adapters), &out, file))

	message, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.LessOrEqual(t, len(message), 4096)
	var whole, short v1alpha1.ProbeReport
	require.NoError(t, json.Unmarshal(out.Bytes(), &whole))
	require.NoError(t, json.Unmarshal(message, &short))
	assert.Len(t, whole.Adapters, 64)
	assert.Equal(t, 64, len(short.Adapters)+short.OmittedAdapters)
	assert.Contains(t, short.Adapters, adapters[63])
}

func TestALimitThatDoesNotApplyIsNotBlamed(t *testing.T) {
	reason := func(exempt bool) v1alpha1.ProbeReason {
		return explain("it", errors.New("Couldn't allocate MR"), path{}, lockable{limit: 8 << 20, exempt: exempt}).reason
	}
	assert.Equal(t, v1alpha1.ReasonMemlockTooLow, reason(false))
	assert.Equal(t, v1alpha1.ReasonTransferFailed, reason(true))
}

func TestALowLimitFailsWithoutAProviderToo(t *testing.T) {
	ionic := sysfstree.RoCE(0)
	ionic.IBDev = "ionic_0"
	standIn(t, "false")
	c := newChecker(t.Context(), granted(t, ionic))
	c.MinMemlock = 16 << 20
	for limit, want := range map[memlock.Limit]v1alpha1.ProbeReason{8 << 20: v1alpha1.ReasonMemlockTooLow, 16 << 20: v1alpha1.ReasonNoProvider} {
		c.memlock = lockable{limit: limit}
		assert.Equal(t, want, c.ends()[0].Reason)
	}
}
