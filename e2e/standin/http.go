package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

func listen(address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", address)
}

// The requests that the process is answering, and how long it waits for them at SIGTERM.
var running, drainTime atomic.Int64

func drain() {
	for end := time.Now().Add(time.Duration(drainTime.Load())); running.Load() > 0 && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
}

func serveOn(listener net.Listener, handler http.Handler) error {
	counted := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		running.Add(1)
		defer running.Add(-1)
		handler.ServeHTTP(w, r)
		_ = http.NewResponseController(w).Flush()
	})
	return (&http.Server{Handler: counted, ReadHeaderTimeout: time.Minute}).Serve(listener)
}

// serve also answers /health.
func serve(address string, mux *http.ServeMux) error {
	listener, err := listen(address)
	if err != nil {
		return err
	}
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	return serveOn(listener, mux)
}

// handle takes and gives JSON.
func handle[In, Out any](work func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		_ = json.NewDecoder(r.Body).Decode(&in) // No body is the zero value.
		out, err := work(r.Context(), in)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(out)
	}
}

func post[Out, In any](ctx context.Context, address, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+path, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	return do[Out](http.DefaultClient, request)
}

func do[Out any](client *http.Client, request *http.Request) (out Out, err error) {
	response, err := client.Do(request)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(response.Body)
		return out, fmt.Errorf("%s: %s", request.URL, said)
	}
	return out, json.NewDecoder(response.Body).Decode(&out)
}
