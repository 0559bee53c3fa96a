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
	"strings"
)

func router(args []string, mode string) error {
	f, err := parseFlags(args, mode, "kv-connector", "host", "port", "prometheus-host", "prometheus-port",
		"service-discovery", "service-discovery-namespace", "service-discovery-port", "prefill-selector", "decode-selector")
	if err != nil {
		return err
	}
	if !f.has(mode) || !f.has("service-discovery") {
		return errors.New("no workers are given")
	}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/completions", handle(func(ctx context.Context, _ struct{}) ([]transfer, error) {
		prefill, prefillErr := discover(ctx, f, "prefill-selector")
		decode, decodeErr := discover(ctx, f, "decode-selector")
		if err := errors.Join(prefillErr, decodeErr); err != nil {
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
		return post[[]transfer](ctx, net.JoinHostPort(prefill, port), "/v1/completions", completion{address})
	}))
	return serve(net.JoinHostPort(f.or("host", "127.0.0.1"), f.or("port", "30000")), mux)
}

// discover returns the address of a Pod that a selector flag picks, with the Pod's own service account.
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
		Items []struct{ Status struct{ PodIP string } }
	}](&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}, request)
	if err != nil || len(pods.Items) == 0 {
		return "", errors.Join(err, errors.New("no Pod matches --"+selector))
	}
	return pods.Items[0].Status.PodIP, nil
}
