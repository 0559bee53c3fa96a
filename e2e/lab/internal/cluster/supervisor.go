package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// doorFD is the listener that Up passes to the supervisor. The lab's lock follows it, and is
// inherited by every child, so that it is free only once they have all ended.
const doorFD = 3

type supervisor struct {
	dir  stateDir
	fail context.CancelCauseFunc

	mu               sync.Mutex
	plan             plan
	stopControlPlane func()
}

// Supervise is the lab's first process. It returns when told to, when a process of the lab
// dies, or, if attached, when its standard input closes.
func (l *Lab) Supervise(ctx context.Context, encodedPlan string, attached bool) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &supervisor{dir: l.dir, fail: fail}
	if err := json.Unmarshal([]byte(encodedPlan), &s.plan); err != nil {
		return err
	}
	if attached {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			fail(nil)
		}()
	}
	syscall.CloseOnExec(doorFD)
	door, err := net.FileListener(os.NewFile(doorFD, "door"))
	if err != nil {
		return err
	}
	if err := buildNetwork(); err != nil {
		return err
	}

	s.start(ctx, etcdProcess(s.dir, s.plan))
	for _, n := range nodes() {
		if err := writeShare(s.dir, s.plan, n); err != nil {
			return err
		}
		s.start(ctx, guestProcess(s.dir, s.plan, n))
	}
	if err := s.startControlPlane(ctx); err != nil {
		return err
	}
	go func() { fail(forwardToAPIServer(ctx, door)) }()
	go func() { fail(serveDNS(ctx, s.dir)) }()
	go func() { fail(s.serveControl(ctx)) }()

	<-ctx.Done()
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (s *supervisor) setGates(ctx context.Context, on bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopControlPlane()
	s.plan.Gates = on
	for _, n := range nodes() {
		if err := writeShare(s.dir, s.plan, n); err != nil {
			return err
		}
	}
	return s.startControlPlane(ctx)
}

func (s *supervisor) startControlPlane(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var running []<-chan struct{}
	s.stopControlPlane = func() {
		cancel()
		for _, ended := range running {
			<-ended
		}
	}
	processes := controlPlane(s.dir, s.plan)
	running = append(running, s.start(ctx, processes[0]))
	// The controller manager gives up on an API server that is slow to start.
	if err := waitForAPIServer(ctx, s.dir); err != nil {
		return err
	}
	for _, p := range processes[1:] {
		running = append(running, s.start(ctx, p))
	}
	return nil
}

// start runs p until ctx ends. If p ends first, so does the lab.
func (s *supervisor) start(ctx context.Context, p process) <-chan struct{} {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := s.run(ctx, p); ctx.Err() == nil {
			s.fail(errors.Join(fmt.Errorf("%s ended; see %[1]s.log", p.name), err))
		}
	}()
	return ended
}

func (s *supervisor) run(ctx context.Context, p process) error {
	log, err := os.OpenFile(s.dir.path("logs", p.name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, p.line[0], p.line[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	// QEMU keeps a guest's writes in a temporary file. A proxy of the host's is out of reach here.
	cmd.Env = []string{"TMPDIR=" + string(s.dir)}
	return cmd.Run()
}

func forwardToAPIServer(ctx context.Context, door net.Listener) error {
	for {
		outside, err := door.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer outside.Close()
			inside, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", apiAddress+":443")
			if err != nil {
				return
			}
			go func() {
				defer inside.Close()
				_, _ = io.Copy(inside, outside)
			}()
			_, _ = io.Copy(outside, inside)
		}()
	}
}
