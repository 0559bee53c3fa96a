package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// CordonOptions are those of `kubectl fabric cordon`, `drain` and `uncordon`.
type CordonOptions struct {
	Node, Adapter, Reason string
	DryRun                bool
	Timeout               time.Duration
}

const maxReason = 256

// target is an adapter of a node. It has no Device if the node does not publish it now.
type target struct {
	cluster.Published

	node        *corev1.Node
	name, ibdev string
}

func (t target) String() string {
	return fmt.Sprintf("adapter %s (%s) of %s", t.ibdev, t.name, t.node.Name)
}

func (t target) cordon() (v1alpha1.Cordon, bool) {
	cordon, found := v1alpha1.CordonsOf(t.node.Annotations)[t.name]
	return cordon, found
}

// findAdapter takes the kernel's name or ours. One that is cordoned is also found after it has been pulled.
func (c *Client) findAdapter(ctx context.Context, options CordonOptions) (target, error) {
	if len(options.Reason) > maxReason {
		return target{}, fmt.Errorf("--reason is longer than the limit of %d bytes", maxReason)
	}
	node, err := c.api.CoreV1().Nodes().Get(ctx, options.Node, metav1.GetOptions{})
	if err != nil {
		return target{}, fmt.Errorf("%w; see `kubectl get nodes`", err)
	}
	state, err := c.read(ctx, c.ourSlices(node.Name))
	if err != nil {
		return target{}, err
	}
	var known []target
	for _, p := range state.Published() {
		if p.IsAdapter() {
			known = append(known, target{p, node, p.Name, p.Text(v1alpha1.AttributeIBDev)})
		}
	}
	cordons := v1alpha1.CordonsOf(node.Annotations)
	for _, name := range slices.Sorted(maps.Keys(cordons)) {
		if !slices.ContainsFunc(known, func(t target) bool { return t.name == name }) {
			known = append(known, target{node: node, name: name, ibdev: cordons[name].IBDev})
		}
	}
	var names []string
	for _, t := range known {
		if options.Adapter != "" && (t.name == options.Adapter || t.ibdev == options.Adapter) {
			return t, nil
		}
		names = append(names, fmt.Sprintf("%s (%s)", t.ibdev, t.name))
	}
	if len(names) == 0 {
		return target{}, fmt.Errorf("node %s publishes no adapter; `kubectl fabric doctor` says why", node.Name)
	}
	return target{}, fmt.Errorf("node %s has no adapter %q; it has %s", node.Name, options.Adapter,
		strings.Join(names, ", "))
}

// Cordon keeps new claims off an adapter, and returns once the node's driver has published that.
func (c *Client) Cordon(ctx context.Context, options CordonOptions) error {
	t, err := c.findAdapter(ctx, options)
	if err != nil {
		return err
	}
	return c.cordon(ctx, t, options)
}

func (c *Client) cordon(ctx context.Context, t target, options CordonOptions) error {
	cordon, was := t.cordon()
	if !was {
		cordon.Since = metav1.Now()
	}
	cordon.IBDev = t.ibdev
	if options.Reason != "" {
		cordon.Reason = options.Reason
	}
	value, err := json.Marshal(cordon)
	if err != nil {
		return err
	}
	return c.setCordon(ctx, t, new(string(value)), options, cordon.String())
}

// Uncordon undoes Cordon.
func (c *Client) Uncordon(ctx context.Context, options CordonOptions) error {
	t, err := c.findAdapter(ctx, options)
	if err != nil {
		return err
	}
	if _, was := t.cordon(); !was {
		c.line(neutral, "%s is not cordoned", t)
		return nil
	}
	return c.setCordon(ctx, t, nil, options, "uncordoned")
}

// setCordon removes the annotation if value is nil.
func (c *Client) setCordon(ctx context.Context, t target, value *string, options CordonOptions, outcome string) error {
	var patch struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.Annotations = map[string]*string{v1alpha1.CordonPrefix + t.name: value}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if _, err := c.api.CoreV1().Nodes().Patch(ctx, t.node.Name, types.MergePatchType, data,
		metav1.PatchOptions{DryRun: dryRun(options)}); err != nil {
		return err
	}
	if options.DryRun {
		c.line(neutral, "%s would be %s", t, outcome)
		return nil
	}
	now, err := c.awaitDriver(ctx, t, value != nil, options.Timeout)
	if err != nil {
		return err
	}
	c.line(neutral, "%s is %s", t, outcome)
	if troubles := cluster.Troubles(now, nil); value == nil && len(troubles) > 0 {
		c.Note("But %s; %s.", cluster.Describe(troubles), troubles[0].Fix())
	}
	return nil
}

func dryRun(options CordonOptions) []string {
	if options.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// awaitDriver returns the adapter as it is published, if it is. The scheduler goes by the slices, and not by the Node.
func (c *Client) awaitDriver(
	ctx context.Context, t target, cordoned bool, timeout time.Duration,
) (now []cluster.Published, err error) {
	err = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, timeout, true,
		func(ctx context.Context) (bool, error) {
			state, err := c.read(ctx, c.ourSlices(t.node.Name))
			if err != nil {
				return false, err
			}
			// A node can have several slices, and the others may follow a moment later.
			isWhole := len(state.Slices) > 0 &&
				!slices.ContainsFunc(state.Slices, func(s resourceapi.ResourceSlice) bool {
					return s.Spec.Pool.Generation != state.Slices[0].Spec.Pool.Generation
				})
			now = slices.DeleteFunc(state.Published(), func(p cluster.Published) bool { return p.Name != t.name })
			return t.Device == nil || isWhole && len(now) > 0 && now[0].Is(v1alpha1.AttributeCordoned) == cordoned, nil
		})
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("the Node has the change, and its driver has not taken it up for %s: %w; "+
			"`kubectl fabric doctor` says whether the driver runs", t, err)
	}
	return now, err
}

// CompleteAdapter lists the kernel's names of a node's adapters.
func (c *Client) CompleteAdapter(ctx context.Context, node string) (names []string) {
	state, _ := c.read(ctx, c.ourSlices(node))
	for _, p := range state.Published() {
		if p.IsAdapter() {
			names = append(names, p.Text(v1alpha1.AttributeIBDev))
		}
	}
	return names
}
