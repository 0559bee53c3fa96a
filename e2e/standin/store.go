package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
)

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
	return openStore(env("MASTER", ""), env("TE_META_DATA_SERVER", "P2PHANDSHAKE"), env("PROTOCOL", "tcp"),
		env("DEVICE", ""), env("GLOBAL_SEGMENT_SIZE", "4gb"), env("LOCAL_BUFFER_SIZE", "1gb"))
}

// block is a key and its value.
type block struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// put sends to the first member other than this one.
func (s *store) put(ctx context.Context, b block) (transfer, error) {
	members, err := post[[]string](ctx, s.leader, "/ping", s.self)
	for _, member := range members {
		if member == s.self {
			continue
		}
		done, err := s.send(ctx, "store", member, b)
		if err == nil {
			_, err = post[struct{}](ctx, s.leader, "/place", placement{b.Key, member})
		} else {
			_, _ = post[int](ctx, s.leader, "/revoke", struct{}{})
		}
		return done, err
	}
	return transfer{}, errors.Join(err, errors.New("the store has no other member"))
}

// get returns "" for a key that the leader or its member does not have.
func (s *store) get(ctx context.Context, key string) (string, error) {
	member, err := post[string](ctx, s.leader, "/find", key)
	if member == "" {
		return "", err
	}
	return post[string](ctx, member, "/read", key)
}

// checkServer is what SGLang does under MOONCAKE_CHECK_SERVER. It does not know a backend's own admin port.
func (s *store) checkServer(ctx context.Context) error {
	host, _, _ := net.SplitHostPort(s.leader)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, "9003"))
	if err != nil {
		return err
	}
	return conn.Close()
}
