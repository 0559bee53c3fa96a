// Package grant decides what the containers of an allocated claim get.
package grant

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/devicerule"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

// Grant is fixed when a claim is first prepared.
// It names adapters, never device nodes: those change with a reboot.
type Grant struct {
	// Allocation is the Fingerprint of the allocation that the grant was made for.
	Allocation string
	Requests   []Request
}

// Request is what a container gets by naming one request of the claim.
type Request struct {
	// Name is "request" or "request/subrequest".
	Name    string
	Devices []Device
	// AdminAccess is for monitoring: the request is not a holder.
	AdminAccess bool
	Memlock     memlock.Limit
	// MemlockAtMost makes Memlock a bound on the runtime's limit, rather than the limit.
	MemlockAtMost bool
	ExportEnv     []v1alpha1.Library
	Management    []v1alpha1.ManagementNode
	Traffic       v1alpha1.Traffic

	Limits config.Limits
	// CgroupRules keep their majors' names, whose numbers change with a reboot.
	CgroupRules []devicerule.Rule
	Interfaces  []Interface
	// MovesAdapters means that the RDMA devices themselves go into the Pod's network namespace.
	MovesAdapters bool
	// OnePod means that a second Pod which names the claim is refused.
	OnePod bool

	// network is the class's setting, until Plan has made Interfaces of it.
	network *v1alpha1.Network
}

// Device is an allocated device and the adapters that it stood for.
type Device struct {
	Pool      string
	Name      string
	ShareID   *types.UID
	Adapters  []string
	Exclusive bool
	// Fake keeps the grant from a real adapter with the same address, and a real grant from a fake one.
	Fake bool
	// MinActive is how many of the adapters the group promises to be active; 0 for all.
	MinActive int
}

// Policy is what the node allows.
type Policy struct {
	// Pool is the node's name.
	Pool    string
	Ceiling memlock.Limit
	// NoHook means that no limit can be set.
	NoHook bool
	Limits config.Limits
	// NRI means that the driver has an NRI plugin, connected or not.
	NRI bool
}

// Plan makes the grant for an allocation. Results of other drivers are not its business.
func Plan(allocation resourceapi.DeviceAllocationResult, o offer.Offer, policy Policy) (Grant, error) {
	g := Grant{Allocation: Fingerprint(allocation)}
	for _, result := range allocation.Results {
		if result.Driver != v1alpha1.DriverName {
			continue
		}
		if err := g.add(result, allocation.Config, o, policy); err != nil {
			return Grant{}, fmt.Errorf("request %s: %w", result.Request, err)
		}
	}
	return g, nil
}

func (g *Grant) add(
	result resourceapi.DeviceRequestAllocationResult, configs []resourceapi.DeviceAllocationConfiguration,
	o offer.Offer, policy Policy,
) error {
	if result.Pool != policy.Pool {
		return fmt.Errorf("device %s belongs to node %s, not to %s; let the scheduler place the Pod", result.Device,
			result.Pool, policy.Pool)
	}
	i := slices.IndexFunc(g.Requests, func(r Request) bool { return r.Name == result.Request })
	if i < 0 {
		request, err := configure(result, configs, policy)
		if err != nil {
			return err
		}
		i = len(g.Requests)
		g.Requests = append(g.Requests, request)
	}
	target, err := o.Resolve(result.Device)
	if err != nil {
		return err
	}
	device := Device{Pool: result.Pool, Name: result.Device, ShareID: result.ShareID, Exclusive: target.Exclusive}
	for _, a := range target.Adapters {
		device.Adapters = append(device.Adapters, a.Name)
		device.Fake = a.Fake
	}
	if least := o.MinActive(result.Device, len(target.Adapters)); least < len(target.Adapters) {
		device.MinActive = least
	}
	request := &g.Requests[i]
	request.Devices = append(request.Devices, device)
	if request.AdminAccess {
		return nil
	}
	if err := request.addInterfaces(target, policy.Pool); err != nil {
		return err
	}
	request.MovesAdapters = o.Unshared
	request.OnePod = request.OnePod || o.Unshared || len(request.Interfaces) > 0 || target.Exclusive && policy.NRI
	return nil
}

// Fingerprint tells one allocation of a claim from the next: a claim that outlives its Pods
// keeps its UID, and may get other devices or another class config.
func Fingerprint(allocation resourceapi.DeviceAllocationResult) string {
	hash := sha256.New()
	for _, r := range allocation.Results {
		if r.Driver == v1alpha1.DriverName {
			fmt.Fprintf(hash, "%q %q %q %q\n", r.Request, r.Pool, r.Device, ptr.Deref(r.ShareID, ""))
		}
	}
	for _, c := range allocation.Config {
		if isOurs(c) {
			fmt.Fprintf(hash, "%q %q %q\n", c.Source, c.Requests, c.Opaque.Parameters.Raw)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Holds maps each adapter that the grant holds to whether it does so exclusively.
func (g Grant) Holds() map[string]bool {
	holds := map[string]bool{}
	for _, r := range g.Requests {
		if r.AdminAccess {
			continue
		}
		for _, d := range r.Devices {
			for _, adapter := range d.Adapters {
				holds[adapter] = holds[adapter] || d.Exclusive
			}
		}
	}
	return holds
}

// Exclusive tells whether the grant holds any adapter exclusively.
func (g Grant) Exclusive() bool {
	return slices.ContainsFunc(g.Requests, func(r Request) bool {
		return !r.AdminAccess && slices.ContainsFunc(r.Devices, func(d Device) bool {
			return d.Exclusive && len(d.Adapters) > 0
		})
	})
}

// Clash returns an adapter that both grants hold, and one of them exclusively.
func (g Grant) Clash(other Grant) (string, bool) {
	ours := g.Holds()
	theirs := other.Holds()
	for _, adapter := range slices.Sorted(maps.Keys(ours)) {
		if exclusive, held := theirs[adapter]; held && (exclusive || ours[adapter]) {
			return adapter, true
		}
	}
	return "", false
}

// NamespaceLabels maps the labels that the claim's namespace must have to what needs them.
func (g Grant) NamespaceLabels() map[string]string {
	labels := map[string]string{}
	for _, r := range g.Requests {
		if len(r.Management) > 0 {
			labels[v1alpha1.LabelAllowManagement] = "management nodes"
		}
		if len(r.CgroupRules) > 0 {
			labels[v1alpha1.LabelAllowCgroupRules] = "cgroup rules"
		}
		if len(r.Interfaces) > 0 {
			labels[v1alpha1.LabelAllowNetwork] = "network interfaces"
		}
	}
	return labels
}

// NeedsNRI tells whether CDI alone would deliver the request wrongly.
func (r Request) NeedsNRI() bool {
	return r.OnePod || len(r.CgroupRules) > 0 || r.Limits != config.Limits{}
}

// OnePod tells whether any request is for one Pod only.
func (g Grant) OnePod() bool {
	return slices.ContainsFunc(g.Requests, func(r Request) bool { return r.OnePod })
}
