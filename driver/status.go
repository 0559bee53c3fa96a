package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// status answers the kubelet's probes.
type status struct {
	// sockets are those through which the kubelet finds and calls us.
	sockets []string
	// The helper keeps this too, but without a lock.
	registration atomic.Pointer[registerapi.RegistrationStatus]
}

func (s *status) observeRegistration(
	ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler,
) (any, error) {
	if registration, ok := request.(*registerapi.RegistrationStatus); ok {
		s.registration.Store(registration)
	}
	return next(ctx, request)
}

// lost is what a restart would mend. A kubelet that restarts registers us again by itself.
func (s *status) lost() error {
	for _, socket := range s.sockets {
		if _, err := os.Stat(socket); err != nil {
			return fmt.Errorf("the kubelet can no longer reach the driver: %w", err)
		}
	}
	if registration := s.registration.Load(); registration != nil && !registration.GetPluginRegistered() {
		return errors.New("the kubelet has refused the driver: " + registration.GetError())
	}
	return nil
}

func (s *status) unregistered() error {
	if s.registration.Load() == nil {
		return errors.New("the kubelet has not registered the driver; check --kubelet-dir")
	}
	return nil
}

// serve keeps the API server out of /healthz: a restart would not bring it back.
func (s *status) serve(ctx context.Context, address string, publishProblem func() error, metrics http.Handler) error {
	mux := http.NewServeMux()
	for path, problem := range map[string]func() error{
		"/healthz": s.lost,
		"/readyz":  func() error { return cmp.Or(s.lost(), s.unregistered(), publishProblem()) },
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			if err := problem(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		})
	}
	mux.Handle("GET /metrics", metrics)
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return fmt.Errorf("serve health probes: %w", server.ListenAndServe())
}
