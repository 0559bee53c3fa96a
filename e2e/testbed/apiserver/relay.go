package apiserver

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
)

// Relay is a way to the server, on loopback, that can be cut.
type Relay struct {
	*httptest.Server

	isCut atomic.Bool
}

// Relay writes a kubeconfig that leads through a new relay. That calls observe, which may wait, for each request.
func (s Server) Relay(kubeconfig string, observe func(*http.Request)) (*Relay, error) {
	target, urlErr := url.Parse(s.Config.Host)
	transport, err := rest.TransportFor(s.Config)
	if err = errors.Join(urlErr, err); err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	r := new(Relay)
	proxy.Transport = transport
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		observe(request)
		if r.isCut.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, request)
	}))
	return r, clientcmd.WriteToFile(clientapi.Config{
		Clusters: map[string]*clientapi.Cluster{"relay": {Server: r.URL}},
		Contexts: map[string]*clientapi.Context{"relay": {Cluster: "relay"}}, CurrentContext: "relay",
	}, kubeconfig)
}

// Cut ends all connections, and lets no request through until Mend.
func (r *Relay) Cut() {
	r.isCut.Store(true)
	r.CloseClientConnections()
}

// Mend undoes Cut.
func (r *Relay) Mend() { r.isCut.Store(false) }
