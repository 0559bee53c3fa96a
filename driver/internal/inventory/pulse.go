package inventory

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// Pulse is a cheap reading that changes when a device comes or goes, or a port changes its state,
// of which the kernel sends no event.
func (s *Scanner) Pulse() string {
	var pulse strings.Builder
	for _, class := range []string{"infiniband", "infiniband_verbs"} {
		entries, _ := os.ReadDir(filepath.Join(s.root, "class", class))
		for _, entry := range entries {
			pulse.WriteString(entry.Name() + "/")
		}
	}
	for _, file := range s.stateFiles {
		pulse.WriteString(ibsysfs.Text(file) + "/")
	}
	return pulse.String()
}
