// Package cli is what the `kubectl fabric` commands do.
package cli

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/listing"
)

// Client runs the commands that need a cluster.
type Client struct {
	Output

	api kubernetes.Interface
	// namespace is the context's, unless namespaceGiven.
	namespace      string
	namespaceGiven bool
}

// Connect follows kubectl's flags. It sends no request yet.
func Connect(flags genericclioptions.RESTClientGetter, output Output) (*Client, error) {
	config, err := flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	// At 5 requests a second, asking 1,000 drivers would take minutes. The commands bound their own concurrency.
	config.QPS = -1
	config.WarningHandler = rest.NewWarningWriter(output.Notes, rest.WarningWriterOptions{Deduplicate: true})
	c := &Client{Output: output}
	if c.api, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	c.namespace, c.namespaceGiven, err = flags.ToRawKubeConfigLoader().Namespace()
	return c, err
}

// reading fills one part of a state.
type reading func(context.Context, *cluster.State) error

func (c *Client) read(ctx context.Context, readings ...reading) (state cluster.State, err error) {
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range readings {
		group.Go(func() error { return r(ctx, &state) })
	}
	err = group.Wait()
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("%w; %s needs Kubernetes 1.34 or newer", err, resourceapi.SchemeGroupVersion)
	}
	return state, err
}

func (c *Client) nodes(labelSelector string) reading {
	return func(ctx context.Context, s *cluster.State) (err error) {
		s.Nodes, err = listing.Nodes(ctx, c.api, metav1.ListOptions{LabelSelector: labelSelector})
		return err
	}
}

func (c *Client) slices(fieldSelector string) reading {
	return func(ctx context.Context, s *cluster.State) (err error) {
		s.Slices, err = listing.Slices(ctx, c.api, fieldSelector, nil)
		return err
	}
}

func (c *Client) classes(ctx context.Context, s *cluster.State) (err error) {
	s.Classes, err = listing.All[resourceapi.DeviceClass](ctx, c.api.ResourceV1().DeviceClasses().List,
		metav1.ListOptions{})
	return err
}

func (c *Client) claims(ctx context.Context, s *cluster.State) (err error) {
	s.Claims, _, err = listing.Claims(ctx, c.api)
	return err
}

// allocatable fills all of a state.
func (c *Client) allocatable(nodeSelector string) reading {
	return func(ctx context.Context, s *cluster.State) (err error) {
		*s, err = listing.Devices(ctx, c.api, listing.Options{NodeSelector: nodeSelector, ClaimsAsk: true})
		return err
	}
}

func (c *Client) daemonSets(ctx context.Context, labelSelector string) ([]appsv1.DaemonSet, error) {
	return listing.All[appsv1.DaemonSet](ctx, c.api.AppsV1().DaemonSets("").
		List, metav1.ListOptions{LabelSelector: labelSelector})
}

// keepNodes narrows nodes to the named ones, if any are named.
func keepNodes(nodes []corev1.Node, names []string) ([]corev1.Node, error) {
	for _, name := range names {
		if !slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == name }) {
			return nil, fmt.Errorf("there is no node %q among those selected; see `kubectl get nodes`", name)
		}
	}
	return slices.DeleteFunc(nodes, func(n corev1.Node) bool {
		return len(names) > 0 && !slices.Contains(names, n.Name)
	}), nil
}
