package operator

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// annotationRendered is a hash of what was applied, by which a field that is no longer wanted is noticed.
const annotationRendered = v1alpha1.DriverName + "/rendered"

// The reasons for which the API server's side of a spec is refused.
const (
	reasonNameTaken   = "NameTaken"
	reasonApplyFailed = "ApplyFailed"
)

// change is an object that differs from what was rendered.
type change struct {
	desired *unstructured.Unstructured
	// live is nil if there is none.
	live client.Object
}

// apply brings the objects to their rendered state, and writes nothing for those that are there.
// It tries all of them first, so that a refusal, which it returns as *admission.Refusal, changes none.
func (o *operator) apply(ctx context.Context, owner client.Object, objects []render.Object) error {
	var changes []change
	for _, object := range objects {
		c, err := o.compare(ctx, owner, object)
		if err != nil {
			return err
		}
		if c != nil {
			changes = append(changes, *c)
		}
	}
	for _, c := range changes {
		// A binding cannot be tried before its Role exists, and holds nothing that a user wrote.
		if c.desired.GetKind() == "RoleBinding" {
			continue
		}
		if err := o.reclaim(ctx, c.live); err != nil {
			return err
		}
		if err := o.send(ctx, c.desired, client.DryRunAll); err != nil {
			return err
		}
	}
	for _, c := range changes {
		if err := o.send(ctx, c.desired); err != nil {
			return err
		}
	}
	return nil
}

func (o *operator) send(ctx context.Context, desired *unstructured.Unstructured, options ...client.ApplyOption) error {
	err := o.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(desired.DeepCopy()),
		append(options, client.FieldOwner(render.Manager), client.ForceOwnership)...)
	// Its CRD has been removed.
	if desired.GetKind() == "LeaderWorkerSet" && apierrors.IsNotFound(err) {
		return noLeaderWorkerSet()
	}
	if err != nil && strings.Contains(err.Error(), "kb.io") && strings.Contains(err.Error(), "field is immutable") {
		err = fmt.Errorf("%w; Kueue lets no running replica change its queue or what it asks for; "+
			"delete this object, and it is made anew", err)
	}
	// Fields that do not fit an object's schema, such as two ports of one number, come back as an internal error.
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		err != nil && strings.Contains(err.Error(), "typed patch object") {
		return &admission.Refusal{
			Reason: reasonApplyFailed, Message: fmt.Sprintf("%s %s: %v", desired.GetKind(), desired.GetName(), err),
		}
	}
	return err
}

// manifest returns an object as it is applied, and a hash of all that decides what it does.
func (o *operator) manifest(
	owner, object client.Object,
) (desired *unstructured.Unstructured, fingerprint string, err error) {
	if err := controllerutil.SetControllerReference(owner, object, o.client.Scheme()); err != nil {
		return nil, "", err
	}
	if desired, err = render.Manifest(object); err != nil {
		return nil, "", err
	}
	desired.SetAnnotations(nil)
	desired.SetResourceVersion("")
	encoded, err := json.Marshal(desired)
	fingerprint = fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	desired.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{annotationRendered: fingerprint}))
	return desired, fingerprint, err
}

func (o *operator) compare(ctx context.Context, owner, object client.Object) (*change, error) {
	desired, _, err := o.manifest(owner, object)
	if err != nil {
		return nil, err
	}
	live, err := o.find(ctx, object)
	if err != nil || live == nil {
		return &change{desired: desired}, err
	}
	// One that was orphaned, or restored from a backup without its owner, is ours to take back.
	if !metav1.IsControlledBy(live, owner) &&
		(metav1.GetControllerOf(live) != nil || labelKey(live) != labelKey(owner)) {
		return nil, &admission.Refusal{Reason: reasonNameTaken,
			Message: fmt.Sprintf("%s %s/%s exists and belongs to something else; delete it, or choose another name",
				desired.GetKind(), live.GetNamespace(), live.GetName())}
	}
	present, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	if err != nil {
		return nil, err
	}
	if contains(present, desired.Object) && len(intruders(live)) == 0 {
		return nil, nil
	}
	desired.SetResourceVersion(object.GetResourceVersion())
	// To leave replicas out would reset them, if we were the last to set them.
	replicas, scalable, _ := unstructured.NestedInt64(present, "spec", "replicas")
	_, wanted, _ := unstructured.NestedInt64(desired.Object, "spec", "replicas")
	if scalable && !wanted && willOwnReplicas(live) {
		err = unstructured.SetNestedField(desired.Object, replicas, "spec", "replicas")
	}
	return &change{desired, live}, err
}

// find looks past the cache, which has neither what was just made nor what lacks our label.
func (o *operator) find(ctx context.Context, like client.Object) (client.Object, error) {
	kind := like.GetObjectKind().GroupVersionKind()
	for _, reader := range []client.Reader{o.client, o.live} {
		empty, err := o.client.Scheme().New(kind)
		if err != nil {
			return nil, err
		}
		live := empty.(client.Object)
		if err := reader.Get(ctx, client.ObjectKeyFromObject(like), live); !apierrors.IsNotFound(err) {
			live.GetObjectKind().SetGroupVersionKind(kind)
			return live, err
		}
	}
	return nil, nil
}

// prune deletes the owner's objects that are no longer rendered, but for those that keep says are in use.
func (o *operator) prune(
	ctx context.Context, owner client.Object, kinds []client.Object, rendered []render.Object,
	keep func(client.Object) bool,
) error {
	var errs []error
	for _, kind := range kinds {
		owned, err := o.listOwned(ctx, owner, kind)
		errs = append(errs, err)
		for _, object := range owned {
			wanted := slices.ContainsFunc(rendered, func(r render.Object) bool {
				return reflect.TypeOf(r) == reflect.TypeOf(object) && r.GetName() == object.GetName()
			})
			if !wanted && !keep(object) && object.GetDeletionTimestamp() == nil {
				errs = append(errs, client.IgnoreNotFound(o.client.Delete(ctx, object,
					client.Preconditions{UID: new(object.GetUID())})))
			}
		}
	}
	return errors.Join(errs...)
}

func (o *operator) listOwned(ctx context.Context, owner, kind client.Object) (owned []client.Object, err error) {
	listKind, err := o.client.GroupVersionKindFor(kind)
	if err != nil {
		return nil, err
	}
	listKind.Kind += "List"
	list, err := o.client.Scheme().New(listKind)
	if err != nil {
		return nil, err
	}
	if err := o.client.List(ctx, list.(client.ObjectList),
		client.MatchingFields{byLabel: labelKey(owner)}); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		if object := item.(client.Object); metav1.IsControlledBy(object, owner) {
			owned = append(owned, object)
		}
		return nil
	})
	return owned, err
}

// converge applies and prunes what was rendered. A refusal leaves all as it is.
func (o *operator) converge(
	ctx context.Context, owner client.Object, kinds []client.Object, rendered []render.Object, seen observed,
) (*admission.Refusal, error) {
	err := o.apply(ctx, owner, rendered)
	if refusal, refused := errors.AsType[*admission.Refusal](err); refused {
		return refusal, nil
	}
	if err != nil {
		return nil, err
	}
	return nil, o.prune(ctx, owner, kinds, rendered, seen.inUse)
}
