package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/listing"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// holder is a Pod that has an adapter.
type holder struct {
	*corev1.Pod

	hold cluster.Hold
}

func (h holder) String() string { return "Pod " + h.Namespace + "/" + h.Name }

func (h holder) describe(t target) string {
	text := fmt.Sprintf("%s holds %s", h, t.ibdev)
	if h.hold == cluster.MayHold {
		text = fmt.Sprintf("%s may hold %s; nothing tells which adapters it got", h, t.ibdev)
	}
	if metav1.GetControllerOf(h.Pod) == nil {
		text += "; no controller will replace it"
	}
	return text
}

const drainInterval = 2 * time.Second

// Drain cordons an adapter, and evicts its holders as far as their disruption budgets allow.
func (c *Client) Drain(ctx context.Context, options CordonOptions) error {
	deadline := time.Now().Add(options.Timeout)
	t, err := c.findAdapter(ctx, options)
	if err == nil {
		err = c.cordon(ctx, t, options)
	}
	if err != nil {
		return err
	}
	d := &drain{
		Client: c, target: t, options: options, progress: map[types.UID]string{}, hopeless: sets.New[types.UID](),
	}
	for isLast := false; ; isLast = !time.Now().Before(deadline) {
		left, err := d.round(ctx)
		switch {
		case err != nil:
			return err
		case len(left) == 0 && options.DryRun:
			return nil
		case len(left) == 0:
			c.line(good, "%s is drained", t)
			return nil
		case options.DryRun || isLast || !slices.ContainsFunc(left, d.mayLeave):
			return d.giveUp(left)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(drainInterval, time.Until(deadline))):
		}
	}
}

type drain struct {
	*Client

	target  target
	options CordonOptions
	// progress is what was last said of each Pod.
	progress map[types.UID]string
	hopeless sets.Set[types.UID]
	// earlier are the node's Pods when the cordon had been published.
	earlier sets.Set[types.UID]
}

// round looks for the holders anew, since a claim that was allocated before the cordon can still get Pods. It returns
// those that remain.
func (d *drain) round(ctx context.Context) (left []holder, err error) {
	holders, err := d.holders(ctx)
	for _, h := range holders {
		if _, isKnown := d.progress[h.UID]; !isKnown {
			d.line(neutral, "%s", h.describe(d.target))
		}
		said, isDone := d.evict(ctx, h)
		if said != d.progress[h.UID] {
			d.line(neutral, "%s %s", h, said)
		}
		d.progress[h.UID] = said
		if !isDone {
			left = append(left, h)
		}
	}
	return left, err
}

func (d *drain) mayLeave(h holder) bool { return !d.hopeless.Has(h.UID) }

const terminating = "is evicted, and is terminating"

func (d *drain) evict(ctx context.Context, h holder) (said string, isDone bool) {
	if h.DeletionTimestamp != nil {
		return terminating, d.options.DryRun
	}
	if _, isStatic := h.Annotations[corev1.MirrorPodAnnotationKey]; isStatic {
		d.hopeless.Insert(h.UID)
		return "cannot be evicted: it is a static Pod; remove its file from the node", false
	}
	err := d.api.CoreV1().RESTClient().Post().Namespace(h.Namespace).Resource("pods").Name(h.Name).
		SubResource("eviction").
		// The client would otherwise wait out a budget's Retry-After ten times, in silence.
		MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: h.Name},
			DeleteOptions: &metav1.DeleteOptions{
				Preconditions: metav1.NewUIDPreconditions(string(h.UID)), DryRun: dryRun(d.options),
			},
		}).Do(ctx).Error()
	switch cause, isBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); {
	case err == nil && d.options.DryRun:
		return "would be evicted", true
	case err == nil || apierrors.IsNotFound(err):
		return terminating, false
	case isBudget:
		return "cannot be evicted now: " + cause.Message, false
	case apierrors.IsForbidden(err):
		d.hopeless.Insert(h.UID)
	}
	return fmt.Sprintf("cannot be evicted: %v", err), false
}

func (d *drain) giveUp(left []holder) error {
	d.line(bad, "%s is not drained:", d.target)
	for _, h := range left {
		d.line(bad, "  %s %s", h, d.progress[h.UID])
	}
	if !d.options.DryRun {
		d.Note("It stays cordoned. Run drain again to go on, or uncordon to give up.")
	}
	return Faulty
}

func (d *drain) holders(ctx context.Context) (holders []holder, err error) {
	node, adapter := d.target.node.Name, d.target.Published
	if adapter.Device == nil {
		adapter = cluster.Published{Device: &resourceapi.Device{Name: d.target.name}, Pool: node}
	}
	state, err := d.read(ctx, d.ourSlices(node))
	if err != nil {
		return nil, err
	}
	onNode := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()}
	pods, err := listing.All[corev1.Pod](ctx, d.api.CoreV1().Pods(metav1.NamespaceAll).List, onNode)
	if err != nil {
		return nil, err
	}
	if d.earlier == nil {
		d.earlier = sets.New[types.UID]()
		for _, pod := range pods {
			d.earlier.Insert(pod.UID)
		}
	}
	for i := range pods {
		pod := &pods[i]
		if podstate.HasEnded(pod) {
			continue
		}
		// A later Pod, such as a DaemonSet's replacement, can have the adapter only by a claim that was prepared
		// before.
		hold, least := cluster.HoldsNot, cluster.Holds
		if d.earlier.Has(pod.UID) {
			hold = cluster.HoldOfPod(pod, adapter)
			least = cluster.MayHold
		}
		for _, name := range diagnose.ClaimNames(pod) {
			claim, err := d.api.ResourceV1().ResourceClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				hold = max(hold, state.HoldOfClaim(claim, adapter))
			} else if !apierrors.IsNotFound(err) {
				return nil, err
			}
		}
		if hold >= least {
			holders = append(holders, holder{pod, hold})
		}
	}
	return holders, nil
}
