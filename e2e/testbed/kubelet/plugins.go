package kubelet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/apimachinery/pkg/util/wait"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

const tick = 100 * time.Millisecond

// plugins are the DRA drivers that have a socket in the registry folder.
type plugins struct {
	dir string

	mu sync.Mutex
	// known are in the order of their registration.
	known []plugin
}

type plugin struct {
	socket, driver, endpoint string
	// file tells a restarted driver's socket from the old one of the same name.
	file os.FileInfo
}

func (p plugin) isPresent() bool {
	now, err := os.Stat(p.socket)
	return err == nil && now.ModTime().Equal(p.file.ModTime())
}

func (p *plugins) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		sockets, _ := filepath.Glob(filepath.Join(p.dir, "*.sock"))
		p.mu.Lock()
		defer p.mu.Unlock()
		p.known = slices.DeleteFunc(p.known, func(known plugin) bool { return !known.isPresent() })
		for _, socket := range sockets {
			if slices.ContainsFunc(p.known, func(known plugin) bool { return known.socket == socket }) {
				continue
			}
			// One that does not answer yet is asked again at the next tick.
			if found, err := register(ctx, socket); err == nil {
				p.known = append(p.known, found)
			}
		}
	}, tick)
}

func dial(socket string) (*grpc.ClientConn, error) {
	return grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

func register(ctx context.Context, socket string) (plugin, error) {
	file, err := os.Stat(socket)
	if err != nil {
		return plugin{}, err
	}
	conn, err := dial(socket)
	if err != nil {
		return plugin{}, err
	}
	defer conn.Close()
	registrar := registerapi.NewRegistrationClient(conn)
	info, err := registrar.GetInfo(ctx, &registerapi.InfoRequest{})
	if err != nil {
		return plugin{}, err
	}
	if info.GetType() != registerapi.DRAPlugin ||
		!slices.Contains(info.GetSupportedVersions(), drapb.DRAPluginService) {
		return plugin{}, fmt.Errorf("%s does not serve %s", socket, drapb.DRAPluginService)
	}
	_, err = registrar.NotifyRegistrationStatus(ctx, &registerapi.RegistrationStatus{PluginRegistered: true})
	return plugin{socket: socket, driver: info.GetName(), endpoint: info.GetEndpoint(), file: file}, err
}

// call talks to the newest instance of a driver.
func (p *plugins) call(driver string, do func(drapb.DRAPluginClient) error) error {
	endpoint := ""
	p.mu.Lock()
	for _, known := range p.known {
		if known.driver == driver {
			endpoint = known.endpoint
		}
	}
	p.mu.Unlock()
	if endpoint == "" {
		return fmt.Errorf("DRA driver %s is not registered", driver)
	}
	conn, err := dial(endpoint)
	if err != nil {
		return err
	}
	defer conn.Close()
	return do(drapb.NewDRAPluginClient(conn))
}
