package inventory

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// GPU is where an accelerator sits.
type GPU struct {
	PCIAddress, PCIeRoot string
	NUMANode             *int64
}

// GPUs lists the machine's accelerators by address. Only profiles need them.
func (s *Scanner) GPUs() []GPU {
	functions := filepath.Join(s.root, "bus", "pci", "devices")
	entries, _ := os.ReadDir(functions)
	var gpus []GPU
	for _, entry := range entries {
		function := filepath.Join(functions, entry.Name())
		class := ibsysfs.Text(function, "class")
		// A server's VGA function is its management controller's, unless NVIDIA or AMD made it.
		isCard := strings.HasPrefix(class, "0x03") && slices.Contains([]string{"0x10de", "0x1002"}, ibsysfs.Text(function, "vendor"))
		isWhole := ibsysfs.LinkName(filepath.Join(function, "physfn")) == ""
		if pciAddress.MatchString(entry.Name()) && isWhole && (isCard || strings.HasPrefix(class, "0x0302") || strings.HasPrefix(class, "0x1200")) {
			root, numaNode := s.place(entry.Name(), function)
			gpus = append(gpus, GPU{entry.Name(), root, numaNode})
		}
	}
	return gpus
}
