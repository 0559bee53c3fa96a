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
	"regexp"
	"slices"
	"sync"
	"time"
)

// A member is forgotten when it has been silent for this long.
const memberTTL = 15 * time.Second

func leader(args []string) error {
	f, err := parseFlags(args, "rpc_port", "metrics_port")
	if err != nil {
		return err
	}
	var mu sync.Mutex
	seen := map[string]time.Time{}
	rpc, admin := http.NewServeMux(), http.NewServeMux()
	// A member names itself; everybody learns who is there.
	rpc.Handle("POST /ping", handle(func(_ context.Context, member string) (members []string, _ error) {
		mu.Lock()
		defer mu.Unlock()
		seen[member] = time.Now()
		for address, when := range seen {
			if address != "" && time.Since(when) < memberTTL {
				members = append(members, address)
			}
		}
		slices.Sort(members)
		return members, nil
	}))
	admin.HandleFunc("GET /get_all_segments", func(http.ResponseWriter, *http.Request) {})
	go func() { log.Fatal(serve(":"+f.or("rpc_port", "50051"), rpc)) }()
	return serve(":"+f.or("metrics_port", "9003"), admin)
}

// store is a client of a leader.
type store struct {
	transport

	leader string
	// self is empty for a client that is no member.
	self string
}

var size = regexp.MustCompile(`(?i)^\d+([kmgt]b)?$`)

func openStore(leader, metadata, protocol, devices string, sizes ...string) (s *store, err error) {
	for _, text := range sizes {
		if !size.MatchString(text) {
			return nil, fmt.Errorf("invalid size %q", text)
		}
	}
	if leader == "" || metadata != "P2PHANDSHAKE" {
		return nil, fmt.Errorf("no leader at %q, or no metadata server at %q", leader, metadata)
	}
	s = &store{leader: leader}
	s.transport, err = mooncakeTransport(protocol, devices)
	return s, err
}

func storeFromEnv() (*store, error) {
	env := func(name, unset string) string { return cmp.Or(os.Getenv("MOONCAKE_"+name), unset) }
	return openStore(env("MASTER", ""), env("TE_META_DATA_SERVER", "P2PHANDSHAKE"), env("PROTOCOL", "tcp"), env("DEVICE", ""),
		env("GLOBAL_SEGMENT_SIZE", "4gb"), env("LOCAL_BUFFER_SIZE", "1gb"))
}

// put sends to the first member other than this one.
func (s *store) put(ctx context.Context) (transfer, error) {
	members, err := post[[]string](ctx, s.leader, "/ping", s.self)
	for _, member := range members {
		if member != s.self {
			return s.send(ctx, "store", member)
		}
	}
	return transfer{}, errors.Join(err, errors.New("the store has no other member"))
}

func member(args []string) error {
	f, err := parseFlags(args, "port", "max-wait-time")
	if err != nil {
		return err
	}
	s, err := storeFromEnv()
	if err != nil {
		return err
	}
	port, err := s.acceptInRange()
	if err != nil {
		return err
	}
	s.self = net.JoinHostPort(cmp.Or(os.Getenv("MOONCAKE_LOCAL_HOSTNAME"), "localhost"), port)

	// The REST port opens only once the leader knows this member.
	joined := make(chan struct{})
	go func() {
		for join := sync.OnceFunc(func() { close(joined) }); ; time.Sleep(memberTTL / 5) {
			ctx, cancel := context.WithTimeout(context.Background(), memberTTL/3)
			if _, err := post[[]string](ctx, s.leader, "/ping", s.self); err != nil {
				log.Print(err)
			} else {
				join()
			}
			cancel()
		}
	}()
	<-joined
	mux := http.NewServeMux()
	mux.Handle("PUT /api/put", handle(func(ctx context.Context, _ struct{}) ([]transfer, error) {
		done, err := s.put(ctx)
		return []transfer{done}, err
	}))
	return serve(":"+f.or("port", "8080"), mux)
}
