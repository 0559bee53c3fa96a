package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/fabric-dra/fabric-dra/deviceclass"
)

// allocate gives each plugin new claims, as the scheduler leaves them: one device, for one Pod.
func (r *rig) allocate(ctx context.Context, count int, plugins ...*plugin) error {
	for _, p := range plugins {
		p.claims = make([]*resourceapi.ResourceClaim, count)
		err := inParallel(count, 8, func(i int) (err error) {
			p.claims[i], err = r.newClaim(ctx, p, i, "pod", uuid.NewUUID())
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) newClaim(
	ctx context.Context, p *plugin, i int, podName string, pod types.UID,
) (*resourceapi.ResourceClaim, error) {
	claims := r.Client.ResourceV1().ResourceClaims(namespace)
	claim, err := claims.Create(ctx, &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint("claim-", pod), Labels: map[string]string{"node": p.node.name},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: podName, UID: pod}},
		},
		Spec: resourceapi.ResourceClaimSpec{
			Devices: resourceapi.DeviceClaim{
				Requests: []resourceapi.DeviceRequest{deviceclass.Request("fabric", deviceclass.NodeEFA)},
			},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: podName, UID: pod}}
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
		Results: []resourceapi.DeviceRequestAllocationResult{{
			Request: "fabric", Driver: p.driver, Pool: p.node.name, Device: p.devices[i%len(p.devices)],
		}},
	}}
	return claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
}

// awaitCondition waits until the driver has made a condition True on so many of its claims. It has then caught up.
func (r *rig) awaitCondition(ctx context.Context, p *plugin, condition string, count int) error {
	return await(ctx, "the claims to be "+condition, time.Second, func(ctx context.Context) (bool, error) {
		list, err := r.Client.ResourceV1().ResourceClaims(namespace).
			List(ctx, metav1.ListOptions{LabelSelector: "node=" + p.node.name})
		if err != nil {
			return false, err
		}
		found := 0
		for _, claim := range list.Items {
			devices := claim.Status.Devices
			if len(devices) > 0 && meta.IsStatusConditionTrue(devices[0].Conditions, condition) {
				found++
			}
		}
		return found >= count, p.process.alive()
	})
}

// hold keeps claims prepared until the measurement ends. Only another plugin outlives that, and needs them undone.
func (r *rig) hold(ctx context.Context, p *plugin, claims []*resourceapi.ResourceClaim) error {
	if slices.Contains(r.others, p) {
		r.later(func() error { return burst(ctx, claims, p.unprepare) })
	}
	return burst(ctx, claims, p.prepare)
}
