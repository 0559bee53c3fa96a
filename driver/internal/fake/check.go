package fake

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const (
	maxDevices = 512
	maxPorts   = 8
	maxGPUs    = 64
	maxRate    = 100_000
)

// Names become paths in the rendered tree, so none may hold a slash or be dots alone.
var (
	pciFormat   = regexp.MustCompile(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	rootFormat  = regexp.MustCompile(`^pci[0-9a-f]{4,8}:[0-9a-f]{2}$`)
	idFormat    = regexp.MustCompile(`^[0-9a-f]{4}:[0-9a-f]{4}$`)
	nameFormat  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+@-]{0,62}$`)
	labelFormat = regexp.MustCompile(`^[!-~]([ -~]{0,62}[!-~])?$`)
)

// optional checks a field that may be empty.
func optional(field, value string, format *regexp.Regexp, example string) error {
	if value != "" && !format.MatchString(value) {
		return fmt.Errorf("%s: %.70q does not read like %q", field, value, example)
	}
	return nil
}

// normalize checks the profile, and lowers the case of what has none.
func (p *Profile) normalize() error {
	if p.ExtendedResource != nil {
		if err := p.ExtendedResource.check(); err != nil {
			return fmt.Errorf("extendedResource.%w", err)
		}
	}
	taken := newOccupancy()
	for i := range p.Adapters {
		if err := p.Adapters[i].normalize(taken); err != nil {
			return fmt.Errorf("adapters[%d].%w", i, err)
		}
	}
	if len(p.GPUs) > maxGPUs {
		return fmt.Errorf("gpus: %d are more than the limit of %d", len(p.GPUs), maxGPUs)
	}
	for i := range p.GPUs {
		gpu := &p.GPUs[i]
		err := gpu.normalize()
		if _, used := taken.places[gpu.PCI]; err == nil && (gpu.PCI == "" || used) {
			err = fmt.Errorf("pci: %q is not an address of its own", gpu.PCI)
		}
		if err != nil {
			return fmt.Errorf("gpus[%d].%w", i, err)
		}
		taken.places[gpu.PCI] = *gpu
	}
	return nil
}

func (r ExtendedResource) check() error {
	domain, _, qualified := strings.Cut(r.Name, "/")
	switch {
	// A quota names it with this prefix, and must be able to.
	case !qualified || len(validation.IsQualifiedName("requests."+r.Name)) > 0 ||
		len(validation.IsQualifiedName(r.Name)) > 0:
		return fmt.Errorf("name: %.100q is not a qualified name; give it a domain, as in rdma/ib", r.Name)
	case strings.HasSuffix(domain, "kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io") ||
		strings.HasPrefix(domain, "requests."):
		return fmt.Errorf("name: %q is reserved for Kubernetes; use another domain, as in rdma/ib", r.Name)
	case r.Count < 1:
		return fmt.Errorf("count: %d is less than 1; to advertise nothing, remove extendedResource", r.Count)
	}
	return nil
}

func (m *Model) normalize(taken occupancy) error {
	switch {
	case len(m.Ports) > 0 && m.Port != Port{}:
		return errors.New("ports: linkType, rateGbps and down belong to each port then; move them there")
	case len(m.Ports) > maxPorts:
		return fmt.Errorf("ports: %d are more than the limit of %d", len(m.Ports), maxPorts)
	case len(m.Devices) == 0:
		return errors.New("devices: there is none; add one, or remove this entry")
	case len(m.Ports) == 0:
		if err := m.Port.normalize(); err != nil {
			return err
		}
	}
	for i := range m.Ports {
		err := m.Ports[i].normalize()
		if err == nil && nodeType(m.Ports[i].LinkType) != nodeType(m.Ports[0].LinkType) {
			err = errors.New("linkType: only infiniband and roce mix on one adapter")
		}
		if err != nil {
			return fmt.Errorf("ports[%d].%w", i, err)
		}
	}
	if m.NVSwitch && m.ports()[0].LinkType != v1alpha1.LinkInfiniBand {
		return errors.New("nvswitch: such ports are infiniband; change linkType, or remove it")
	}
	m.PCIID = strings.ToLower(m.PCIID)
	err := cmp.Or(optional("pciID", m.PCIID, idFormat, "15b3:1021"),
		optional("driver", m.Driver, nameFormat, "mlx5_core"),
		optional("firmware", m.Firmware, labelFormat, "28.41.1000"))
	for i := 0; err == nil && i < len(m.Devices); i++ {
		err = m.Devices[i].normalize(*m)
		if err == nil {
			err = taken.add(m.Devices[i])
		}
		if err != nil {
			err = fmt.Errorf("devices[%d].%w", i, err)
		}
	}
	return err
}

func (p *Port) normalize() error {
	known := []v1alpha1.LinkType{v1alpha1.LinkInfiniBand, v1alpha1.LinkRoCE, v1alpha1.LinkIWARP, v1alpha1.LinkEFA}
	p.LinkType = v1alpha1.LinkType(strings.ToLower(string(p.LinkType)))
	if !slices.Contains(known, p.LinkType) {
		return fmt.Errorf("linkType: %.60q is not one of %v", p.LinkType, known)
	}
	if p.RateGbps < 0 || p.RateGbps > maxRate {
		return fmt.Errorf("rateGbps: %v is not between 0 and %d", p.RateGbps, maxRate)
	}
	return nil
}

func (d *Device) normalize(m Model) error {
	err := cmp.Or(d.Place.normalize(), optional("ibdev", d.IBDev, nameFormat, "mlx5_0"),
		optional("netdev", d.Netdev, nameFormat, "eth0"))
	switch {
	case err != nil:
		return err
	case d.IBDev == "":
		return errors.New("ibdev: it is missing; give the kernel's name, such as mlx5_0")
	case d.Subfunction != nil && *d.Subfunction < 0:
		return fmt.Errorf("subfunction: %d is negative", *d.Subfunction)
	case d.PCI == "" && (d.Place != Place{} || d.Subfunction != nil || m.NVSwitch || m.VirtualFunction ||
		m.ports()[0].LinkType == v1alpha1.LinkEFA):
		return errors.New("pci: it is missing, and this is no software device; give an address such as 0000:18:00.0")
	}
	return nil
}

func (p *Place) normalize() error {
	p.PCI = strings.ToLower(p.PCI)
	p.PCIeRoot = strings.ToLower(p.PCIeRoot)
	// nvidia-smi pads the domain to eight digits.
	for strings.Index(p.PCI, ":") > 4 && p.PCI[0] == '0' {
		p.PCI = p.PCI[1:]
	}
	if p.NUMANode != nil && *p.NUMANode == -1 {
		p.NUMANode = nil
	}
	if p.NUMANode != nil && (*p.NUMANode < 0 || *p.NUMANode > 1023) {
		return fmt.Errorf("numaNode: %d is not between 0 and 1023; leave it out if it is unknown", *p.NUMANode)
	}
	return cmp.Or(optional("pci", p.PCI, pciFormat, "0000:18:00.0"),
		optional("pcieRoot", p.PCIeRoot, rootFormat, "pci0000:15"))
}

// occupancy is what earlier devices of a profile have taken.
type occupancy struct {
	ibdevs, identities map[string]bool
	places             map[string]Place
}

func newOccupancy() occupancy {
	return occupancy{ibdevs: map[string]bool{}, identities: map[string]bool{}, places: map[string]Place{}}
}

func (o occupancy) add(d Device) error {
	identity := d.PCI
	if d.Subfunction != nil {
		identity += fmt.Sprint("/", *d.Subfunction)
	}
	earlier, shared := o.places[d.PCI]
	switch {
	case len(o.ibdevs) == maxDevices:
		return fmt.Errorf("ibdev: %q is past the limit of %d devices", d.IBDev, maxDevices)
	case o.ibdevs[d.IBDev]:
		return fmt.Errorf("ibdev: an earlier device is also named %q; rename one", d.IBDev)
	case d.PCI != "" && o.identities[identity]:
		return fmt.Errorf("pci: an earlier device also has %s; give each its own address or subfunction", d.PCI)
	case shared && !reflect.DeepEqual(earlier, d.Place):
		return fmt.Errorf("pci: an earlier device has %s with another pcieRoot or numaNode; make them agree", d.PCI)
	}
	o.ibdevs[d.IBDev], o.identities[identity], o.places[d.PCI] = true, true, d.Place
	return nil
}
