package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/allocator"
)

const (
	profileGPUs = 8
	// firstAdapter sits under the first GPU's PCIe root.
	firstAdapter = "rdmap79s0"
)

// situation is a node that is asked for GPUs with their adapters.
type situation struct {
	name   string
	slices []resourceapi.ResourceSlice
	// free tells how many GPUs, the first ones, nobody has.
	free func(wanted int) int
	fits bool
}

// measureAllocation runs the scheduler's allocator on the stored slices and classes.
func measureAllocation(ctx context.Context, r *rig) ([]figure, error) {
	stored, err := r.Client.ResourceV1().DeviceClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	degraded, degradedErr := r.profileSlices(ctx, firstAdapter)
	healthy, err := r.profileSlices(ctx, "")
	if err = errors.Join(degradedErr, err); err != nil {
		return nil, err
	}
	all := func(int) int { return profileGPUs }
	s := scheduler{r.profile.node.name, stored.Items, cel.NewCache(20, cel.Features{EnableConsumableCapacity: true})}
	aligned, alignedErr := s.slowest(ctx, "allocate_aligned_ms", []int{1, 2, 4, 8}, situation{
		"a free node", healthy, all, true,
	})
	detour, detourErr := s.slowest(ctx, "allocate_around_failure_ms", []int{1, 2, 4}, situation{
		"a free node with an adapter down", degraded, all, true,
	})
	impossible, err := s.slowest(ctx, "allocate_impossible_ms", []int{1, 2, 4, 8},
		situation{"one GPU short", healthy, func(wanted int) int { return wanted - 1 }, false},
		situation{"an adapter down", degraded, func(wanted int) int { return wanted }, false})
	return []figure{aligned, impossible, detour}, errors.Join(alignedErr, detourErr, err)
}

// profileSlices returns the GPUs and adapters of the fake node, with an adapter down or none.
func (r *rig) profileSlices(ctx context.Context, down string) ([]resourceapi.ResourceSlice, error) {
	node := r.profile.node.name
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.AnnotationFakeDown, down)
	if _, err := r.Client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch,
		metav1.PatchOptions{}); err != nil {
		return nil, err
	}
	gpus, gpusErr := r.awaitSlices(ctx, node, v1alpha1.FakeGPUDriver, func(devices []resourceapi.Device) bool {
		return len(devices) == profileGPUs
	})
	ours, err := r.awaitSlices(ctx, node, v1alpha1.DriverName, func(devices []resourceapi.Device) bool {
		return slices.ContainsFunc(devices, isInactive) == (down != "")
	})
	return append(gpus, ours...), errors.Join(gpusErr, err)
}

func isInactive(device resourceapi.Device) bool {
	return !*device.Attributes[v1alpha1.AttributeActive].BoolValue
}

// scheduler keeps compiled selectors from one attempt to the next, as the real one does.
type scheduler struct {
	node     string
	classes  []resourceapi.DeviceClass
	compiled *cel.Cache
}

// slowest returns the median of the claim that takes longest.
func (s scheduler) slowest(
	ctx context.Context, name string, counts []int, situations ...situation,
) (slowest figure, err error) {
	for _, at := range situations {
		for _, gpus := range counts {
			for _, alignment := range []v1alpha1.Alignment{v1alpha1.AlignPCIeRoot, v1alpha1.AlignNUMANode} {
				claim := deviceclass.AlignedClaim(v1alpha1.FakeGPUDriver, gpus, v1alpha1.ProtocolEFA, alignment)
				series, err := interleave(1, 15, func(int, int) (time.Duration, error) {
					return timed(func() error { return s.attempt(ctx, claim, at, at.free(gpus)) })
				})
				if err != nil {
					return slowest, fmt.Errorf("%d GPUs by %s, %s: %w", gpus, alignment, at.name, err)
				}
				if f := median(name, series[0]); f.value > slowest.value {
					slowest = f
				}
			}
		}
	}
	return slowest, nil
}

func (s scheduler) attempt(ctx context.Context, claim resourceapi.DeviceClaim, at situation, free int) error {
	c := allocator.Cluster{Classes: s.classes, Slices: at.slices}
	for i := free; i < profileGPUs; i++ {
		c.Held = append(c.Held, resourceapi.DeviceRequestAllocationResult{
			Driver: v1alpha1.FakeGPUDriver, Pool: s.node, Device: fmt.Sprint("gpu-", i),
		})
	}
	a, err := allocator.New(ctx, c, structured.Features{ConsumableCapacity: true, DeviceTaints: true}, s.compiled)
	if err != nil {
		return err
	}
	results, err := a.Allocate(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.node}},
		[]*resourceapi.ResourceClaim{{Spec: resourceapi.ResourceClaimSpec{Devices: claim}}})
	if fits := len(results) > 0; err == nil && fits != at.fits {
		return fmt.Errorf("whether the claim fits is %t, and should be %t", fits, at.fits)
	}
	return err
}
