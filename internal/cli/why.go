package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cli/why"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/listing"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

const (
	resourcePods     = "pods"
	resourceModels   = "modeldeployments"
	resourceBackends = "kvcachebackends"
)

// resourceOf takes the names that kubectl does, and returns "" for other kinds.
func resourceOf(kind string) string {
	switch strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(kind), "."+v1alpha1.DriverName), "s") {
	case "pod", "po":
		return resourcePods
	case "modeldeployment", "mdep":
		return resourceModels
	case "kvcachebackend", "kvb":
		return resourceBackends
	}
	return ""
}

// Why prints one verdict on KIND/NAME, KIND NAME, or a Pod's NAME.
func (c *Client) Why(ctx context.Context, args []string) error {
	kind, name, hasKind := strings.Cut(strings.Join(args, "/"), "/")
	if !hasKind {
		kind, name = resourcePods, kind
	}
	if resourceOf(kind) == "" || name == "" || strings.Contains(name, "/") {
		return fmt.Errorf("cannot explain %q; name pod/NAME, modeldeployment/NAME or kvcachebackend/NAME",
			strings.Join(args, " "))
	}
	v, err := c.verdict(ctx, resourceOf(kind), name)
	if err == nil {
		err = c.printVerdict(v)
	}
	switch {
	case err != nil || v.Reason == diagnose.AllWell:
		return err
	case v.Reason.Undecided():
		return Undecided
	}
	return Faulty
}

func (o Output) printVerdict(v diagnose.Verdict) error {
	if o.isData() {
		return printData(o, "VerdictList", []diagnose.Verdict{v})
	}
	colour := bad
	if v.Reason == diagnose.AllWell {
		colour = good
	} else if v.Reason.Undecided() {
		colour = doubtful
	}
	o.line(colour, "%s: %s", v.Object, v.Reason)
	o.line(neutral, "  %s", v.Message)
	if v.Cause == diagnose.Other {
		o.line(neutral, "  The cause is not the fabric.")
	}
	if len(v.Evidence) > 0 {
		o.line(neutral, "Evidence:")
	}
	for _, evidence := range v.Evidence {
		o.line(neutral, "  - %s", evidence)
	}
	if v.Fix != "" {
		o.line(neutral, "Fix:")
		o.line(neutral, "  %s", v.Fix)
	}
	return nil
}

func (c *Client) verdict(ctx context.Context, resource, name string) (diagnose.Verdict, error) {
	if resource != resourcePods {
		return c.ownerVerdict(ctx, resource, name)
	}
	pod, err := c.api.CoreV1().Pods(c.namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return diagnose.Verdict{}, fmt.Errorf("in namespace %s: %w", c.namespace, err)
	}
	scheduler := c.scheduler(ctx)
	v, err := c.podVerdict(ctx, pod, scheduler)
	if err != nil || v.Reason.Faulty() || pod.Labels[lws.GroupIndexLabelKey] == "" {
		return v, err
	}
	// A Pod that seems well may be waiting for another of its replica.
	replica := labels.Set{
		lws.SetNameLabelKey:    pod.Labels[lws.SetNameLabelKey],
		lws.GroupIndexLabelKey: pod.Labels[lws.GroupIndexLabelKey],
	}
	others, err := c.podVerdicts(ctx, pod.Namespace, replica.String(), scheduler)
	return why.WithReplica(v, others), err
}

// podVerdicts leaves out the Pods that are terminating or have ended.
func (c *Client) podVerdicts(
	ctx context.Context, namespace, selector string, scheduler func() (*diagnose.Scheduler, error),
) (verdicts []diagnose.Verdict, err error) {
	pods, err := listing.All[corev1.Pod](ctx, c.api.CoreV1().Pods(namespace).
		List, metav1.ListOptions{LabelSelector: selector})
	for i := range pods {
		if pods[i].DeletionTimestamp != nil || podstate.HasEnded(&pods[i]) {
			continue
		}
		v, err := c.podVerdict(ctx, &pods[i], scheduler)
		if err != nil {
			return nil, err
		}
		verdicts = append(verdicts, v)
	}
	return verdicts, err
}

// scheduler reads the whole cluster when it is first called.
func (c *Client) scheduler(ctx context.Context) func() (*diagnose.Scheduler, error) {
	return sync.OnceValues(func() (*diagnose.Scheduler, error) {
		state, err := c.read(ctx, c.allocatable(""))
		if err != nil {
			return nil, err
		}
		return diagnose.NewScheduler(state), nil
	})
}

func (c *Client) podVerdict(
	ctx context.Context, pod *corev1.Pod, scheduler func() (*diagnose.Scheduler, error),
) (v diagnose.Verdict, err error) {
	p := diagnose.Pod{Pod: pod, Claims: map[string]*resourceapi.ResourceClaim{}}
	for own, name := range diagnose.ClaimNames(pod) {
		if claim, err := c.api.ResourceV1().ResourceClaims(pod.Namespace).
			Get(ctx, name, metav1.GetOptions{}); err == nil {
			p.Claims[own] = claim
		} else if !apierrors.IsNotFound(err) {
			return v, err
		}
	}
	if p.NeedsEvents() {
		ofPod := metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("involvedObject.uid", string(pod.UID)).String(),
		}
		if p.Events, err = listing.All[corev1.Event](ctx, c.api.CoreV1().Events(pod.Namespace).
			List, ofPod); err != nil {
			return v, err
		}
	}
	if p.NeedsSearch() {
		var s *diagnose.Scheduler
		s, p.Search.Err = scheduler()
		if p.Search.Err == nil {
			p.Search = s.Search(ctx, p)
		}
	}
	suppliers, err := c.suppliers(ctx, pod)
	if err != nil {
		return v, err
	}
	return why.Judge(p, suppliers), ctx.Err()
}

// getOurs reads one of the operator's objects, or with no name their list.
func (c *Client) getOurs(ctx context.Context, resource, name string, into any) error {
	request := c.api.CoreV1().RESTClient().Get().AbsPath("/apis", v1alpha1.APIVersion).
		SetHeader("Accept", "application/json").
		NamespaceIfScoped(c.namespace, resource == resourceModels).Resource(resource)
	if name != "" {
		request = request.Name(name)
	}
	result := request.Do(ctx)
	raw, _ := result.Raw()
	if err := result.Error(); err != nil {
		return err
	}
	return json.Unmarshal(raw, into)
}

func (c *Client) ownerVerdict(ctx context.Context, resource, name string) (v diagnose.Verdict, err error) {
	var object struct {
		metav1.PartialObjectMetadata

		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := c.getOurs(ctx, resource, name, &object); err != nil {
		return v, err
	}
	// A backend has no namespace, and its Pods are in the operator's.
	label, component := v1alpha1.LabelModelDeployment, render.Engine
	if resource == resourceBackends {
		label, component = v1alpha1.LabelBackend, render.Member
	}
	selector := fmt.Sprintf("%s=%s,%s=%s,%s=%s", label, render.Name(name), render.LabelComponent, component,
		render.LabelManagedBy, render.Manager)
	owner := why.Owner{
		Object: object.Kind + " " + strings.TrimPrefix(object.Namespace+"/"+name, "/"), Generation: object.Generation,
		Conditions: object.Status.Conditions,
	}
	owner.Pods, err = c.podVerdicts(ctx, object.Namespace, selector, c.scheduler(ctx))
	return owner.Judge(), err
}
