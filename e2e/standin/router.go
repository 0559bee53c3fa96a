package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
)

func router(args []string, mode string) error {
	f, err := parseFlags(args, mode, "kv-connector", "host", "port", "prometheus-host", "prometheus-port",
		"service-discovery", "service-discovery-namespace", "service-discovery-port", "prefill-selector",
		"decode-selector", "health-check-interval-secs")
	if err != nil {
		return err
	}
	if !f.has(mode) || !f.has("service-discovery") {
		return errors.New("no workers are given")
	}
	mux := http.NewServeMux()
	found := &workers{flags: f}
	// /health passes with no engine at all.
	mux.Handle("GET /readiness", handle(func(ctx context.Context, _ struct{}) (struct{}, error) {
		_, _, err := found.pair(ctx)
		return struct{}{}, err
	}))
	mux.Handle("POST /v1/completions", handle(func(ctx context.Context, c completion) ([]transfer, error) {
		prefill, decode, err := found.pair(ctx)
		if err != nil {
			return nil, err
		}
		port := f.or("service-discovery-port", "80")
		to, err := post[decoder](ctx, net.JoinHostPort(decode, port), "/address", struct{}{})
		if err != nil {
			return nil, err
		}
		switch {
		// Like the real one, it then serves without transferring.
		case f.or("kv-connector", "nixl") != "nixl":
			to.Address = ""
		case strings.HasPrefix(to.Address, ":"):
			to.Address = decode + to.Address
		}
		return post[[]transfer](ctx, net.JoinHostPort(prefill, port), "/v1/completions",
			completion{Decode: to, Prompt: c.Prompt})
	}))
	return serve(net.JoinHostPort(f.or("host", "127.0.0.1"), f.or("port", "30000")), mux)
}

// workers are the engines that the router has found. Like the real ones, it keeps an engine whose labels no longer
// match.
type workers struct {
	flags flags
	// known has the selector flag of each, by its Pod's name.
	known sync.Map
}

// pair returns the addresses of the first prefill and decode that are ready.
func (w *workers) pair(ctx context.Context) (prefill, decode string, err error) {
	pods, err := listPods(ctx, w.flags.or("service-discovery-namespace", ""))
	addresses := map[string]string{}
	for _, pod := range pods {
		if pod.Metadata.DeletionTimestamp != "" ||
			!slices.Contains(pod.Status.Conditions, podCondition{"Ready", "True"}) {
			continue
		}
		for _, selector := range []string{"prefill-selector", "decode-selector"} {
			if pod.matches(w.flags[selector]) {
				w.known.LoadOrStore(pod.Metadata.Name, selector)
			}
			if role, _ := w.known.Load(pod.Metadata.Name); role == selector && addresses[selector] == "" {
				addresses[selector] = pod.Status.PodIP
			}
		}
	}
	if len(addresses) < 2 {
		err = errors.Join(err, fmt.Errorf("a selector matches no ready Pod; found %v", addresses))
	}
	return addresses["prefill-selector"], addresses["decode-selector"], err
}

// listPods uses the Pod's own service account.
func listPods(ctx context.Context, namespace string) ([]pod, error) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	token, tokenErr := os.ReadFile(account + "token")
	authority, authorityErr := os.ReadFile(account + "ca.crt")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://%s/api/v1/namespaces/%s/pods",
		net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")), namespace), nil)
	if err = errors.Join(tokenErr, authorityErr, err); err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	client := &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots},
	}}
	list, err := do[struct{ Items []pod }](client, request)
	return list.Items, err
}

type pod struct {
	Metadata struct {
		Name, DeletionTimestamp string
		Labels                  map[string]string
	}
	Status struct {
		PodIP      string
		Conditions []podCondition
	}
}

// matches takes one key=value in each argument, and nothing for none.
func (p pod) matches(selector []string) bool {
	return len(selector) > 0 && !slices.ContainsFunc(selector, func(label string) bool {
		key, value, _ := strings.Cut(label, "=")
		return p.Metadata.Labels[key] != value
	})
}

type podCondition struct{ Type, Status string }
