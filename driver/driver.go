// Package driver is fabric-dra's kubelet plugin: it publishes a node's RDMA adapters and
// turns the claims that were allocated on them into grants.
package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	metadatav1beta1 "k8s.io/dynamic-resource-allocation/api/metadata/v1beta1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/fake"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/metrics"
	"github.com/fabric-dra/fabric-dra/driver/internal/node"
	"github.com/fabric-dra/fabric-dra/driver/internal/nri"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
	"github.com/fabric-dra/fabric-dra/internal/hook"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// Run serves the kubelet until ctx ends. Prepared claims and published slices outlive it,
// so that a restart disturbs nobody.
func Run(ctx context.Context, client kubernetes.Interface, options Options) error {
	if err := options.check(); err != nil {
		return err
	}
	config, err := openConfig(options)
	if err != nil {
		return err
	}
	machine := fake.NewMachine(options.SysfsRoot)
	defer machine.Close()
	n, err := openNode(ctx, client, options, config, machine)
	if err != nil {
		return err
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	publisher := newPublisher(n, client, config, machine.Pulse)
	reporter := &reporter{node: n, client: client, publisher: publisher, sysfsRoot: options.SysfsRoot, woken: loop.NewBell()}
	n.Changed = reporter.woken.Ring
	options.Fake.SchedulingOnly = n.SchedulingOnly
	stopFakeMode, err := startFakeMode(running, client, options, machine, publisher.woken.Ring)
	if err != nil {
		return err
	}
	defer stopFakeMode()
	// A container may restart before the first Prepare comes.
	if _, err := publisher.refreshSpecs(running); err != nil {
		return err
	}
	if options.NRISocket != "" && options.HookDir != "" {
		runtime := nri.New(n, options.NRISocket, options.instanceName("fabric-dra"))
		n.NRI = runtime.Problem
		runtime.Start(running)
	}
	metrics := metrics.New(options.SysfsRoot, reporter.state)
	removeDeadSockets(ctx, options.registryDir(), "*"+v1alpha1.DriverName+"-*.sock")
	removeDeadSockets(ctx, options.pluginDir(), "*.sock")
	registrar := options.socketName(v1alpha1.DriverName + "-reg")
	status := &status{sockets: []string{filepath.Join(options.registryDir(), registrar), filepath.Join(options.pluginDir(), options.socketName("dra"))}}
	helper, err := kubeletplugin.Start(running, &plugin{node: n, publisher: publisher, metrics: metrics, fail: fail},
		kubeletplugin.DriverName(v1alpha1.DriverName),
		kubeletplugin.KubeClient(client),
		kubeletplugin.NodeName(options.NodeName),
		kubeletplugin.PluginDataDirectoryPath(options.pluginDir()),
		kubeletplugin.RegistrarDirectoryPath(options.registryDir()),
		kubeletplugin.RegistrarSocketFilename(registrar),
		kubeletplugin.PluginSocket(options.socketName("dra")),
		kubeletplugin.Serialize(false), // The store locks each claim by itself.
		kubeletplugin.CDIDirectory(options.CDIDir),
		kubeletplugin.EnableDeviceMetadata(true, []schema.GroupVersion{metadatav1beta1.SchemeGroupVersion}),
		// The helper writes outside the claim's lock. After a reboot, the kubelet prepares again.
		kubeletplugin.MetadataFileOps(kubeletplugin.MetadataFileOperations{WriteFile: atomicfile.WriteUnlocked, RemoveAll: removeMetadata}),
		kubeletplugin.GRPCInterceptor(status.observeRegistration))
	if err != nil {
		return fmt.Errorf("start the kubelet plugin: %w", err)
	}
	defer helper.Stop()
	if options.HealthAddress != "" {
		go func() { fail(status.serve(running, options.HealthAddress, publisher.problem, metrics)) }()
	}

	interval := cmp.Or(options.ScanInterval, DefaultOptions().ScanInterval)
	go func() {
		klog.FromContext(ctx).V(1).Info("No kernel events", "err", inventory.WatchEvents(running, publisher.woken.Ring))
	}()
	go reporter.run(running, interval)
	publisher.run(running, helper, interval)
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

func openNode(ctx context.Context, client kubernetes.Interface, options Options, config *liveConfig, machine *fake.Machine) (*node.Node, error) {
	host, err := options.networkHost()
	if err != nil {
		return nil, err
	}
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, err
	}
	records, err := store.Open(options.pluginDir())
	if err = errors.Join(err, os.MkdirAll(options.CDIDir, 0o755), os.MkdirAll(options.registryDir(), 0o750)); err != nil {
		return nil, fmt.Errorf("%w; --kubelet-dir and --cdi-dir must be writable", err)
	}
	n := &node.Node{
		Name:          options.NodeName,
		BootID:        strings.TrimSpace(string(bootID)),
		Config:        config.get,
		Network:       host,
		HasRDMACgroup: slices.Contains(strings.Fields(ibsysfs.Text(options.SysfsRoot, "fs/cgroup/cgroup.controllers")), "rdma"),
		Scan:          machine.Scan,
		Stamp:         machine.Stamp,
		Store:         records,
		Specs:         cdi.Dir{Path: options.CDIDir},
		NamespaceLabels: func(ctx context.Context, name string) (map[string]string, error) {
			namespace, err := client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			return namespace.Labels, nil
		},
	}
	if n.SchedulingOnly, err = options.Fake.schedulingOnly(ctx); err != nil || options.HookDir == "" {
		return n, err
	}
	n.Specs.HookPath = filepath.Join(options.HookDir, hook.Name)
	return n, n.InstallHook(ctx, options.HookSource, cmp.Or(options.HookMount, options.HookDir))
}
