package probe

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Receive is the other side of Send, until ctx ends. It listens on a port, and perftest on the next.
func Receive(ctx context.Context, options Options, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	r := &receiver{checker: newChecker(ctx, options)}
	r.port, _ = strconv.Atoi(port)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /adapters", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(r.ends())
	})
	mux.HandleFunc("POST /trial", r.serveTrial)
	server := &http.Server{
		Handler: mux, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx },
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type receiver struct {
	checker

	port int
	// busy is held while perftest has its port.
	busy sync.Mutex
}

// serveTrial sends its status when the port is this trial's, and then whatever perftest complains of.
// A sender that hangs up ends the program.
func (r *receiver) serveTrial(w http.ResponseWriter, request *http.Request) {
	var t trial
	err := json.NewDecoder(http.MaxBytesReader(w, request.Body, 1024)).Decode(&t)
	own := r.ends()
	i := slices.IndexFunc(own, func(e end) bool { return e.IBDev == t.IBDev && e.Reason == v1alpha1.ReasonUsable })
	if err != nil || i < 0 || t.Seconds < 0 || t.Seconds > v1alpha1.MaxMeasuredSeconds {
		http.Error(w, "that is not a trial of a usable adapter", http.StatusBadRequest)
		return
	}
	r.busy.Lock()
	defer r.busy.Unlock()
	_ = http.NewResponseController(w).Flush()

	e := t.exchange(own[i].IBDev, own[i].path, r.port+1, netip.Addr{})
	server, said := e.command(request.Context(), e.server)
	if err := server.Run(); err != nil {
		said.WriteString(err.Error())
		_, _ = w.Write([]byte(failure([]string{"the receiver"}, said).Error()))
	}
}
