package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cli/check"
	"github.com/fabric-dra/fabric-dra/internal/cli/doctor"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

// CheckOptions are those of `kubectl fabric check`.
type CheckOptions struct {
	check.Options
	check.Limits

	Nodes    []string
	Selector string
}

func (o CheckOptions) validate() error {
	switch {
	case o.Seconds < 1 || o.Seconds > v1alpha1.MaxMeasuredSeconds:
		return fmt.Errorf("--seconds is %d; give 1 to %d", o.Seconds, v1alpha1.MaxMeasuredSeconds)
	case o.Timeout < time.Second || o.Timeout > 24*time.Hour:
		return fmt.Errorf("--timeout is %s; give 1s to 24h", o.Timeout)
	case o.Parallel < 1:
		return fmt.Errorf("--parallel is %d; give 1 or more", o.Parallel)
	case !(o.Percent >= 0 && o.Percent <= 100 && o.Gbps >= 0):
		return errors.New("--min-percent must be from 0 to 100, and --min-gbps 0 or more")
	}
	return nil
}

// Check moves bytes between nodes, and prints how fast.
func (c *Client) Check(ctx context.Context, options CheckOptions) error {
	choice, err := c.planCheck(ctx, &options)
	if err != nil {
		return err
	}
	nodes := choice.Able
	c.Note("Checking %s on %d nodes, with %s in namespace %s", options.Class, len(nodes)+len(choice.Unable),
		options.Image, options.Namespace)
	var mu sync.Mutex
	runner := check.Runner{
		Options: options.Options,
		Client:  c.api,
		Judge: func(ctx context.Context, pod *corev1.Pod) (diagnose.Verdict, error) {
			// One at a time, since each may read the whole cluster.
			mu.Lock()
			defer mu.Unlock()
			return c.podVerdict(ctx, pod, c.scheduler(ctx))
		},
		Progress: c.Note,
	}
	results, err := check.Survey(nodes, options.Limits, func(rounds [][]check.Pair) ([]check.Result, error) {
		return runner.Run(ctx, rounds)
	})
	if len(nodes) == 1 {
		c.Note("%s could take part, but has no peer.", nodes[0])
	}
	results = append(results, choice.Unable...)
	slices.SortStableFunc(results, func(a, b check.Result) int { return strings.Compare(a.From, b.From) })
	if len(results) > 0 {
		err = cmp.Or(err, c.printRails(results))
	}
	if others := choice.PassedOver; len(others) > 0 {
		c.Note("%d nodes do not offer the class, and were not checked: %s.", len(others), cluster.Some(others))
	}
	if errors.Is(err, check.ErrInterrupted) {
		c.Note("The check was %v.", err)
		return Interrupted
	} else if err != nil {
		return err
	}
	return c.conclude(results, len(nodes))
}

// conclude returns nil only if every result has passed.
func (o Output) conclude(results []check.Result, nodes int) error {
	counts := map[check.Status]int{}
	for _, r := range results {
		counts[r.Status]++
	}
	switch {
	case counts[check.Failed]+counts[check.Slow] > 0:
		o.Note("%d passed, %d slow, %d failed.", counts[check.Passed], counts[check.Slow], counts[check.Failed])
		for _, line := range check.Conclusions(results) {
			o.Note("%s", line)
		}
		return Faulty
	case counts[check.Fake] > 0:
		o.Note("Fake adapters move no bytes, so nothing is proven for them.")
		return Undecided
	case counts[check.Unproven] > 0:
		o.Note("The image cannot drive some adapters, so nothing is proven for them; name one that can with --image.")
		return Undecided
	}
	o.Note("RDMA is proven between %d nodes: all %d transfers passed.", nodes, len(results))
	return nil
}

// planCheck fills in what the options leave to the cluster.
func (c *Client) planCheck(ctx context.Context, options *CheckOptions) (choice check.Choice, err error) {
	if err := options.validate(); err != nil {
		return choice, err
	}
	state, err := c.read(ctx, c.allocatable(options.Selector))
	if err != nil {
		return choice, err
	}
	if state.Nodes, err = keepNodes(state.Nodes, options.Nodes); err != nil {
		return choice, err
	}
	// Neighbours in the ring share a zone as far as they can, since EFA does not cross zones.
	slices.SortStableFunc(state.Nodes, func(a, b corev1.Node) int {
		return strings.Compare(a.Labels[corev1.LabelTopologyZone], b.Labels[corev1.LabelTopologyZone])
	})
	if options.Class != "" && !strings.Contains(options.Class, ".") {
		options.Class = strings.ToLower(options.Class) + "." + v1alpha1.DriverName
	}
	options.Namespace = c.namespace
	options.Class = cmp.Or(options.Class, check.DefaultClass(state))
	candidates := check.Candidates{State: state, AskedFor: len(options.Nodes) > 0 || options.Selector != ""}
	candidates.DriverPods, err = c.driverPods(ctx)
	if apierrors.IsForbidden(err) {
		c.Note("The driver's Pods cannot be listed, so a node whose driver is down looks like one without adapters.")
	} else if err != nil {
		return choice, err
	}
	choice, err = candidates.Choose(ctx, options.Class)
	if err == nil && options.Image == "" {
		options.Image, err = c.driverImage(ctx)
	}
	return choice, err
}

// driverImage does not choose among several: anybody can label a DaemonSet as the driver's.
func (c *Client) driverImage(ctx context.Context) (string, error) {
	sets, err := c.daemonSets(ctx, doctor.DriverLabels().String())
	if len(sets) != 1 {
		return "", errors.Join(fmt.Errorf("%d DaemonSets are labelled as the driver; name its image with --image",
			len(sets)), err)
	}
	return sets[0].Spec.Template.Spec.Containers[0].Image, nil
}

func (o Output) printRails(results []check.Result) error {
	if o.isData() {
		return printData(o, "CheckResultList", results)
	}
	number := func(value float64, decimals int) string {
		if value == 0 {
			return ""
		}
		return strconv.FormatFloat(value, 'f', decimals, 64)
	}
	t := newTable("FROM", "ADAPTER", "TO", "ADAPTER", "+LINK", "GBPS", "LINK GBPS", "+PATH GBPS",
		"LATENCY US", "RESULT")
	for _, r := range results {
		verdict := string(r.Status)
		if r.Status == check.Failed {
			verdict += " (" + string(r.Reason) + ")"
		}
		if r.Message != "" {
			verdict += ": " + r.Message
		} else if r.Emulated {
			verdict += " (software adapter)"
		}
		t.add(map[check.Status]tone{
			check.Passed: good, check.Slow: doubtful, check.Fake: doubtful, check.Unproven: doubtful, check.Failed: bad,
		}[r.Status],
			r.From, r.FromAdapter, r.To, r.ToAdapter, string(r.LinkType), number(r.Gbps, 2), number(r.LinkGbps, -1),
			number(r.PathGbps, 0), number(r.LatencyMicroseconds, 1), verdict)
	}
	return o.printTable(t)
}
