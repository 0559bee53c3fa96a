package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// engine answers a completion with the transfers that it made for it.
type engine struct {
	model

	replica replica
	store   *store
	// direct is the leg from prefill to decode, and address where this side takes transfers.
	direct  *transport
	address string
}

// decoder is where a decode takes transfers, and what it would answer with.
type decoder struct{ Address, Weights string }

type completion struct {
	// Decode is set by the router, in its request to prefill.
	Decode decoder `json:"decode"`
	Prompt string  `json:"prompt"`
	// Seconds is how long the answer takes.
	Seconds float64 `json:"seconds"`
}

// serve gives the requests that run at SIGTERM some time to finish.
func (e *engine) serve(f flags, drain time.Duration) error {
	if e.replica.rank > 0 {
		return e.replica.work()
	}
	collect, err := e.replica.gather()
	if err != nil {
		return err
	}
	drainTime.Store(int64(drain))
	mux := http.NewServeMux()
	mux.Handle("POST /address", handle(func(context.Context, struct{}) (decoder, error) {
		return decoder{e.address, e.weights}, nil
	}))
	mux.Handle("POST /v1/completions", handle(func(ctx context.Context, c completion) ([]transfer, error) {
		log.Print("a request has begun")
		time.Sleep(time.Duration(c.Seconds * float64(time.Second)))
		made, err := collect(ctx)
		if err != nil {
			return nil, err
		}
		if e.store != nil {
			done, err := e.throughStore(ctx, c.Prompt)
			made = append(made, done)
			if err != nil {
				return nil, err
			}
		}
		if c.Decode.Address == "" || e.direct == nil {
			return made, nil
		}
		// Like NIXL, it does not compare the weights.
		done, err := e.direct.send(ctx, "direct", c.Decode.Address, block{Value: e.weights + " to " + c.Decode.Weights})
		return append(made, done), err
	}))
	return serve(net.JoinHostPort(f.or("host", "127.0.0.1"), f.or("port", "8000")), mux)
}

// nixlTransport takes any device that it may, and otherwise TCP.
func nixlTransport(backend string) (*transport, error) {
	if backend != "UCX" {
		return nil, fmt.Errorf("this build has no NIXL plugin %q", backend)
	}
	listed := os.Getenv("UCX_NET_DEVICES")
	t := &transport{firstDevice(listed)}
	if t.device == "" && listed != "" {
		return nil, errors.New("UCX has no usable device")
	}
	return t, nil
}

type kvTransferConfig struct {
	Connector string `json:"kv_connector"`
	Role      string `json:"kv_role"`
	OnFailure string `json:"kv_load_failure_policy"`
	Extra     struct {
		Backends    []string           `json:"backends"`
		CachePrefix string             `json:"cache_prefix"`
		LookupAsync bool               `json:"lookup_async"`
		Connectors  []kvTransferConfig `json:"connectors"`
	} `json:"kv_connector_extra_config"`
}

func decodeStrictly[T any](data []byte) (value T, err error) {
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	return value, strict.Decode(&value)
}

func vllm(location string, args []string) error {
	f, err := parseFlags(args, "served-model-name", "host", "port", "revision", "kv-cache-dtype", "kv-transfer-config",
		"tensor-parallel-size", "pipeline-parallel-size", "shutdown-timeout", "api-server-count",
		"nnodes", "node-rank", "master-addr", "master-port", "distributed-executor-backend", "headless")
	if err != nil {
		return err
	}
	// By default it aborts them.
	drain, err := time.ParseDuration(f.or("shutdown-timeout", "0") + "s")
	if err != nil {
		return err
	}
	e := new(engine)
	if e.replica, err = vllmReplica(f); err != nil {
		return err
	}
	if e.model, err = loadModel(location, f); err != nil {
		return err
	}
	e.keyPrefix = path.Base(location)
	if f.has("kv-transfer-config") {
		config, err := decodeStrictly[kvTransferConfig]([]byte(f.or("kv-transfer-config", "")))
		if err = cmp.Or(err, e.connect(config)); err != nil {
			return err
		}
	}
	return e.serve(f, drain)
}

