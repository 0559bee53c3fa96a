package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/driver/internal/devicerule"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

// DefaultGroupHolders is how many claims can hold a group unless the config says otherwise.
const DefaultGroupHolders = 64

const (
	maxRules   = 256
	maxGroups  = 32
	maxHolders = 1024
	maxGbps    = 100000
	// A group's name is part of device names, which are DNS labels.
	maxGroupName = 32
)

// Driver is a checked DriverConfig.
type Driver struct {
	Rules []Rule
	// Groups is empty for the automatic groups.
	Groups    []Group
	Resources []Resource
	Ceiling   memlock.Limit
	// Limits is the ceiling of the rdma cgroup.
	Limits         Limits
	DeviceMajors   []devicerule.Major
	EvictOnFailure bool
	Withhold       []v1alpha1.DegradedCause
	// WithoutNetwork is not from the document: this driver cannot enter network namespaces.
	WithoutNetwork bool
}

// Rule says how the adapters that it selects are offered.
type Rule struct {
	Selector           Selector
	Exclude, Exclusive bool
	MaxHolders         int
	Multus             string
	// ExpectedMbps is 0 if the rule names no rate.
	ExpectedMbps int64
}

// Group is a configured group.
type Group struct {
	Name       string
	Selector   Selector
	Default    bool
	MaxHolders int
	// MinActive is 0 for all members.
	MinActive int
	Multus    string
}

// Default is the config of a driver that is given none.
func Default() Driver {
	return Driver{
		Ceiling: memlock.Unlimited, Withhold: []v1alpha1.DegradedCause{v1alpha1.CauseRate, v1alpha1.CausePCIe},
	}
}

// ParseDriver reads a DriverConfig. Selectors are tried on complete,
// the attributes of an adapter that has them all.
func ParseDriver(data []byte, complete Attributes) (Driver, error) {
	var document v1alpha1.DriverConfig
	found, err := Decode(data, v1alpha1.KindDriverConfig, &document, &document.TypeMeta)
	if err == nil && !found {
		// The defaults would offer what the lost content excluded.
		err = errors.New("it is empty; for the defaults, give it only apiVersion and kind, or leave --config out")
	}
	if err != nil {
		return Driver{}, err
	}
	if n := len(document.Adapters); n > maxRules {
		return Driver{}, fmt.Errorf("adapters: %d rules are more than the limit of %d", n, maxRules)
	}
	if n := len(document.Groups); n > maxGroups {
		return Driver{}, fmt.Errorf("groups: %d groups are more than the limit of %d", n, maxGroups)
	}

	driver := Default()
	driver.EvictOnFailure = document.EvictOnFailure
	for i, given := range document.Adapters {
		rule, err := parseRule(given, complete)
		if err != nil {
			return Driver{}, fmt.Errorf("adapters[%d].%w", i, err)
		}
		driver.Rules = append(driver.Rules, rule)
	}
	for i, given := range document.Groups {
		group, err := parseGroup(given, driver.Groups, complete)
		if err != nil {
			return Driver{}, fmt.Errorf("groups[%d].%w", i, err)
		}
		driver.Groups = append(driver.Groups, group)
	}
	if err := driver.setResources(document.ExtendedResources, complete); err != nil {
		return Driver{}, err
	}
	if err := driver.setHealth(document.Health); err != nil {
		return Driver{}, fmt.Errorf("health.%w", err)
	}
	if err := driver.setCeiling(document.Ceiling); err != nil {
		return Driver{}, fmt.Errorf("ceiling.%w", err)
	}
	return driver, nil
}

// HasExclusiveRule tells whether the config can make an adapter exclusive.
func (d *Driver) HasExclusiveRule() bool {
	return slices.ContainsFunc(d.Rules, func(r Rule) bool { return r.Exclusive })
}

func (d *Driver) setHealth(given v1alpha1.Health) error {
	if given.Withhold != nil {
		d.Withhold = nil
	}
	known := v1alpha1.DegradedCauses()
	for i, cause := range given.Withhold {
		j := slices.IndexFunc(known, func(c v1alpha1.DegradedCause) bool {
			return strings.EqualFold(string(c), string(cause))
		})
		if j < 0 {
			return fmt.Errorf("withhold[%d]: %.60q is not one of %v", i, cause, known)
		}
		d.Withhold = append(d.Withhold, known[j])
	}
	return nil
}

