package driver

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/internal/manifest"
	"github.com/fabric-dra/fabric-dra/internal/smallfile"
)

// liveConfig is the last good content of the DriverConfig file.
type liveConfig struct {
	options Options
	good    atomic.Pointer[config.Driver]
	invalid atomic.Bool

	// These belong to the goroutine that calls reload.
	seen, judged []byte
	// settled is the file as it was when it was last found to hold what was judged.
	settled smallfile.Version
}

func openConfig(options Options) (*liveConfig, error) {
	c := &liveConfig{options: options}
	data, err := c.read()
	c.seen, c.judged = data, data
	return c, c.adopt(data, err, inventory.Inventory{})
}

// check is for the config that was read before the first scan.
func (c *liveConfig) check(inv inventory.Inventory) error {
	if err := offer.CheckResources(inv, *c.get()); err != nil {
		return fmt.Errorf("DriverConfig %s: %w", c.options.ConfigFile, err)
	}
	return nil
}

// checkOnce does not refuse a config that has run here because another port has come up since. That would take
// all claims from the node at the next restart.
func (c *liveConfig) checkOnce(ctx context.Context, inv inventory.Inventory, records store.Store) error {
	if err := c.check(inv); err != nil && !records.HasAccepted(c.judged) {
		return err
	}
	c.remember(ctx, records)
	return nil
}

func (c *liveConfig) remember(ctx context.Context, records store.Store) {
	if cfg := c.get(); len(cfg.Resources) == 0 || !cfg.HasExclusiveRule() || records.HasAccepted(c.judged) {
		return
	}
	if err := records.Accept(c.judged); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot note that the config was accepted")
	}
}

func (c *liveConfig) get() *config.Driver { return c.good.Load() }

// read returns an error's text as the content, so that a change of either shows.
func (c *liveConfig) read() ([]byte, error) {
	if c.options.ConfigFile == "" {
		return nil, nil
	}
	data, err := manifest.ReadFile(c.options.ConfigFile)
	if err != nil {
		data = []byte(err.Error())
	}
	return data, err
}

func (c *liveConfig) adopt(data []byte, err error, inv inventory.Inventory) error {
	cfg := config.Default()
	if err == nil && c.options.ConfigFile != "" {
		cfg, err = offer.ParseConfig(data)
	}
	if err == nil {
		err = cmp.Or(c.options.checkConfig(cfg), offer.CheckResources(inv, cfg))
	}
	c.invalid.Store(err != nil)
	if err != nil {
		return fmt.Errorf("DriverConfig %s: %w", c.options.ConfigFile, err)
	}
	cfg.WithoutNetwork = !c.options.Network.Enabled
	c.good.Store(&cfg)
	return nil
}

// reload takes up a changed file. It waits until it has read the same twice: a file
// that is being written can be cut short, and that would offer what the config excludes.
func (c *liveConfig) reload(ctx context.Context, inv inventory.Inventory, records store.Store) {
	file := smallfile.VersionOf(c.options.ConfigFile, time.Now())
	if file.Matches(c.settled) {
		return
	}
	data, err := c.read()
	steady := bytes.Equal(data, c.seen)
	c.seen, c.settled = data, smallfile.Version{}
	if !steady {
		return
	}
	if bytes.Equal(data, c.judged) {
		if err == nil {
			c.settled = file
		}
		return
	}
	c.judged = data
	if err := c.adopt(data, err, inv); err != nil {
		klog.FromContext(ctx).Error(err, "The last good config stays")
		return
	}
	c.remember(ctx, records)
	klog.FromContext(ctx).Info("The DriverConfig has changed")
}
