// Package cluster runs the lab: a control plane on the host and QEMU nodes with Soft-RoCE.
//
// Everything runs under one supervisor, the first process of new PID and network namespaces.
// However it ends, the kernel then ends every other process and removes every interface.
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
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fabric-dra/fabric-dra/e2e/lab/internal/artifact"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// Lab is the one lab of a cache folder, running or not.
type Lab struct {
	cache           *tools.Cache
	dir             stateDir
	supervisorStdin io.Closer
}

// New returns the lab that keeps its state in cache.
func New(cache *tools.Cache) *Lab {
	return &Lab{cache: cache, dir: stateDir(filepath.Join(cache.Dir, "lab"))}
}

// stateDir holds the credentials, sockets and logs of the last lab that was started.
type stateDir string

func (d stateDir) path(elements ...string) string {
	return filepath.Join(string(d), filepath.Join(elements...))
}

// plan is what the supervisor is told.
type plan struct {
	Guest      artifact.Guest
	Programs   map[string]string
	Kubernetes tools.Kubernetes
	KVM        bool
	Gates      bool
	Variants   bool
}

// Options are the choices for a new lab.
type Options struct {
	// KVM asks for hardware virtualization. It is never detected: /dev/kvm exists on
	// machines where using it brings the host down.
	KVM bool
	// Gates turns on the DRA feature gates that this version of Kubernetes has off by default.
	Gates bool
	// Variants gives both nodes a newer kernel, the first the exclusive RDMA namespace mode, and the second containerd
	// 1.7.
	Variants bool
	// Released adds the image of the released commit, to upgrade from.
	Released bool
	// Detach lets the lab outlive this process.
	Detach bool
}

// Kubeconfig is the path of the administrator's kubeconfig.
func (l *Lab) Kubeconfig() string { return l.dir.path("kubeconfig") }

// lock is held by the supervisor for as long as it lives.
func (l *Lab) lock() *flock.Flock { return flock.New(string(l.dir) + ".lock") }

// Up builds what is missing, boots the lab and waits for its nodes. An error leaves only the logs.
func (l *Lab) Up(ctx context.Context, options Options) (err error) {
	lock, err := os.OpenFile(l.lock().Path(), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return errors.New("a lab is already running; end it with `make lab-down`")
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, l.dir.clear())
		}
	}()
	if err := errors.Join(os.RemoveAll(string(l.dir)), os.MkdirAll(l.dir.path("logs"), 0o700)); err != nil {
		return err
	}
	p, err := l.build(ctx, options)
	if err != nil {
		return err
	}
	supervisor, err := l.startSupervisor(ctx, p, lock, options.Detach)
	if err != nil {
		return err
	}

	booting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ended := make(chan struct{})
	go func() {
		stop(fmt.Errorf("the lab ended: %w", errors.Join(supervisor.Wait(), l.supervisorError())))
		close(ended)
	}()
	err = l.cache.Step("booting the control plane and two nodes", func() error {
		return l.waitReady(booting, time.Time{})
	})
	if err != nil {
		_ = supervisor.Process.Kill()
		<-ended
		return fmt.Errorf("%w; the logs are in %s", err, l.dir.path("logs"))
	}
	return nil
}

// build unpacks Debian, which keeps one core half busy, while Go compiles.
func (l *Lab) build(ctx context.Context, options Options) (plan, error) {
	p := plan{
		Kubernetes: l.cache.Kubernetes, KVM: options.KVM, Gates: options.Gates, Variants: options.Variants,
		Programs: map[string]string{},
	}
	if err := artifact.InstallHostPackages(ctx, l.cache); err != nil {
		return p, err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() (err error) {
		p.Guest, err = artifact.BuildGuest(ctx, l.cache, options.Variants)
		return err
	})
	parts.Go(func() error {
		return artifact.WriteImages(ctx, l.cache, l.dir.path("images.tar"), l.dir.path("layers.raw"), options.Released)
	})
	parts.Go(func() (err error) {
		// The guest needs containerd only after Debian.
		if _, err = l.cache.Containerd(ctx); err != nil {
			return err
		}
		for _, program := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
			if p.Programs[program], err = l.cache.Program(ctx, program); err != nil {
				return err
			}
		}
		p.Programs["etcd"], err = l.cache.Etcd(ctx)
		return err
	})
	err := parts.Wait()
	return p, err
}

func (l *Lab) startSupervisor(ctx context.Context, p plan, lock *os.File, detach bool) (*exec.Cmd, error) {
	// A socket keeps the namespace that it was made in: this one is the only way into the lab.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	door, err := listener.(*net.TCPListener).File()
	if err != nil {
		return nil, err
	}
	defer door.Close()
	if err := writeCredentials(l.dir, "https://"+listener.Addr().String()); err != nil {
		return nil, err
	}
	log, err := os.Create(l.dir.path("logs", "supervisor.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	encoded, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}

	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/proc/self/exe", "supervise", string(encoded))
	cmd.Args[0] = "fabric-lab"
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{door, lock}
	cmd.SysProcAttr = artifact.AsRoot(syscall.CLONE_NEWPID | syscall.CLONE_NEWNET)
	cmd.SysProcAttr.Setsid = true
	if !detach {
		// The supervisor ends when this pipe closes, which a kill -9 of this process also does.
		if l.supervisorStdin, err = cmd.StdinPipe(); err != nil {
			return nil, err
		}
		cmd.Args = append(cmd.Args, "--attached")
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("make the lab's namespaces: %w; allow user namespaces, or run as root", err)
	}
	return cmd, nil
}

func (l *Lab) supervisorError() error {
	said, err := os.ReadFile(l.dir.path("logs", "supervisor.log"))
	return errors.Join(err, errors.New(string(said)))
}

// Running tells whether a lab is up or starting.
func (l *Lab) Running() bool {
	lock := l.lock()
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// Down ends the lab, if one is running, and removes all its state but the logs.
func (l *Lab) Down(ctx context.Context) error {
	if l.Running() {
		if err := l.tell(ctx, "/down"); err != nil {
			return err
		}
	}
	return l.removeState(ctx)
}

func (l *Lab) removeState(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return !l.Running(), nil })
	if err != nil {
		return fmt.Errorf("wait for the lab to end: %w", err)
	}
	return l.dir.clear()
}

// clear removes everything but the logs.
func (d stateDir) clear() (err error) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if entry.Name() != "logs" {
			err = errors.Join(err, os.RemoveAll(d.path(entry.Name())))
		}
	}
	return err
}

// SetGates restarts the control plane and the kubelets with or without the optional gates.
func (l *Lab) SetGates(ctx context.Context, on bool) error {
	return l.cache.Step(fmt.Sprintf("restarting Kubernetes with optional gates=%t", on), func() error {
		if err := l.tell(ctx, fmt.Sprintf("/gates/%t", on)); err != nil {
			return err
		}
		for _, n := range nodes() {
			if _, err := l.Exec(ctx, n.name(), "pkill -x kubelet && pidwait -x kubelet; true"); err != nil {
				return err
			}
		}
		return l.waitReady(ctx, time.Now())
	})
}
