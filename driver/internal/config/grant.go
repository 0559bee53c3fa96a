package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/devicerule"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

// Grant is a checked GrantConfig. A nil field was not set.
type Grant struct {
	Memlock     *memlock.Limit
	ExportEnv   []v1alpha1.Library
	Management  []v1alpha1.ManagementNode
	Limits      Limits
	CgroupRules []devicerule.Rule
	Network     *v1alpha1.Network
	Traffic     v1alpha1.Traffic
}

const maxCgroupRules = 64

// Limits are those of the rdma cgroup; 0 is none. They are stored.
type Limits struct {
	Handles int32
	Objects int32
}

// Within lowers the limits to others.
func (l Limits) Within(bound Limits) Limits {
	lower := func(a, b int32) int32 { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	return Limits{lower(l.Handles, bound.Handles), lower(l.Objects, bound.Objects)}
}

func parseLimits(given v1alpha1.Limits) (Limits, error) {
	if ptr.Deref(given.Handles, 1) < 1 || ptr.Deref(given.Objects, 1) < 1 {
		return Limits{}, errors.New("limits: handles and objects must be 1 or more; leave one out for no limit")
	}
	return Limits{ptr.Deref(given.Handles, 0), ptr.Deref(given.Objects, 0)}, nil
}

func parseTraffic(t v1alpha1.Traffic) (v1alpha1.Traffic, error) {
	if class := ptr.Deref(t.TrafficClass, 0); class < 0 || class > 255 {
		return t, fmt.Errorf("trafficClass: %d is out of range; give 0 to 255, such as 106 for DSCP 26 with ECN", class)
	}
	if level := ptr.Deref(t.ServiceLevel, 0); level < 0 || level > 15 {
		return t, fmt.Errorf("serviceLevel: %d is out of range; give 0 to 15", level)
	}
	partition, err := t.PartitionKey.Partition()
	if err != nil {
		return t, fmt.Errorf("partitionKey: %w", err)
	}
	if partition != 0 {
		t.PartitionKey = v1alpha1.PartitionKey(fmt.Sprintf("%#x", partition|0x8000))
	}
	return t, nil
}

func parseCgroupRules(texts []string) ([]devicerule.Rule, error) {
	if len(texts) > maxCgroupRules {
		return nil, fmt.Errorf("cgroupRules: %d are more than the limit of %d", len(texts), maxCgroupRules)
	}
	var rules []devicerule.Rule
	for i, text := range texts {
		rule, err := devicerule.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("cgroupRules[%d]: %w", i, err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// ParseGrant reads the opaque parameters of a class or a claim.
func ParseGrant(data []byte) (Grant, error) {
	var document v1alpha1.GrantConfig
	found, err := Decode(data, v1alpha1.KindGrantConfig, &document, &document.TypeMeta)
	if err != nil {
		return Grant{}, err
	}
	if !found {
		return Grant{}, errors.New("the parameters are empty; give apiVersion and kind, or remove them")
	}

	var grant Grant
	if document.Memlock != "" {
		limit, err := memlock.Parse(document.Memlock)
		if err != nil {
			return Grant{}, fmt.Errorf("memlock: %w", err)
		}
		grant.Memlock = &limit
	}
	grant.ExportEnv, err = setOf("exportEnv", document.ExportEnv,
		v1alpha1.LibraryNCCL, v1alpha1.LibraryUCX, v1alpha1.LibraryNVSHMEM, v1alpha1.LibraryMooncake,
		v1alpha1.LibraryLibfabric)
	if err != nil {
		return Grant{}, err
	}
	if grant.Limits, err = parseLimits(document.Limits); err != nil {
		return Grant{}, err
	}
	if grant.CgroupRules, err = parseCgroupRules(document.CgroupRules); err != nil {
		return Grant{}, err
	}
	grant.Network = document.Network
	if grant.Network != nil {
		if err := checkNetwork(grant.Network); err != nil {
			return Grant{}, fmt.Errorf("network.%w", err)
		}
	}
	if grant.Traffic, err = parseTraffic(document.Traffic); err != nil {
		return Grant{}, err
	}
	grant.Management, err = parseManagement(document.Management)
	return grant, err
}

func parseManagement(given []v1alpha1.ManagementNode) ([]v1alpha1.ManagementNode, error) {
	return setOf("management", given, v1alpha1.ManagementUMAD, v1alpha1.ManagementISSM)
}

// setOf returns the values in lower case, sorted and once each. Nil and empty stay distinct.
func setOf[T ~string](field string, values []T, known ...T) ([]T, error) {
	for i, value := range values {
		values[i] = T(strings.ToLower(strings.TrimSpace(string(value))))
		if !slices.Contains(known, values[i]) {
			return nil, fmt.Errorf("%s[%d]: %.60q is not one of %v", field, i, value, known)
		}
	}
	slices.Sort(values)
	return slices.Compact(values), nil
}
