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
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
	"github.com/fabric-dra/fabric-dra/internal/measurement"
)

// end is an adapter as one end of a rail.
type end struct {
	v1alpha1.AdapterReport

	RateMbps int64 `json:"rateMbps"`
	Emulated bool  `json:"emulated"`

	path path
}

// ends makes every check of Check but the transfer. There is always one, if only to say that there is none.
func ends(options Options) []end {
	c := checker{options, readMemlock()}
	var all []end
	for _, adapter := range c.candidates() {
		adapter.Reason = v1alpha1.ReasonUsable
		p, f := c.inspect(&adapter)
		if f != nil {
			adapter.Reason, adapter.Message = f.reason, f.message
		}
		all = append(all, end{adapter, p.port.RateMbps, ibsysfs.Open(c.SysfsRoot, adapter.IBDev).Emulated(), p})
	}
	if len(all) == 0 {
		none := summarize(nil, c.memlock, 0)
		return []end{{AdapterReport: v1alpha1.AdapterReport{Reason: none.Reason, Message: none.Message}}}
	}
	return all
}

// Receive is the other side of Send, until ctx ends. It listens on a port, and perftest on the next.
func Receive(ctx context.Context, options Options, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	r := &receiver{options: options}
	r.port, _ = strconv.Atoi(port)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /adapters", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(ends(options)) })
	mux.HandleFunc("POST /trial", r.serveTrial)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type receiver struct {
	options Options
	port    int
	// busy is held while perftest has its port.
	busy sync.Mutex
}

// serveTrial sends its status when the port is this trial's, and then whatever perftest complains of.
// A sender that hangs up ends the program.
func (r *receiver) serveTrial(w http.ResponseWriter, request *http.Request) {
	var t trial
	err := json.NewDecoder(http.MaxBytesReader(w, request.Body, 1024)).Decode(&t)
	own := ends(r.options)
	i := slices.IndexFunc(own, func(e end) bool { return e.IBDev == t.IBDev && e.Reason == v1alpha1.ReasonUsable })
	if err != nil || i < 0 || t.Seconds < 0 || t.Seconds > measurement.MaxSeconds {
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
