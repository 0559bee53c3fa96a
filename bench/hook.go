package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/fabric-dra/fabric-dra/internal/hook"
)

// measureHook has the hook do its whole work on a process. It lowers the limit, which needs no privilege.
func measureHook(ctx context.Context, r *rig) ([]figure, error) {
	const limit = 12 << 10
	args := hook.Memlock{Bytes: limit}.Args()
	container, err := r.start(exec.CommandContext(context.WithoutCancel(ctx), "sleep", "600"))
	if err != nil {
		return nil, err
	}
	config, configErr := json.Marshal(containerSpec(args))
	state, stateErr := json.Marshal(oci.State{Version: oci.Version, Pid: int(container), Bundle: r.memory})
	if err := errors.Join(configErr, stateErr,
		os.WriteFile(filepath.Join(r.memory, "config.json"), config, 0o600)); err != nil {
		return nil, err
	}
	programs := []string{filepath.Join(r.bin, hook.Name), "/bin/true"}
	series, err := interleave(len(programs), 500, func(subject, _ int) (time.Duration, error) {
		cmd := exec.CommandContext(ctx, programs[subject], args[1:]...)
		cmd.Stdin = bytes.NewReader(state)
		cmd.Stderr = os.Stderr
		cmd.Env = []string{}
		return timed(cmd.Run)
	})
	var set unix.Rlimit
	if err = errors.Join(err, unix.Prlimit(int(container), unix.RLIMIT_MEMLOCK, nil, &set)); err != nil {
		return nil, err
	}
	if set.Max != limit {
		return nil, fmt.Errorf("the hook has left the limit at %d, not %d", set.Max, limit)
	}
	return []figure{ratio("hook_vs_true", series[0], series[1]), median("hook_ms", series[0])}, nil
}

// containerSpec is about as long as that of a container with 32 adapters.
func containerSpec(hookArgs []string) oci.Spec {
	spec := oci.Spec{
		Version: oci.Version, Process: new(oci.Process), Linux: &oci.Linux{Resources: new(oci.LinuxResources)},
		Hooks: &oci.Hooks{CreateRuntime: []oci.Hook{{Path: "/opt/fabric-dra/bin/" + hook.Name, Args: hookArgs}}},
	}
	for i := range int64(32) {
		spec.Process.Env = append(spec.Process.Env, fmt.Sprintf("FABRIC_DEVICE_PCI_0000_%02X_00_0=rdmap%[1]ds0", i))
		spec.Mounts = append(spec.Mounts, oci.Mount{
			Destination: fmt.Sprint("/mnt/", i), Type: "bind", Options: []string{"rbind", "rprivate", "ro"},
			Source: fmt.Sprintf("/var/lib/kubelet/pods/%036d/volumes/kubernetes.io~projected/volume-%[1]d", i),
		})
		spec.Linux.Devices = append(spec.Linux.Devices, oci.LinuxDevice{
			Path: fmt.Sprint("/dev/infiniband/uverbs", i), Type: "c", Major: 231, Minor: 192 + i,
		})
		spec.Linux.Resources.Devices = append(spec.Linux.Resources.Devices,
			oci.LinuxDeviceCgroup{Allow: true, Type: "c", Major: new(int64(231)), Minor: new(192 + i), Access: "rw"})
	}
	return spec
}
