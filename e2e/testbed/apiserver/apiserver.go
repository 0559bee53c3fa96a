// Package apiserver starts a real kube-apiserver and etcd on loopback for a test.
package apiserver

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// Server is a running API server, with RBAC on, and its administrator's credentials.
type Server struct {
	Config     *rest.Config
	Client     kubernetes.Interface
	Kubeconfig string
	Tools      *tools.Cache
	EtcdURL    string
}

// Start skips the test under -short. Gates is a --feature-gates value, or empty.
func Start(t *testing.T, gates string) Server {
	t.Helper()
	if testing.Short() {
		t.Skip("needs an API server; run `make integration`")
	}
	cache, err := tools.Open(io.Discard)
	require.NoError(t, err)
	server, stop, err := Launch(t.Context(), cache, t.TempDir(), gates)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, stop()) })
	return server
}

// Launch is Start for a program that is not a test. It writes the kubeconfig into dir.
func Launch(ctx context.Context, cache *tools.Cache, dir, gates string) (server Server, stop func() error, err error) {
	etcd, err := cache.Etcd(ctx)
	if err != nil {
		return server, nil, err
	}
	apiServer, err := cache.Program(ctx, "kube-apiserver")
	if err != nil {
		return server, nil, err
	}

	log.SetLogger(logr.Discard())
	environment := envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
		ControlPlane: envtest.ControlPlane{
			Etcd: &envtest.Etcd{Path: etcd}, APIServer: &envtest.APIServer{Path: apiServer},
		},
	}
	flags := environment.ControlPlane.APIServer.Configure()
	// Without an address of its own to advertise, it looks for a default route.
	flags.Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	// The default has room for 254 Services.
	flags.Set("service-cluster-ip-range", "10.0.0.0/16")
	// Else it waits a minute for a client that still watches.
	flags.Set("shutdown-watch-termination-grace-period", "1s")
	flags.Set("feature-gates", gates).Set("runtime-config", cache.Kubernetes.RuntimeConfig(gates))
	config, err := environment.Start()
	if err != nil {
		return server, nil, err
	}
	server = Server{
		Config: config, Client: kubernetes.NewForConfigOrDie(config),
		Kubeconfig: filepath.Join(dir, "kubeconfig"), Tools: cache, EtcdURL: environment.ControlPlane.Etcd.URL.String(),
	}
	if err := os.WriteFile(server.Kubeconfig, environment.KubeConfig, 0o600); err != nil {
		return server, nil, errors.Join(err, environment.Stop())
	}
	return server, environment.Stop, nil
}
