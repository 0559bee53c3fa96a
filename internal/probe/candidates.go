package probe

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/api/metadata"
	"k8s.io/dynamic-resource-allocation/devicemetadata"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// candidates lists the claimed adapters; if there are none, whatever verbs nodes the container
// has. Sysfs proves nothing by itself, since it shows every adapter of the host.
func (c checker) candidates() []v1alpha1.AdapterReport {
	verbsClass := filepath.Join(c.SysfsRoot, "class", "infiniband_verbs")
	nodeOf := map[string]string{}
	for _, name := range verbsNodes(verbsClass) {
		nodeOf[ibsysfs.Text(verbsClass, name, "ibdev")] = filepath.Join(c.DevDir, name)
	}

	maps.Copy(nodeOf, c.fakeNodes())

	var adapters []v1alpha1.AdapterReport
	claimed := sets.KeySet(grantedInEnv(c.Environ))
	// The metadata does not tell which fake node is whose.
	if len(claimed) == 0 && !slices.ContainsFunc(verbsNodes(c.DevDir), func(name string) bool {
		return isFakeNode(filepath.Join(c.DevDir, name))
	}) {
		claimed = grantedInMetadata(c.MetadataDir)
	}
	for _, ibdev := range slices.Sorted(maps.Keys(claimed)) {
		adapters = append(adapters, v1alpha1.AdapterReport{IBDev: ibdev, Node: nodeOf[ibdev], Claimed: true})
	}
	if len(adapters) > 0 {
		return adapters
	}
	for _, name := range verbsNodes(c.DevDir) {
		adapter := v1alpha1.AdapterReport{Node: filepath.Join(c.DevDir, name)}
		if !isFakeNode(adapter.Node) {
			adapter.IBDev = ibsysfs.Text(verbsClass, name, "ibdev")
		}
		adapters = append(adapters, adapter)
	}
	return adapters
}

func verbsNodes(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "uverbs") {
			names = append(names, entry.Name())
		}
	}
	return names
}

// grantedInMetadata serves launchers that drop the environment.
func grantedInMetadata(dir string) sets.Set[string] {
	ibdevs := sets.New[string]()
	// Below dir come the claim's kind, its name and the request.
	paths, _ := filepath.Glob(filepath.Join(dir, "*", "*", "*", metadata.MetadataFileName(v1alpha1.DriverName)))
	for _, path := range paths {
		for _, request := range readMetadata(path).Requests {
			for _, device := range request.Devices {
				for _, attribute := range device.Attributes {
					if attribute.StringValue != nil {
						ibdevs.Insert(*attribute.StringValue)
					}
				}
			}
		}
	}
	return ibdevs
}

func readMetadata(path string) (decoded metadata.DeviceMetadata) {
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		// Without it, the nodes in /dev are checked all the same.
		_ = devicemetadata.DecodeMetadataFromStream(json.NewDecoder(file), &decoded)
	}
	return decoded
}
