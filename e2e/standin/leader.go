package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A member is forgotten when it has been silent for this long.
const memberTTL = 15 * time.Second

// placement says which member has a key. The leader keeps these in memory only, so its restart loses every key.
type placement struct{ Key, Member string }

func leader(args []string) error {
	f, err := parseFlags(args, "rpc_port", "metrics_port")
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var keys table
	var ended, revoked atomic.Int64
	seen := map[string]time.Time{}
	rpc := http.NewServeMux()
	admin := http.NewServeMux()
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
	rpc.Handle("POST /place", handle(func(_ context.Context, p placement) (struct{}, error) {
		keys.set(p.Key, p.Member)
		ended.Add(1)
		return struct{}{}, nil
	}))
	rpc.Handle("POST /revoke", handle(func(context.Context, struct{}) (int64, error) { return revoked.Add(1), nil }))
	admin.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w,
			"master_allocated_bytes %d\nmaster_put_end_requests_total %d\nmaster_put_revoke_requests_total %d\n",
			ended.Load()*messageBytes, ended.Load(), revoked.Load())
	})
	rpc.Handle("POST /find", handle(keys.get))
	admin.HandleFunc("GET /get_all_segments", func(http.ResponseWriter, *http.Request) {})
	go func() { log.Fatal(serve(":"+f.or("rpc_port", "50051"), rpc)) }()
	return serve(":"+f.or("metrics_port", "9003"), admin)
}

// table maps text to text, and a key that it lacks to "".
type table struct{ entries sync.Map }

func (t *table) set(key, value string) { t.entries.Store(key, value) }

func (t *table) get(_ context.Context, key string) (string, error) {
	value, _ := t.entries.Load(key)
	text, _ := value.(string)
	return text, nil
}
