package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	nrilog "github.com/containerd/nri/pkg/log"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

const (
	// namespace has the claims, the Pods, the ModelDeployments and the chart.
	namespace = "default"
	// fullNode is the most Pods that a kubelet runs by default.
	fullNode = 110
	patience = 10 * time.Minute
	// usualGates are on by default from Kubernetes 1.36.
	usualGates = "DRAConsumableCapacity=true,DRADeviceTaints=true"
)

// rig is what the measurements share. What one of them starts is stopped after it.
type rig struct {
	apiserver.Server

	// bin has the programs. The folder disk stands for the kubelet's, and memory for /sys and /run.
	bin, disk, memory string
	// profile is a driver in fake mode, and sysfs the tree that it has rendered.
	profile *plugin
	sysfs   string
	// others are the plugins that --plugin-socket names.
	others []*plugin

	cleanups []func() error
}

func (r *rig) later(cleanup func() error) { r.cleanups = append(r.cleanups, cleanup) }

// unwind runs all but the first cleanups, last first.
func (r *rig) unwind(keep int) (err error) {
	for _, cleanup := range slices.Backward(r.cleanups[keep:]) {
		err = errors.Join(err, cleanup())
	}
	r.cleanups = r.cleanups[:keep]
	return err
}

func (r *rig) setUp(ctx context.Context, disk string, sockets []string) error {
	var volume unix.Statfs_t
	if unix.Statfs(disk, &volume) != nil || volume.Type == unix.TMPFS_MAGIC {
		return fmt.Errorf("--disk: %s is not a folder on a disk, so fsync cannot be measured there; name another", disk)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	r.bin = filepath.Dir(self)
	nrilog.Set(silent{})
	if r.disk, err = r.folder(disk, "fabric-bench-"); err != nil {
		return err
	}
	if r.memory, err = r.folder("/dev/shm", "fabric-bench-"); err != nil {
		return err
	}
	if r.Server, err = r.startCluster(ctx, usualGates); err != nil {
		return err
	}
	if err := r.startProfile(ctx); err != nil || len(sockets) == 0 {
		return err
	}
	return r.awaitOthers(ctx, sockets)
}

func (r *rig) folder(parent, prefix string) (string, error) {
	dir, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", err
	}
	r.later(func() error { return os.RemoveAll(dir) })
	return filepath.Abs(dir)
}

// startCluster returns an API server with the chart's CRDs, classes and policies.
func (r *rig) startCluster(ctx context.Context, gates string) (apiserver.Server, error) {
	cache, cacheErr := tools.Open(os.Stderr)
	dir, err := r.folder(r.disk, "cluster-")
	if err = errors.Join(cacheErr, err); err != nil {
		return apiserver.Server{}, err
	}
	server, stop, err := apiserver.Launch(ctx, cache, dir, gates)
	if err != nil {
		return server, fmt.Errorf("start the API server: %w", err)
	}
	r.later(stop)
	_, err = cache.Helm(ctx, "fake: {profile: none}", "install", "bench", cache.Chart(), "--namespace", namespace,
		"--kubeconfig", server.Kubeconfig)
	return server, err
}

// await tries until done says true.
func await(ctx context.Context, what string, interval time.Duration, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, interval, patience, true, done); err != nil {
		return fmt.Errorf("wait for %s: %w", what, err)
	}
	return nil
}

// inParallel does work for 0 to count-1, so many at a time, and returns one of the errors.
func inParallel(count, atOnce int, work func(i int) error) error {
	errs := make([]error, atOnce)
	var workers sync.WaitGroup
	for worker := range atOnce {
		workers.Go(func() {
			for i := worker; i < count && errs[worker] == nil; i += atOnce {
				errs[worker] = work(i)
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}
