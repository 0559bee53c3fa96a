package operator

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/admission"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// This file finds LeaderWorkerSet and Kueue, which a cluster need not have, and may get at any time.

const (
	reasonNoLeaderWorkerSet = "NoLeaderWorkerSet"
	reasonNoSuchQueue       = "NoSuchQueue"
)

// lateWatch is one on a kind whose CRD may come later.
type lateWatch struct {
	start func(context.Context) error

	mu      sync.Mutex
	started bool
}

// try starts the watch if the cluster now has the kind, and tells whether it runs.
func (w *lateWatch) try(ctx context.Context) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.started {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	err := w.start(ctx)
	w.started = err == nil
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return w.started, err
}

func (w *lateWatch) isStarted() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.started
}

// kinds are those that a deployment may own in this cluster.
func (r models) kinds() []client.Object {
	if r.sets.isStarted() {
		return append(modelKinds(), &lws.LeaderWorkerSet{})
	}
	return modelKinds()
}

func noLeaderWorkerSet() *admission.Refusal {
	return &admission.Refusal{
		Reason: reasonNoLeaderWorkerSet, Message: "a role whose size is above 1 runs as a LeaderWorkerSet, " +
			"and the cluster lacks that kind; install LeaderWorkerSet 0.10 or later (https://lws.sigs.k8s.io), " +
			"and it starts by itself",
	}
}

// findAddons returns the options to render a deployment with, or what the cluster lacks for its replicas of several
// Pods.
func (r models) findAddons(
	ctx context.Context, md *v1alpha1.ModelDeployment,
) (options render.Options, lack *admission.Refusal, err error) {
	options = r.options
	if !slices.ContainsFunc(md.Spec.Roles, func(role v1alpha1.Role) bool { return role.Size > 1 }) {
		return options, nil, nil
	}
	if found, err := r.sets.try(ctx); !found {
		return options, noLeaderWorkerSet(), err
	}
	queue := md.Labels[render.LabelQueue]
	if queue == "" {
		return options, nil, nil
	}
	options.QueueHasTopology, err = r.hasTopology(ctx, client.ObjectKey{Namespace: md.Namespace, Name: queue})
	// Without Kueue the Pods would start, but not as a whole.
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return options, &admission.Refusal{Reason: reasonNoSuchQueue, Message: fmt.Sprintf(
			"the label %s names the queue %q: %v; install Kueue 0.19 or later and complete the queue, "+
				"or remove the label", render.LabelQueue, queue, err)}, nil
	}
	return options, nil, err
}

// queueSpec has what is read of a LocalQueue, a ClusterQueue and a ResourceFlavor. Kueue's own types would bring all
// its dependencies.
type queueSpec struct {
	ClusterQueue   string `json:"clusterQueue"`
	ResourceGroups []struct {
		Flavors []struct {
			Name string `json:"name"`
		} `json:"flavors"`
	} `json:"resourceGroups"`
	TopologyName string `json:"topologyName"`
}

func (r models) hasTopology(ctx context.Context, queue client.ObjectKey) (bool, error) {
	local, err := r.readQueue(ctx, "LocalQueue", queue)
	if err != nil {
		return false, err
	}
	cluster, err := r.readQueue(ctx, "ClusterQueue", client.ObjectKey{Name: local.ClusterQueue})
	for _, group := range cluster.ResourceGroups {
		for _, flavor := range group.Flavors {
			if spec, err := r.readQueue(ctx, "ResourceFlavor", client.ObjectKey{Name: flavor.Name}); err != nil ||
				spec.TopologyName != "" {
				return err == nil, err
			}
		}
	}
	return false, err
}

func (r models) readQueue(ctx context.Context, kind string, key client.ObjectKey) (queueSpec, error) {
	var stored unstructured.Unstructured
	stored.SetGroupVersionKind(schema.GroupVersionKind{Group: "kueue.x-k8s.io", Version: "v1beta2", Kind: kind})
	var object struct {
		Spec queueSpec `json:"spec"`
	}
	err := r.live.Get(ctx, key, &stored)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &object)
	}
	return object.Spec, err
}
