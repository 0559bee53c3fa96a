package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/fabric-dra/fabric-dra/internal/cli/doctor"
	"github.com/fabric-dra/fabric-dra/internal/listing"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// Doctor prints whether the prerequisites are met. It changes nothing.
func (c *Client) Doctor(ctx context.Context) error {
	facts, err := c.facts(ctx)
	if err != nil {
		return err
	}
	results := facts.Examine()
	if err := c.printExamination(results); err != nil {
		return err
	}
	if slices.ContainsFunc(results, func(r doctor.Result) bool { return r.Status == doctor.Failed }) {
		return Faulty
	}
	return nil
}

func (o Output) printExamination(results []doctor.Result) error {
	if o.isData() {
		return printData(o, "DoctorResultList", results)
	}
	t := newTable("CHECK", "STATUS", "DETAIL")
	for _, r := range results {
		t.add(map[doctor.Status]tone{
			doctor.OK: neutral, doctor.Unknown: doubtful, doctor.Warning: doubtful, doctor.Failed: bad,
		}[r.Status], r.Check, string(r.Status), r.Message)
		if o.wide() && len(r.Nodes) > 0 {
			t.add(neutral, " ", " ", "nodes: "+strings.Join(r.Nodes, ", "))
		}
		if r.Fix != "" {
			t.add(neutral, " ", " ", "fix: "+r.Fix)
		}
	}
	return o.printTable(t)
}

func (c *Client) facts(ctx context.Context) (f doctor.Facts, err error) {
	var server version.Info
	raw, err := c.api.Discovery().RESTClient().Get().AbsPath("/version").DoRaw(ctx)
	if err = cmp.Or(err, json.Unmarshal(raw, &server)); err != nil {
		return f, err
	}
	f.ServerVersion = server.GitVersion
	// A cluster that is too old has no such API, and is told so.
	f.State, err = c.read(ctx, c.slices(""), c.classes)
	if err != nil && !apierrors.IsNotFound(err) {
		return f, err
	}
	if err = c.nodes("")(ctx, &f.State); err != nil {
		return f, err
	}
	f.DaemonSets, f.DaemonSetsProblem = c.daemonSets(ctx, "")
	f.DriverPods, f.DriverPodsProblem = c.driverPods(ctx)
	for _, err := range []error{f.DaemonSetsProblem, f.DriverPodsProblem} {
		if err != nil && !apierrors.IsForbidden(err) {
			return f, err
		}
	}
	f.Gates, f.GatesProblem = c.gates(ctx)
	f.Drivers, f.DriversProblem = c.askDrivers(ctx, f.DriverPods)
	return f, ctx.Err()
}

// driverPods keeps where each is, and whether it is ready.
func (c *Client) driverPods(ctx context.Context) (pods []corev1.Pod, err error) {
	err = listing.Each(ctx, c.api.CoreV1().Pods("").
		List, metav1.ListOptions{LabelSelector: doctor.DriverLabels().String()}, func(p *corev1.Pod) {
		pods = append(pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, DeletionTimestamp: p.DeletionTimestamp},
			Spec:       corev1.PodSpec{NodeName: p.Spec.NodeName, Affinity: p.Spec.Affinity},
			Status:     corev1.PodStatus{Phase: p.Status.Phase, Conditions: p.Status.Conditions},
		})
	})
	return pods, err
}

var gateMetric = regexp.MustCompile(`^kubernetes_feature_enabled\{name="(\w+)".*\} ([01])$`)

// gates goes line by line: a large cluster's metrics are tens of megabytes.
func (c *Client) gates(ctx context.Context) (map[string]bool, error) {
	stream, err := c.api.Discovery().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").
		Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	gates := map[string]bool{}
	lines := bufio.NewScanner(stream)
	for lines.Scan() {
		if match := gateMetric.FindStringSubmatch(lines.Text()); match != nil {
			gates[match[1]] = match[2] == "1"
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	return gates, nil
}

// askDrivers stops at the first refusal, and after a minute: a firewall would make each request wait.
func (c *Client) askDrivers(ctx context.Context, pods []corev1.Pod) (drivers map[string]doctor.Driver, problem error) {
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	drivers = map[string]doctor.Driver{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	for i, pod := range pods {
		if !podstate.IsReady(&pods[i]) {
			continue
		}
		group.Go(func() error {
			one, cancel := context.WithTimeout(ctx, 15*time.Second)
			defer cancel()
			page, err := c.api.CoreV1().Pods(pod.Namespace).ProxyGet("http", pod.Name, "8081", "/metrics", nil).
				DoRaw(one)
			if apierrors.IsForbidden(err) {
				defer stop()
			}
			mu.Lock()
			defer mu.Unlock()
			problem = cmp.Or(problem, err)
			if err == nil {
				drivers[pod.Spec.NodeName] = doctor.ParseDriver(string(page))
			}
			return nil
		})
	}
	_ = group.Wait() // The problem is kept above, so that it is the first.
	return drivers, problem
}
