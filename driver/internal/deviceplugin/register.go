package deviceplugin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// Options say what to serve, and where.
type Options struct {
	// Dir has the kubelet's socket. The names of ours start with Instance.
	Dir, Instance string
	Watcher       *watch.Watcher
	// Grant returns the CDI device of some units.
	Grant func(context.Context, store.Units) (string, error)
}

// Plugins keeps each resource of the config registered.
type Plugins struct {
	options Options

	mu      sync.Mutex
	running map[string]*plugin
}

type plugin struct {
	stop    context.CancelFunc
	dropped loop.Notifier
	problem atomic.Pointer[error]
	// missed means that the kubelet had other units at the last look since the registration.
	missed bool
}

// New returns plugins that serve nothing until Run.
func New(options Options) *Plugins { return &Plugins{options: options, running: map[string]*plugin{}} }

// Run follows the config until ctx ends, and returns when the sockets are gone.
func (p *Plugins) Run(ctx context.Context) {
	var serving sync.WaitGroup
	defer serving.Wait()
	p.options.Watcher.Follow(ctx, nil, func(snapshot *watch.Snapshot) time.Duration {
		p.mu.Lock()
		defer p.mu.Unlock()
		for name, running := range p.running {
			if !snapshot.Config.Serves(name) {
				running.stop()
				delete(p.running, name)
			}
		}
		for _, resource := range snapshot.Config.Resources {
			if p.running[resource.Name] == nil {
				own, stop := context.WithCancel(ctx)
				next := &plugin{stop: stop, dropped: loop.NewNotifier()}
				p.running[resource.Name] = next
				serving.Go(func() { p.keepRegistered(own, resource.Name, next) })
			}
		}
		return time.Hour
	})
}

// Problem returns why a resource is not registered, or nil.
func (p *Plugins) Problem() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, resource := range p.options.Watcher.Current().Config.Resources {
		running := p.running[resource.Name]
		if running == nil || running.problem.Load() == nil {
			return fmt.Errorf("%s is not registered with the kubelet yet", resource.Name)
		}
		if err := *running.problem.Load(); err != nil {
			return err
		}
	}
	return nil
}

// Confirm takes the kubelet's healthy units, and registers each resource again whose units are not ours. When a later
// plugin of the same name has come and gone, Kubernetes 1.34 has none, and 1.37 keeps that plugin's. Neither hangs up.
func (p *Plugins) Confirm(allocatable map[string][]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, running := range p.running {
		ours := sets.New[string]()
		for _, unit := range p.options.Watcher.Current().Shown.Offer.Resource(name).Units() {
			if unit.Healthy {
				ours.Insert(unit.ID)
			}
		}
		missing := !ours.Equal(sets.New(allocatable[name]...))
		// One look may have crossed a registration.
		if missing && running.missed {
			running.dropped.Notify()
		}
		running.missed = missing && !running.missed
	}
}

// The kubelet fails a Pod that comes while its resource is not registered, so the first pause is short. It is
// there because the kubelet tidies up after a plugin by the resource's name, which would hit the next one.
const firstPause, longestPause = 50 * time.Millisecond, time.Second

func (p *Plugins) keepRegistered(ctx context.Context, name string, state *plugin) {
	var errorLog loop.ErrorLog
	report := func(err error) {
		state.problem.Store(&err)
		errorLog.Update(ctx, err, "Cannot serve an extended resource; trying again")
	}
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		err := p.serve(ctx, name, state.dropped, func() {
			pause = firstPause
			p.mu.Lock()
			state.missed = false
			p.mu.Unlock()
			report(nil)
			klog.FromContext(ctx).Info("Registered with the kubelet", "resource", name)
		})
		if err != nil {
			report(fmt.Errorf("register %s with the kubelet: %w", name, err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// serve returns nil when a registration has ended. Each has a new socket, since a kubelet that starts removes them all.
func (p *Plugins) serve(ctx context.Context, name string, dropped loop.Notifier, registered func()) error {
	socket := fmt.Sprintf("%s-%.4x.sock", p.options.Instance, sha256.Sum256([]byte(name)))
	_ = os.Remove(filepath.Join(p.options.Dir, socket))
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", filepath.Join(p.options.Dir, socket))
	if err != nil {
		return fmt.Errorf("%w; check the chart's paths.devicePlugins", err)
	}
	defer listener.Close()
	s := &service{Options: p.options, name: name, watched: loop.NewNotifier(), lost: loop.NewNotifier()}
	server := grpc.NewServer()
	pluginapi.RegisterDevicePluginServer(server, s)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	limited, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := p.register(limited, name, socket); err != nil {
		return fmt.Errorf("%w; if the kubelet runs, check the chart's paths.devicePlugins", err)
	}
	select {
	case <-s.watched:
		registered()
	case <-limited.Done():
		return errors.New("it does not ask for the units")
	}
	// What was seen before this registration says nothing of it.
	select {
	case <-dropped:
	default:
	}
	select {
	case <-s.lost:
	case <-dropped:
	case <-ctx.Done():
	}
	return nil
}

func (p *Plugins) register(ctx context.Context, name, socket string) error {
	conn, err := dial(filepath.Join(p.options.Dir, "kubelet.sock"))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = pluginapi.NewRegistrationClient(conn).Register(ctx, &pluginapi.RegisterRequest{
		Version: pluginapi.Version, Endpoint: socket, ResourceName: name, Options: pluginOptions(),
	})
	return err
}

func dial(socket string) (*grpc.ClientConn, error) {
	// A target would be read as a URL.
	return grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}))
}
