package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const (
	// Both programs register twice the message size: 9 MiB, just past the usual limit of 8.
	messageBytes    = 9 << 19
	registeredBytes = 2 * messageBytes
	// The fewest that perftest takes.
	messages = 5

	loopback = "127.0.0.1"
)

// exchange is the two sides of a transfer.
type exchange struct {
	server, client, env []string
	// finished matches the line in which the client says that every message completed.
	finished *regexp.Regexp
}

func newExchange(ibdev string, p path, controlPort string) exchange {
	size, count := strconv.Itoa(messageBytes), strconv.Itoa(messages)
	if p.port.LinkType == v1alpha1.LinkEFA {
		// Older EFA cannot write remotely, and sends only 8 KiB at a time; libfabric hides both.
		line := []string{"fi_pingpong", "-p", "efa", "-e", "rdm", "-d", ibdev + "-rdm", "-S", size, "-I", count}
		return exchange{
			server: slices.Concat(line, []string{"-B", controlPort}),
			client: slices.Concat(line, []string{"-P", controlPort, loopback}),
			// Between processes of one host, libfabric would bypass the adapter.
			env:      []string{"FI_EFA_ENABLE_SHM_TRANSFER=0", "FI_EFA_USE_HUGE_PAGE=0", "FI_PROVIDER=efa", "FI_EFA_IFACE=" + ibdev},
			finished: regexp.MustCompile(`(?m)^\S+\s+` + count + `\s+=` + count + `\s`),
		}
	}
	peer, ipv6 := loopback, false
	if p.port.LinkType == v1alpha1.LinkIWARP {
		peer, ipv6 = p.gid.Address.String(), p.gid.Address.Is6()
	}
	line := append([]string{"ib_write_bw", "--size=" + size, "--iters=" + count}, p.perftestFlags(ibdev, controlPort, ipv6)...)
	return exchange{
		server:   slices.Concat(line, []string{"--bind_source_ip=" + peer}),
		client:   slices.Concat(line, []string{peer}),
		finished: regexp.MustCompile(`(?m)^\s*` + size + `\s+` + count + `\s`),
	}
}

var notListeningYet = regexp.MustCompile(`Couldn't connect to|failed to connect|Unable to perform rdma_client`)

// transfer sends messages from the adapter to itself, and returns how many bytes they held.
func transfer(ctx context.Context, ibdev string, p path) (int64, error) {
	port, err := freePort(ctx)
	if err != nil {
		return 0, err
	}
	e := newExchange(ibdev, p, port)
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

var errServerEnded = errors.New("the server has ended")

// runClient tries until the server listens, and returns what the client has printed.
func (e exchange) runClient(ctx context.Context, serverEnded <-chan struct{}) ([]byte, error) {
	for {
		select {
		case <-serverEnded:
			return nil, errServerEnded
		case <-time.After(100 * time.Millisecond):
		}
		client, said := e.command(ctx, e.client)
		if err := client.Run(); err == nil && e.finished.Match(said.Bytes()) {
			return said.Bytes(), nil
		} else if errors.Is(err, exec.ErrNotFound) {
			return nil, err
		}
		if !notListeningYet.Match(said.Bytes()) {
			return nil, failure(e.client, said)
		}
	}
}

func (e exchange) command(ctx context.Context, line []string) (*exec.Cmd, *bytes.Buffer) {
	cmd, said := exec.CommandContext(ctx, line[0], line[1:]...), new(bytes.Buffer)
	cmd.Stdout, cmd.Stderr = said, said
	cmd.Env = append(os.Environ(), e.env...)
	cmd.WaitDelay = time.Second
	return cmd, said
}

func freePort(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

// perftest prints its settings between rulers, and its banner between stars.
var decoration = regexp.MustCompile(`(?m)^\s*(-{5,}|\*.*|#bytes.*|RDMA_Write BW Test|.*\s: .*|GID: .*|(local|remote) address: .*)\s*$`)

// failure keeps the start of what is left, where the first cause is.
func failure(line []string, said *bytes.Buffer) error {
	return fmt.Errorf("%s said %.200q", line[0], strings.Join(strings.Fields(decoration.ReplaceAllString(said.String(), "")), " "))
}

var (
	registrationFailed = regexp.MustCompile(`allocate MR|create MR|fi_mr_reg`)
	connectFailed      = regexp.MustCompile(`to RTR`)
)

// explain looks for a cause that could not be seen before trying.
func explain(what string, err error, p path, m lockable) *finding {
	switch said := err.Error(); {
	case registrationFailed.MatchString(said) && m.limit < 2*registeredBytes:
		return m.tooLow(2 * registeredBytes)
	// Some vendors' stacks refuse a GID of another namespace when a queue pair connects.
	case (p.foreign || p.linkLocal()) && connectFailed.MatchString(said):
		f := noGID(p.port)
		f.message += fmt.Sprintf(" (GID %s did not connect)", p.gid.Address)
		return f
	default:
		return found(v1alpha1.ReasonTransferFailed, "%s failed: %s", what, strings.ReplaceAll(said, "\n", "; "))
	}
}
