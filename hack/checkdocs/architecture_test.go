package checkdocs

import (
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePictureHasEveryPackage(t *testing.T) {
	_, picture, found := strings.Cut(readFiles(t, "docs/architecture.md")[0].text, "## Packages")
	require.True(t, found)
	for _, file := range readFiles(t, "api", "cdi", "deviceclass", "driver", "internal") {
		if dir := path.Dir(file.place); path.Ext(file.place) == ".go" && !strings.Contains(dir, "testdata") {
			assert.True(t, regexp.MustCompile(`[ /]`+path.Base(dir)+`[ *\n]`).MatchString(picture), "docs/architecture.md lacks %s", dir)
		}
	}
}
