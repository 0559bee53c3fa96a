package operator

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

const (
	// reasonUnsafeSharing is UpToDate's while engines may be reading the blocks of other weights or layouts.
	reasonUnsafeSharing = "UnsafeSharing"
	reasonRollingOut    = "RollingOut"
)

// update is what would change if the owner's Pods were rendered anew.
type update struct {
	// version names the new Pods as a whole.
	version string
	// changes has a line for each workload that keeps its earlier Pods.
	changes []string
	// sharesByName means that one of those is an engine whose prefix is too coarse.
	sharesByName bool
	// progress is how far the engines have come to a new revision, or "".
	progress string
}

// hasSeen tells whether an operator has already acted on the owner's present spec.
func hasSeen(owner client.Object, conditions []metav1.Condition) bool {
	accepted := meta.FindStatusCondition(conditions, v1alpha1.ConditionAccepted)
	return accepted != nil && accepted.ObservedGeneration == owner.GetGeneration()
}

// holdBack gives each rendered workload the Pod template that it has, where only the operator has changed its
// mind: a new release, or another probe. New Pods empty a cache or load a model, and their owner chooses when.
// Seen stands in for the hash of the inputs on a workload that has none.
func (o *operator) holdBack(
	ctx context.Context, owner client.Object, rendered []render.Object, seen bool,
) (update, error) {
	u := update{version: versionOf(rendered)}
	if owner.GetAnnotations()[v1alpha1.AnnotationUpdateTo] == u.version {
		return u, nil
	}
	for _, wanted := range rendered {
		template := render.Template(wanted)
		if template == nil {
			continue
		}
		live, err := o.find(ctx, wanted)
		if err != nil {
			return u, err
		}
		if live == nil || !isOutOfDate(live, wanted, seen) {
			continue
		}
		_, fingerprint, err := o.manifest(owner, wanted)
		if err != nil {
			return u, err
		}
		stamps := wanted.GetAnnotations()
		running := render.Template(live)
		if live.GetAnnotations()[render.AnnotationInputs] == "" &&
			live.GetAnnotations()[annotationRendered] == fingerprint {
			continue
		}
		u.changes = append(u.changes,
			fmt.Sprintf("%s would get %s", wanted.GetName(), difference(running.Spec, template.Spec)))
		u.sharesByName = u.sharesByName || render.SharesByName(running.Spec)
		stamps[render.AnnotationTemplate] = live.GetAnnotations()[render.AnnotationTemplate]
		keepPods(wanted, live)
		// A cache that is behind must not bring back a template that has since been replaced.
		wanted.SetResourceVersion(live.GetResourceVersion())
	}
	return u, nil
}

func keepPods(wanted, live client.Object) {
	for i, template := range render.Templates(wanted) {
		*template = *render.Templates(live)[i]
	}
	// Kueue would make new Pods for a queue.
	if live.GetLabels()[render.LabelQueue] == "" {
		for key := range render.QueueLabels(wanted) {
			delete(wanted.GetLabels(), key)
		}
	}
}

func isOutOfDate(live, wanted client.Object, seen bool) bool {
	has := live.GetAnnotations()
	wants := wanted.GetAnnotations()
	sameInputs := has[render.AnnotationInputs] == wants[render.AnnotationInputs] ||
		has[render.AnnotationInputs] == "" && seen
	// A template that somebody has edited is rolling already, and what it was before is lost.
	return sameInputs && has[render.AnnotationTemplate] != wants[render.AnnotationTemplate] && !hasEditedTemplate(live)
}

func versionOf(rendered []render.Object) string {
	hash := sha256.New()
	for _, object := range rendered {
		hash.Write([]byte(object.GetAnnotations()[render.AnnotationTemplate]))
	}
	return fmt.Sprintf("%.4x", hash.Sum(nil))
}

// difference names what an owner would ask about first.
func difference(running, wanted corev1.PodSpec) string {
	probe := func(pod corev1.PodSpec) string {
		for _, c := range pod.InitContainers {
			if c.Name == render.ProbeContainer {
				return c.Image
			}
		}
		return ""
	}
	was, is := running.Containers[0], wanted.Containers[0]
	var parts []string
	if probe(running) != probe(wanted) {
		parts = append(parts, "the probe "+probe(wanted))
	}
	if was.Image != is.Image {
		parts = append(parts, "the image "+is.Image)
	}
	if !slices.Equal(was.Args, is.Args) {
		parts = append(parts, "other arguments")
	}
	if !slices.EqualFunc(was.Env, is.Env, func(a, b corev1.EnvVar) bool {
		return a.Name == b.Name && a.Value == b.Value
	}) {
		parts = append(parts, "other variables")
	}
	if len(parts) == 0 {
		return "other Pod settings"
	}
	return strings.Join(parts, " and ")
}

// condition is UpToDate, after the stored conditions.
func (u update) condition(
	owner client.Object, stored []metav1.Condition, seen observed, refusal *admission.Refusal,
) metav1.Condition {
	target := "kvcachebackend " + owner.GetName()
	if owner.GetNamespace() != "" {
		target = fmt.Sprintf("-n %s modeldeployment %s", owner.GetNamespace(), owner.GetName())
	}
	c := metav1.Condition{
		Type: v1alpha1.ConditionUpToDate, Status: metav1.ConditionTrue, Reason: "UpToDate",
		Message: "the operator has no update waiting",
	}
	switch {
	case refusal != nil:
		c.Status = metav1.ConditionUnknown
		c.Reason = "NotApplied"
		c.Message = "the spec is not applied; see the condition Accepted"
	case len(u.changes) > 0:
		c.Status, c.Reason = metav1.ConditionFalse, "UpdateAvailable"
		c.Message = fmt.Sprintf("%.1500s; to replace these Pods, run: kubectl annotate --overwrite %s %s=%s",
			strings.Join(u.changes, ", "), target, v1alpha1.AnnotationUpdateTo, u.version)
	case u.progress != "":
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, reasonRollingOut, u.progress
	}

	// Such Pods only ever remain from an upgrade. Anybody can make one that looks like them, and this reason opens a
	// port.
	was := meta.FindStatusCondition(stored, v1alpha1.ConditionUpToDate)
	podsShare := false
	if was == nil && len(stored) > 0 || was != nil && was.Reason == reasonUnsafeSharing {
		for _, e := range seen.Pods {
			podsShare = podsShare || render.SharesByName(e.Spec)
		}
	}
	if u.sharesByName || podsShare {
		switch c.Reason {
		case "UpToDate":
			c.Message = "they are being replaced"
		case reasonRollingOut:
			c.Message = "they are being replaced: " + c.Message
		}
		c.Status, c.Reason = metav1.ConditionFalse, reasonUnsafeSharing
		c.Message = "some engines share KV blocks with any engine of the same model name, " +
			"and may answer wrongly if its weights or layout differ; " + c.Message
	}
	return c
}
