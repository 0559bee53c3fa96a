package driver

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/network"
	"github.com/fabric-dra/fabric-dra/internal/hook"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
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
	// NRISocket is the container runtime's. If it or HookDir is empty there is no NRI plugin, and grants that need one
	// are refused.
	NRISocket string
	// HealthAddress is where /healthz, /readyz and /metrics are served; nowhere if empty.
	HealthAddress string
	// MetricsTenantNames adds the series that name namespaces, claims and Pods, for whoever can reach HealthAddress.
	MetricsTenantNames bool
	// ScanInterval is the longest time between two scans. Ports and the list of adapters are looked at about once a
	// second.
	ScanInterval time.Duration
	Network      NetworkOptions
	Fake         FakeOptions
}

// NetworkOptions let the driver give Pods interfaces, and move RDMA devices into them.
type NetworkOptions struct {
	// Enabled needs the host's PID namespace, and the capabilities NET_ADMIN, SYS_ADMIN, SYS_CHROOT and SYS_PTRACE.
	Enabled bool
	// PluginDirs are the host's folders of CNI plugins.
	PluginDirs []string
	// NodeIPs mark netdevs that are never moved.
	NodeIPs []string
}

func (o Options) networkHost() (*network.Host, error) {
	if !o.Network.Enabled {
		return nil, nil
	}
	if !o.hasNRI() {
		return nil, errors.New("--network needs --nri-socket and --hook-dir")
	}
	host := &network.Host{
		Process: "/proc/1", PluginDirs: o.Network.PluginDirs, CacheDir: filepath.Join(o.pluginDir(), "cni"),
	}
	for _, text := range o.Network.NodeIPs {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("--node-ips: %w", err)
		}
		host.Addresses = append(host.Addresses, address)
	}
	return host, nil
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
		NRISocket:    "/var/run/nri/nri.sock",
		ScanInterval: time.Minute,
		Network:      NetworkOptions{PluginDirs: []string{"/opt/cni/bin"}},
	}
}

func (o Options) scanInterval() time.Duration {
	return cmp.Or(o.ScanInterval, DefaultOptions().ScanInterval)
}

func (o Options) pluginDir() string {
	return filepath.Join(o.KubeletDir, "plugins", v1alpha1.DriverName)
}

// hookPath is where the runtime finds the hook; empty if there is none.
func (o Options) hookPath() string {
	if o.HookDir == "" {
		return ""
	}
	return filepath.Join(o.HookDir, hook.Name)
}

func (o Options) hasNRI() bool { return o.NRISocket != "" && o.HookDir != "" }

// instanceName is short, because a socket's whole path must fit in 107 bytes.
func (o Options) instanceName(prefix string) string {
	if o.PodUID == "" {
		return prefix
	}
	return fmt.Sprintf("%s-%.4x", prefix, sha256.Sum256([]byte(o.PodUID)))
}

func (o Options) socketName(prefix string) string { return o.instanceName(prefix) + ".sock" }

func (o Options) registryDir() string { return filepath.Join(o.KubeletDir, "plugins_registry") }

func (o Options) check() error {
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
	case o.ScanInterval < 0:
		return fmt.Errorf("--scan-interval: %s is negative", o.ScanInterval)
	}
	return o.Fake.check()
}

func (o Options) checkConfig(cfg config.Driver) error {
	switch {
	case o.HookDir == "" && cfg.Ceiling != memlock.Unlimited && cfg.Ceiling != memlock.Inherit:
		return errors.New("ceiling.memlock cannot hold without the hook; remove it, or set --hook-dir")
	case !o.hasNRI() && cfg.Limits != config.Limits{}:
		return errors.New("ceiling.limits cannot hold without NRI; remove it, or set --nri-socket and --hook-dir")
	}
	return nil
}
