package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// transport is the one that a process has: verbs on a device, or TCP if device is empty.
type transport struct{ device string }

func (t transport) name() string {
	if t.device == "" {
		return "tcp"
	}
	return "rdma"
}

// firstDevice returns an adapter that opens and is in the comma-separated list, if that is not empty.
func firstDevice(allowed string) string {
	nodes, _ := filepath.Glob("/sys/class/infiniband_verbs/uverbs*")
	var devices []string
	for _, node := range nodes {
		name, _ := os.ReadFile(node + "/ibdev")
		device := strings.TrimSpace(string(name))
		if file, err := os.OpenFile("/dev/infiniband/"+filepath.Base(node), os.O_RDWR, 0); err == nil {
			_ = file.Close()
			if allowed == "" || slices.Contains(strings.Split(strings.ReplaceAll(allowed, ":1", ""), ","), device) {
				devices = append(devices, device)
			}
		}
	}
	slices.Sort(devices)
	if len(devices) > 0 {
		holdObjects(devices[0])
	}
	return cmp.Or(devices...)
}

// holdObjects keeps a queue pair and a memory region for as long as the container lives, as the
// real programs do. This server makes them before it waits for a client, which never comes.
func holdObjects(device string) {
	server := exec.CommandContext(context.Background(), "ibv_rc_pingpong", "--ib-dev="+device, "--gid-idx=0",
		fmt.Sprint("--port=", 19000+rand.IntN(1000)))
	if err := server.Start(); err != nil {
		log.Fatal(err)
	}
}

// mooncakeTransport falls back to TCP without a word, as Mooncake does unless it is told not to.
func mooncakeTransport(protocol, named string) (transport, error) {
	_, forceTCP := os.LookupEnv("MC_FORCE_TCP")
	_, forceHCA := os.LookupEnv("MC_FORCE_HCA")
	// STANDIN_FALL_BACK plays a build that ignores what it is told.
	if protocol == "tcp" || forceTCP || os.Getenv("STANDIN_FALL_BACK") != "" {
		return transport{}, nil
	}
	if protocol != "rdma" {
		return transport{}, fmt.Errorf("this build has no transport %q", protocol)
	}
	t := transport{firstDevice(cmp.Or(named, os.Getenv("MC_TE_FILTERS")))}
	if t.device == "" && (forceHCA || named != "") {
		return t, errors.New("no available RNIC")
	}
	return t, nil
}

// transfer is one that finished.
type transfer struct {
	Leg       string `json:"leg"`
	To        string `json:"to"`
	Transport string `json:"transport"`
	Bytes     int    `json:"bytes"`
	// Block is the value that was put or found.
	Block string `json:"block"`
}

// Twice the message is registered: more than a Pod may lock without a grant.
const messageBytes, messages = 5 << 20, 5

type offer struct {
	Transport string
	// Data is the payload itself on TCP.
	Data []byte
	// Block always travels here.
	Block block
}

// accept takes transfers on a port, and returns it.
func (t transport) accept(port string) (string, error) {
	listener, err := listen(":" + port)
	if err != nil {
		return "", err
	}
	mux := http.NewServeMux()
	var segment table
	mux.Handle("POST /transfer", handle(func(ctx context.Context, o offer) (int, error) {
		port, err := t.receive(ctx, o)
		if err == nil {
			segment.set(o.Block.Key, o.Block.Value)
		}
		return port, err
	}))
	mux.Handle("POST /read", handle(segment.get))
	go func() { log.Fatal(serveOn(listener, mux)) }()
	return port, nil
}

// acceptInRange takes a free port of Mooncake's range.
func (t transport) acceptInRange() (port string, err error) {
	low, lowErr := strconv.Atoi(cmp.Or(os.Getenv("MC_MIN_RPC_PORT"), "15000"))
	high, highErr := strconv.Atoi(cmp.Or(os.Getenv("MC_MAX_RPC_PORT"), "17000"))
	if err = errors.Join(lowErr, highErr); err != nil {
		return "", err
	}
	for range 100 {
		port, err = t.accept(strconv.Itoa(low + rand.IntN(high-low+1)))
		if err == nil {
			break
		}
	}
	return port, err
}

func (t transport) perftest(ctx context.Context, port int, peer ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "stdbuf", append([]string{
		"-oL", "ib_write_bw", "--ib-dev=" + t.device, fmt.Sprint("--port=", port), fmt.Sprint("--size=", messageBytes),
		fmt.Sprint("--iters=", messages), "--tx-depth=1", "--qp-timeout=20", "--CPU-freq",
	}, peer...)...)
}

// receive returns the port on which perftest waits.
func (t transport) receive(ctx context.Context, o offer) (int, error) {
	if o.Transport != t.name() {
		return 0, fmt.Errorf("NotSupportedTransport: this side has %s, not %s", t.name(), o.Transport)
	}
	if t.device == "" {
		return 0, nil
	}
	port := 18000 + rand.IntN(1000)
	server := t.perftest(context.WithoutCancel(ctx), port)
	server.Stderr = os.Stderr
	said, err := server.StdoutPipe()
	if err = cmp.Or(err, server.Start()); err != nil {
		return 0, err
	}
	for lines := bufio.NewScanner(said); lines.Scan(); {
		if strings.Contains(lines.Text(), "Waiting for client") {
			break
		}
	}
	go func() {
		_, _ = io.Copy(io.Discard, said)
		_ = server.Wait() // The sender tells whether it worked.
	}()
	return port, nil
}

func (t transport) send(ctx context.Context, leg, peer string, b block) (transfer, error) {
	o := offer{Transport: t.name(), Block: b}
	if t.device == "" {
		o.Data = make([]byte, 1<<16)
	}
	done := transfer{leg, peer, t.name(), len(o.Data), b.Value}
	port, err := post[int](ctx, peer, "/transfer", o)
	if err != nil || t.device == "" {
		return done, err
	}
	host, _, _ := net.SplitHostPort(peer)
	if said, err := t.perftest(ctx, port, host).CombinedOutput(); err != nil {
		return done, fmt.Errorf("%w: %s", err, said)
	}
	done.Bytes = messageBytes * messages
	return done, nil
}
