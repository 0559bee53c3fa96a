package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

const (
	floorDriver = "floor.example.com"

	scheduleRounds, podsPerRound = 5, 8
)

// kubeScheduler is the real one, on a fleet. Its figures are its CPU time, in milliseconds for a Pod.
type kubeScheduler struct {
	fleet

	process process
}

func (f fleet) startScheduler(ctx context.Context, gates string) (s kubeScheduler, err error) {
	program, err := f.Tools.Program(ctx, "kube-scheduler")
	if err != nil {
		return s, err
	}
	s.fleet = f
	s.process, err = f.start(tools.Command(context.WithoutCancel(ctx), program, "--kubeconfig", f.Kubeconfig,
		"--feature-gates="+gates,
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"))
	if err != nil {
		return s, err
	}
	// Without a lease to give up, it takes SIGTERM for a failure.
	f.later(s.process.kill)
	return s, nil
}

// sharing starts from a fleet with only the GPUs' slices, and adds ours. The suffix ends each figure's name.
func (s kubeScheduler) sharing(ctx context.Context, suffix string) ([]figure, error) {
	gpu := requesting(v1alpha1.FakeGPUDriver)
	alone, aloneErr := s.costOf(ctx, gpu)
	floor, floorErr := s.costOfFloor(ctx)
	if err := errors.Join(aloneErr, floorErr, s.publish(ctx, s.ours)); err != nil {
		return nil, err
	}
	beside, besideErr := s.costOf(ctx, gpu)
	group, groupErr := s.costOf(ctx, requesting(deviceclass.NodeRDMA))
	if err := errors.Join(besideErr, groupErr); err != nil {
		return nil, err
	}
	return []figure{
		ratio("schedule_bystander"+suffix, beside, alone), median("schedule_bystander_ms"+suffix, beside),
		ratio("schedule_group_vs_floor"+suffix, group, floor), median("schedule_group_ms"+suffix, group),
	}, nil
}

// costOfFloor is that of a driver with one device on each node.
func (s kubeScheduler) costOfFloor(ctx context.Context) (samples, error) {
	class := &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: floorDriver}}
	class.Spec.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
		Expression: fmt.Sprintf("device.driver == %q", floorDriver),
	}}}
	slice := resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{GenerateName: floorDriver + "-"},
		Spec: resourceapi.ResourceSliceSpec{
			Driver: floorDriver, Pool: resourceapi.ResourcePool{Generation: 1, ResourceSliceCount: 1},
			Devices: []resourceapi.Device{{Name: "only"}},
		},
	}
	_, err := s.Client.ResourceV1().DeviceClasses().Create(ctx, class, metav1.CreateOptions{})
	if err = errors.Join(err, s.publish(ctx, []resourceapi.ResourceSlice{slice})); err != nil {
		return nil, err
	}
	cost, err := s.costOf(ctx, requesting(floorDriver))
	return cost, errors.Join(err, s.withdraw(ctx, "spec.driver="+floorDriver))
}

// costOf leaves the cluster as it found it.
func (s kubeScheduler) costOf(ctx context.Context, devices resourceapi.DeviceClaim) (samples, error) {
	series, err := interleave(1, scheduleRounds, func(int, int) (time.Duration, error) {
		took, err := s.try(ctx, devices, podsPerRound, corev1.ConditionTrue)
		return took / podsPerRound, err
	})
	if err != nil {
		return nil, err
	}
	return series[0], nil
}

// costOfRefusal is that of one try, which finds no node.
func (s kubeScheduler) costOfRefusal(ctx context.Context, devices resourceapi.DeviceClaim) (samples, error) {
	series, err := interleave(1, 3, func(int, int) (time.Duration, error) {
		return s.try(ctx, devices, 1, corev1.ConditionFalse)
	})
	if err != nil {
		return nil, err
	}
	return series[0], nil
}

// fourAligned is the dearest claim that the operator makes. A node that is full has one GPU too few for it.
func fourAligned() resourceapi.DeviceClaim {
	return deviceclass.AlignedClaim(v1alpha1.FakeGPUDriver, profileGPUs-podsPerNode+1, v1alpha1.ProtocolRDMA,
		v1alpha1.AlignPCIeRoot)
}

// oneAdapterShort is fourAligned for an idle node, of whose adapters only three will do.
func oneAdapterShort() resourceapi.DeviceClaim {
	devices := fourAligned()
	for _, request := range devices.Requests {
		if request.Exactly.DeviceClassName == deviceclass.PCIeRDMA {
			request.Exactly.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
				Expression: `device.attributes["resource.kubernetes.io"].pcieRoot < "pci0000:5"`,
			}}}
		}
	}
	return devices
}

// try makes Pods, waits for the scheduler's answer to each, and removes them.
func (s kubeScheduler) try(
	ctx context.Context, devices resourceapi.DeviceClaim, count int, scheduled corev1.ConditionStatus,
) (time.Duration, error) {
	before, err := s.rested(ctx)
	if err != nil {
		return 0, err
	}
	var names []string
	for range count {
		pod, err := s.addPod(ctx, plainPod("tried-"+rand.String(8)), claimOf(devices))
		if err != nil {
			return 0, err
		}
		names = append(names, pod.Name)
	}
	for _, name := range names {
		if err := s.awaitAnswer(ctx, name, scheduled); err != nil {
			return 0, err
		}
	}
	after, err := s.process.cpu()
	for _, name := range names {
		err = errors.Join(err, s.remove(ctx, name))
	}
	return after - before, err
}

// rested returns the scheduler's CPU time once it has caught up with the cluster.
func (s kubeScheduler) rested(ctx context.Context) (used time.Duration, err error) {
	const window = 200 * time.Millisecond
	used = -time.Hour
	err = await(ctx, "the scheduler to rest", window, func(context.Context) (bool, error) {
		now, err := s.process.cpu()
		busy := now - used
		used = now
		return busy < window/20, errors.Join(err, s.process.alive())
	})
	return used, err
}

func (f fleet) awaitAnswer(ctx context.Context, name string, scheduled corev1.ConditionStatus) error {
	return await(ctx, "the scheduler's answer to Pod "+name, 20*time.Millisecond,
		func(ctx context.Context) (bool, error) {
			pod, err := f.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return false, err
			}
			for _, c := range pod.Status.Conditions {
				switch {
				case c.Type != corev1.PodScheduled || strings.Contains(c.Message, "not found"):
					// It may see the Pod before the claim.
				case c.Status == scheduled &&
					(scheduled == corev1.ConditionTrue || strings.Contains(c.Message, "cannot allocate all claims")):
					return true, nil
				default:
					return false, fmt.Errorf("PodScheduled is %s: %s", c.Status, c.Message)
				}
			}
			return false, nil
		})
}

// remove does the controller manager's part for the claim.
func (f fleet) remove(ctx context.Context, name string) error {
	if err := f.Client.CoreV1().Pods(namespace).Delete(ctx, name, *metav1.NewDeleteOptions(0)); err != nil {
		return err
	}
	claims := f.Client.ResourceV1().ResourceClaims(namespace)
	claim, err := claims.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	claim.Finalizers = nil
	_, err = claims.Update(ctx, claim, metav1.UpdateOptions{})
	return errors.Join(err, claims.Delete(ctx, name, metav1.DeleteOptions{}))
}
