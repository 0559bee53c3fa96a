package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const bootTimeout = 10 * time.Minute

func connect(kubeconfig string) (*kubernetes.Clientset, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.Timeout = 10 * time.Second
	config.Proxy = http.ProxyURL(nil)
	return kubernetes.NewForConfig(config)
}

// await polls check against the API server of a kubeconfig until it passes.
func await(ctx context.Context, kubeconfig string, check func(context.Context, kubernetes.Interface) error) error {
	client, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	var last error
	err = wait.PollUntilContextTimeout(ctx, time.Second, bootTimeout, true, func(ctx context.Context) (bool, error) {
		last = check(ctx, client)
		return last == nil, nil
	})
	if err != nil {
		return errors.Join(context.Cause(ctx), last)
	}
	return nil
}

// waitForAPIServer is for use inside the lab's network namespace.
func waitForAPIServer(ctx context.Context, dir stateDir) error {
	return await(ctx, dir.path("kube-scheduler.kubeconfig"),
		func(ctx context.Context, client kubernetes.Interface) error {
			return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
		})
}

// waitReady waits until every node has reported itself ready after since, and takes Pods.
func (l *Lab) waitReady(ctx context.Context, since time.Time) error {
	return await(ctx, l.Kubeconfig(), func(ctx context.Context, client kubernetes.Interface) error {
		return nodesReady(ctx, client, since)
	})
}

func nodesReady(ctx context.Context, client kubernetes.Interface, since time.Time) error {
	for _, n := range nodes() {
		object, err := client.CoreV1().Nodes().Get(ctx, n.name(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		ready := slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && c.LastHeartbeatTime.After(since)
		})
		if !ready || len(object.Spec.Taints) > 0 {
			return fmt.Errorf("node %s is not ready", n.name())
		}
	}
	return nil
}
