package hook

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const limitsFlag = "--rdma-max="

// Limits is a container's rdma.max, with a line for each adapter. runc before 1.2 writes it in one piece, of which
// the kernel takes the first adapter and drops the others in silence. So the hook writes each line again.
type Limits string

// Args returns the hook's command line for l.
func (l Limits) Args() []string { return []string{Name, limitsFlag + string(l)} }

// apply takes the process's folder in /proc, and the root of cgroup v2.
func (l Limits) apply(process, cgroups string) error {
	membership, err := os.ReadFile(filepath.Join(process, "cgroup"))
	if err != nil {
		return err
	}
	_, own, _ := strings.Cut("\n"+string(membership), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	file, err := os.OpenFile(filepath.Join(cgroups, own, "rdma.max"), os.O_WRONLY|os.O_APPEND, 0)
	// crun can put the process one level below the cgroup that has the limits. It writes them line by line.
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Join(cgroups, filepath.Dir(own), "rdma.max"))
		return err
	}
	if err != nil {
		return err
	}
	defer file.Close()
	for line := range strings.Lines(string(l) + "\n") {
		if _, err := file.WriteString(line); err != nil {
			return fmt.Errorf("set %q: %w", strings.TrimSpace(line), err)
		}
	}
	return nil
}
