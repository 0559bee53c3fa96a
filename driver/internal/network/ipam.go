package network

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/types"
	types100 "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"

	"github.com/fabric-dra/fabric-dra/driver/internal/config"
)

// Within the 45 seconds that the kubelet gives Unprepare.
const pluginTimeout = 30 * time.Second

// ipam runs a link's plugin through call.
func (h Host) ipam(
	ctx context.Context, sandbox Sandbox, link Link,
	call func(context.Context, *libcni.CNIConfig, *libcni.PluginConfig, *libcni.RuntimeConf) error,
) error {
	plugin, err := config.IPAMPlugin(link.IPAM)
	if err != nil {
		return err
	}
	// One name, since host-local keeps leases by it, and rails or classes can share a subnet. Every plugin speaks this
	// version.
	document, err := json.Marshal(struct {
		Version string          `json:"cniVersion"`
		Name    string          `json:"name"`
		Type    string          `json:"type"`
		IPAM    json.RawMessage `json:"ipam"`
	}{"0.4.0", "fabric-dra", plugin, link.IPAM})
	conf, confErr := libcni.NetworkPluginConfFromBytes(document)
	err = cmp.Or(err, confErr)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
		defer cancel()
		err = call(ctx, libcni.NewCNIConfigWithCacheDir(h.PluginDirs, h.CacheDir, &hostExec{host: h}), conf,
			&libcni.RuntimeConf{
				ContainerID: sandbox.ID, NetNS: sandbox.NetNS, IfName: link.Name,
				Args: [][2]string{
					{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", sandbox.Namespace}, {"K8S_POD_NAME", sandbox.Name},
					{"K8S_POD_UID", sandbox.PodUID}, {"K8S_POD_INFRA_CONTAINER_ID", sandbox.ID},
				},
			})
	}
	if err != nil {
		return fmt.Errorf("the IPAM plugin %s, for %s: %w", plugin, link.Parent, err)
	}
	return nil
}

func (h Host) lease(ctx context.Context, sandbox Sandbox, link Link) (a addressing, err error) {
	err = h.ipam(ctx, sandbox, link,
		func(ctx context.Context, cni *libcni.CNIConfig, conf *libcni.PluginConfig, rt *libcni.RuntimeConf) error {
			given, err := cni.AddNetwork(ctx, conf, rt)
			if err != nil {
				return err
			}
			result, err := types100.NewResultFromResult(given)
			if err != nil || len(result.IPs) == 0 {
				return cmp.Or(err, errors.New("it gave no address"))
			}
			a = addressingOf(result)
			return nil
		})
	return a, err
}

func addressingOf(result *types100.Result) (a addressing) {
	gateways := map[bool]netip.Addr{}
	for _, ip := range result.IPs {
		address := toPrefix(&ip.Address)
		a.addresses = append(a.addresses, address)
		gateways[address.Addr().Is4()] = cmp.Or(gateways[address.Addr().Is4()], toAddr(ip.Gateway))
	}
	for _, r := range result.Routes {
		to := toPrefix(&r.Dst)
		a.routes = append(a.routes, route{To: to, Via: cmp.Or(toAddr(r.GW), gateways[to.Addr().Is4()])})
	}
	return a
}

// Release returns a link's lease. Only a known lease is worth an error: a plugin that could not
// give one must not keep its Pod from ending.
func (h Host) Release(ctx context.Context, sandbox Sandbox, link Link) error {
	if link.IPAM == nil {
		return nil
	}
	err := h.ipam(ctx, sandbox, link,
		func(ctx context.Context, cni *libcni.CNIConfig, conf *libcni.PluginConfig, rt *libcni.RuntimeConf) error {
			return cni.DelNetwork(ctx, conf, rt)
		})
	if len(link.IPs) == 0 {
		return nil
	}
	return err
}

// hostExec runs plugins as the container runtime does: with the host's files and network, where
// their leases, daemons and credentials are.
type hostExec struct {
	version.PluginDecoder

	host Host
}

func (e *hostExec) FindInPath(plugin string, dirs []string) (string, error) {
	i := slices.IndexFunc(dirs, func(dir string) bool {
		_, err := os.Lstat(filepath.Join(e.host.root(), dir, plugin))
		return err == nil
	})
	if i < 0 {
		return "", fmt.Errorf("it is not in the host's %v; install it, or set the chart's paths.cniPlugins", dirs)
	}
	return filepath.Join(dirs[i], plugin), nil
}

func (e *hostExec) ExecPlugin(ctx context.Context, path string, stdin []byte, env []string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path)
	cmd.Dir = "/"
	cmd.Env = env
	cmd.Stdin = bytes.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: e.host.root()}
	err := e.host.onHost(cmd.Run)
	var refusal types.Error
	switch {
	case err == nil:
		return stdout.Bytes(), nil
	case json.Unmarshal(stdout.Bytes(), &refusal) == nil && refusal.Msg != "":
		return nil, &refusal
	}
	return nil, fmt.Errorf("%w: %.500q", cmp.Or(ctx.Err(), err), stderr.String())
}
