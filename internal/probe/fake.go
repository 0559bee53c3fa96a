package probe

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// fakeNodes maps the ibdev of each fake adapter that is granted to its node, or to v1alpha1.FakeNoNode.
func (c checker) fakeNodes() map[string]string {
	ibdevs := variables(c.Environ, v1alpha1.DeviceEnvPrefix)
	nodes := map[string]string{}
	for identifier, node := range variables(c.Environ, v1alpha1.FakeEnvPrefix) {
		if node != v1alpha1.FakeNoNode {
			node = filepath.Join(c.DevDir, filepath.Base(node))
		}
		if ibdev := ibdevs[identifier]; ibdev != "" {
			nodes[ibdev] = node
		}
	}
	return nodes
}

func isFakeNode(path string) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR &&
		unix.Major(stat.Rdev) == v1alpha1.FakeMajor
}

// checkFake returns nil for an adapter that is not fake, or whose node is refused.
func checkFake(report *v1alpha1.AdapterReport) *finding {
	if report.Node == v1alpha1.FakeNoNode {
		report.Node = ""
		return found(v1alpha1.ReasonFake,
			"fake mode runs for scheduling only: there is no device node, and no bytes moved")
	}
	if !isFakeNode(report.Node) {
		return nil
	}
	// The device cgroup is asked before the kernel looks for a driver.
	if _, err := os.OpenFile(report.Node, os.O_RDWR, 0); !errors.Is(err, unix.ENXIO) {
		return nil
	}
	return found(v1alpha1.ReasonFake, "the device cgroup admits its node, but the adapter is fake: no bytes moved")
}
