package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/capacity"
	"github.com/fabric-dra/fabric-dra/driver/internal/fake"
	"github.com/fabric-dra/fabric-dra/driver/internal/fakenode"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/publish"
)

// FakeOptions make the driver show a profile's devices in place of the node's own.
type FakeOptions struct {
	// Profile turns fake mode on. It is a profile's name or file, or "none" to leave a node
	// real unless its label names one.
	Profile string
	// ProfileDir holds more profiles, as NAME.yaml.
	ProfileDir string
	// DevDir is where the fake device nodes are made, for Pods that mount them; nowhere if empty.
	DevDir string
	// SchedulingOnly gives containers no device nodes. It is assumed if DevDir cannot hold one.
	SchedulingOnly bool
	// NodeCapacity says when the profile's extended resource is advertised in the Node's status:
	// "always", "never", or by default "auto", which is while no DeviceClass serves it.
	NodeCapacity string
}

func (o FakeOptions) capacity() string {
	return cmp.Or(strings.ToLower(o.NodeCapacity), fakenode.CapacityAuto)
}

func (o FakeOptions) check() error {
	switch {
	case !slices.Contains([]string{fakenode.CapacityAuto, fakenode.CapacityAlways, fakenode.CapacityNever},
		o.capacity()):
		return fmt.Errorf("--fake-node-capacity: %q is not auto, always or never", o.NodeCapacity)
	case o.Profile == "" && o.capacity() == fakenode.CapacityAlways:
		return errors.New("--fake-node-capacity: node capacity grants no device, so it is refused on real hardware; " +
			"give a DeviceClass an extendedResourceName")
	case o.Profile == "" && o.SchedulingOnly:
		return errors.New("--fake-scheduling-only needs --fake-profile")
	}
	return nil
}

// load returns nil where the default is the real hardware.
func (o FakeOptions) load() (*fake.Profile, error) {
	if o.Profile == "" || strings.EqualFold(o.Profile, v1alpha1.FakeProfileNone) {
		return nil, nil
	}
	profile, err := fake.Library{Dir: o.ProfileDir}.NamedOrFile(o.Profile)
	return &profile, err
}

// schedulingOnly finds out whether this node can have device nodes.
func (o FakeOptions) schedulingOnly(ctx context.Context) (bool, error) {
	var err error
	if o.Profile != "" && o.DevDir != "" && !o.SchedulingOnly {
		err = fake.CanMakeNodes(o.DevDir)
		if err != nil && !errors.Is(err, syscall.EPERM) {
			return false, fmt.Errorf("--fake-dev-dir: %w; make it writable, or set --fake-scheduling-only", err)
		}
	}
	if err == nil && !o.SchedulingOnly {
		return false, nil
	}
	klog.FromContext(ctx).Info("Fake mode is for scheduling only: containers get no device node and no memlock limit",
		"cause", cmp.Or(err, errors.New("--fake-scheduling-only is set")).Error())
	return true, nil
}

// startFakeMode shapes the machine, and keeps it and the stand-in GPU driver running until stop is called.
func startFakeMode(
	ctx context.Context, client kubernetes.Interface, options Options, machine *node,
) (stop func(), err error) {
	if options.Fake.Profile == "" {
		go warnOfFakeCapacity(ctx, client, options.NodeName)
		return func() {}, nil
	}
	n := &fakenode.Node{
		Name: options.NodeName, Client: client, Library: fake.Library{Dir: options.Fake.ProfileDir},
		Capacity: options.Fake.capacity(), RealRoot: options.SysfsRoot, Use: machine.watcher.Use,
		IsServed: func(resource string) bool { return machine.config.get().Serves(resource) },
	}
	if !options.Fake.SchedulingOnly {
		n.DevDir = options.Fake.DevDir
	}
	if n.Default, err = options.Fake.load(); err != nil {
		return nil, err
	}
	if err := n.Start(ctx); err != nil {
		return nil, err
	}
	gpus, err := kubeletplugin.Start(ctx, fakenode.GPUPlugin{},
		kubeletplugin.DriverName(v1alpha1.FakeGPUDriver),
		kubeletplugin.KubeClient(client),
		kubeletplugin.NodeName(options.NodeName),
		kubeletplugin.PluginDataDirectoryPath(options.pluginDir()),
		kubeletplugin.RegistrarDirectoryPath(options.registryDir()),
		kubeletplugin.RollingUpdate(types.UID(options.PodUID)),
		kubeletplugin.PluginSocket(options.socketName("gpu")),
		kubeletplugin.Serialize(false),
		kubeletplugin.HealthService(false))
	if err != nil {
		return nil, fmt.Errorf("start the stand-in GPU driver: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	gpuSlices := publish.New(client, v1alpha1.FakeGPUDriver, options.NodeName, func(error) {})
	var running sync.WaitGroup
	running.Go(func() { gpuSlices.Run(ctx) })
	running.Go(func() {
		n.Run(ctx, func(present []inventory.GPU) { gpuSlices.Set(fakenode.GPUResources(options.NodeName, present)) })
	})
	return func() {
		cancel()
		gpus.Stop()
		running.Wait()
		n.Close()
	}, nil
}

// warnOfFakeCapacity covers fake mode being turned off, which also takes away the right to clean up.
func warnOfFakeCapacity(ctx context.Context, client kubernetes.Interface, nodeName string) {
	node, err := client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err == nil && node.Annotations[capacity.Annotation] != "" {
		klog.FromContext(ctx).
			Error(nil, "Fake mode has left capacity on this node, and Pods that ask for it get no device; "+
				"run `fabric-driver withdraw` as an administrator", "resource", node.Annotations[capacity.Annotation])
	}
}

// Withdraw removes from every Node the capacity that fake mode has advertised.
func Withdraw(ctx context.Context, client kubernetes.Interface) error {
	return capacity.WithdrawAll(ctx, client.CoreV1().Nodes())
}
