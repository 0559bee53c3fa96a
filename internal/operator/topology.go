package operator

import (
	"context"
	"errors"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/internal/operator/diagnose"
)

// A cluster's slices are too many to watch, or to list for each Pod that waits.
const topologyLifetime = 20 * time.Second

// topology is a recent summary of the cluster's slices.
type topology struct {
	mu      sync.Mutex
	listed  time.Time
	summary *diagnose.Topology
}

func (t *topology) get(ctx context.Context, live client.Reader) (*diagnose.Topology, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.listed) > topologyLifetime {
		var list resourceapi.ResourceSliceList
		nodes := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
		if err := errors.Join(live.List(ctx, &list), live.List(ctx, &nodes)); err != nil {
			return nil, err
		}
		t.listed, t.summary = time.Now(), new(diagnose.TopologyOf(list.Items, nodes.Items))
	}
	return t.summary, nil
}
