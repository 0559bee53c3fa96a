package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unsafe"
)

// SelfTestFlag makes the hook exit at once; it shows that the file can be executed.
const SelfTestFlag = "--self-test"

// RLIMIT_MEMLOCK on amd64 and arm64; package syscall lacks it.
const rlimitMemlock = 8

// Run does what args ask for the container that is described by the OCI container state in stdin.
func Run(args []string, stdin io.Reader) error {
	if len(args) == 1 && args[0] == SelfTestFlag {
		return nil
	}
	own := Parse([][]string{append([]string{Name}, args...)})
	if len(own.Delivered) > 0 {
		return nil
	}
	limits, hasLimits := strings.CutPrefix(strings.Join(args, " "), limitsFlag)
	if _, err := parseArgs(args); err != nil && len(own.Needed) == 0 && !hasLimits {
		return err
	}
	var state struct {
		PID    int    `json:"pid"`
		Bundle string `json:"bundle"`
	}
	if err := json.NewDecoder(stdin).Decode(&state); err != nil {
		return fmt.Errorf("read the container's state from standard input: %w", err)
	}
	if state.PID <= 0 {
		return errors.New("the container's state names no process; this must run as a createRuntime hook")
	}
	if hasLimits {
		if err := Limits(limits).apply(fmt.Sprint("/proc/", state.PID), "/sys/fs/cgroup"); err != nil {
			return GrantRefused.Mark(fmt.Errorf(
				"limit the container's RDMA objects: %w; the node needs cgroup v2 with the rdma controller", err))
		}
		return nil
	}
	all := Parse(hooksInBundle(state.Bundle))
	if len(own.Needed) == 0 {
		return MemlockRefused.Mark(setMemlock(state.PID, append(all.Memlocks, own.Memlocks...)))
	}
	if !slices.Contains(all.Delivered, own.Needed[0]) {
		return GrantRefused.Mark(fmt.Errorf("request %s of the claim with UID %s needs the driver's NRI plugin, "+
			"which is not connected to the container runtime; check that the driver runs on this node, "+
			"and that the runtime has NRI on", own.Needed[0].Request, own.Needed[0].Claim))
	}
	return nil
}

func setMemlock(pid int, grants []Memlock) error {
	var limit syscall.Rlimit
	if err := prlimit(pid, nil, &limit); err != nil {
		return fmt.Errorf("read the memlock limit of process %d: %w", pid, err)
	}
	limit = syscall.Rlimit{Cur: combine(limit.Cur, grants), Max: combine(limit.Max, grants)}
	err := prlimit(pid, &limit, nil)
	if errors.Is(err, syscall.EPERM) {
		err = fmt.Errorf("%w; the container runtime lacks CAP_SYS_RESOURCE, as on some nested nodes: "+
			"give it that, or set memlock to inherit in the GrantConfig", err)
	}
	if err != nil {
		return fmt.Errorf("set the memlock limit of process %d to %s: %w", pid, formatBytes(limit.Max), err)
	}
	return nil
}

// hooksInBundle returns the command lines of all of the container's hooks. Without a readable
// bundle, each hook knows only its own.
func hooksInBundle(bundle string) (lines [][]string) {
	var config struct {
		Hooks struct {
			CreateRuntime []struct {
				Args []string `json:"args"`
			} `json:"createRuntime"`
		} `json:"hooks"`
	}
	data, err := os.ReadFile(filepath.Join(bundle, "config.json"))
	if err != nil || json.Unmarshal(data, &config) != nil {
		return nil
	}
	for _, h := range config.Hooks.CreateRuntime {
		lines = append(lines, h.Args)
	}
	return lines
}

func prlimit(pid int, set, get *syscall.Rlimit) error {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(pid), rlimitMemlock,
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
