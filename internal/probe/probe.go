// Package probe finds out, inside a container, whether its RDMA grant can be used.
package probe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"k8s.io/dynamic-resource-allocation/api/metadata"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

// Options say where to look and what to demand.
type Options struct {
	SysfsRoot, DevDir, MetadataDir string
	Environ                        []string

	Timeout time.Duration
	// MinMemlock is how many bytes the workload must be able to lock.
	MinMemlock memlock.Limit
	// MinAdapters is how many adapters must be usable; 0 for what the grant has promised.
	MinAdapters int
	// RequireAddress refuses a GID of another network namespace, as rdma_cm would.
	RequireAddress bool
}

// DefaultOptions suit a container.
func DefaultOptions() Options {
	return Options{
		SysfsRoot:   "/sys",
		DevDir:      "/dev/infiniband",
		MetadataDir: metadata.ContainerDir,
		Environ:     os.Environ(),
		Timeout:     2 * time.Minute,
		MinMemlock:  enoughToLock,
	}
}

// Each transfer is two processes that spin on a core.
const concurrentTransfers = 4

// finding is why an adapter cannot be used.
type finding struct {
	reason  v1alpha1.ProbeReason
	message string
}

func found(reason v1alpha1.ProbeReason, format string, args ...any) *finding {
	return &finding{reason, fmt.Sprintf(format, args...)}
}

// Check tries every adapter that the container was given. It returns by the timeout,
// even if a call into the kernel does not.
func Check(ctx context.Context, options Options) v1alpha1.ProbeReport {
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	c := newChecker(ctx, options)
	adapters := c.candidates()

	results := make([]chan v1alpha1.AdapterReport, len(adapters))
	turns := make(chan struct{}, concurrentTransfers)
	for i, adapter := range adapters {
		results[i] = make(chan v1alpha1.AdapterReport, 1)
		go func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			adapter.Reason = v1alpha1.ReasonUsable
			if f := c.check(ctx, &adapter); f != nil {
				adapter.Reason, adapter.Message = f.reason, f.message
			}
			results[i] <- adapter
		}()
	}
	// The grace lets a check that was cut short end its processes and say how far it got.
	grace, stop := context.WithTimeout(context.WithoutCancel(ctx), options.Timeout+2*time.Second)
	defer stop()
	for i := range adapters {
		select {
		case adapters[i] = <-results[i]:
		case <-grace.Done():
			if len(results[i]) > 0 {
				adapters[i] = <-results[i]
			} else {
				adapters[i].Reason, adapters[i].Message = v1alpha1.ReasonTimeout, c.timedOut().message
			}
		}
	}
	return c.summarize(adapters)
}

type checker struct {
	Options

	memlock   lockable
	providers func() providers
}

func newChecker(ctx context.Context, options Options) checker {
	return checker{options, readMemlock(), sync.OnceValue(func() providers { return listProviders(ctx) })}
}

func (c checker) timedOut() *finding {
	return found(v1alpha1.ReasonTimeout,
		"the check did not finish in %s; look at the node's kernel log, or raise --timeout", c.Timeout)
}

func (c checker) check(ctx context.Context, report *v1alpha1.AdapterReport) *finding {
	path, f := c.inspect(report)
	if f != nil {
		return f
	}
	var err error
	report.BytesMoved, err = despiteClock(func() (int64, error) { return transfer(ctx, report.IBDev, path) })
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return c.timedOut()
	}
	return explain("the loopback transfer", err, path, c.memlock)
}

// inspect goes in the order in which causes hide each other.
func (c checker) inspect(report *v1alpha1.AdapterReport) (path, *finding) {
	if f := checkFake(report); f != nil {
		return path{}, f
	}
	if f := c.open(report); f != nil {
		return path{}, f
	}
	device := ibsysfs.Open(c.SysfsRoot, report.IBDev)
	ports, err := device.Ports()
	if err != nil {
		return path{}, found(v1alpha1.ReasonDeviceMissing, "its ports cannot be read: %v", err)
	}
	active := slices.DeleteFunc(slices.Clone(ports), func(p ibsysfs.Port) bool { return !p.Active() })
	if len(active) == 0 {
		report.LinkType, report.Port = ports[0].LinkType, ports[0].Number
		return path{}, found(v1alpha1.ReasonPortDown,
			"port %d is %s; check the cable, the switch, the host's netdev on RoCE, "+
				"and the subnet manager on InfiniBand", ports[0].Number, ports[0].State)
	}

	p, f := choosePath(device, active, localAddresses(), c.RequireAddress)
	report.LinkType, report.Port = p.port.LinkType, p.port.Number
	if f != nil {
		return p, f
	}
	report.GID = &v1alpha1.GID{Index: p.gid.Index, Address: p.gid.Address.String(), Foreign: p.foreign}
	if f := p.setTraffic(device, trafficOf(c.Environ, report.IBDev)); f != nil {
		return p, f
	}
	report.PartitionIndex = p.partitionIndex
	if !c.memlock.allows(c.MinMemlock) {
		return p, c.memlock.tooLow(c.MinMemlock)
	}
	return p, c.providers().check(report.IBDev)
}

// open does not go through libibverbs, which turns a refusal into "no such file".
func (c checker) open(report *v1alpha1.AdapterReport) *finding {
	const hidden = "the adapter is not in this container's sysfs: it was removed or renamed, " +
		"or the host's RDMA namespace mode " +
		"is exclusive (`rdma system show`), which needs hostNetwork"
	if report.Node == "" {
		return found(v1alpha1.ReasonDeviceMissing, hidden)
	}
	file, err := os.OpenFile(report.Node, os.O_RDWR|syscall.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, syscall.EPERM) && !report.Claimed:
		return found(v1alpha1.ReasonDeviceDenied, "%v: the node is mounted, but a mount is not a grant; "+
			"replace the hostPath with a ResourceClaim, and name it in the container's resources.claims", err)
	case errors.Is(err, os.ErrPermission):
		return found(v1alpha1.ReasonDeviceDenied,
			"%v; check the node's mode, SELinux or AppArmor, and `rdma system show` on the host", err)
	case err != nil:
		return found(v1alpha1.ReasonDeviceMissing, "%v; if a volume covers %s, remove it", err, c.DevDir)
	}
	_ = file.Close()
	report.Opened = true
	if report.IBDev == "" {
		return found(v1alpha1.ReasonDeviceMissing, hidden)
	}
	return nil
}
