package inventory

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type expectedDevice struct {
	IBDev      string `json:"ibdev"`
	PCIAddress string `json:"pci_address"`
	PCIRoot    string `json:"pci_root"`
	Vendor     string `json:"vendor"`
	Driver     string `json:"driver"`
	NUMANode   *int64 `json:"numa_node"`
	NodeGUID   string `json:"node_guid"`
	Firmware   string `json:"firmware"`
	Verbs      *struct {
		Name string `json:"name"`
		Dev  string `json:"dev"`
	} `json:"verbs"`
	Netdevs []string `json:"netdevs"`
	Ports   []struct {
		State    string  `json:"state"`
		RateGbps float64 `json:"rate_gbps"`
	} `json:"ports"`
}

// The trees are other projects' captures, and are not kept in this repository.
func TestCapturedTrees(t *testing.T) {
	dir := os.Getenv("FABRIC_CAPTURES")
	data, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	if dir == "" {
		t.Skip("no captured sysfs trees; set FABRIC_CAPTURES to their folder")
	}
	require.NoError(t, err)
	var expected struct {
		Tarballs map[string]struct {
			Devices []expectedDevice `json:"devices"`
		} `json:"tarballs"`
	}
	require.NoError(t, json.Unmarshal(data, &expected))
	require.NotEmpty(t, expected.Tarballs)

	for name, tarball := range expected.Tarballs {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			out, err := exec.CommandContext(t.Context(), "tar", "-xzf", filepath.Join(dir, name), "-C", root).CombinedOutput()
			require.NoError(t, err, "%s", out)
			inv, err := NewScanner(filepath.Join(root, "sys")).Scan()
			require.NoError(t, err)

			found, reasons := map[string]Adapter{}, map[string]string{}
			for _, a := range inv.Adapters {
				found[a.IBDev] = a
			}
			for _, s := range inv.Skipped {
				found[s.Adapter.IBDev], reasons[s.Adapter.IBDev] = s.Adapter, s.Reason
			}
			for _, want := range tarball.Devices {
				compareCaptured(t, want, found[want.IBDev], reasons[want.IBDev])
			}
		})
	}
}

func compareCaptured(t *testing.T, want expectedDevice, got Adapter, skipped string) {
	t.Helper()
	assert.Equal(t,
		[]string{want.IBDev, want.PCIAddress, want.PCIRoot, strings.TrimPrefix(want.Vendor, "0x"), want.Driver, want.NodeGUID, want.Firmware, strings.Join(want.Netdevs, ",")},
		[]string{got.IBDev, got.PCIAddress, got.PCIeRoot, got.VendorID, got.Driver, got.NodeGUID, got.Firmware, got.Netdev})
	assert.Equal(t, want.NUMANode, got.NUMANode)
	require.Len(t, got.Ports, len(want.Ports), "%s: %s", want.IBDev, skipped)
	for i, port := range want.Ports {
		assert.Equal(t, port.State == "ACTIVE", got.Ports[i].Active)
		assert.Equal(t, int64(port.RateGbps*1000), got.Ports[i].RateMbps)
	}
	if want.Verbs == nil {
		assert.Contains(t, skipped, "no verbs node")
	} else {
		assert.Empty(t, skipped)
		assert.Equal(t, want.Verbs.Name+" "+want.Verbs.Dev, fmt.Sprintf("%s %d:%d", got.Verbs.Name, got.Verbs.Major, got.Verbs.Minor))
	}
}
