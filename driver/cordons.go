package driver

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
	"github.com/fabric-dra/fabric-dra/driver/internal/watch"
)

// cordons follows the Node's annotations. It asks from time to time, because a watch would need the right to list all
// Nodes.
type cordons struct {
	client kubernetes.Interface
	node   string
	// known is nil until the Node has been read.
	known atomic.Pointer[map[string]v1alpha1.Cordon]

	// version belongs to the goroutine that calls read.
	version string
}

const cordonInterval = 10 * time.Second

func (c *cordons) get() map[string]v1alpha1.Cordon {
	if known := c.known.Load(); known != nil {
		return *known
	}
	return nil
}

// read asks for the metadata alone, from the API server's cache, and never for an older state than it has seen.
func (c *cordons) read(ctx context.Context, timeout time.Duration) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request := c.client.CoreV1().RESTClient().Get().Resource("nodes").Name(c.node).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
	if c.version != "" {
		request = request.Param("resourceVersion", c.version)
	}
	var node metav1.PartialObjectMetadata
	raw, err := request.DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(raw, &node)
	}
	c.version = node.ResourceVersion
	if err != nil {
		return false, fmt.Errorf("read the cordons of node %s: %w", c.node, err)
	}
	now := v1alpha1.CordonsOf(node.Annotations)
	before := c.known.Swap(&now)
	return before == nil || !reflect.DeepEqual(*before, now), nil
}

func (c *cordons) follow(ctx context.Context, watcher *watch.Watcher, interval time.Duration) {
	var errorLog loop.ErrorLog
	watcher.Follow(ctx, nil, func(snapshot *watch.Snapshot) time.Duration {
		if len(snapshot.Inventory.Adapters) == 0 {
			return time.Hour
		}
		changed, err := c.read(ctx, 30*time.Second)
		errorLog.Update(ctx, err, "Cannot read the cordons; trying again")
		if changed {
			watcher.Wake()
		}
		if c.known.Load() == nil {
			return min(interval, time.Second)
		}
		return min(interval, cordonInterval)
	})
}
