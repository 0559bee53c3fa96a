// Package nri is the driver's plugin for the container runtime's Node Resource Interface. It
// delivers what CDI cannot express.
package nri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	nrilog "github.com/containerd/nri/pkg/log"
	"github.com/containerd/nri/pkg/stub"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver/internal/node"
)

// Plugin keeps one connection to the runtime.
type Plugin struct {
	node         *node.Node
	socket, name string

	state    atomic.Pointer[state]
	attempts attempts
}

// state is that of a connection, or why there is none.
type state struct {
	err                                 error
	runtime, runtimeVersion, nriVersion string
}

// appliesCgroupRules also goes by the runtime's own version: most do not tell that of their NRI.
func (s *state) appliesCgroupRules() bool {
	atLeast := func(text string, major, minor uint) bool {
		known, err := version.ParseGeneric(text)
		return err == nil && known.AtLeast(version.MajorMinor(major, minor))
	}
	return atLeast(s.nriVersion, 0, 10) || s.runtime == "containerd" && atLeast(s.runtimeVersion, 2, 2) || s.runtime == "cri-o" && atLeast(s.runtimeVersion, 1, 34)
}

// New returns a plugin that is not connected. Two that overlap need different names.
func New(n *node.Node, socket, name string) *Plugin {
	p := &Plugin{node: n, socket: socket, name: name}
	p.state.Store(&state{err: errors.New("it is starting")})
	return p
}

// Problem returns why a grant cannot be delivered now, or nil.
func (p *Plugin) Problem(hasCgroupRules bool) error {
	s := p.state.Load()
	if s.err != nil {
		return fmt.Errorf("it needs NRI, and the driver is not connected to the container runtime: %w; turn NRI on there, or check the chart's paths.nri", s.err)
	}
	// Older runtimes drop the rules without a word.
	if hasCgroupRules && !s.appliesCgroupRules() {
		return fmt.Errorf("its cgroup rules need NRI 0.10, which %s %s lacks; upgrade to containerd 2.2 or CRI-O 1.34", s.runtime, s.runtimeVersion)
	}
	return nil
}

// Start returns after the first try to connect, and keeps trying until ctx ends.
func (p *Plugin) Start(ctx context.Context) {
	logger, tried := klog.FromContext(ctx), make(chan struct{})
	nrilog.Set(quiet{})
	settle := sync.OnceFunc(func() { close(tried) })
	go func() {
		defer settle()
		for first := true; ctx.Err() == nil; first = false {
			err := p.serve(ctx, func(s *state) {
				p.state.Store(s)
				logger.Info("Connected to NRI", "runtime", s.runtime, "version", s.runtimeVersion)
				settle()
			})
			if earlier := p.state.Swap(&state{err: err}); (first || earlier.err == nil) && ctx.Err() == nil {
				logger.Info("Not connected to NRI; until then `kubectl exec` lacks the memlock limit, and grants that need NRI are refused", "cause", err.Error())
			}
			settle()
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}()
	<-tried
}

// serve returns when the connection ends. The stub never reconnects, and hangs if the runtime
// dies before it has configured us.
func (p *Plugin) serve(ctx context.Context, connected func(*state)) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", p.socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	h := &handler{Plugin: p, background: ctx, synchronized: make(chan struct{})}
	ended := make(chan error, 2)
	// Last of all plugins, so as to see what the others have set.
	h.stub, err = stub.New(h, stub.WithConnection(conn), stub.WithPluginName(p.name), stub.WithPluginIdx("99"),
		stub.WithOnClose(sync.OnceFunc(func() { ended <- errors.New("the runtime closed the connection") })))
	if err != nil {
		return err
	}
	go func() { ended <- fmt.Errorf("the connection ended: %w", h.stub.Run(ctx)) }()
	select {
	case <-h.synchronized:
		connected(&state{runtime: h.runtime, runtimeVersion: h.version, nriVersion: h.stub.RuntimeNRIVersion()})
		return <-ended
	case err := <-ended:
		return err
	case <-time.After(30 * time.Second):
		return errors.New("the runtime does not answer")
	}
}

// quiet keeps the library's chatter for -v=4; what matters reaches us as an error.
type quiet struct{}

func (quiet) Debugf(context.Context, string, ...any)                   {}
func (quiet) Infof(_ context.Context, format string, args ...any)      { klog.V(4).Infof(format, args...) }
func (q quiet) Warnf(ctx context.Context, format string, args ...any)  { q.Infof(ctx, format, args...) }
func (q quiet) Errorf(ctx context.Context, format string, args ...any) { q.Infof(ctx, format, args...) }
