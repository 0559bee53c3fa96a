package driver

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/internal/hook"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
	"github.com/fabric-dra/fabric-dra/internal/strictyaml"
)

// Options say where the driver runs. Start from DefaultOptions.
type Options struct {
	NodeName string
	// PodUID, if set, lets an old and a new driver serve side by side during an upgrade.
	PodUID string
	// ConfigFile holds a DriverConfig; without one, the defaults apply.
	ConfigFile string
	// SysfsRoot is the host's sysfs: the folder that holds class/.
	SysfsRoot string
	// KubeletDir is the kubelet's root folder, at the same path as on the host.
	KubeletDir string
	CDIDir     string
	// HookDir is the host folder that the hook is installed in. If it is empty there is no
	// hook, and containers keep the runtime's memlock limit.
	HookDir string
	// HookMount is where the driver sees HookDir, if that is another path.
	HookMount string
	// HookSource is the fabric-hook program to install.
	HookSource string
	// HealthAddress is where /healthz and /readyz are served; nowhere if empty.
	HealthAddress string
	ScanInterval  time.Duration
	Fake          FakeOptions
}

// DefaultOptions suit a driver that runs directly on a usual host.
func DefaultOptions() Options {
	self, _ := os.Executable()
	return Options{
		SysfsRoot:    "/sys",
		KubeletDir:   "/var/lib/kubelet",
		CDIDir:       "/var/run/cdi",
		HookDir:      "/opt/fabric-dra/bin",
		HookSource:   filepath.Join(filepath.Dir(self), hook.Name),
		ScanInterval: 5 * time.Second,
	}
}

func (o Options) pluginDir() string {
	return filepath.Join(o.KubeletDir, "plugins", v1alpha1.DriverName)
}

// socketName is short, because a socket's whole path must fit in 107 bytes.
func (o Options) socketName(prefix string) string {
	if o.PodUID == "" {
		return prefix + ".sock"
	}
	return fmt.Sprintf("%s-%.4x.sock", prefix, sha256.Sum256([]byte(o.PodUID)))
}

func (o Options) registryDir() string { return filepath.Join(o.KubeletDir, "plugins_registry") }

func (o Options) check(cfg config.Driver) error {
	if problems := validation.IsDNS1123Subdomain(o.NodeName); len(problems) > 0 {
		return fmt.Errorf("%q is not a node's name; set --node-name or NODE_NAME", o.NodeName)
	}
	switch {
	case strings.ContainsRune(o.PodUID, '/'):
		return fmt.Errorf("--pod-uid: %q is not a UID", o.PodUID)
	case !filepath.IsAbs(o.KubeletDir):
		return fmt.Errorf("--kubelet-dir: %q is not an absolute path, which the kubelet needs", o.KubeletDir)
	case o.HookDir != "" && !filepath.IsAbs(o.HookDir):
		return fmt.Errorf("--hook-dir: %q is not an absolute path, which the container runtime needs", o.HookDir)
	case o.HookDir == "" && cfg.Ceiling != memlock.Unlimited && cfg.Ceiling != memlock.Inherit:
		return errors.New("DriverConfig: ceiling.memlock cannot hold without the hook; remove it, or set --hook-dir")
	case o.ScanInterval < 0:
		return fmt.Errorf("--scan-interval: %s is negative", o.ScanInterval)
	}
	return o.Fake.check()
}

func loadConfig(path string) (cfg config.Driver, err error) {
	var data []byte
	if path != "" {
		data, err = strictyaml.ReadFile(path)
	}
	if err == nil {
		cfg, err = offer.ParseConfig(data)
	}
	if err != nil {
		return cfg, fmt.Errorf("DriverConfig %s: %w", path, err)
	}
	return cfg, nil
}
