// Package usage learns from the rdma cgroup whether containers hold verbs objects.
package usage

import (
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/internal/smallfile"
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

// Holders returns the containers of a Pod that hold objects on any of some adapters. An open
// context alone does not count, since listing the devices makes one.
func (c Cgroups) Holders(pod types.UID, ibdevs []string) (containers []Container, known bool) {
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
			if container := (Container{id, filepath.Join(dir, entry.Name())}); container.Holds(ibdevs) {
				containers = append(containers, container)
			}
		}
	}
	return containers, len(containers) > 0
}

// Container is a container's cgroup.
type Container struct{ ID, dir string }

// Holds tells whether the container still runs, and holds objects on any of some adapters.
func (c Container) Holds(ibdevs []string) bool {
	holds, _ := holdsObjects(c.dir, ibdevs)
	return holds
}

func holdsObjects(cgroup string, ibdevs []string) (holds, known bool) {
	var buffer [4096]byte
	text, _ := smallfile.Read(cgroup+"/rdma.current", buffer[:])
	listed := sets.New[string]()
	for ibdev, count := range parseCurrent(string(text)) {
		if count > 0 && slices.Contains(ibdevs, ibdev) {
			return true, true
		}
		listed.Insert(ibdev)
	}
	return false, len(ibdevs) > 0 && listed.HasAll(ibdevs...)
}

// parseCurrent reads rdma.current as the number of objects on each device.
func parseCurrent(text string) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for line := range strings.Lines(text) {
			ibdev, rest, _ := strings.Cut(line, " ")
			_, rest, _ = strings.Cut(rest, " hca_object=")
			number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			if count, err := strconv.ParseUint(number, 10, 64); err == nil && !yield(ibdev, count) {
				return
			}
		}
	}
}
