package probe

import (
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// end is an adapter as one end of a rail.
type end struct {
	v1alpha1.AdapterReport

	RateMbps int64 `json:"rateMbps"`
	PathMbps int64 `json:"pathMbps"`
	Emulated bool  `json:"emulated"`

	path path
}

// ends makes every check of Check but the transfer. There is always one, if only to say that there is none.
func (c checker) ends() []end {
	var all []end
	for _, adapter := range c.candidates() {
		adapter.Reason = v1alpha1.ReasonUsable
		p, f := c.inspect(&adapter)
		if f != nil {
			adapter.Reason, adapter.Message = f.reason, f.message
		}
		device := ibsysfs.Open(c.SysfsRoot, adapter.IBDev)
		all = append(all, end{
			adapter, p.port.RateMbps, p.streamMbps(adapter.IBDev, device.PCIePathMbps()), device.Emulated(), p,
		})
	}
	if len(all) == 0 {
		none := c.summarize(nil)
		return []end{{AdapterReport: v1alpha1.AdapterReport{Reason: none.Reason, Message: none.Message}}}
	}
	return all
}

// streamMbps is about what one queue pair can move between the wire and host memory.
func (p path) streamMbps(ibdev string, pcieMbps int64) int64 {
	mbps := p.port.RateMbps
	// A queue pair keeps to one of a bond's two ports. A Pod cannot see the host's netdevs, only their names.
	if strings.Contains(ibdev, "bond") || strings.HasPrefix(p.gid.Netdev, "bond") {
		mbps /= 2
	}
	// PCIe's encoding and headers take about a fifth.
	if pcieMbps > 0 {
		mbps = min(mbps, pcieMbps*4/5)
	}
	return mbps
}
