package cluster

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// serials are the attributes in which the devices of like machines differ: ours, NVIDIA's and DraNet's.
var serials = []string{v1alpha1.AttributeNodeGUID, "uuid", "parentUUID", "dra.net/mac", "dra.net/ipv4", "dra.net/ipv6"}

// SerialsIn returns the serial numbers that the selectors or constraints of a claim or a class may name.
func SerialsIn(spec fmt.Stringer) []string {
	// A word is as a name in CEL, so "machine" and "mac-pool" are not "mac".
	words := strings.FieldsFunc(spec.String(), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
	return slices.DeleteFunc(slices.Clone(serials), func(name string) bool {
		return !slices.Contains(words, name[strings.Index(name, "/")+1:])
	})
}

// SerialsBut returns the other serial numbers.
func SerialsBut(asked []string) []string {
	return slices.DeleteFunc(slices.Clone(serials), func(name string) bool { return slices.Contains(asked, name) })
}

// DropSerials removes those that are not asked for.
func DropSerials(devices []resourceapi.Device, asked []string) {
	for _, name := range SerialsBut(asked) {
		for _, device := range devices {
			delete(device.Attributes, resourceapi.QualifiedName(name))
		}
	}
}