func (d *Driver) setCeiling(given v1alpha1.Ceiling) (err error) {
	if given.Memlock != "" {
		if d.Ceiling, err = memlock.Parse(given.Memlock); err != nil {
			return fmt.Errorf("memlock: %w", err)
		}
	}
	if n := len(given.DeviceMajors); n > maxCgroupRules {
		return fmt.Errorf("deviceMajors: %d are more than the limit of %d", n, maxCgroupRules)
	}
	for i, text := range given.DeviceMajors {
		major, err := devicerule.ParseMajor(text)
		if err != nil {
			return fmt.Errorf("deviceMajors[%d]: %w", i, err)
		}
		d.DeviceMajors = append(d.DeviceMajors, major)
	}
	d.Limits, err = parseLimits(given.Limits)
	return err
}

func checkMultusName(name string) error {
	if name != "" && (len(name) > resourceapi.DeviceAttributeMaxValueLength ||
		len(validation.IsQualifiedName(name)) > 0) {
		return fmt.Errorf("multusResourceName: %.70q is not a name of up to 64 characters such as example.com/rail0",
			name)
	}
	return nil
}

func parseRule(given v1alpha1.AdapterRule, complete Attributes) (rule Rule, err error) {
	rule = Rule{Exclude: given.Exclude, Exclusive: given.Exclusive, Multus: given.MultusResourceName}
	if rule.Selector, err = compileSelector(given.Selector, complete); err != nil {
		return rule, fmt.Errorf("selector: %w", err)
	}
	if rule.MaxHolders, err = count("maxHolders", given.MaxHolders, 1); err != nil {
		return rule, err
	}
	rule.ExpectedMbps = 1000 * int64(ptr.Deref(given.ExpectedRateGbps, 0))
	switch gbps := ptr.Deref(given.ExpectedRateGbps, 1); {
	case gbps < 1 || gbps > maxGbps:
		return rule, fmt.Errorf("expectedRateGbps: %d is not between 1 and %d; leave it out to compare with like rails",
			gbps, maxGbps)
	case given.Exclude && (given.Exclusive || given.MaxHolders != nil):
		return rule, errors.New("exclude: an excluded adapter has no holders; remove exclusive and maxHolders")
	case given.Exclusive && rule.MaxHolders > 1:
		return rule, errors.New("maxHolders: an exclusive adapter has one holder; remove maxHolders or exclusive")
	}
	return rule, checkMultusName(rule.Multus)
}

func parseGroup(given v1alpha1.Group, earlier []Group, complete Attributes) (group Group, err error) {
	group = Group{Name: given.Name, Default: given.Default, Multus: given.MultusResourceName}
	if err := checkGroupName(given.Name, earlier); err != nil {
		return group, fmt.Errorf("name: %w", err)
	}
	if group.Selector, err = compileSelector(given.Selector, complete); err != nil {
		return group, fmt.Errorf("selector: %w", err)
	}
	if group.MaxHolders, err = count("maxHolders", given.MaxHolders, DefaultGroupHolders); err != nil {
		return group, err
	}
	group.MinActive, err = count("minActive", given.MinActive, 0)
	return group, cmp.Or(err, checkMultusName(group.Multus))
}

func checkGroupName(name string, earlier []Group) error {
	class := deviceclass.ForGroup(name).Name
	switch {
	case len(name) > maxGroupName || len(validation.IsDNS1123Label(name)) > 0:
		return fmt.Errorf("%.60q is not a name of 1 to %d lower-case letters, digits and inner dashes",
			name, maxGroupName)
	case slices.ContainsFunc(earlier, func(g Group) bool { return g.Name == name }):
		return fmt.Errorf("an earlier group is also named %q; rename one", name)
	case slices.ContainsFunc(deviceclass.Builtin(), func(c *resourceapi.DeviceClass) bool { return c.Name == class }):
		return fmt.Errorf("the group's class would replace the built-in %s; choose another name", class)
	}
	return nil
}

func count(field string, given *int, unset int) (int, error) {
	if given == nil {
		return unset, nil
	}
	if *given < 1 || *given > maxHolders {
		return 0, fmt.Errorf("%s: %d is not between 1 and %d; leave it out for the default", field, *given, maxHolders)
	}
	return *given, nil
}
