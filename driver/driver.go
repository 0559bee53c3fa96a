// Package driver is fabric-dra's kubelet plugin: it publishes a node's RDMA adapters and
// turns the claims that were allocated on them into grants.
package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	metadatav1beta1 "k8s.io/dynamic-resource-allocation/api/metadata/v1beta1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/metrics"
	"github.com/fabric-dra/fabric-dra/driver/internal/nri"
	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
)

// Run serves the kubelet until ctx ends. Prepared claims and published slices outlive it,
// so that a restart disturbs nobody.
func Run(ctx context.Context, client kubernetes.Interface, options Options) error {
	if err := options.check(); err != nil {
		return err
	}
	n, err := openNode(ctx, client, options)
	if err != nil {
		return err
	}
	defer n.watcher.Close()
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	options.Fake.SchedulingOnly = n.specs.SchedulingOnly
	stopFakeMode, err := startFakeMode(running, client, options, n)
	if err != nil {
		return err
	}
	defer stopFakeMode()
	first, err := n.watcher.Fresh(running)
	if err != nil {
		return err
	}
	if err := n.config.checkOnce(running, first.Inventory, n.store); err != nil {
		return err
	}
	// A container may restart before the first Prepare comes.
	var ofSpecs loop.ErrorLog
	ofSpecs.Update(running, errors.Join(n.claims.DropUnwritten(running), n.specs.SyncAll(running)), specsProblem)
	if options.hasNRI() {
		nri.New(n.tenants, options.NRISocket, options.instanceName("fabric-dra")).Start(running)
	}
	slicer := newSlicer(n, client, options.NodeName)
	reporter := &reporter{node: n, client: client, sysfsRoot: options.SysfsRoot}
	metrics := metrics.New(options.SysfsRoot, options.MetricsTenantNames, reporter.state)
	resources := newResources(ctx, n, client, options, metrics, reporter.setUnits)
	removeDeadSockets(ctx, options.registryDir(), "*"+v1alpha1.DriverName+"-*.sock")
	removeDeadSockets(ctx, options.pluginDir(), "*.sock")
	registrar := options.socketName(v1alpha1.DriverName + "-reg")
	status := &status{sockets: []string{
		filepath.Join(options.registryDir(), registrar), filepath.Join(options.pluginDir(), options.socketName("dra")),
	}}
	helper, err := kubeletplugin.Start(running,
		&plugin{node: n, slices: slicer, reporter: reporter, metrics: metrics, fail: fail},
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
		kubeletplugin.MetadataFileOps(kubeletplugin.MetadataFileOperations{
			WriteFile: atomicfile.WriteUnlocked, RemoveAll: removeMetadata,
		}),
		kubeletplugin.GRPCInterceptor(status.observeRegistration))
	if err != nil {
		return fmt.Errorf("start the kubelet plugin: %w", err)
	}
	defer helper.Stop()
	if options.HealthAddress != "" {
		problem := func() error { return cmp.Or(n.watcher.Problem(), slicer.problem(), resources.plugins.Problem()) }
		go func() { fail(status.serve(running, options.HealthAddress, problem, metrics)) }()
	}

	interval := options.scanInterval()
	go n.keepSpecs(running, helper, &ofSpecs)
	go n.cordons.follow(running, n.watcher, interval)
	go slicer.run(running, interval)
	go reporter.run(running, interval)
	go resources.followHolders(running, interval)
	var serving sync.WaitGroup
	serving.Go(func() { resources.plugins.Run(running) })
	n.watcher.Run(running, interval, func(ctx context.Context) {
		n.config.reload(ctx, n.watcher.Current().Inventory, n.store)
	})
	serving.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}
