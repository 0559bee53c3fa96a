package driver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/cdi"
	"github.com/fabric-dra/fabric-dra/driver/internal/claims"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/specs"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/tenancy"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// node is the parts of the driver that work on the machine. Each knows only those before it.
type node struct {
	config  *liveConfig
	cordons *cordons
	store   store.Store
	watcher *watch.Watcher
	specs   *specs.Writer
	tenants *tenancy.Manager
	claims  *claims.Preparer
}

func openNode(ctx context.Context, client kubernetes.Interface, options Options) (*node, error) {
	config, err := openConfig(options)
	if err != nil {
		return nil, err
	}
	host, err := options.networkHost()
	if err != nil {
		return nil, err
	}
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, err
	}
	records, err := openFolders(ctx, options)
	if err != nil {
		return nil, err
	}
	schedulingOnly, err := options.Fake.schedulingOnly(ctx)
	if err != nil {
		return nil, err
	}
	boot := strings.TrimSpace(string(bootID))
	n := &node{config: config, cordons: &cordons{client: client, node: options.NodeName}, store: records}
	// Without an answer the driver starts all the same, for the containers that restart, and publishes nothing yet.
	_, _ = n.cordons.read(ctx, 2*time.Second)
	n.watcher = watch.New(watch.Options{
		Node: options.NodeName, BootID: boot, SysfsRoot: options.SysfsRoot, Config: config.get, Store: records,
		Cordons: n.cordons.get, CounterInterval: options.scanInterval() / 2,
	})
	n.specs = &specs.Writer{
		Dir: cdi.Dir{Path: options.CDIDir, HookPath: options.hookPath()}, Store: records, Watcher: n.watcher,
		SchedulingOnly: schedulingOnly,
	}
	n.tenants = tenancy.New(tenancy.Options{
		BootID: boot, Store: records, Watcher: n.watcher, Specs: n.specs, Network: host, HasNRI: options.hasNRI(),
		HasRDMACgroup: slices.Contains(strings.Fields(ibsysfs.Text(options.SysfsRoot, "fs/cgroup/cgroup.controllers")),
			"rdma"),
	})
	n.claims = &claims.Preparer{
		Node: options.NodeName, Store: records, Watcher: n.watcher, Specs: n.specs, Tenants: n.tenants,
		NamespaceLabels: func(ctx context.Context, name string) (map[string]string, error) {
			namespace, err := client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			return namespace.Labels, nil
		},
	}
	return n, nil
}

// openFolders also clears what a killed driver has left in them, and installs the hook.
func openFolders(ctx context.Context, options Options) (store.Store, error) {
	records, err := store.Open(options.pluginDir())
	if err = errors.Join(err, os.MkdirAll(options.CDIDir, 0o755),
		os.MkdirAll(options.registryDir(), 0o750)); err != nil {
		return records, fmt.Errorf("%w; --kubelet-dir and --cdi-dir must be writable", err)
	}
	records.Sweep()
	atomicfile.Sweep(options.CDIDir, v1alpha1.DriverName)
	sweepMetadata(options.pluginDir())
	if options.HookDir != "" {
		err = installHook(ctx, records, options)
	}
	return records, err
}

const (
	retryInterval = 5 * time.Second
	specsProblem  = "Containers of some prepared claims may be unable to restart"
)

// keepSpecs brings the specs and metadata files up to each new snapshot, until ctx ends.
func (n *node) keepSpecs(ctx context.Context, helper *kubeletplugin.Helper, errorLog *loop.ErrorLog) {
	var synced uint64
	var ibdevs map[string]string
	n.watcher.Follow(ctx, nil, func(snapshot *watch.Snapshot) time.Duration {
		if synced == snapshot.Generation {
			return time.Hour
		}
		err := n.specs.SyncAll(ctx)
		errorLog.Update(ctx, err, specsProblem)
		if now := ibdevsOf(snapshot); !maps.Equal(now, ibdevs) {
			ibdevs = now
			// A claim that is being prepared has no file yet, and one with a very long name never has.
			records, _ := n.store.Records()
			if err := rewriteMetadata(ctx, helper, records, snapshot.Inventory); err != nil {
				klog.FromContext(ctx).V(1).Info("Some metadata files were not refreshed", "err", err)
			}
		}
		if err == nil {
			synced = snapshot.Generation
		}
		return retryInterval
	})
}

func ibdevsOf(snapshot *watch.Snapshot) map[string]string {
	ibdevs := map[string]string{}
	for _, a := range snapshot.Inventory.Adapters {
		ibdevs[a.Name] = a.IBDev
	}
	return ibdevs
}
