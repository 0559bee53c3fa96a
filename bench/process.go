package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// process is the ID of a running program.
type process int

// start runs a program until the measurement ends. One that fails has its log in the error.
func (r *rig) start(cmd *exec.Cmd) (process, error) {
	log, err := os.CreateTemp(r.memory, "log-")
	if err != nil {
		return 0, err
	}
	defer log.Close()
	// In a group of its own, it is spared the terminal's Ctrl-C and stopped in order.
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("%w; `make bench` builds the programs", err)
	}
	r.later(func() error {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		err := cmd.Wait()
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		if status.ExitStatus() == 0 || status.Signal() == syscall.SIGTERM || status.Signal() == syscall.SIGKILL {
			return nil
		}
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, said[max(0, len(said)-2000):])
	})
	return process(cmd.Process.Pid), nil
}

func (p process) kill() error { return unix.Kill(int(p), unix.SIGKILL) }

// alive fails for a child that has ended, which has no memory while it waits to be collected.
func (p process) alive() error {
	if _, err := p.memory("VmRSS"); err != nil {
		return fmt.Errorf("process %d has ended", p)
	}
	return nil
}

// memory returns a line of the process's status, such as VmRSS, in MiB.
func (p process) memory(field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p))
	if err != nil {
		return 0, err
	}
	return parseMemory(string(status), field)
}

func parseMemory(status, field string) (float64, error) {
	for line := range strings.Lines(status) {
		var kib float64
		if _, err := fmt.Sscanf(line, field+": %f kB", &kib); err == nil {
			return kib / 1024, nil
		}
	}
	return 0, errors.New("the process's status has no " + field)
}

// cpu reads the clock that clock_getcpuclockid(3) names. /proc counts in hundredths of a second only.
func (p process) cpu() (time.Duration, error) {
	const scheduled = 2
	var used unix.Timespec
	err := unix.ClockGettime(^int32(p)<<3|scheduled, &used)
	return time.Duration(used.Nano()), err
}
