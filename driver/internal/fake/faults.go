package fake

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Faults are what is broken on a fake machine: ibdevs, or in Down also ports such as "mlx5_0:2".
type Faults struct{ Down, Removed []string }

// FaultsOf reads a Node's annotations. Entries that the profile lacks are named in the error, and the others apply.
func FaultsOf(annotations map[string]string, p Profile) (Faults, error) {
	var devices, ports []string
	for _, m := range p.Adapters {
		for _, d := range m.Devices {
			devices = append(devices, d.IBDev)
			for i := range m.ports() {
				ports = append(ports, portName(d, i))
			}
		}
	}
	var errs []error
	read := func(annotation string, known []string) (entries []string) {
		for entry := range strings.FieldsFuncSeq(annotations[annotation], func(r rune) bool {
			return r == ',' || unicode.IsSpace(r)
		}) {
			if slices.Contains(known, entry) {
				entries = append(entries, entry)
			} else if len(errs) < 8 {
				errs = append(errs,
					fmt.Errorf("annotation %s: the profile has no %.70q; "+
						"list ibdevs as `fabric-driver inventory` shows them", annotation, entry))
			}
		}
		return entries
	}
	faults := Faults{
		Down:    read(v1alpha1.AnnotationFakeDown, slices.Concat(devices, ports)),
		Removed: read(v1alpha1.AnnotationFakeRemoved, devices),
	}
	return faults, errors.Join(errs...)
}

func portName(d Device, index int) string { return d.IBDev + ":" + strconv.Itoa(index+1) }

func (f Faults) isDown(d Device, port int) bool {
	return slices.Contains(f.Down, d.IBDev) || slices.Contains(f.Down, portName(d, port))
}
