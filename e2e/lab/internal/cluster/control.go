package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"time"
)

// serveControl takes orders from other processes, over a socket in the state folder.
func (s *supervisor) serveControl(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", s.dir.path("control.sock"))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /down", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
		_ = http.NewResponseController(w).Flush()
		s.fail(nil)
	})
	mux.HandleFunc("POST /gates/{on}", func(w http.ResponseWriter, r *http.Request) {
		if err := s.setGates(ctx, r.PathValue("on") == "true"); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	// It ends when the caller hangs up.
	mux.HandleFunc("POST /beside", func(w http.ResponseWriter, r *http.Request) {
		line := r.URL.Query()["arg"]
		if err := s.run(r.Context(), process{
			filepath.Base(line[0]), append(line, "--kubeconfig", s.dir.path("inside.kubeconfig")),
		}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	return (&http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}).Serve(listener)
}

// Beside runs a controller beside the control plane, where the API server can call its webhooks, until ctx ends.
func (l *Lab) Beside(ctx context.Context, line []string) error {
	return l.tell(ctx, "/beside?"+url.Values{"arg": line}.Encode())
}

func (l *Lab) tell(ctx context.Context, order string) error {
	client := http.Client{
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", l.dir.path("control.sock"))
		}},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://lab"+order, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("the lab is not running, or still starting: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		said, _ := io.ReadAll(response.Body)
		return fmt.Errorf("the lab answered: %s", said)
	}
	return nil
}
