package probe

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const (
	// Both programs register twice the message size: 9 MiB, just past the usual limit of 8.
	messageBytes = 9 << 19
	// That and their queues fit into this.
	enoughToLock = 16 << 20
	// The fewest that perftest takes.
	messages = 5

	loopback = "127.0.0.1"
)

func loopbackExchange(ibdev string, p path, controlPort string) exchange {
	if p.port.LinkType == v1alpha1.LinkEFA {
		return efaLoopback(ibdev, controlPort)
	}
	size := strconv.Itoa(messageBytes)
	count := strconv.Itoa(messages)
	peer, ipv6 := loopback, false
	if p.port.LinkType == v1alpha1.LinkIWARP {
		peer = p.gid.Address.String()
		ipv6 = p.gid.Address.Is6()
	}
	line := append([]string{"ib_write_bw", "--size=" + size, "--iters=" + count},
		p.perftestFlags(ibdev, controlPort, ipv6)...)
	return exchange{
		server:   slices.Concat(line, []string{"--bind_source_ip=" + peer}),
		client:   slices.Concat(line, []string{peer}),
		finished: regexp.MustCompile(`(?m)^\s*` + size + `\s+` + count + `\s`),
	}
}

// transfer sends messages from the adapter to itself, and returns how many bytes they held.
func transfer(ctx context.Context, ibdev string, p path) (int64, error) {
	port, err := freePort(ctx)
	if err != nil {
		return 0, err
	}
	e := loopbackExchange(ibdev, p, port)
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	server, serverSaid := e.command(ctx, e.server)
	if err := server.Start(); err != nil {
		return 0, fmt.Errorf("%w; run the probe in an image that has it, such as the driver's", err)
	}
	ended := make(chan struct{})
	go func() {
		_ = server.Wait() // The client tells whether it worked.
		close(ended)
	}()
	defer func() { stop(); <-ended }()

	switch _, err := e.runClient(ctx, ended); {
	case err == nil:
		return messageBytes * messages, nil
	case errors.Is(err, errServerEnded):
		return 0, failure(e.server, serverSaid)
	default:
		stop()
		<-ended
		return 0, errors.Join(err, failure([]string{"its peer"}, serverSaid))
	}
}
