package driver_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/driver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

func TestNoProfileIsDegraded(t *testing.T) {
	profiles, _ := filepath.Glob("internal/fake/profiles/*.yaml")
	require.NotEmpty(t, profiles)
	for _, profile := range profiles {
		var table strings.Builder
		require.NoError(t, driver.PrintInventory(&table, io.Discard, driver.Options{Fake: driver.FakeOptions{Profile: profile}}, "table"))
		assert.Contains(t, table.String(), " active ", profile)
		assert.NotContains(t, table.String(), "degraded", profile)
	}
}

func TestNoCaptureIsDegraded(t *testing.T) {
	captures, _ := filepath.Glob(os.Getenv("FABRIC_CAPTURES") + "/*.tar.gz")
	if os.Getenv("FABRIC_CAPTURES") == "" {
		t.Skip("no captured sysfs trees; set FABRIC_CAPTURES to their folder")
	}
	require.NotEmpty(t, captures)
	for _, capture := range captures {
		root := t.TempDir()
		out, err := exec.CommandContext(t.Context(), "tar", "-xf", capture, "-C", root).CombinedOutput()
		require.NoError(t, err, "%s", out)
		table, _ := inventoryOf(t, root+"/sys", "table")
		assert.NotContains(t, table, "degraded", capture)
	}
}

func TestOneLookShowsASlowRail(t *testing.T) {
	slow := sysfstree.InfiniBand(1)
	slow.Ports = []sysfstree.Port{{Rate: "200 Gb/sec"}}
	table, _ := inventoryOf(t, sysfstree.New(t, sysfstree.InfiniBand(0), slow).Root, "table")
	assert.Regexp(t, `mlx5_1 .* inactive,degraded +200 `, table)
	assert.Contains(t, table, `adapter "mlx5_1": degraded by Rate: 200 Gb/s, and its like rails have 400; check the cable`)
}
