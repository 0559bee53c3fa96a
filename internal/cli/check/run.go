package check

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
)

// Runner runs the rounds on a cluster.
type Runner struct {
	Options

	Client kubernetes.Interface
	// Judge explains a Pod that does not start.
	Judge func(context.Context, *corev1.Pod) (diagnose.Verdict, error)
	// Progress may be called by several goroutines.
	Progress func(format string, args ...any)
}

const cleanupTime = time.Minute

// ErrInterrupted means that the check was stopped before its end.
var ErrInterrupted = errors.New("interrupted")

// Run returns the results of the pairs that finished, ungraded. However it ends, it removes what it has made.
func (r Runner) Run(ctx context.Context, rounds [][]Pair) (results []Result, err error) {
	if len(rounds) == 0 {
		return nil, nil
	}
	template := r.template("fabric-check-" + rand.String(5))
	// A request that is cut short can still take effect, after the cleanup.
	creating, cancel := detached(ctx)
	defer cancel()
	template, err = r.Client.ResourceV1().ResourceClaimTemplates(r.Namespace).
		Create(creating, template, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("create a claim template in namespace %s: %w", r.Namespace, err)
	}
	defer func() { err = errors.Join(err, r.cleanUp(ctx, template.Name)) }()

	for i, pairs := range rounds {
		r.Progress("Round %d of %d: starting %d Pods", i+1, len(rounds), 2*len(pairs))
		finished := make([][]Result, len(pairs))
		done := new(atomic.Int32)
		group, running := errgroup.WithContext(ctx)
		group.SetLimit(r.Parallel)
		for j, pair := range pairs {
			group.Go(func() error {
				rails, err := r.runPair(running, template, fmt.Sprintf("%s-%d-%d", template.Name, i+1, j+1), pair)
				if err = cmp.Or(err, running.Err()); err != nil {
					return err
				}
				for _, rail := range rails {
					finished[j] = append(finished[j], Result{From: pair.From, To: pair.To, Measurement: rail})
				}
				r.Progress("  %s to %s is done (%d of %d)", pair.From, pair.To, done.Add(1), len(pairs))
				return nil
			})
		}
		err = group.Wait()
		results = append(results, slices.Concat(finished...)...)
		if ctx.Err() != nil {
			return results, ErrInterrupted
		} else if err != nil {
			return results, err
		}
	}
	return results, nil
}

func detached(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
}

// runPair returns an error only for what would stop every pair.
func (r Runner) runPair(
	ctx context.Context, template *resourceapi.ResourceClaimTemplate, name string, pair Pair,
) ([]v1alpha1.Measurement, error) {
	receiverName, senderName := name+"-receiver", name+"-sender"
	defer r.remove(ctx, receiverName, senderName)

	receiver, failure, err := r.start(ctx, r.pod(template, receiverName, pair.To, "receive", ":"+strconv.Itoa(port)),
		pair.To, v1alpha1.PlaceReceiver)
	if receiver == nil {
		return failure, err
	}
	if podstate.HasEnded(receiver) {
		return lastWords(receiver, pair.To, v1alpha1.PlaceReceiver), nil
	}
	sender, failure, err := r.start(ctx,
		r.pod(template, senderName, pair.From, "send", net.JoinHostPort(receiver.Status.PodIP, strconv.Itoa(port)),
			"--seconds="+strconv.Itoa(r.Seconds), "--timeout="+r.transferTimeout().String()), pair.From,
		v1alpha1.PlaceSender)
	if sender == nil {
		return failure, err
	}
	r.Progress("  %s to %s is being measured", pair.From, pair.To)
	sender = r.await(ctx, sender, r.lifetime(), func(p *corev1.Pod) bool { return podstate.HasEnded(p) || isLost(p) })
	if sender.Status.Phase != corev1.PodSucceeded {
		return lastWords(sender, pair.From, v1alpha1.PlaceSender), nil
	}
	log, err := r.Client.CoreV1().Pods(r.Namespace).
		GetLogs(senderName, &corev1.PodLogOptions{Container: container, LimitBytes: new(int64(1 << 20))}).DoRaw(ctx)
	if apierrors.IsForbidden(err) {
		return nil, err
	} else if err != nil {
		return failed(v1alpha1.PlaceSender, "the sender's log cannot be read: %v", err), nil
	}
	return parseRails(log), nil
}

func parseRails(log []byte) (rails []v1alpha1.Measurement) {
	for line := range bytes.Lines(log) {
		var rail v1alpha1.Measurement
		if json.Unmarshal(line, &rail) == nil && rail.Reason != "" {
			rails = append(rails, rail)
		}
	}
	if len(rails) == 0 {
		return failed(v1alpha1.PlaceSender, "the sender printed no result, but %.200q; use the driver's image", log)
	}
	return rails
}

