package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// measureCommands runs each command of the plugin that reads the whole cluster, and checks that it has done its work.
func (f fleet) measureCommands(ctx context.Context) ([]figure, error) {
	last := nodeName(f.size - 1)
	hungriest := figure{name: fmt.Sprintf("cli_%d_mib", f.size), unit: "MiB"}
	var why samples
	for _, c := range []struct{ command, says string }{
		{"why " + pendingPod, "AllTaken"}, {"why " + pendingPod, "AllTaken"}, {"why " + pendingPod, "AllTaken"},
		{"devices", last}, {"devices --summary", last}, {"devices -o wide", last}, {"devices -o json", last},
		{"devices -o yaml", last},
		{"topology " + last, "held by"}, {"doctor", fmt.Sprint("ready on ", f.size)}, {"audit", "No Pod reaches"},
		// It stops once it has chosen the nodes: no Pod could run.
		{"check --nodes " + last, "it takes two nodes"},
	} {
		took, mib, said, err := f.runCommand(ctx, c.command)
		if err != nil {
			return nil, err
		}
		if !bytes.Contains(said, []byte(c.says)) {
			return nil, fmt.Errorf("kubectl fabric %s does not say %q:\n%s", c.command, c.says,
				said[max(0, len(said)-2000):])
		}
		fmt.Fprintf(os.Stderr, "bench: kubectl fabric %s: %.1f s, %.0f MiB\n", c.command, took.Seconds(), mib)
		hungriest.value = max(hungriest.value, mib)
		if strings.HasPrefix(c.command, "why") {
			why = append(why, took.Seconds())
		}
	}
	explained := median(fmt.Sprintf("why_%d_s", f.size), why)
	explained.unit = "s"
	return []figure{explained, hungriest}, nil
}

// runCommand reads the peak while the program runs. The one that wait4 reports starts at that of its parent.
func (f fleet) runCommand(
	ctx context.Context, command string,
) (took time.Duration, mib float64, said []byte, err error) {
	cmd := tools.Command(ctx, filepath.Join(f.bin, "kubectl-fabric"),
		append(strings.Fields(command), "--kubeconfig", f.Kubeconfig)...)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	started := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, 0, nil, err
	}
	for {
		peak, err := process(cmd.Process.Pid).memory("VmHWM")
		if err != nil {
			break
		}
		mib = peak
		time.Sleep(2 * time.Millisecond)
	}
	_ = cmd.Wait() // A verdict is an exit status too. What it says is checked.
	return time.Since(started), mib, output.Bytes(), ctx.Err()
}
