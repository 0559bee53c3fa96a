package claimstatus

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

type devicesPatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Status struct {
		Devices []resourceapi.AllocatedDeviceStatus `json:"devices"`
	} `json:"status"`
}

// write keeps other drivers' entries, and the times of conditions that have not changed.
func (r *Reporter) write(
	ctx context.Context, claim *resourceapi.ResourceClaim, ours []resourceapi.AllocatedDeviceStatus, node string,
) error {
	var news []metav1.Condition
	merged := claim.DeepCopy().Status.Devices
	for _, d := range ours {
		i := indexOf(merged, d)
		if i < 0 {
			i = len(merged)
			merged = append(merged, resourceapi.AllocatedDeviceStatus{})
		}
		conditions := merged[i].Conditions
		for _, c := range d.Conditions {
			isRepeat := slices.ContainsFunc(news, func(n metav1.Condition) bool { return n.Message == c.Message })
			if c.Type == v1alpha1.ConditionHealthy && !isRepeat &&
				eventOf(meta.FindStatusCondition(conditions, c.Type)) != eventOf(&c) {
				news = append(news, c)
			}
			meta.SetStatusCondition(&conditions, c)
		}
		merged[i], merged[i].Conditions = d, conditions
	}
	if equality.Semantic.DeepEqual(merged, claim.Status.Devices) {
		return nil
	}
	if err := r.store(ctx, claim, merged); err != nil {
		return err
	}
	for _, c := range news {
		r.tellPods(ctx, claim, c, node)
	}
	return nil
}

// store needs two ways, since the server refuses any change to an allocation or to another driver's entry. A patch
// keeps the fields that are newer than this program, but makes the server encode raw JSON anew, such as a config that
// was sent with spaces. An update in protobuf keeps those bytes, but drops such fields.
func (r *Reporter) store(
	ctx context.Context, claim *resourceapi.ResourceClaim, devices []resourceapi.AllocatedDeviceStatus,
) error {
	claims := r.Client.ResourceV1().ResourceClaims(claim.Namespace)
	var patch devicesPatch
	patch.Metadata.ResourceVersion, patch.Status.Devices = claim.ResourceVersion, devices
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = claims.Patch(ctx, claim.Name, types.MergePatchType, data, metav1.PatchOptions{}, "status")
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		updated := claim.DeepCopy()
		updated.Status.Devices = devices
		_, err = claims.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	}
	return err
}

const recovered = "FabricRecovered"

// eventOf returns the reason of the Event that tells of a change to a device's health, which may be nil.
func eventOf(health *metav1.Condition) string {
	switch {
	case health != nil && health.Status == metav1.ConditionFalse:
		return "FabricFailed"
	case health != nil && health.Reason == v1alpha1.ReasonLinkDegraded:
		return "FabricDegraded"
	}
	return recovered
}

func (r *Reporter) tellPods(ctx context.Context, claim *resourceapi.ResourceClaim, c metav1.Condition, node string) {
	kind := corev1.EventTypeWarning
	reason := eventOf(&c)
	if reason == recovered {
		kind = corev1.EventTypeNormal
	}
	for _, pod := range claim.Status.ReservedFor {
		if pod.Resource != "pods" {
			continue
		}
		_, err := r.Client.CoreV1().Events(claim.Namespace).Create(ctx, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "fabric-"},
			InvolvedObject: corev1.ObjectReference{
				APIVersion: "v1", Kind: "Pod", Namespace: claim.Namespace, Name: pod.Name, UID: pod.UID,
			},
			Type: kind, Reason: reason, Message: "claim " + claim.Name + ": " + c.Message,
			Source:         corev1.EventSource{Component: v1alpha1.DriverName, Host: node},
			FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
		}, metav1.CreateOptions{})
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot send an Event", "pod", klog.KRef(claim.Namespace, pod.Name))
		}
	}
}
