package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

const (
	// One Pod in ten is the operator's, and a ModelDeployment has ten.
	operatorShare, replicas = 10, 10
	pendingPod              = "pending"
)

// fill gives each node the driver's Pod and podsPerNode Pods with claims. It returns the peak of the operator that saw
// them come.
func (f fleet) fill(ctx context.Context) (mib float64, err error) {
	mark := len(f.cleanups)
	operator, _, err := f.converge(ctx, f.Server, f.size*podsPerNode/operatorShare/replicas, replicas)
	if err != nil {
		return 0, err
	}
	engines, err := f.engines(ctx)
	if err != nil {
		return 0, err
	}
	sets, err := f.Client.AppsV1().DaemonSets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, err
	}
	err = inParallel(f.size, writers, func(i int) error {
		pod := podOf(sets.Items[0].Spec.Template, "driver-"+nodeName(i))
		pod.Spec.NodeName = nodeName(i)
		pod, err := f.addPod(ctx, pod, nil)
		if err != nil {
			return err
		}
		return f.markRunning(ctx, pod)
	})
	if err != nil {
		return 0, err
	}
	devices := requesting(v1alpha1.FakeGPUDriver, deviceclass.NodeRDMA)
	err = inParallel(f.size*podsPerNode, writers, func(place int) error {
		pod := plainPod(fmt.Sprint("pod-", place))
		claim := claimOf(devices)
		if place%operatorShare == 0 {
			pod, claim = engineOf(engines[place/operatorShare/replicas], pod.Name, devices)
		}
		return f.occupy(ctx, place, pod, claim)
	})
	mib, peakErr := operator.memory("VmHWM")
	return mib, errors.Join(err, peakErr, f.unwind(mark))
}

func (f fleet) engines(ctx context.Context) ([]appsv1.Deployment, error) {
	list, err := f.Client.AppsV1().Deployments(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelModelDeployment})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func podOf(template corev1.PodTemplateSpec, name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	pod.Name = name
	return pod
}

// engineOf returns a Pod of one of the operator's Deployments, and a claim with the labels of its template's.
func engineOf(
	d appsv1.Deployment, name string, devices resourceapi.DeviceClaim,
) (*corev1.Pod, *resourceapi.ResourceClaim) {
	claim := claimOf(devices)
	claim.Labels = map[string]string{
		render.LabelManagedBy: render.Manager, v1alpha1.LabelModelDeployment: d.Labels[v1alpha1.LabelModelDeployment],
	}
	return podOf(d.Spec.Template, name), claim
}

// addPending makes one more engine, which the scheduler must refuse.
func (f fleet) addPending(ctx context.Context) error {
	engines, err := f.engines(ctx)
	if err != nil {
		return err
	}
	pod, claim := engineOf(engines[0], pendingPod, fourAligned())
	if _, err := f.addPod(ctx, pod, claim); err != nil {
		return err
	}
	return f.awaitAnswer(ctx, pendingPod, corev1.ConditionFalse)
}

// measureOperator starts one on the full cluster, and lets it explain the Pod that is Pending twice over.
func (f fleet) measureOperator(ctx context.Context) (mib float64, err error) {
	models, err := modelClient(f.Server)
	if err != nil {
		return 0, err
	}
	operator, err := f.startOperator(ctx, f.Server)
	if err != nil {
		return 0, err
	}
	var last string
	err = await(ctx, "the operator to find that the GPUs are taken", time.Second,
		func(ctx context.Context) (bool, error) {
			var list v1alpha1.ModelDeploymentList
			if err := models.List(ctx, &list); err != nil {
				return false, err
			}
			return slices.ContainsFunc(list.Items, func(md v1alpha1.ModelDeployment) bool {
				c := meta.FindStatusCondition(md.Status.Conditions, v1alpha1.ConditionReady)
				if c == nil || !strings.Contains(c.Message, pendingPod) {
					return false
				}
				last = c.Message
				// Only a search knows that.
				return strings.Contains(c.Message, "too many devices")
			}), operator.alive()
		})
	if err != nil {
		return 0, fmt.Errorf("%w; it last said: %s", err, last)
	}
	// By then it has forgotten its listing of the cluster, and made another.
	select {
	case <-ctx.Done():
	case <-time.After(80 * time.Second):
	}
	return operator.memory("VmHWM")
}
