package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// replica is an engine's place among the Pods that hold one model.
type replica struct {
	size, rank int
	// leader is where they meet.
	leader string
}

func numbers(f flags, unset map[string]int) (map[string]int, error) {
	for name := range unset {
		if f.has(name) {
			n, err := strconv.Atoi(f.or(name, ""))
			if err != nil {
				return nil, fmt.Errorf("argument --%s: invalid int value: %q", name, f.or(name, ""))
			}
			unset[name] = n
		}
	}
	return unset, nil
}

// replicaOf refuses the ranks that both engines do.
func replicaOf(f flags, leader string) (replica, error) {
	n, err := numbers(f, map[string]int{
		"nnodes": 1, "node-rank": 0, "tensor-parallel-size": 1, "pipeline-parallel-size": 1,
	})
	r := replica{n["nnodes"], n["node-rank"], leader}
	switch world := n["tensor-parallel-size"] * n["pipeline-parallel-size"]; {
	case err != nil:
		return r, err
	case r.size < 1 || world%r.size != 0:
		return r, fmt.Errorf("a world of %d does not divide over %d nodes", world, r.size)
	case r.rank < 0 || r.rank >= r.size:
		return r, fmt.Errorf("there is no rank %d among %d nodes", r.rank, r.size)
	}
	return r, nil
}

func vllmReplica(f flags) (replica, error) {
	r, err := replicaOf(f, net.JoinHostPort(f.or("master-addr", "127.0.0.1"), f.or("master-port", "29501")))
	switch {
	case err != nil:
	case r.size > 1 && f.or("distributed-executor-backend", "mp") != "mp":
		err = errors.New("only the executor mp spans nodes")
	case f.has("headless") && f.has("api-server-count"):
		err = errors.New("a headless engine has no API server to count")
	// The real one gets further, and then has no engine for its server, or no server for its engine.
	case f.has("headless") != (r.rank > 0):
		err = fmt.Errorf("rank %d: exactly the ranks above 0 are headless", r.rank)
	}
	return r, err
}

func sglangReplica(f flags) (replica, error) {
	r, err := replicaOf(f, f.or("dist-init-addr", ""))
	if _, _, wrong := net.SplitHostPort(r.leader); err == nil && r.size > 1 && wrong != nil {
		err = fmt.Errorf("several nodes need --dist-init-addr: %w", wrong)
	}
	return r, err
}

// ncclTransport takes sockets without a word, as NCCL does unless it is told its network.
func ncclTransport() (transport, error) {
	t := transport{firstDevice(strings.TrimPrefix(os.Getenv("NCCL_IB_HCA"), "="))}
	if network := os.Getenv("NCCL_NET"); network != "" && (network != "IB" || t.device == "") {
		return t, fmt.Errorf("NCCL: network %s not found", network)
	}
	return t, nil
}

type joining struct {
	Size, Rank int
	// Port takes its transfers.
	Port string
}

// work joins the leader, and returns when that is gone.
func (r replica) work() error {
	t, err := ncclTransport()
	if err != nil {
		return err
	}
	port, err := t.acceptInRange()
	if err != nil {
		return err
	}
	// Its name resolves only once it has an address.
	for {
		_, err = post[struct{}](context.Background(), r.leader, "/join", joining{r.size, r.rank, port})
		if _, isEarly := errors.AsType[*net.OpError](err); !isEarly {
			break
		}
		time.Sleep(200 * time.Millisecond)
	}
	log.Print("rank ", r.rank, " has joined: ", err)
	for ; err == nil; time.Sleep(time.Second) {
		_, err = post[struct{}](context.Background(), r.leader, "/alive", struct{}{})
	}
	return err
}

// gather returns once every other rank has joined, with a function that sends to each.
func (r replica) gather() (func(context.Context) ([]transfer, error), error) {
	if r.size <= 1 {
		return func(context.Context) ([]transfer, error) { return nil, nil }, nil
	}
	t, err := ncclTransport()
	_, port, _ := net.SplitHostPort(r.leader)
	listener, listenErr := listen(":" + port)
	if err = cmp.Or(err, listenErr); err != nil {
		return nil, err
	}
	var taken table
	joined := make(chan string, r.size)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /join", func(w http.ResponseWriter, request *http.Request) {
		handle(func(_ context.Context, j joining) (struct{}, error) {
			if _, twice := taken.entries.LoadOrStore(j.Rank, true); twice || j.Size != r.size {
				return struct{}{}, fmt.Errorf("rank %d of %d does not fit", j.Rank, j.Size)
			}
			host, _, _ := net.SplitHostPort(request.RemoteAddr)
			joined <- net.JoinHostPort(host, j.Port)
			return struct{}{}, nil
		})(w, request)
	})
	mux.Handle("POST /alive", handle(func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil }))
	go func() { log.Fatal(serveOn(listener, mux)) }()
	var workers []string
	for range r.size - 1 {
		workers = append(workers, <-joined)
	}
	return func(ctx context.Context) (made []transfer, _ error) {
		for _, worker := range workers {
			done, err := t.send(ctx, "collective", worker, block{})
			made = append(made, done)
			if err != nil {
				return nil, err
			}
		}
		return made, nil
	}, nil
}
