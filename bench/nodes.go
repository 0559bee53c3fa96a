package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/kubelet"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// node is a Node and its folders. Only the kubelet's outlasts a reboot on a real one.
type node struct{ name, kubelet, run string }

func (n node) sysfs() string { return filepath.Join(n.run, "sys") }

// newNode makes the kubelet's folder in parent.
func (r *rig) newNode(ctx context.Context, parent string) (n node, err error) {
	if n.kubelet, err = r.folder(parent, "n"); err != nil {
		return n, err
	}
	if n.run, err = r.folder(r.memory, "run-"); err != nil {
		return n, err
	}
	n.name = filepath.Base(n.kubelet)
	return n, r.register(ctx, n.name)
}

func (r *rig) register(ctx context.Context, name string) error {
	_, err := r.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}},
		metav1.CreateOptions{})
	return err
}

func (r *rig) startPlugin(ctx context.Context, n node, program, driver string, args ...string) (*plugin, error) {
	// It outlives ctx, to be stopped in order.
	cmd := tools.Command(context.WithoutCancel(ctx), filepath.Join(r.bin, program),
		append([]string{"--kubeconfig", r.Kubeconfig, "--node-name", n.name, "--kubelet-dir", n.kubelet}, args...)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+n.run)
	started, err := r.start(cmd)
	if err != nil {
		return nil, err
	}
	return r.connect(ctx, n, filepath.Join(n.kubelet, "plugins_registry", driver+"-reg.sock"), started.alive)
}

func (r *rig) startFloor(ctx context.Context) (*plugin, error) {
	n, err := r.newNode(ctx, r.disk)
	if err != nil {
		return nil, err
	}
	return r.startPlugin(ctx, n, "floor", floorDriver)
}

func (r *rig) awaitOthers(ctx context.Context, sockets []string) error {
	n := node{name: "other"}
	if err := r.register(ctx, n.name); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "bench: start the other plugins now, on the node %q, with the kubeconfig %s\n",
		n.name, r.Kubeconfig)
	for _, socket := range sockets {
		fmt.Fprintf(os.Stderr, "bench: waiting up to %s for %s\n", patience, socket)
		other, err := r.connect(ctx, n, socket, func() error { return nil })
		if err != nil {
			return err
		}
		r.others = append(r.others, other)
	}
	return nil
}

func (r *rig) startFake(ctx context.Context, profile string) (*plugin, error) {
	n, err := r.newNode(ctx, r.disk)
	if err != nil {
		return nil, err
	}
	return r.startPlugin(ctx, n, "fabric-driver", v1alpha1.DriverName,
		"--fake-profile="+profile, "--cdi-dir", n.run+"/cdi", "--hook-dir=", "--nri-socket=", "--sysfs-root", n.run)
}

func (r *rig) startProfile(ctx context.Context) (err error) {
	if r.profile, err = r.startFake(ctx, "aws-p5"); err != nil {
		return err
	}
	n := r.profile.node
	trees, _ := filepath.Glob(n.run + "/fabric-sysfs-*")
	if len(trees) != 1 {
		return fmt.Errorf("the driver has rendered %d trees in %s, not one", len(trees), n.run)
	}
	// The driver replaces its own when the Node changes.
	r.sysfs = filepath.Join(r.memory, "aws-p5")
	return errors.Join(os.CopyFS(r.sysfs, os.DirFS(trees[0])), makeReal(r.sysfs))
}

// makeReal gives a rendered tree the kernel's device numbers. For fake ones the driver would not look at use.
func makeReal(tree string) error {
	return filepath.WalkDir(tree, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "dev" {
			return err
		}
		number, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path,
			[]byte(strings.Replace(string(number), fmt.Sprint(v1alpha1.FakeMajor, ":"), "231:", 1)), 0o600)
	})
}

// startDriver runs the driver as the chart does, on a copy of the profile's tree, with the kubelet's folder in parent.
func (r *rig) startDriver(ctx context.Context, parent string, flags ...string) (*plugin, error) {
	n, err := r.newNode(ctx, parent)
	if err != nil {
		return nil, err
	}
	address, err := kubelet.FreeAddress(ctx)
	config := os.WriteFile(n.run+"/config.yaml",
		[]byte("apiVersion: "+v1alpha1.APIVersion+"\nkind: DriverConfig\n"), 0o600)
	if err = errors.Join(err, config, os.CopyFS(n.sysfs(), os.DirFS(r.sysfs)), r.startRuntime(n)); err != nil {
		return nil, err
	}
	p, err := r.startPlugin(ctx, n, "fabric-driver", v1alpha1.DriverName,
		append(flags, "--config", n.run+"/config.yaml",
			"--sysfs-root", n.sysfs(), "--cdi-dir", n.run+"/cdi", "--hook-dir", n.kubelet+"/hook", "--nri-socket",
			n.run+"/nri.sock", "--health-address", address)...)
	if err != nil {
		return nil, err
	}
	// The largest grant: all 32 adapters.
	p.devices = []string{"node-efa"}
	return p, r.watchHealth(ctx, p, address)
}

// startRuntime runs NRI's own runtime side, with no containers.
func (r *rig) startRuntime(n node) error {
	synchronize := func(ctx context.Context, tell adaptation.SyncCB) error {
		_, err := tell(ctx, nil, nil)
		return err
	}
	update := func(context.Context, []*api.ContainerUpdate) ([]*api.ContainerUpdate, error) { return nil, nil }
	runtime, err := adaptation.New("containerd", "v2.2.1", synchronize, update,
		adaptation.WithSocketPath(n.run+"/nri.sock"), adaptation.WithPluginPath(n.run+"/none"),
		adaptation.WithPluginConfigPath(n.run+"/none"))
	if err != nil {
		return err
	}
	r.later(func() error { runtime.Stop(); return nil })
	return runtime.Start()
}

type silent struct{}

func (silent) Debugf(context.Context, string, ...any) {}
func (silent) Infof(context.Context, string, ...any)  {}
func (silent) Warnf(context.Context, string, ...any)  {}
func (silent) Errorf(context.Context, string, ...any) {}
