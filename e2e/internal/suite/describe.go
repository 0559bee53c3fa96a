package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// describe says what a Pod is doing, for the message of a wait that fails.
func describe(pod *corev1.Pod) string {
	facts := []string{"it is " + string(pod.Status.Phase)}
	if pod.DeletionTimestamp != nil {
		facts[0] += " and terminating"
	}
	for _, c := range pod.Status.Conditions {
		if c.Status != corev1.ConditionTrue {
			facts = append(facts, strings.TrimSpace(fmt.Sprintf("%s=%s %s", c.Type, c.Status, c.Message)))
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil {
			facts = append(facts,
				strings.TrimSpace(fmt.Sprintf("%s waits: %s %s", c.Name, waiting.Reason, waiting.Message)))
		}
		for _, end := range []*corev1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
			if end != nil {
				facts = append(facts,
					strings.TrimSpace(fmt.Sprintf("%s ended with %d: %.300s", c.Name, end.ExitCode, end.Message)))
			}
		}
	}
	return strings.Join(facts, "; ")
}

// thereAre is nil for no Pods.
func thereAre(pods []corev1.Pod) (err error) {
	for _, pod := range pods {
		err = errors.Join(err, fmt.Errorf("there is Pod %s/%s, and %s", pod.Namespace, pod.Name, describe(&pod)))
	}
	return err
}

// events returns the messages of an object's events.
func (ns *Namespace) events(ctx context.Context, object string) (messages []string, err error) {
	events, err := ns.Client.CoreV1().Events(ns.Name).
		List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
	if err != nil {
		return nil, err
	}
	for _, event := range events.Items {
		messages = append(messages, event.Message)
	}
	return messages, nil
}

// awaitOfPod is Await, and adds the Pod's state and events to a failure.
func (ns *Namespace) awaitOfPod(pod, what string, check func(context.Context) error) {
	ns.t.Helper()
	if err := poll(patience(), check); err != nil {
		ctx := context.Background()
		state := "it does not exist"
		if now, err := ns.Client.CoreV1().Pods(ns.Name).Get(ctx, pod, metav1.GetOptions{}); err == nil {
			state = describe(now)
		}
		events, _ := ns.events(ctx, pod)
		ns.t.Fatalf("waiting for %s: %v\nPod %s/%s: %s\nIts events: %q", what, err, ns.Name, pod, state, events)
	}
}
