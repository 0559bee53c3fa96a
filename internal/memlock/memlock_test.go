package memlock

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

func TestParse(t *testing.T) {
	for text, want := range map[v1alpha1.Memlock]Limit{
		"unlimited": Unlimited, "Unlimited": Unlimited, "INHERIT": Inherit,
		"64Gi": 64 << 30, "1.5Gi": 3 << 29, "1G": 1e9, "4096": 4096, "1.073741824e+09": 1 << 30,
	} {
		got, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []v1alpha1.Memlock{"", "lots", "0", "-1", "512m", "0.5", "8GB", "8Ei", "99999999Ei", "1e99", "1e999999999"} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, "use a quantity such as 64Gi", text)
	}
}

func TestTextRoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	limits := []Limit{Inherit, Unlimited, 1, 1000, 1e9}
	for range 1000 {
		limits = append(limits, Limit(random.Int64N(1<<random.IntN(42))+1)<<random.IntN(20))
	}
	for _, limit := range limits {
		text, err := limit.MarshalText()
		require.NoError(t, err)
		var got Limit
		require.NoError(t, got.UnmarshalText(text))
		require.Equal(t, limit, got, "%s", text)
	}
}
