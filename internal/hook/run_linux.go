package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"
)

// SelfTestFlag makes the hook exit at once; it shows that the file can be executed.
const SelfTestFlag = "--self-test"

// RLIMIT_MEMLOCK on amd64 and arm64; package syscall lacks it.
const rlimitMemlock = 8

// Run sets the limit on the process named by the OCI container state in stdin.
func Run(args []string, stdin io.Reader) error {
	if len(args) == 1 && args[0] == SelfTestFlag {
		return nil
	}
	own, err := parseArgs(args)
	if err != nil {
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
	grants := append(grantsInBundle(state.Bundle), own)

	var limit syscall.Rlimit
	if err := prlimit(state.PID, nil, &limit); err != nil {
		return fmt.Errorf("read the memlock limit of process %d: %w", state.PID, err)
	}
	limit = syscall.Rlimit{Cur: combine(limit.Cur, grants), Max: combine(limit.Max, grants)}
	if err = prlimit(state.PID, &limit, nil); errors.Is(err, syscall.EPERM) {
		err = fmt.Errorf("%w; the container runtime lacks CAP_SYS_RESOURCE, as on some nested nodes: "+
			"give it that, or set memlock to inherit in the GrantConfig", err)
	}
	if err != nil {
		return fmt.Errorf("set the memlock limit of process %d to %s: %w", state.PID, formatBytes(limit.Max), err)
	}
	return nil
}

// grantsInBundle returns what all of the container's hooks ask for. Without a readable
// bundle, each hook knows only its own grant.
func grantsInBundle(bundle string) []Memlock {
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
	var grants []Memlock
	for _, h := range config.Hooks.CreateRuntime {
		if len(h.Args) == 0 || h.Args[0] != Name {
			continue
		}
		// A hook with bad arguments fails the container when its own turn comes.
		if m, err := parseArgs(h.Args[1:]); err == nil {
			grants = append(grants, m)
		}
	}
	return grants
}

func prlimit(pid int, set, get *syscall.Rlimit) error {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(pid), rlimitMemlock,
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
