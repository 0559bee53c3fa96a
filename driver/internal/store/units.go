package store

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Units are what the kubelet has given one container of an extended resource. Their record stands beside those of
// claims.
type Units struct {
	Resource string
	// IDs are sorted.
	IDs []string
	// Pod is the last that was seen to hold them. The kubelet does not say when it asks for them.
	Pod Pod
}

// Pod names one. The kubelet's list has no UID.
type Pod struct {
	Namespace, Name string
	UID             types.UID
}

const unitsPrefix = "units-"

// UnitsOf takes IDs in any order.
func UnitsOf(resource string, ids []string) Units {
	return Units{Resource: resource, IDs: slices.Compact(slices.Sorted(slices.Values(ids)))}
}

// UID takes the place of a claim's. The kubelet stores it in the name of a CDI device, so it must never change.
func (u Units) UID() types.UID {
	return types.UID(fmt.Sprintf("%s%.12x", unitsPrefix, sha256.Sum256(fmt.Appendf(nil, "%q %q", u.Resource, u.IDs))))
}

// Overlaps tells whether the two have a unit in common.
func (u Units) Overlaps(other Units) bool {
	return u.Resource == other.Resource && slices.ContainsFunc(u.IDs, func(id string) bool {
		return slices.Contains(other.IDs, id)
	})
}

// IsOfUnits tells the UID of units from that of a claim.
func IsOfUnits(uid types.UID) bool { return strings.HasPrefix(string(uid), unitsPrefix) }

// OfClaims leaves out the records of units.
func OfClaims(records []Record) []Record {
	return slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return IsOfUnits(r.UID) })
}

// Age returns how long ago a record of units was written.
func (s Store) Age(uid types.UID) time.Duration {
	info, err := os.Stat(s.file(Shared, uid))
	if err != nil {
		return 0
	}
	return s.now().Sub(info.ModTime())
}
