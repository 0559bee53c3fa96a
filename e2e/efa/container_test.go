package efa

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// The PCI devices of two generations of EFA.
const (
	sendOnly = "efa0"
	withRead = "efa1"
)

// container has been granted adapters of the stand-in.
type container struct {
	image           testImage
	ibdevs          []string
	sys, dev, state string
	env             []string
}

func newContainer(t *testing.T, image testImage, generation string, adapters int, env ...string) container {
	t.Helper()
	tree := sysfstree.New(t)
	tree.Write("class/infiniband_verbs/abi_version", "6")
	// libfabric resolves the link to the driver.
	tree.Write("bus/pci/drivers/efa/bind", "")
	c := container{image: image, sys: tree.Root, dev: t.TempDir(), state: t.TempDir(), env: slices.Concat(image.env, env)}
	require.NoError(t, os.WriteFile(filepath.Join(c.dev, "null"), nil, 0o600))
	require.NoError(t, os.Mkdir(filepath.Join(c.dev, "infiniband"), 0o755))
	// With it libfabric could bypass the adapter, as it could in a Pod.
	require.NoError(t, os.Mkdir(filepath.Join(c.dev, "shm"), 0o755))
	for n := range adapters {
		adapter := sysfstree.EFA(n)
		adapter.DeviceID = generation
		tree.Add(adapter)
		require.NoError(t, os.Symlink(os.DevNull, filepath.Join(c.dev, "infiniband", fmt.Sprint("uverbs", n))))
		c.ibdevs = append(c.ibdevs, adapter.IBDev)
		c.env = append(c.env, fmt.Sprintf("%sPCI_%d=%s", v1alpha1.DeviceEnvPrefix, n, adapter.IBDev))
	}
	return c
}

type result struct {
	stdout, stderr string
	status         int
	// peakMemory is the most bytes that its processes were seen to hold together.
	// Samples miss a peak of a few milliseconds.
	peakMemory int
}

func (c container) run(t *testing.T, line ...string) result {
	t.Helper()
	folders := []string{c.image.root, c.image.programs, c.sys, c.dev, c.state}
	cmd := exec.CommandContext(t.Context(), "testdata/container.sh", append(folders, line...)...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = c.env, &stdout, &stderr
	// The PID namespace ends whatever still spins when the command ends.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	require.NoError(t, cmd.Start(), "the test needs root, or unprivileged user namespaces")
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()

	peak := 0
	for {
		select {
		case <-ended:
			return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), peak}
		case <-time.After(20 * time.Millisecond):
			peak = max(peak, memoryOf(strconv.Itoa(cmd.Process.Pid)))
		}
	}
}

// check runs a command line that ends in a probe.
func (c container) check(t *testing.T, line ...string) (v1alpha1.ProbeReport, result) {
	t.Helper()
	// The real limit is often 8 MiB and cannot be raised, so only the stand-in judges what is registered.
	r := c.run(t, append(line, "check", "--min-memlock=1")...)
	var report v1alpha1.ProbeReport
	require.NoError(t, json.Unmarshal([]byte(r.stdout), &report), r.stderr)
	require.Len(t, report.Adapters, len(c.ibdevs), report.Message)
	require.Equal(t, report.Usable, r.status == 0, "exit status %d", r.status)
	return report, r
}

// counters is the struct of that name in standin.h.
type counters struct{ Sent, Read, Failed, Pinned int64 }

func (c container) counters(t *testing.T, ibdev string) counters {
	t.Helper()
	file, err := os.Open(filepath.Join(c.state, ibdev))
	require.NoError(t, err, "nothing has opened the adapter")
	defer file.Close()
	var read counters
	require.NoError(t, binary.Read(file, binary.NativeEndian, &read))
	return read
}

var proportionalSize = regexp.MustCompile(`(?m)^Pss: +(\d+) kB`)

// memoryOf adds up a process and its descendants. A page that they share counts once, as in a cgroup.
func memoryOf(pid string) int {
	total := 0
	// A process that has just ended holds nothing.
	rollup, _ := os.ReadFile(filepath.Join("/proc", pid, "smaps_rollup"))
	if match := proportionalSize.FindSubmatch(rollup); match != nil {
		kib, _ := strconv.Atoi(string(match[1]))
		total = kib << 10
	}
	lists, _ := filepath.Glob(filepath.Join("/proc", pid, "task", "*", "children"))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range bytes.FieldsSeq(children) {
			total += memoryOf(string(child))
		}
	}
	return total
}

// oneCPU returns the number of a CPU that the test may use.
func oneCPU(t *testing.T) string {
	t.Helper()
	var allowed unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	return strconv.Itoa(cpu)
}
