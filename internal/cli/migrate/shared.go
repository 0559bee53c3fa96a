package migrate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/manifest"
)

// sharedConfig is the config.json of the RDMA shared device plugin.
type sharedConfig struct {
	// The driver follows the hardware by itself.
	PeriodicUpdateInterval int               `json:"periodicUpdateInterval"`
	ConfigList             []json.RawMessage `json:"configList"`
}

type sharedEntry struct {
	ResourceName   string   `json:"resourceName"`
	ResourcePrefix string   `json:"resourcePrefix"`
	RDMAHCAMax     int      `json:"rdmaHcaMax"`
	Devices        []string `json:"devices"`
	Selectors      struct {
		Vendors   []string `json:"vendors"`
		DeviceIDs []string `json:"deviceIDs"`
		Drivers   []string `json:"drivers"`
		IfNames   []string `json:"ifNames"`
		LinkTypes []string `json:"linkTypes"`
	} `json:"selectors"`
}

// AddFile takes configs of the shared plugin, each by itself or in its ConfigMap. Other objects beside them are passed
// over.
func (p *Plan) AddFile(source string, data []byte) error {
	documents, err := manifest.Split(data)
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	before := p.configs
	for _, document := range documents {
		err = errors.Join(err, p.addDocument(source, document))
	}
	if err == nil && p.configs == before {
		err = fmt.Errorf("%s has no configList; give the shared plugin's config.json, or its ConfigMap", source)
	}
	return err
}

func (p *Plan) addDocument(source string, document []byte) (err error) {
	var object struct {
		Kind  string
		Items []json.RawMessage
		Data  map[string]string
	}
	_ = json.Unmarshal(document, &object) // Other kinds may have other things under these names.
	for _, item := range object.Items {
		err = errors.Join(err, p.addDocument(source, item))
	}
	switch object.Kind {
	case "":
		p.addConfig(source, document)
	case "ConfigMap":
		return p.AddConfigMap(source, &corev1.ConfigMap{Data: object.Data})
	}
	return err
}

// AddConfigMap takes the keys that hold a config of the shared plugin.
func (p *Plan) AddConfigMap(source string, stored *corev1.ConfigMap) (err error) {
	for _, key := range slices.Sorted(maps.Keys(stored.Data)) {
		if strings.Contains(strings.ToLower(stored.Data[key]), `"configlist"`) {
			err = errors.Join(err, p.AddFile(source+", key "+key, []byte(stored.Data[key])))
		}
	}
	return err
}

func (p *Plan) addConfig(source string, document []byte) {
	var config sharedConfig
	unknown, err := readAsThePlugin(document, &config)
	if len(config.ConfigList) == 0 {
		return
	}
	p.configs++
	if err = cmp.Or(err, unknown); err != nil {
		p.leaveOut("%s: %v", source, err)
	}
	for i, raw := range config.ConfigList {
		var entry sharedEntry
		unknown, err := readAsThePlugin(raw, &entry)
		place := fmt.Sprintf("%s: configList[%d] (%s)", source, i, entry.name())
		// Without a selector of the wrong type, the others would match more.
		if err != nil {
			p.leaveOut("%s: the whole entry, since a field has the wrong type: %v", place, err)
			continue
		}
		if unknown != nil {
			p.leaveOut("%s: %v", place, unknown)
		}
		p.addEntry(place, entry)
	}
}

// readAsThePlugin takes names in any letter case. It returns the first field that the plugin would pass over.
func readAsThePlugin(document []byte, into any) (unknown, err error) {
	if err := json.Unmarshal(document, into); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into), nil
}

func (e sharedEntry) name() string { return cmp.Or(e.ResourcePrefix, "rdma") + "/" + e.ResourceName }

func (p *Plan) addEntry(place string, e sharedEntry) {
	linkTypes, unknown := linkTypesOf(e.Selectors.LinkTypes)
	tests := slices.Concat(
		oneOf(v1alpha1.AttributeVendorID, e.Selectors.Vendors),
		oneOf(v1alpha1.AttributeDeviceID, e.Selectors.DeviceIDs),
		oneOf(v1alpha1.AttributeDriver, e.Selectors.Drivers), oneOf(v1alpha1.AttributeNetdev, e.Selectors.IfNames),
		oneOf(v1alpha1.AttributeLinkType, linkTypes))
	for _, name := range unknown {
		p.leaveOut("%s: the link type %q, which is neither ether nor infiniband", place, name)
	}
	switch name := e.name(); {
	case len(validation.IsQualifiedName("requests."+name)) > 0 || strings.Contains(name, "kubernetes.io/") ||
		strings.HasPrefix(name, "requests."):
		p.leaveOut("%s: that is not a name that a device plugin can have", place)
	case e.RDMAHCAMax < 1:
		p.leaveOut("%s: its rdmaHcaMax is %d, so it has no units", place, e.RDMAHCAMax)
	case len(unknown) > 0 && len(linkTypes) == 0:
		p.leaveOut("%s: no adapter has any of its link types", place)
	case len(tests) > 0 == (len(e.Devices) > 0):
		p.leaveOut("%s: it needs either selectors or devices, and the plugin refuses it too", place)
	default:
		if e.RDMAHCAMax > v1alpha1.MaxUnits {
			p.leaveOut("%s: the units of rdmaHcaMax past the limit of %d", place, v1alpha1.MaxUnits)
		}
		p.add(place, v1alpha1.ExtendedResource{
			Name: name, Unit: v1alpha1.UnitGroup, Count: new(min(e.RDMAHCAMax, v1alpha1.MaxUnits)),
			Selector: strings.Join(append(tests, oneOf(v1alpha1.AttributeNetdev, e.Devices)...), " &&\n"),
		})
	}
}

// linkTypesOf takes the names that netlink has for a netdev's type.
func linkTypesOf(names []string) (ours, unknown []string) {
	for _, name := range names {
		switch name {
		case "ether":
			ours = append(ours, string(v1alpha1.LinkRoCE), string(v1alpha1.LinkIWARP))
		case "infiniband":
			ours = append(ours, string(v1alpha1.LinkInfiniBand))
		default:
			unknown = append(unknown, name)
		}
	}
	return ours, unknown
}

// oneOf returns no test for no values: the plugin then takes any.
func oneOf(attribute string, values []string) []string {
	if len(values) == 0 {
		return nil
	}
	var quoted []string
	for _, value := range values {
		quoted = append(quoted, strconv.Quote(value))
	}
	return []string{
		fmt.Sprintf(`device.attributes[%q].?%s.orValue("") in [%s]`, v1alpha1.DriverName, attribute,
			strings.Join(quoted, ", ")),
	}
}
