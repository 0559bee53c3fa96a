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
	"strings"
	"time"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// exchange is the two sides of a transfer.
type exchange struct {
	server, client, env []string
	// finished matches the line in which the client says that every message completed.
	finished *regexp.Regexp
}

var notListeningYet = regexp.MustCompile(`Couldn't connect to|failed to connect|Unable to perform rdma_client`)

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
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	said := new(bytes.Buffer)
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
var decoration = regexp.MustCompile(
	`(?m)^\s*(-{5,}|\*.*|#bytes.*|RDMA_Write BW Test|.*\s: .*|GID: .*|(local|remote) address: .*)\s*$`)

// failure keeps the start of what is left, where the first cause is.
func failure(line []string, said *bytes.Buffer) error {
	return fmt.Errorf("%s said %.200q", line[0],
		strings.Join(strings.Fields(decoration.ReplaceAllString(said.String(), "")), " "))
}

var (
	registrationFailed = regexp.MustCompile(`allocate MR|create MR|fi_mr_reg|post internal receive buffers`)
	connectFailed      = regexp.MustCompile(`to RTR`)
	// Status 12 is "transport retry counter exceeded".
	neverAnswered = regexp.MustCompile(`Failed status 12\b`)
)

// explain looks for a cause that could not be seen before trying.
func explain(what string, err error, p path, m lockable) *finding {
	switch said := err.Error(); {
	case registrationFailed.MatchString(said) && !m.allows(enoughToLock):
		return m.tooLow(enoughToLock)
	// Some vendors' stacks refuse a GID of another namespace when a queue pair connects.
	case (p.foreign || p.linkLocal()) && connectFailed.MatchString(said):
		f := noGID(p.port)
		f.message += fmt.Sprintf(" (GID %s did not connect)", p.gid.Address)
		return f
	case p.limited && neverAnswered.MatchString(said):
		return noPartition(p.port, "any partition")
	default:
		return found(v1alpha1.ReasonTransferFailed, "%s failed: %s", what, strings.ReplaceAll(said, "\n", "; "))
	}
}
