package driver

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// status answers the kubelet's probes.
type status struct {
	// The helper keeps this too, but without a lock.
	registration atomic.Pointer[registerapi.RegistrationStatus]
}

func (s *status) observeRegistration(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if registration, ok := request.(*registerapi.RegistrationStatus); ok {
		s.registration.Store(registration)
	}
	return next(ctx, request)
}

// serve keeps the API server out of /healthz: a restart would not bring it back.
func (s *status) serve(ctx context.Context, address string, publishProblem func() error) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if registration := s.registration.Load(); !registration.GetPluginRegistered() {
			http.Error(w, "the kubelet has not registered the driver; check --kubelet-dir. "+registration.GetError(), http.StatusServiceUnavailable)
		} else if err := publishProblem(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return fmt.Errorf("serve health probes: %w", server.ListenAndServe())
}
