// Package memlock reads and writes limits of locked memory.
package memlock

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Limit is a number of bytes, or one of the constants. They are ordered by what they allow.
type Limit uint64

const (
	// Inherit keeps the runtime's limit.
	Inherit Limit = 0
	// Unlimited is RLIM_INFINITY.
	Unlimited Limit = math.MaxUint64
)

// The exponent is short because computing with a quantity such as 1e999999999 takes minutes.
// Suffixes below one byte are left out, since 512m is a slip for 512Mi.
var byteQuantity = regexp.MustCompile(`^\d{1,20}(\.\d{1,20})?([KMGTPE]i|[kMGTPE]|[eE]\+?\d{1,2})?$`)

// Parse reads "unlimited", "inherit" or a quantity of bytes.
func Parse(value v1alpha1.Memlock) (Limit, error) {
	text := strings.TrimSpace(string(value))
	switch v1alpha1.Memlock(strings.ToLower(text)) {
	case v1alpha1.MemlockUnlimited:
		return Unlimited, nil
	case v1alpha1.MemlockInherit:
		return Inherit, nil
	}
	const fix = "use a quantity such as 64Gi, unlimited, or inherit"
	if !byteQuantity.MatchString(text) {
		return 0, fmt.Errorf("%.60q is not a quantity of bytes; %s", text, fix)
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.CmpInt64(1) < 0 || quantity.CmpInt64(math.MaxInt64) >= 0 {
		return 0, fmt.Errorf("%q is not between 1 byte and 8Ei; %s", text, fix)
	}
	return Limit(quantity.Value()), nil
}

func (m Limit) String() string {
	switch m {
	case Inherit:
		return string(v1alpha1.MemlockInherit)
	case Unlimited:
		return string(v1alpha1.MemlockUnlimited)
	}
	return resource.NewQuantity(int64(min(m, math.MaxInt64)), resource.BinarySI).String()
}

// MarshalText keeps records readable, and exact for tools that read JSON numbers as floats.
func (m Limit) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reverses MarshalText.
func (m *Limit) UnmarshalText(text []byte) (err error) {
	*m, err = Parse(v1alpha1.Memlock(text))
	return err
}
