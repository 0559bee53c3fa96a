package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

func agentSocket(dir stateDir, node string) string { return dir.path(node + ".sock") }

// The part of the QEMU guest agent's protocol that runs a command.
type (
	agentRequest struct {
		Execute   string         `json:"execute"`
		Arguments agentArguments `json:"arguments"`
	}
	agentArguments struct {
		Path    string   `json:"path,omitempty"`
		Args    []string `json:"arg,omitempty"`
		Capture bool     `json:"capture-output,omitempty"`
		PID     int      `json:"pid,omitempty"`
	}
	agentReply struct {
		Return struct {
			PID      int    `json:"pid"`
			Exited   bool   `json:"exited"`
			ExitCode int    `json:"exitcode"`
			Signal   int    `json:"signal"`
			Output   []byte `json:"out-data"`
		} `json:"return"`
		Error *struct {
			Description string `json:"desc"`
		} `json:"error"`
	}
)

// Exec runs a shell script as root on a node, and returns what it printed.
func (l *Lab) Exec(ctx context.Context, node, script string) ([]byte, error) {
	// The agent has one channel, and QEMU refuses the third caller.
	turn := flock.New(agentSocket(l.dir, node) + ".lock")
	defer turn.Close()
	if _, err := turn.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return nil, fmt.Errorf("no node %q is running: %w", node, err)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", agentSocket(l.dir, node))
	if err != nil {
		return nil, fmt.Errorf("no node %q is running: %w", node, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	replies := json.NewDecoder(conn)
	call := func(command string, arguments agentArguments) (reply agentReply, err error) {
		err = json.NewEncoder(conn).Encode(agentRequest{command, arguments})
		if err == nil {
			err = replies.Decode(&reply)
		}
		if err == nil && reply.Error != nil {
			err = errors.New(reply.Error.Description)
		}
		return reply, err
	}

	started, err := call("guest-exec", agentArguments{
		Path: "/bin/bash", Args: []string{"-c", "exec 2>&1\n" + script}, Capture: true,
	})
	for err == nil {
		time.Sleep(100 * time.Millisecond)
		var reply agentReply
		reply, err = call("guest-exec-status", agentArguments{PID: started.Return.PID})
		if status := reply.Return; status.Exited {
			if status.ExitCode != 0 || status.Signal != 0 {
				err = fmt.Errorf("on %s: exit status %d, signal %d", node, status.ExitCode, status.Signal)
			}
			return status.Output, err
		}
	}
	return nil, fmt.Errorf("on %s: %w", node, err)
}

// SaveLogs copies the logs of the control plane and of the nodes into dir.
func (l *Lab) SaveLogs(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var errs []error
	for _, n := range nodes() {
		for name, script := range map[string]string{
			"kubelet":    "tail -c 8M /var/log/lab/kubelet.log",
			"containerd": "tail -c 8M /var/log/lab/containerd.log",
			"kube-proxy": "tail -c 8M /var/log/lab/kube-proxy.log",
			"kernel":     "dmesg",
		} {
			out, err := l.Exec(ctx, n.name(), script)
			errs = append(errs, err, os.WriteFile(l.dir.path("logs", n.name()+"-"+name+".log"), out, 0o644))
		}
	}
	dir = filepath.Join(dir, "lab")
	return errors.Join(append(errs, os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(l.dir.path("logs"))))...)
}
