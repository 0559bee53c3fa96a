package driver

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"

	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/internal/strictyaml"
)

// liveConfig is the last good content of the DriverConfig file.
type liveConfig struct {
	options Options
	good    atomic.Pointer[config.Driver]
	invalid atomic.Bool

	// These belong to the goroutine that calls reload.
	seen, judged []byte
}

func openConfig(options Options) (*liveConfig, error) {
	c := &liveConfig{options: options}
	data, err := c.read()
	c.seen, c.judged = data, data
	return c, c.adopt(data, err)
}

func (c *liveConfig) get() *config.Driver { return c.good.Load() }

// read returns an error's text as the content, so that a change of either shows.
func (c *liveConfig) read() ([]byte, error) {
	if c.options.ConfigFile == "" {
		return nil, nil
	}
	data, err := strictyaml.ReadFile(c.options.ConfigFile)
	if err != nil {
		data = []byte(err.Error())
	}
	return data, err
}

func (c *liveConfig) adopt(data []byte, err error) error {
	cfg := config.Default()
	if err == nil && c.options.ConfigFile != "" {
		cfg, err = offer.ParseConfig(data)
	}
	if err == nil {
		err = c.options.checkConfig(cfg)
	}
	if c.invalid.Store(err != nil); err != nil {
		return fmt.Errorf("DriverConfig %s: %w", c.options.ConfigFile, err)
	}
	cfg.WithoutNetwork = !c.options.Network.Enabled
	c.good.Store(&cfg)
	return nil
}

// reload takes up a changed file. It waits until it has read the same twice: a file
// that is being written can be cut short, and that would offer what the config excludes.
func (c *liveConfig) reload(ctx context.Context) {
	data, err := c.read()
	steady := bytes.Equal(data, c.seen)
	if c.seen = data; !steady || bytes.Equal(data, c.judged) {
		return
	}
	c.judged = data
	if err := c.adopt(data, err); err != nil {
		klog.FromContext(ctx).Error(err, "The last good config stays")
		return
	}
	klog.FromContext(ctx).Info("The DriverConfig has changed")
}
