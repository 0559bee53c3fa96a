package grant

import (
	"cmp"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

func isOurs(c resourceapi.DeviceAllocationConfiguration) bool {
	return c.Opaque != nil && c.Opaque.Driver == v1alpha1.DriverName
}

// configure merges by source, not by order: the ceiling bounds the class, and the class the claim.
func configure(
	result resourceapi.DeviceRequestAllocationResult,
	configs []resourceapi.DeviceAllocationConfiguration, policy Policy,
) (Request, error) {
	var class, claim config.Grant
	for _, c := range resourceclaim.ConfigForResult(configs, result) {
		if !isOurs(c) {
			continue
		}
		into, source := &claim, "the claim"
		if c.Source == resourceapi.AllocationConfigSourceClass {
			into, source = &class, "its DeviceClass"
		}
		parsed, err := config.ParseGrant(c.Opaque.Parameters.Raw)
		if err != nil {
			return Request{}, fmt.Errorf("the GrantConfig of %s: %w", source, err)
		}
		*into = overlay(*into, parsed)
	}
	if field := classOnlyField(claim); field != "" {
		return Request{}, fmt.Errorf("the GrantConfig of the claim: %s: only a DeviceClass may set it; "+
			"remove it, and ask an administrator for a class that has it", field)
	}
	bound := class.Limits.Within(policy.Limits)
	limits := claim.Limits.Within(bound)
	if claim.Limits.Handles > limits.Handles || claim.Limits.Objects > limits.Objects {
		return Request{}, fmt.Errorf("the GrantConfig of the claim: limits: "+
			"that is more than its DeviceClass or the driver's ceiling allows (%s); "+
			"ask for less, or leave it out", formatLimits(bound))
	}

	request := Request{
		Name:        result.Request,
		AdminAccess: ptr.Deref(result.AdminAccess, false),
		ExportEnv:   overlay(class, claim).ExportEnv,
		Management:  class.Management,
		Limits:      limits,
		CgroupRules: class.CgroupRules,
		Traffic:     class.Traffic,
		network:     class.Network,
	}
	var err error
	request.Memlock, request.MemlockAtMost, err = boundMemlock(class.Memlock, claim.Memlock, policy)
	return request, err
}

func classOnlyField(g config.Grant) string {
	switch {
	case len(g.Management) > 0:
		return "management"
	case len(g.CgroupRules) > 0:
		return "cgroupRules"
	case g.Network != nil:
		return "network"
	case g.Traffic.TrafficClass != nil:
		return "trafficClass"
	case g.Traffic.ServiceLevel != nil:
		return "serviceLevel"
	case g.Traffic.PartitionKey != "":
		return "partitionKey"
	}
	return ""
}

func overlay(under, over config.Grant) config.Grant {
	under.Limits = config.Limits{
		Handles: cmp.Or(over.Limits.Handles, under.Limits.Handles),
		Objects: cmp.Or(over.Limits.Objects, under.Limits.Objects),
	}
	under.Network = cmp.Or(over.Network, under.Network)
	under.Traffic = overlayTraffic(under.Traffic, over.Traffic)
	if over.CgroupRules != nil {
		under.CgroupRules = over.CgroupRules
	}
	if over.Memlock != nil {
		under.Memlock = over.Memlock
	}
	if over.ExportEnv != nil {
		under.ExportEnv = over.ExportEnv
	}
	if over.Management != nil {
		under.Management = over.Management
	}
	return under
}

func overlayTraffic(under, over v1alpha1.Traffic) v1alpha1.Traffic {
	return v1alpha1.Traffic{
		TrafficClass: cmp.Or(over.TrafficClass, under.TrafficClass),
		ServiceLevel: cmp.Or(over.ServiceLevel, under.ServiceLevel),
		PartitionKey: cmp.Or(over.PartitionKey, under.PartitionKey),
	}
}

// boundMemlock lowers a class to the ceiling, since one class serves nodes with different
// ceilings, and refuses a claim that asks for more than it may have.
func boundMemlock(class, claim *memlock.Limit, policy Policy) (limit memlock.Limit, atMost bool, err error) {
	bound, boundBy := policy.Ceiling, "the driver's ceiling"
	if policy.NoHook {
		if class != nil && *class != memlock.Inherit {
			return 0, false,
				fmt.Errorf("the GrantConfig of its DeviceClass: memlock: %s needs the hook, "+
					"which this driver runs without; "+
					"set it to inherit, or give the driver a folder for the hook", class)
		}
		bound, boundBy = memlock.Inherit, "a driver without the hook"
	}
	if class != nil && *class < bound {
		bound, boundBy = *class, "its DeviceClass"
	}
	limit = ptr.Deref(claim, bound)
	if limit > bound {
		return 0, false,
			fmt.Errorf("the GrantConfig of the claim: memlock: %s is more than %s allows (%s); ask for less, "+
				"or leave it out",
				limit, boundBy, bound)
	}
	// The runtime's own limit may be unlimited, so inheriting it must not get round a quantity.
	if limit == memlock.Inherit && !policy.NoHook {
		for _, outer := range []memlock.Limit{bound, policy.Ceiling, ptr.Deref(class, memlock.Unlimited)} {
			if outer != memlock.Inherit && outer != memlock.Unlimited {
				return outer, true, nil
			}
		}
	}
	return limit, false, nil
}
