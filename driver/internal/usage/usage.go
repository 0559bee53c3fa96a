// Package usage learns from the rdma cgroup whether containers hold verbs objects.
package usage

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Cgroups maps a node's Pods to their cgroups' folders.
type Cgroups map[types.UID]string

var (
	// As "pod<UID>", or under systemd "kubepods-burstable-pod<UID with underscores>.slice".
	podFolder   = regexp.MustCompile(`(?:^|-)pod([0-9a-f]{8}[-_][-_0-9a-f]{27})(?:\.slice)?$`)
	containerID = regexp.MustCompile(`[0-9a-f]{64}`)
)

// Find looks for Pods below a sysfs root.
func Find(sysfsRoot string) Cgroups {
	root := filepath.Join(sysfsRoot, "fs", "cgroup")
	if info, err := os.Stat(filepath.Join(root, "rdma")); err == nil && info.IsDir() {
		root = filepath.Join(root, "rdma") // cgroup v1
	}
	found := Cgroups{}
	found.search(root, 4)
	return found
}

func (c Cgroups) search(dir string, depth int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() {
			continue
		}
		if match := podFolder.FindStringSubmatch(name); match != nil {
			c[types.UID(strings.ReplaceAll(match[1], "_", "-"))] = filepath.Join(dir, name)
		} else if depth > 1 && (strings.HasPrefix(name, "kube") || name == "burstable" || name == "besteffort") {
			c.search(filepath.Join(dir, name), depth-1)
		}
	}
}

// Holders returns the IDs of a Pod's containers that hold objects on any of some adapters. An open
// context alone does not count, since listing the devices makes one.
func (c Cgroups) Holders(pod types.UID, ibdevs []string) (containers []string, known bool) {
	dir, found := c[pod]
	if !found {
		return nil, false
	}
	if holds, known := holdsObjects(dir, ibdevs); !holds {
		return nil, known
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if id := containerID.FindString(entry.Name()); id != "" {
			if holds, _ := holdsObjects(filepath.Join(dir, entry.Name()), ibdevs); holds {
				containers = append(containers, id)
			}
		}
	}
	return containers, len(containers) > 0
}

func holdsObjects(cgroup string, ibdevs []string) (holds, known bool) {
	text, _ := os.ReadFile(filepath.Join(cgroup, "rdma.current"))
	objects := ParseCurrent(string(text))
	known = len(ibdevs) > 0
	for _, ibdev := range ibdevs {
		count, listed := objects[ibdev]
		if count > 0 {
			return true, true
		}
		known = known && listed
	}
	return false, known
}

// ParseCurrent reads rdma.current as the number of objects on each device.
func ParseCurrent(text string) map[string]uint64 {
	objects := map[string]uint64{}
	for line := range strings.Lines(text) {
		var ibdev string
		var handles, count uint64
		if _, err := fmt.Sscanf(line, "%s hca_handle=%d hca_object=%d", &ibdev, &handles, &count); err == nil {
			objects[ibdev] = count
		}
	}
	return objects
}
