package version

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStampWinsOverGosVersion(t *testing.T) {
	assert.Equal(t, "v1.2.3", choose("v1.2.3", "v4.5.6"))
	assert.Equal(t, "v4.5.6", choose("", "v4.5.6"))
	assert.Equal(t, "v"+Release+"-dev", choose("", "(devel)"))
	assert.Equal(t, "v"+Release+"-dev", choose("", ""))
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestTheChartAgrees(t *testing.T) {
	const chart = "../../deployments/helm/fabric-dra/"
	assert.Contains(t, read(t, chart+"Chart.yaml"), "\nversion: "+Release+"\nappVersion: "+Release+"\n")
	repository := regexp.MustCompile(`(?m)^  repository: (.*)$`).FindStringSubmatch(read(t, chart+"values.yaml"))
	require.NotNil(t, repository)
	assert.Equal(t, Image(), repository[1]+":"+Release)
}

func TestTheMakefileAgrees(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "make", "--directory=../..", "--dry-run", "image")
	// Without the caller's IMAGE.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "VERSION=v"+Release+" --tag='"+Image()+"'")
}

func TestTheExamplesAndTheManualAgree(t *testing.T) {
	release := regexp.MustCompile(`(?:fabric-dra[:-]|kubectl-fabric-)(\d+\.\d+\.\d+)`)
	for _, pattern := range []string{"deployments/examples/*.yaml", "README.md", "docs/*.md"} {
		files, err := filepath.Glob("../../" + pattern)
		require.NoError(t, err)
		seen := 0
		for _, file := range files {
			if filepath.Base(file) == "upgrade.md" {
				continue // It goes on to a later release.
			}
			for _, match := range release.FindAllStringSubmatch(read(t, file), -1) {
				assert.Equal(t, Release, match[1], file)
				seen++
			}
		}
		assert.Positive(t, seen, pattern)
	}
}
