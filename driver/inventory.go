package driver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/fake"
	"github.com/fabric-dra/fabric-dra/driver/internal/health"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
)

// PrintInventory writes what the driver would publish on a cluster with every feature, as a
// "table", or in "json" or "yaml" as a List of ResourceSlices; then what is not offered goes to
// notes. It reads SysfsRoot, ConfigFile, NodeName and the fake profile of the options, and changes nothing.
func PrintInventory(out, notes io.Writer, options Options, format string) error {
	encode := yaml.Marshal
	switch strings.ToLower(format) {
	case "yaml":
	case "json":
		encode = func(list any) ([]byte, error) {
			data, err := json.MarshalIndent(list, "", "  ")
			return append(data, '\n'), err
		}
	case "table":
		encode = nil
	default:
		return fmt.Errorf("unknown output format %q; use table, json or yaml", format)
	}
	// As a driver with every feature would read it.
	everything := DefaultOptions()
	everything.ConfigFile, everything.Network.Enabled = options.ConfigFile, true
	cfg, err := openConfig(everything)
	if err != nil {
		return err
	}
	inv, counters, err := scanOnce(options)
	if err == nil {
		err = cfg.check(inv)
	}
	if err != nil {
		return err
	}
	inv, _ = new(health.Monitor).Apply(inv, health.Look{Now: time.Now(), Config: cfg.get(), Counters: counters})
	o := offer.Build(inv, *cfg.get(), offer.Holds{})
	if encode == nil {
		_, err := io.WriteString(out, o.Table())
		return err
	}

	for _, note := range o.Notes {
		fmt.Fprintln(notes, note)
	}
	hostname, _ := os.Hostname()
	data, err := encode(sliceList(o, cmp.Or(options.NodeName, strings.ToLower(hostname))))
	if err == nil {
		_, err = out.Write(data)
	}
	return err
}

func scanOnce(options Options) (inventory.Inventory, map[inventory.Counter]uint64, error) {
	profile, err := options.Fake.load()
	if err != nil {
		return inventory.Inventory{}, nil, err
	}
	if profile == nil {
		scanner := inventory.NewScanner(options.SysfsRoot)
		inv, err := scanner.Scan()
		return inv, scanner.Counters(inv, health.CounterNames), err
	}
	tree, err := fake.NewTree(*profile, fake.Faults{})
	if err != nil {
		return inventory.Inventory{}, nil, err
	}
	defer tree.Remove()
	return tree.Inventory, nil, nil
}

// Capture writes the machine at sysfsRoot as a profile for fake mode, without serial numbers or GUIDs.
func Capture(out io.Writer, sysfsRoot string) error {
	inv, err := inventory.NewScanner(sysfsRoot).Scan()
	if err != nil {
		return err
	}
	profile, err := fake.Capture(inv)
	if err == nil {
		_, err = out.Write(profile)
	}
	return err
}

func sliceList(o offer.Offer, nodeName string) resourceapi.ResourceSliceList {
	list := resourceapi.ResourceSliceList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []resourceapi.ResourceSlice{},
	}
	slices := o.Slices(offer.ConsumableCapacity)
	for i, devices := range slices {
		slice := newSlice(nodeName, len(slices), devices)
		// `kubectl apply` needs a name.
		slice.ObjectMeta = metav1.ObjectMeta{Name: fmt.Sprintf("%d-%s-%.200s", i, v1alpha1.DriverName, nodeName)}
		list.Items = append(list.Items, slice)
	}
	return list
}
