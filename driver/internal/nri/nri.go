// Package nri is the driver's plugin for the container runtime's Node Resource Interface. It
// delivers what CDI cannot express.
package nri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	nrilog "github.com/containerd/nri/pkg/log"
	"github.com/containerd/nri/pkg/stub"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver/internal/tenancy"
)

// Plugin keeps one connection to the runtime, and tells the manager of its state.
type Plugin struct {
	tenants      *tenancy.Manager
	socket, name string

	attempts attempts
}

// New returns a plugin that is not connected. Two that overlap need different names.
func New(tenants *tenancy.Manager, socket, name string) *Plugin {
	return &Plugin{tenants: tenants, socket: socket, name: name}
}

// Start returns after the first try to connect, and keeps trying until ctx ends.
func (p *Plugin) Start(ctx context.Context) {
	logger := klog.FromContext(ctx)
	tried := make(chan struct{})
	nrilog.Set(quiet{})
	settle := sync.OnceFunc(func() { close(tried) })
	go func() {
		defer settle()
		for first := true; ctx.Err() == nil; first = false {
			err := p.serve(ctx, func(r tenancy.Runtime) {
				p.tenants.SetRuntime(r)
				logger.Info("Connected to NRI", "runtime", r.Name, "version", r.Version)
				settle()
			})
			wasConnected := p.tenants.SetRuntime(tenancy.Runtime{Err: err})
			if (first || wasConnected) && ctx.Err() == nil {
				logger.Info("Not connected to NRI; until then `kubectl exec` lacks the memlock limit, "+
					"and grants that need NRI are refused", "cause", err.Error())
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
func (p *Plugin) serve(ctx context.Context, connected func(tenancy.Runtime)) error {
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
		connected(tenancy.Runtime{Name: h.runtime, Version: h.version, NRIVersion: h.stub.RuntimeNRIVersion()})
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
