// Package publish keeps one driver's ResourceSlices for one node as they are wanted. The upstream controller writes
// them. This package makes it try again soon after an outage, replace deleted slices at once, and follow a Node that is
// registered again.
package publish

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/fabric-dra/fabric-dra/driver/internal/loop"
)

// Publisher runs the controller. Its methods may be called concurrently.
type Publisher struct {
	client       kubernetes.Interface
	driver, node string
	observe      func(error)
	// suspect rings when a slice may be gone, or the Node have another UID.
	suspect loop.Notifier

	mu         sync.Mutex
	wanted     *resourceslice.DriverResources
	controller *resourceslice.Controller
	owner      types.UID
	problem    error
}

// New returns a publisher that does nothing before the first Set. It gives observe the controller's errors.
func New(client kubernetes.Interface, driver, node string, observe func(error)) *Publisher {
	return &Publisher{
		client: client, driver: driver, node: node, observe: observe, suspect: loop.NewNotifier(),
		problem: errors.New("the devices are not published yet"),
	}
}

// Set says what is wanted. It does not wait.
func (p *Publisher) Set(resources resourceslice.DriverResources) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = &resources
	if p.controller != nil {
		p.controller.Update(p.wanted)
	} else {
		p.suspect.Notify()
	}
}

// Problem returns why nothing is being published, or nil.
func (p *Publisher) Problem() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.problem
}

const retryInterval = time.Second

// Run publishes until ctx ends, and leaves the slices.
func (p *Publisher) Run(ctx context.Context) {
	defer p.stop(errors.New("the driver is stopping"))
	var errorLog loop.ErrorLog
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.suspect:
		case <-retry:
		}
		err := p.followNode(ctx)
		errorLog.Update(ctx, err, "Cannot publish the devices; trying again")
		retry = nil
		if err != nil {
			retry = time.After(retryInterval)
		}
	}
}

// followNode starts a controller for each UID of the Node. One that kept the old UID would make slices that the
// garbage collector deletes at once.
func (p *Publisher) followNode(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	node, err := p.client.CoreV1().Nodes().Get(limited, p.node, metav1.GetOptions{})
	if err != nil {
		return p.blame(fmt.Errorf("get node %s, which owns the slices: %w", p.node, err))
	}
	p.mu.Lock()
	earlier, isRunning, wanted := p.owner, p.controller != nil, p.wanted
	p.mu.Unlock()
	if isRunning && earlier == node.UID {
		return p.replaceMissing(limited)
	}
	if earlier != "" {
		p.stop(errors.New("the Node has been registered again"))
		if err := p.deleteOrphans(limited, node.UID); err != nil {
			return p.blame(err)
		}
	}
	queue := newQueue(p.suspect.Notify)
	var errorLog loop.ErrorLog
	controller, err := resourceslice.StartController(ctx, resourceslice.Options{
		DriverName: p.driver, KubeClient: p.client, Resources: wanted, Queue: queue,
		Owner: &resourceslice.Owner{APIVersion: "v1", Kind: "Node", Name: p.node, UID: node.UID},
		ErrorHandler: func(ctx context.Context, err error, _ string) {
			queue.pace.observe(err)
			p.observe(err)
			errorLog.Update(ctx, err, "Cannot write the slices; trying again")
		},
	})
	if err != nil {
		return p.blame(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.controller, p.owner, p.problem = controller, node.UID, nil
	if p.wanted != wanted {
		controller.Update(p.wanted)
	}
	return nil
}

// replaceMissing is for a kubelet that starts: it deletes its node's slices, and the controller would leave the node
// without devices for half a minute.
func (p *Publisher) replaceMissing(ctx context.Context) error {
	stored, err := p.list(ctx)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(stored) < len(p.wanted.Pools[p.node].Slices) {
		p.controller.Update(p.wanted)
	}
	return nil
}

func (p *Publisher) list(ctx context.Context) ([]resourceapi.ResourceSlice, error) {
	list, err := p.client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{
		FieldSelector: "spec.driver=" + p.driver + ",spec.nodeName=" + p.node,
	})
	if err != nil {
		return nil, fmt.Errorf("list the slices of node %s: %w", p.node, err)
	}
	return list.Items, nil
}

// deleteOrphans does not leave them to the garbage collector: the controller takes half a minute to replace a slice.
func (p *Publisher) deleteOrphans(ctx context.Context, owner types.UID) error {
	api := p.client.ResourceV1().ResourceSlices()
	stored, err := p.list(ctx)
	if err != nil {
		return err
	}
	for _, slice := range stored {
		if len(slice.OwnerReferences) > 0 && slice.OwnerReferences[0].UID != owner {
			err = errors.Join(err, api.Delete(ctx, slice.Name, metav1.DeleteOptions{}))
		}
	}
	return err
}

// blame makes err the problem, unless the controller goes on without us.
func (p *Publisher) blame(err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.controller == nil {
		p.problem = err
	}
	return err
}

func (p *Publisher) stop(cause error) {
	p.mu.Lock()
	controller := p.controller
	p.controller, p.problem = nil, cause
	p.mu.Unlock()
	controller.Stop()
}
