package tenancy

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// Runtime is the container runtime as the NRI plugin sees it.
type Runtime struct {
	// Err is why the plugin is not connected.
	Err                       error
	Name, Version, NRIVersion string
}

// appliesCgroupRules also goes by the runtime's own version: most do not tell that of their NRI.
func (r *Runtime) appliesCgroupRules() bool {
	atLeast := func(text string, major, minor uint) bool {
		known, err := version.ParseGeneric(text)
		return err == nil && known.AtLeast(version.MajorMinor(major, minor))
	}
	return atLeast(r.NRIVersion, 0, 10) || r.Name == "containerd" && atLeast(r.Version, 2, 2) ||
		r.Name == "cri-o" && atLeast(r.Version, 1, 34)
}

// SetRuntime records a connection or its end, and tells whether there was one before.
func (m *Manager) SetRuntime(r Runtime) (wasConnected bool) { return m.runtime.Swap(&r).Err == nil }

// RuntimeProblem returns why a grant that needs NRI cannot be delivered now, or nil.
func (m *Manager) RuntimeProblem(hasCgroupRules bool) error {
	r := m.runtime.Load()
	switch {
	case !m.HasNRI:
		return errors.New("its limits, cgroup rules or network need NRI and the hook, and this driver runs without; " +
			"set the chart's paths.nri and paths.hook")
	case r.Err != nil:
		return fmt.Errorf("it needs NRI, and the driver is not connected to the container runtime: %w; "+
			"turn NRI on there, or check the chart's paths.nri", r.Err)
	// Older runtimes drop the rules without a word.
	case hasCgroupRules && !r.appliesCgroupRules():
		return fmt.Errorf("its cgroup rules need NRI 0.10, which %s %s lacks; upgrade to containerd 2.2 or CRI-O 1.34",
			r.Name, r.Version)
	}
	return nil
}
