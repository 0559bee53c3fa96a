package operator

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// contains tells whether a stored value has all of a rendered one. It may have more: the API
// server's defaults, and what other controllers add.
func contains(stored, rendered any) bool {
	switch wanted := rendered.(type) {
	case map[string]any:
		fields, _ := stored.(map[string]any)
		for name, value := range wanted {
			if !contains(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := stored.([]any)
		for _, item := range wanted {
			at := slices.IndexFunc(items, func(candidate any) bool { return contains(candidate, item) })
			if at < 0 {
				return false
			}
			items = items[at+1:]
		}
		return true
	}
	return rendered == nil || reflect.DeepEqual(stored, rendered)
}

// fieldSet is a manager's fields, as a tree of "f:name" keys.
type fieldSet map[string]fieldSet

func fieldsOf(entry metav1.ManagedFieldsEntry) (fields fieldSet) {
	if entry.FieldsV1 != nil {
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // The API server wrote it.
	}
	return fields
}

// willOwnReplicas tells whether the replicas are ours, or become so by reclaim.
func willOwnReplicas(live client.Object) bool {
	managers := intruders(live).Insert(render.Manager)
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return managers.Has(entry.Manager) && fieldsOf(entry)["f:spec"]["f:replicas"] != nil
	})
}

// intruders are the others who have set something that decides what an object does, as
// `kubectl set env` would. Scaling, and `kubectl rollout` pause and restart, do not count.
func intruders(live client.Object) sets.Set[string] {
	managers := sets.New[string]()
	for _, entry := range live.GetManagedFields() {
		fields := fieldsOf(entry)
		spec := fields["f:spec"]
		if spec["f:template"]["f:spec"] == nil {
			delete(spec, "f:template")
		}
		delete(spec, "f:replicas")
		delete(spec, "f:paused")
		if entry.Manager != render.Manager &&
			(len(spec) > 0 || fields["f:rules"] != nil || fields["f:subjects"] != nil) {
			managers.Insert(entry.Manager)
		}
	}
	return managers
}

// hasEditedTemplate tells whether an intruder has set something in a workload's Pod spec.
func hasEditedTemplate(live client.Object) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		spec := fieldsOf(entry)["f:spec"]
		return entry.Manager != render.Manager &&
			(spec["f:template"]["f:spec"] != nil || spec["f:leaderWorkerTemplate"] != nil)
	})
}

// reclaim makes the intruders' fields ours, so that the next apply removes them. By itself,
// server-side apply keeps what others have added.
func (o *operator) reclaim(ctx context.Context, live client.Object) error {
	if live == nil || len(intruders(live)) == 0 {
		return nil
	}
	// Should that apply fail, nothing else would tell the next one that the object is not as it was rendered.
	before := live.DeepCopyObject().(client.Object)
	stale := labels.Set{annotationRendered: "edited"}
	if hasEditedTemplate(live) {
		stale[render.AnnotationInputs] = "edited"
	}
	live.SetAnnotations(labels.Merge(live.GetAnnotations(), stale))
	if err := o.client.Patch(ctx, live, client.MergeFrom(before), client.FieldOwner(render.Manager)); err != nil {
		return err
	}

	managers := intruders(live)
	entries := live.GetManagedFields()
	for i := range entries {
		// The library takes over from updaters only.
		if managers.Has(entries[i].Manager) {
			entries[i].Operation = metav1.ManagedFieldsOperationUpdate
		}
	}
	live.SetManagedFields(entries)
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, managers, render.Manager)
	if err != nil || patch == nil {
		return err
	}
	return o.client.Patch(ctx, live, client.RawPatch(types.JSONPatchType, patch))
}
