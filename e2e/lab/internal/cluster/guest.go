package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"

	"github.com/fabric-dra/fabric-dra/e2e/lab/internal/artifact"
)

func guestProcess(dir stateDir, p plan, n node) process {
	// Emulated vector instructions are slower than the plain code that programs fall back to.
	// With a second emulated CPU, the kernel can panic ("Oops: int3") as it patches its own code.
	accelerator, cpu, cores := "tcg", "qemu64,+rdrand", "1"
	if p.KVM {
		accelerator, cpu, cores = "kvm", "host", "2"
	}
	var rails []string
	for network := 1; network < networks; network++ {
		rails = append(rails, n.address(network)+"/24")
	}
	// With norandmaps, a library is at the same address in every process, so QEMU translates its code once.
	kernelLine := fmt.Sprintf("root=/dev/vda rw init=/lab-init console=ttyS0 quiet panic=1 net.ifnames=0 "+
		"fsck.mode=skip psi=0 nowatchdog preempt=none rcupdate.rcu_expedited=1 randomize_kstack_offset=off "+
		"mitigations=off cryptomgr.notests norandmaps init_on_alloc=0 audit=0 tsc=reliable i8042.noaux NODE=%s "+
		"NODE_ADDRESS=%s/24 RAIL_ADDRESSES=%s ROUTER=%s VARIANT=%s",
		n.name(), n.address(0), strings.Join(rails, ","), routerAddress, p.variant(n))
	if !p.KVM {
		// QEMU 7.2 can leave a register's bits in EFLAGS after cmpxchg16b, which kmalloc uses; the kernel then panics.
		kernelLine += " clearcpuid=cx16"
		// Each one-shot timer wakes QEMU's main loop, and Go's runtime sets hundreds a second. A steady tick does not.
		kernelLine += " highres=off nohz=off"
	}
	// In QEMU's options a comma is written twice.
	escape := strings.NewReplacer(",", ",,").Replace
	line := []string{
		"qemu-system-x86_64", "-accel", accelerator, "-cpu", cpu, "-machine", "q35", "-smp", cores, "-m", "3G",
		"-nodefaults", "-display", "none", "-serial", "stdio",
		"-kernel", p.Guest.Kernel, "-initrd", p.Guest.Initrd, "-append", kernelLine,
		"-drive", "if=virtio,format=raw,snapshot=on,file=" + escape(p.Guest.Disk),
		"-drive", "if=virtio,format=raw,readonly=on,file=" + escape(dir.path("layers.raw")),
		"-virtfs", "local,mount_tag=lab,security_model=none,readonly=on,path=" + escape(dir.path(n.name())),
		"-chardev", "socket,id=agent,server=on,wait=off,path=" + escape(agentSocket(dir, n.name())),
		"-device", "virtio-serial", "-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0",
	}
	for network := range networks {
		line = append(line,
			"-netdev", fmt.Sprintf("tap,id=net%d,ifname=%s,script=no,downscript=no", network, n.tap(network)),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=net%d,mac=%s,romfile=", network, n.mac(network)))
	}
	return process{n.name(), line}
}

// The ways in which a node can differ from the usual one.
const (
	usual      = "usual"
	exclusive  = "exclusive"
	oldRuntime = "old-runtime"
)

func (p plan) variant(n node) string {
	if !p.Variants {
		return usual
	}
	return []string{exclusive, oldRuntime}[n-1]
}

// Version 2 is what containerd 1.7 reads too. It has CDI and NRI off by default; from 2.0 they are on.
// An emulated CPU needs more than the usual 2 seconds to answer NRI.
const containerdConfig = `version = 2
[plugins.'io.containerd.grpc.v1.cri']
sandbox_image = '` + artifact.PauseImage + `'
enable_cdi = true
cni = {bin_dir = '/usr/lib/cni', conf_dir = '/lab/cni'}
[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc]
runtime_type = 'io.containerd.runc.v2'
[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.crun]
runtime_type = 'io.containerd.runc.v2'
options = {BinaryName = '/usr/bin/crun'}
[plugins.'io.containerd.nri.v1.nri']
disable = false
plugin_registration_timeout = '30s'
plugin_request_timeout = '30s'
`

const cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": {"type": "host-local", "subnet": %q}}]}`

// writeShare fills the folder that the node sees at /lab.
func writeShare(dir stateDir, p plan, n node) error {
	gates := map[string]bool{}
	for _, gate := range p.gates() {
		gates[gate] = true
	}
	kubelet, err := json.Marshal(kubeletconfig.KubeletConfiguration{
		TypeMeta: metav1.TypeMeta{
			APIVersion: kubeletconfig.SchemeGroupVersion.String(), Kind: "KubeletConfiguration",
		},
		FeatureGates:             gates,
		ContainerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
		// Only the lab's own namespace can reach the kubelet.
		Authentication: kubeletconfig.KubeletAuthentication{
			Anonymous: kubeletconfig.KubeletAnonymousAuthentication{Enabled: new(true)},
			Webhook:   kubeletconfig.KubeletWebhookAuthentication{Enabled: new(false)},
		},
		Authorization: kubeletconfig.KubeletAuthorization{
			Mode: kubeletconfig.KubeletAuthorizationModeAlwaysAllow,
		},
		ClusterDNS:                    []string{routerAddress},
		ClusterDomain:                 clusterDomain,
		MakeIPTablesUtilChains:        new(false),
		LocalStorageCapacityIsolation: new(false),
		NodeStatusReportFrequency:     metav1.Duration{Duration: 10 * time.Second},
	})
	if err != nil {
		return err
	}
	linked := os.Link(dir.path("images.tar"), dir.path(n.name(), "images.tar"))
	if errors.Is(linked, fs.ErrExist) {
		linked = nil
	}
	return errors.Join(linked,
		writeFile(dir.path(n.name(), "kubelet.json"), string(kubelet)),
		writeFile(dir.path(n.name(), "containerd.toml"), containerdConfig),
		writeFile(dir.path(n.name(), "cni", "pods.conflist"), fmt.Sprintf(cniConfig, n.podCIDR())))
}
