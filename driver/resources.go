package driver

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver/internal/deviceplugin"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/metrics"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// resources serves the config's extended resources, and follows who holds their units.
type resources struct {
	*node

	plugins      *deviceplugin.Plugins
	client       kubernetes.Interface
	ledgerSocket string
	// show takes the records of the units that the kubelet lists as held.
	show func([]store.Record)
}

func newResources(
	ctx context.Context, n *node, client kubernetes.Interface, options Options, m *metrics.Metrics,
	show func([]store.Record),
) *resources {
	dir := filepath.Join(options.KubeletDir, "device-plugins")
	removeDeadSockets(ctx, dir, "fabric-dra-*.sock")
	grant := func(call context.Context, units store.Units) (string, error) {
		started := time.Now()
		device, err := n.claims.Allocate(call, units)
		m.Observe(metrics.Allocate, started, err)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot allocate", "resource", units.Resource, "units", units.IDs)
		}
		return device, err
	}
	return &resources{
		node: n, client: client, show: show,
		ledgerSocket: filepath.Join(options.KubeletDir, "pod-resources", "kubelet.sock"),
		plugins: deviceplugin.New(deviceplugin.Options{
			Dir: dir, Instance: options.instanceName("fabric-dra"), Watcher: n.watcher, Grant: grant,
		}),
	}
}

const ledgerInterval = 5 * time.Second

func (r *resources) followHolders(ctx context.Context, interval time.Duration) {
	var errorLog loop.ErrorLog
	r.watcher.Follow(ctx, nil, func(snapshot *watch.Snapshot) time.Duration {
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		errorLog.Update(ctx, r.settle(limited, snapshot),
			"Cannot follow the holders of extended resources; trying again")
		if len(snapshot.Config.Resources) == 0 {
			return interval
		}
		return min(interval, ledgerInterval)
	})
}

// settle also runs once no resource is configured, and the kubelet cannot be asked: Pods may still hold units.
func (r *resources) settle(ctx context.Context, snapshot *watch.Snapshot) (err error) {
	var ledger deviceplugin.Ledger
	if len(snapshot.Config.Resources) > 0 {
		if ledger, err = deviceplugin.ReadLedger(ctx, r.ledgerSocket); err != nil {
			return err
		}
		r.plugins.Confirm(ledger.Allocatable)
	}
	records, unreadable := r.store.List(store.Shared)
	var held []store.Record
	for _, units := range ledger.Held {
		uid := units.UID()
		if i := slices.IndexFunc(records, func(record store.Record) bool { return record.UID == uid }); i >= 0 {
			held = append(held, store.Record{UID: uid, Grant: records[i].Grant, Units: units})
		} else if snapshot.Config.Serves(units.Resource) {
			err = errors.Join(err, r.claims.Adopt(ctx, units, r.lookUp))
		}
	}
	r.show(held)
	if unreadable != nil && err == nil {
		err = r.claims.DropDamaged(ctx)
	}
	for _, record := range records {
		if !store.IsOfUnits(record.UID) {
			continue
		}
		released, settleErr := r.claims.Settle(ctx, record, ledger.Held, r.lookUp)
		// An adapter may have waited for this to become exclusive.
		err = errors.Join(err, settleErr)
		if released && snapshot.Config.HasExclusiveRule() {
			r.watcher.Wake()
		}
	}
	return err
}

func (r *resources) lookUp(ctx context.Context, namespace, name string) (types.UID, error) {
	pod, err := r.client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return "", nil
	case err != nil || podstate.HasEnded(pod):
		return "", err
	}
	return pod.UID, nil
}