func (e *engine) connect(c kvTransferConfig) (err error) {
	if !slices.Contains([]string{"kv_producer", "kv_consumer", "kv_both"}, c.Role) {
		return fmt.Errorf("unsupported kv_role %q", c.Role)
	}
	switch c.Connector {
	case "MultiConnector":
		for _, inner := range c.Extra.Connectors {
			err = errors.Join(err, e.connect(inner))
		}
	case "NixlConnector":
		e.layout += "/transposed"
		if e.direct, err = nixlTransport(cmp.Or(c.Extra.Backends...)); err != nil {
			return err
		}
		var port string
		port, err = e.direct.accept(cmp.Or(os.Getenv("VLLM_NIXL_SIDE_CHANNEL_PORT"), "5600"))
		e.address = net.JoinHostPort(cmp.Or(os.Getenv("VLLM_NIXL_SIDE_CHANNEL_HOST"), "localhost"), port)
	case "MooncakeStoreConnector":
		e.keyPrefix = c.Extra.CachePrefix + "@" + e.keyPrefix
		e.store, err = storeFromFile(os.Getenv("MOONCAKE_CONFIG_PATH"))
	default:
		err = fmt.Errorf("unsupported connector %q", c.Connector)
	}
	return err
}

func storeFromFile(path string) (*store, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c, err := decodeStrictly[struct {
		Mode     string `json:"mode"`
		Metadata string `json:"metadata_server"`
		Leader   string `json:"master_server_address"`
		Segment  int    `json:"global_segment_size"`
		// Buffer is a number of bytes, or text such as "4GB".
		Buffer   json.RawMessage `json:"local_buffer_size"`
		Protocol string          `json:"protocol"`
		Devices  string          `json:"device_name"`
	}](data)
	if err != nil || (c.Mode == "standalone-store") != (c.Segment == 0) {
		return nil, errors.Join(err, errors.New("only the standalone-store mode has no segment"))
	}
	return openStore(c.Leader, c.Metadata, c.Protocol, c.Devices, strings.Trim(string(c.Buffer), `"`))
}

func sglang(args []string) error {
	f, err := parseFlags(args, "model-path", "served-model-name", "host", "port", "revision",
		"kv-cache-dtype", "page-size",
		"tensor-parallel-size", "pipeline-parallel-size", "hicache-size", "nnodes", "node-rank", "dist-init-addr",
		"enable-hierarchical-cache", "hicache-storage-backend", "hicache-storage-backend-extra-config",
		"disaggregation-mode", "disaggregation-transfer-backend", "disaggregation-bootstrap-port")
	if err != nil {
		return err
	}
	e := new(engine)
	if e.replica, err = sglangReplica(f); err != nil {
		return err
	}
	if e.model, err = loadModel(f.or("model-path", ""), f); err != nil {
		return err
	}
	if f.has("enable-hierarchical-cache") && f.or("hicache-storage-backend", "") == "mooncake" {
		if err := e.openHierarchicalCache(f); err != nil {
			return err
		}
	}
	if f.has("disaggregation-mode") {
		if e.direct, err = sglangDirect(f.or("disaggregation-transfer-backend", "mooncake")); err != nil {
			return err
		}
		port, err := e.direct.acceptInRange()
		if err != nil {
			return err
		}
		e.address = ":" + port
	}
	// It always finishes its requests, until it is killed.
	return e.serve(f, time.Hour)
}

func (e *engine) openHierarchicalCache(f flags) error {
	if f.or("disaggregation-mode", "") == "decode" {
		return errors.New("the hierarchical cache needs the radix cache, which decode turns off")
	}
	extra, err := decodeStrictly[struct {
		Tag string `json:"extra_backend_tag"`
	}]([]byte(f.or("hicache-storage-backend-extra-config", "{}")))
	if err != nil {
		return err
	}
	e.keyPrefix = extra.Tag
	e.store, err = storeFromEnv()
	if err == nil && os.Getenv("MOONCAKE_CHECK_SERVER") == "true" {
		err = e.store.checkServer(context.Background())
	}
	return err
}

func sglangDirect(backend string) (*transport, error) {
	switch backend {
	case "nixl":
		return nixlTransport(cmp.Or(os.Getenv("SGLANG_DISAGGREGATION_NIXL_BACKEND"), "UCX"))
	case "mooncake_tcp":
		return &transport{}, nil
	case "mooncake":
		// This leg ignores the protocol and the device names that it is given.
		t, err := mooncakeTransport("rdma", "")
		return &t, err
	}
	return nil, fmt.Errorf("invalid transfer backend %q", backend)
}
