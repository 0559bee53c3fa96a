package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Resource is an extended resource. Its adapters are those of Selector, else of Group, else of the preferred group.
type Resource struct {
	Name       string
	Unit       v1alpha1.ResourceUnit
	Count      int
	Group      string
	Selector   *Selector
	Management []v1alpha1.ManagementNode
}

// Serves tells whether an extended resource has a name.
func (d *Driver) Serves(name string) bool {
	return slices.ContainsFunc(d.Resources, func(r Resource) bool { return r.Name == name })
}

func (d *Driver) setResources(given []v1alpha1.ExtendedResource, complete Attributes) error {
	if len(given) > v1alpha1.MaxExtendedResources {
		return fmt.Errorf("extendedResources: %d are more than the limit of %d", len(given),
			v1alpha1.MaxExtendedResources)
	}
	for i, entry := range given {
		if err := d.checkResourceName(entry.Name); err != nil {
			return fmt.Errorf("extendedResources[%d].name: %w", i, err)
		}
		resource, err := d.parseResource(entry, complete)
		if err != nil {
			return fmt.Errorf("extendedResources[%d].%w (%s)", i, err, entry.Name)
		}
		d.Resources = append(d.Resources, resource)
	}
	return nil
}

// checkResourceName has the kubelet's rules. A quota's name for the resource starts with "requests.".
func (d *Driver) checkResourceName(name string) error {
	earlier := slices.IndexFunc(d.Resources, func(r Resource) bool { return r.Name == name })
	switch {
	case !strings.Contains(name, "/") || strings.HasPrefix(name, "requests.") ||
		len(validation.IsQualifiedName("requests."+name)) > 0:
		return fmt.Errorf("%.70q is not the name of an extended resource, such as rdma/ib", name)
	case strings.Contains(name, "kubernetes.io/"):
		return fmt.Errorf("%s is under kubernetes.io, which Kubernetes keeps for itself; choose another prefix", name)
	case earlier >= 0:
		return fmt.Errorf("extendedResources[%d] is also named %s; remove or rename one", earlier, name)
	}
	return nil
}

func (d *Driver) parseResource(given v1alpha1.ExtendedResource, complete Attributes) (r Resource, err error) {
	r = Resource{
		Name: given.Name, Unit: v1alpha1.ResourceUnit(strings.ToLower(string(given.Unit))), Group: given.Group,
		Count: ptr.Deref(given.Count, DefaultGroupHolders),
	}
	switch known := d.groupNames(); {
	case r.Unit != v1alpha1.UnitGroup && r.Unit != v1alpha1.UnitAdapter:
		return r, fmt.Errorf("unit: %.40q is not group or adapter", r.Unit)
	case r.Unit == v1alpha1.UnitAdapter && given.Count != nil:
		return r, errors.New("count: a node has as many units of adapter as it has adapters; remove it")
	case r.Count < 1 || r.Count > v1alpha1.MaxUnits:
		return r, fmt.Errorf("count: %d is not between 1 and %d; leave it out for the default", r.Count,
			v1alpha1.MaxUnits)
	case r.Group != "" && given.Selector != "":
		return r, errors.New("selector: it takes the place of group; remove one of the two")
	case r.Group != "" && !slices.Contains(known, r.Group):
		return r, fmt.Errorf("group: there is no group %.40q; name one of %s", r.Group, strings.Join(known, ", "))
	case r.Group == "" && given.Selector == "" && len(d.Groups) > 0 &&
		!slices.ContainsFunc(d.Groups, func(g Group) bool { return g.Default }):
		return r, fmt.Errorf("group: no group is the default, and so none is preferred; name one of %s",
			strings.Join(known, ", "))
	}
	if given.Selector != "" {
		selector, err := compileSelector(given.Selector, complete)
		if err != nil {
			return r, fmt.Errorf("selector: %w", err)
		}
		r.Selector = &selector
	}
	if len(given.Management) > 0 {
		r.Management, err = parseManagement(given.Management)
	}
	return r, err
}

// groupNames are those that a node can have.
func (d *Driver) groupNames() (names []string) {
	for _, g := range d.Groups {
		names = append(names, g.Name)
	}
	if len(names) > 0 {
		return names
	}
	for _, linkType := range []v1alpha1.LinkType{v1alpha1.LinkInfiniBand, v1alpha1.LinkRoCE, v1alpha1.LinkIWARP} {
		names = append(names, string(linkType), string(linkType)+v1alpha1.OtherGroupSuffix)
	}
	return append(names, string(v1alpha1.LinkEFA))
}