// notRunning is the reason of a Pod that failed for a cause other than the fabric.
const notRunning = v1alpha1.ProbeReason(diagnose.NotRunning)

func failed(fault v1alpha1.Place, format string, args ...any) []v1alpha1.Measurement {
	return []v1alpha1.Measurement{{Reason: notRunning, Message: fmt.Sprintf(format, args...), Fault: fault}}
}

func lastWords(pod *corev1.Pod, node string, side v1alpha1.Place) []v1alpha1.Measurement {
	said := cmp.Or(pod.Status.Message, "it is "+string(pod.Status.Phase))
	if isLost(pod) {
		said = "its node no longer answers"
	}
	for _, status := range pod.Status.ContainerStatuses {
		if end := status.State.Terminated; end != nil {
			said = fmt.Sprintf("%s, status %d: %.300s", end.Reason, end.ExitCode, end.Message)
		}
	}
	return failed(side, "the Pod on %s did not do its work: %s", node, said)
}

func hasStarted(pod *corev1.Pod) bool {
	return podstate.HasEnded(pod) || pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != ""
}

// isLost is true once the control plane has overruled the kubelet's last word. Such a Pod is never
// evicted, since it tolerates every taint.
func isLost(pod *corev1.Pod) bool {
	return !podstate.IsReady(pod) &&
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Ready })
}

func isStuck(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil &&
			slices.Contains([]string{"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"},
				s.State.Waiting.Reason)
	})
}

// start returns the Pod once it has started, or else why it has not.
func (r Runner) start(
	ctx context.Context, pod *corev1.Pod, node string, side v1alpha1.Place,
) (*corev1.Pod, []v1alpha1.Measurement, error) {
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	// One hiccup among thousands of requests must not end a run.
	passing := func(err error) bool {
		return ctx.Err() == nil && !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) &&
			!apierrors.IsAlreadyExists(err)
	}
	err := retry.OnError(wait.Backoff{Steps: 5, Duration: 500 * time.Millisecond, Factor: 2, Jitter: 1},
		passing, func() error {
			creating, cancel := detached(ctx)
			defer cancel()
			_, err := r.Client.CoreV1().Pods(r.Namespace).Create(creating, pod, metav1.CreateOptions{})
			return err
		})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, nil, fmt.Errorf("create a Pod in namespace %s: %w; choose another with --namespace",
			r.Namespace, err)
	}
	pod = r.await(ctx, pod, r.Timeout, func(p *corev1.Pod) bool { return hasStarted(p) || isStuck(p) })
	if hasStarted(pod) {
		return pod, nil, nil
	}
	v, err := r.Judge(ctx, pod)
	if err != nil {
		return nil, failed(side, "the Pod on %s did not start, and the cause cannot be read: %v", node, err), nil
	}
	v.Message = fmt.Sprintf("the Pod on %s did not start: %s", node, v.Message)
	if !v.Reason.Faulty() {
		v.Reason, v.Fix = diagnose.NotRunning, "raise --timeout"
	}
	rail := railOf(v)
	rail.Fault = side
	return nil, []v1alpha1.Measurement{rail}, nil
}

// await returns the Pod as it was last seen. One that is gone has failed.
func (r Runner) await(
	ctx context.Context, pod *corev1.Pod, timeout time.Duration, done func(*corev1.Pod) bool,
) *corev1.Pod {
	_ = wait.PollUntilContextTimeout(ctx, time.Second, timeout, true, func(ctx context.Context) (bool, error) {
		if now, err := r.Client.CoreV1().Pods(r.Namespace).Get(ctx, pod.Name, metav1.GetOptions{}); err == nil {
			pod = now
		} else if apierrors.IsNotFound(err) {
			pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Message: "it was deleted"}
		}
		return done(pod), nil
	})
	return pod
}

// remove waits, since the next round needs the Pods' devices and ports.
func (r Runner) remove(ctx context.Context, names ...string) {
	pods := r.Client.CoreV1().Pods(r.Namespace)
	_ = wait.PollUntilContextTimeout(ctx, time.Second, cleanupTime, true, func(ctx context.Context) (bool, error) {
		names = slices.DeleteFunc(names, func(name string) bool {
			return ctx.Err() == nil && apierrors.IsNotFound(pods.Delete(ctx, name, metav1.DeleteOptions{}))
		})
		return len(names) == 0, nil
	})
}

func (r Runner) cleanUp(ctx context.Context, name string) error {
	ctx, cancel := detached(ctx)
	defer cancel()
	selector := Label + "=" + name
	// The template owns the Pods, so this only hastens the garbage collector.
	_ = r.Client.CoreV1().Pods(r.Namespace).
		DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: selector})
	err := r.Client.ResourceV1().ResourceClaimTemplates(r.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("clean up: %w; run `kubectl delete pods,resourceclaimtemplates -n %s -l %s`", err,
			r.Namespace, selector)
	}
	return nil
}
