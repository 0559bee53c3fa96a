package offer

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

func published(o Offer, sharing Sharing, name string) resourceapi.Device {
	all := slices.Concat(o.Slices(sharing)...)
	return all[slices.IndexFunc(all, func(d resourceapi.Device) bool { return d.Name == name })]
}

func TestEachSliceStartsWithThePreferredGroup(t *testing.T) {
	o := build(t, scan(t, gpuNode(t)), "", Holds{})
	assert.Len(t, o.Slices(ConsumableCapacity), 1)
	assert.Greater(t, len(o.Slices(Tickets)), 1)
	for _, devices := range slices.Concat(o.Slices(ConsumableCapacity), o.Slices(Tickets)) {
		assert.Equal(t, new(true), devices[0].Attributes[v1alpha1.AttributePreferred].BoolValue)
		assert.Equal(t, new("node"), devices[0].Attributes[v1alpha1.AttributeScope].StringValue)
	}
}

func TestPackingLosesNothing(t *testing.T) {
	devices := func(prefix string, count int) (all []resourceapi.Device) {
		for i := range count {
			all = append(all, resourceapi.Device{Name: fmt.Sprint(prefix, i)})
		}
		return all
	}
	for _, groups := range []int{0, 1, 63, 64, 129} {
		for _, adapters := range []int{0, 1, 64, 65} {
			g := devices("group-", groups)
			a := devices("adapter-", adapters)
			packed := pack(g, a)
			assert.ElementsMatch(t, slices.Concat(g, a), slices.Concat(packed...))
			assert.Len(t, packed, (groups+adapters+63)/64)
			for _, slice := range packed {
				assert.LessOrEqual(t, len(slice), 64)
			}
		}
	}
}
