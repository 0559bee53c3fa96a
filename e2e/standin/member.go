package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

func member(args []string) error {
	f, err := parseFlags(args, "port", "max-wait-time")
	if err != nil {
		return err
	}
	s, err := storeFromEnv()
	if err != nil {
		return err
	}
	// Soft-RoCE is on no NUMA node. With this, the member acts as if its adapters were on two.
	if os.Getenv("STANDIN_TWO_NUMA_NODES") != "" && s.device != "" {
		if err := bindMemory(); err != nil {
			return fmt.Errorf("mbind failed: %w", err)
		}
	}
	port, err := s.acceptInRange()
	if err != nil {
		return err
	}
	s.self = net.JoinHostPort(cmp.Or(os.Getenv("MOONCAKE_LOCAL_HOSTNAME"), "localhost"), port)

	// The REST port opens only once the leader knows this member.
	s.join()
	mux := http.NewServeMux()
	mux.Handle("PUT /api/put", handle(func(ctx context.Context, b block) ([]transfer, error) {
		done, err := s.put(ctx, b)
		return []transfer{done}, err
	}))
	mux.HandleFunc("GET /api/get/{key}", func(w http.ResponseWriter, r *http.Request) {
		if value, err := s.get(r.Context(), r.PathValue("key")); err != nil || value == "" {
			http.NotFound(w, r)
		} else {
			_, _ = io.WriteString(w, value)
		}
	})
	return serve(":"+f.or("port", "8080"), mux)
}

// join returns when the leader has answered, and keeps telling it of this member.
func (s *store) join() {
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
}
