package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
)

func router(args []string, mode string) error {
	f, err := parseFlags(args, mode, "kv-connector", "host", "port", "prometheus-host", "prometheus-port",
		"service-discovery", "service-discovery-namespace", "service-discovery-port", "prefill-selector", "decode-selector",
		"health-check-interval-secs")
	if err != nil {
		return err
	}
	if !f.has(mode) || !f.has("service-discovery") {
		return errors.New("no workers are given")
	}
	mux := http.NewServeMux()
	// /health passes with no engine at all.
	mux.Handle("GET /readiness", handle(func(ctx context.Context, _ struct{}) (struct{}, error) {
		_, _, err := pair(ctx, f)
		return struct{}{}, err
	}))
	mux.Handle("POST /v1/completions", handle(func(ctx context.Context, c completion) ([]transfer, error) {
		prefill, decode, err := pair(ctx, f)
		if err != nil {
			return nil, err
		}
		port := f.or("service-discovery-port", "80")
		address, err := post[string](ctx, net.JoinHostPort(decode, port), "/address", struct{}{})
		if err != nil {
			return nil, err
		}
		switch {
		// Like the real one, it then serves without transferring.
		case f.or("kv-connector", "nixl") != "nixl":
			address = ""
		case strings.HasPrefix(address, ":"):
			address = decode + address
		}
		return post[[]transfer](ctx, net.JoinHostPort(prefill, port), "/v1/completions", completion{Decode: address, Prompt: c.Prompt})
	}))
	return serve(net.JoinHostPort(f.or("host", "127.0.0.1"), f.or("port", "30000")), mux)
}

func pair(ctx context.Context, f flags) (prefill, decode string, err error) {
	if prefill, err = discover(ctx, f, "prefill-selector"); err == nil {
		decode, err = discover(ctx, f, "decode-selector")
	}
	return prefill, decode, err
}

// discover returns the address of a ready Pod that a selector flag picks, with the Pod's own service account.
func discover(ctx context.Context, f flags, selector string) (string, error) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	token, tokenErr := os.ReadFile(account + "token")
	authority, authorityErr := os.ReadFile(account + "ca.crt")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://%s/api/v1/namespaces/%s/pods?labelSelector=%s",
		net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")),
		f.or("service-discovery-namespace", ""), url.QueryEscape(strings.Join(f[selector], ","))), nil)
	if err = errors.Join(tokenErr, authorityErr, err); err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	pods, err := do[struct {
		Items []struct{ Status podStatus }
	}](&http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}, request)
	for _, pod := range pods.Items {
		if slices.Contains(pod.Status.Conditions, podCondition{"Ready", "True"}) {
			return pod.Status.PodIP, nil
		}
	}
	return "", errors.Join(err, errors.New("no ready Pod matches --"+selector))
}

type podStatus struct {
	PodIP      string
	Conditions []podCondition
}

type podCondition struct{ Type, Status string }
