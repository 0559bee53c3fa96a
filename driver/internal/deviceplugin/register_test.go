package deviceplugin

import (
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/kubelet"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// The kubelet fails a Pod that comes between two registrations, so there must be no needless one.
func TestALookBeforeARegistrationDoesNotCountAgainstIt(t *testing.T) {
	const name, patience, tick = "rdma/ib", time.Minute, 10 * time.Millisecond
	// t.TempDir is too long for a socket's path.
	dir, err := os.MkdirTemp("/tmp", "kubelet-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	records, err := store.Open(t.TempDir())
	require.NoError(t, err)
	cfg := config.Default()
	cfg.Resources = []config.Resource{{Name: name, Unit: v1alpha1.UnitAdapter}}
	watcher := watch.New(watch.Options{
		SysfsRoot: sysfstree.New(t, sysfstree.InfiniBand(0)).Root, Store: records,
		Config: func() *config.Driver { return &cfg }, Cordons: func() map[string]v1alpha1.Cordon { return nil },
	})
	t.Cleanup(watcher.Close)
	_, err = watcher.Fresh(t.Context())
	require.NoError(t, err)
	plugins := New(Options{Dir: dir + "/device-plugins", Instance: "test", Watcher: watcher})
	var running sync.WaitGroup
	running.Go(func() { plugins.Run(t.Context()) })
	t.Cleanup(running.Wait)
	isDropped := func() bool {
		plugins.Confirm(nil)
		return !plugins.running[name].missed
	}

	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.ErrorContains(t, plugins.Problem(), "register "+name) }, patience, tick)
	require.False(t, isDropped(), "at the first look")
	kubelet.StartDeviceManager(t, dir)
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoError(t, plugins.Problem()) }, patience, tick)
	assert.False(t, isDropped(), "at a look that has crossed the registration")
	assert.True(t, isDropped(), "at the second look after it")
}
