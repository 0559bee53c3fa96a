package inventory

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// nodeIndex lists the sysfs folders of each ibdev's device nodes. Only a node's ibdev file pairs
// the two: the numbers in their names are unrelated.
type nodeIndex map[string][]string

var errNoVerbs = errors.New(v1alpha1.ProblemNoVerbsNode.Advice())

var nodeName = regexp.MustCompile(`^(uverbs|umad|issm)\d+$`)

func indexNodes(parent string) nodeIndex {
	index := nodeIndex{}
	for _, class := range []string{"infiniband_verbs", "infiniband_mad"} {
		entries, _ := os.ReadDir(filepath.Join(parent, class))
		for _, entry := range entries {
			if dir := filepath.Join(parent, class, entry.Name()); nodeName.MatchString(entry.Name()) {
				ibdev := ibsysfs.Text(dir, "ibdev")
				index[ibdev] = append(index[ibdev], dir)
			}
		}
	}
	return index
}

func (index nodeIndex) attach(a *Adapter) error {
	for _, dir := range index[a.IBDev] {
		node, err := readNode(dir)
		kind := nodeName.FindStringSubmatch(filepath.Base(dir))[1]
		switch {
		case kind == "uverbs" && err != nil:
			return err
		case kind == "uverbs":
			a.Verbs, a.Fake = node, node.Major == v1alpha1.FakeMajor
		case err == nil:
			if a.Management == nil {
				a.Management = map[v1alpha1.ManagementNode][]Node{}
			}
			a.Management[v1alpha1.ManagementNode(kind)] = append(a.Management[v1alpha1.ManagementNode(kind)], node)
		}
	}
	if a.Verbs.Name == "" {
		return errNoVerbs
	}
	return nil
}

// readNode takes the numbers from the kernel: only the first 32 uverbs nodes have fixed ones.
func readNode(dir string) (Node, error) {
	node := Node{Name: filepath.Base(dir)}
	text := ibsysfs.Text(dir, "dev")
	_, _ = fmt.Sscanf(text, "%d:%d", &node.Major, &node.Minor)
	// To a device cgroup, a negative number is a wildcard.
	if node.Major <= 0 || node.Minor < 0 || text != fmt.Sprintf("%d:%d", node.Major, node.Minor) {
		return Node{}, fmt.Errorf("%s/dev holds %q, not a device number", dir, text)
	}
	return node, nil
}
