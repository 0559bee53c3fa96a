// Package fake stands in for hardware: it renders the profile of a machine as a sysfs tree, which
// the real discovery then reads.
package fake

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/internal/manifest"
)

const kind = "FakeProfile"

// Profile describes a machine.
type Profile struct {
	metav1.TypeMeta `json:",inline"`

	ExtendedResource *ExtendedResource `json:"extendedResource,omitempty"`
	Adapters         []Model           `json:"adapters,omitempty"`
	GPUs             []Place           `json:"gpus,omitempty"`
}

// ExtendedResource is what the node can advertise as capacity. Count limits sharing; it counts no devices.
type ExtendedResource struct {
	Name  string `json:"name"`
	Count int64  `json:"count"`
}

// Model is a kind of adapter, and the devices of that kind.
type Model struct {
	// Port is the one port, unless there are Ports.
	Port `json:",inline"`

	Ports           []Port `json:"ports,omitempty"`
	Driver          string `json:"driver,omitempty"`
	PCIID           string `json:"pciID,omitempty"`
	Firmware        string `json:"firmware,omitempty"`
	VirtualFunction bool   `json:"virtualFunction,omitempty"`
	// NVSwitch marks management ports, and NoVerbs adapters without a verbs node. Neither is offered.
	NVSwitch bool     `json:"nvswitch,omitempty"`
	NoVerbs  bool     `json:"noVerbs,omitempty"`
	Devices  []Device `json:"devices"`
}

// Port is a port of a Model.
type Port struct {
	LinkType v1alpha1.LinkType `json:"linkType,omitempty"`
	RateGbps float64           `json:"rateGbps,omitempty"`
	Down     bool              `json:"down,omitempty"`
}

// Device is one adapter. Without a PCI address it is a software device.
type Device struct {
	IBDev string `json:"ibdev"`

	Place `json:",inline"`

	Netdev      string `json:"netdev,omitempty"`
	Subfunction *int   `json:"subfunction,omitempty"`
}

// Place is where a PCI function sits. Without a PCIeRoot it hangs under a hypervisor's bus.
type Place struct {
	PCI      string `json:"pci,omitempty"`
	PCIeRoot string `json:"pcieRoot,omitempty"`
	NUMANode *int64 `json:"numaNode,omitempty"`
}

func (m Model) ports() []Port {
	if len(m.Ports) > 0 {
		return m.Ports
	}
	return []Port{m.Port}
}

// Parse reads and checks a profile.
func Parse(data []byte) (Profile, error) {
	var p Profile
	found, err := config.Decode(data, kind, &p, &p.TypeMeta)
	if err == nil && !found {
		err = errors.New("it is empty; `fabric-driver capture` writes one")
	}
	if err != nil {
		return Profile{}, err
	}
	p.TypeMeta = metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: kind}
	return p, p.normalize()
}

//go:embed profiles/*.yaml
var builtin embed.FS

// Builtin lists the names of the built-in profiles.
func Builtin() []string {
	entries, _ := builtin.ReadDir("profiles")
	var names []string
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".yaml"))
	}
	slices.Sort(names)
	return names
}

// Library finds profiles: the user's own, as NAME.yaml in Dir, and then the built-in ones.
type Library struct{ Dir string }

// Named returns the profile of a name, which never leads out of the library.
func (l Library) Named(name string) (Profile, error) {
	var data []byte
	err := fs.ErrNotExist
	if file := strings.ToLower(name) + ".yaml"; len(validation.IsDNS1123Subdomain(file)) == 0 {
		if l.Dir != "" {
			data, err = manifest.ReadFile(filepath.Join(l.Dir, file))
		}
		if errors.Is(err, fs.ErrNotExist) {
			data, err = builtin.ReadFile("profiles/" + file)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Profile{}, unknownProfileError(name)
	}
	return parseAs(name, data, err)
}

// NamedOrFile is Named, or else reads a file.
func (l Library) NamedOrFile(name string) (Profile, error) {
	p, err := l.Named(name)
	if _, statErr := os.Stat(name); statErr != nil || !errors.Is(err, unknownProfileError(name)) {
		return p, err
	}
	data, err := manifest.ReadFile(name)
	return parseAs(name, data, err)
}

func parseAs(name string, data []byte, readErr error) (Profile, error) {
	p, err := Parse(data)
	if err = cmp.Or(readErr, err); err != nil {
		return Profile{}, fmt.Errorf("profile %.200q: %w", name, err)
	}
	return p, nil
}

type unknownProfileError string

func (name unknownProfileError) Error() string {
	return fmt.Sprintf("there is no profile %.200q; bring your own, or use one of %s", string(name),
		strings.Join(Builtin(), ", "))
}
