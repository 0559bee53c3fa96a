package suite

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// SaveOnFailure saves the driver's state if the test fails.
func (c *Cluster) SaveOnFailure(t *testing.T) {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			c.saveState(t, DriverNamespace)
		}
	})
}

// saveState writes the objects and container logs of namespaces to $FABRIC_E2E_LOGS, as far as it can.
func (c *Cluster) saveState(t *testing.T, namespaces ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	dir := filepath.Join(cmp.Or(os.Getenv("FABRIC_E2E_LOGS"), filepath.Join(c.Checkout, "e2e-logs")),
		strings.ReplaceAll(t.Name(), "/", "-"))
	t.Log("saving logs in", dir)
	write := func(name string, data []byte, err error) {
		if err = cmp.Or(err, os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, name), data, 0o644)); err != nil {
			t.Logf("%s: %v", name, err)
		}
	}
	dump := func(name string, object any, listErr error) {
		data, err := yaml.Marshal(object)
		write(name+".yaml", data, cmp.Or(listErr, err))
	}

	published, err := c.Slices(ctx)
	dump("slices", published, err)
	ours, err := c.Kubectl("", "get", "kvcachebackends,modeldeployments", "--all-namespaces", "--output=yaml")
	write("backends-and-deployments.yaml", []byte(ours), err)
	for _, namespace := range namespaces {
		events, err := c.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{})
		dump(namespace+"-events", events, err)
		claims, err := c.Client.ResourceV1().ResourceClaims(namespace).List(ctx, metav1.ListOptions{})
		dump(namespace+"-claims", claims, err)
		pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		dump(namespace+"-pods", pods, err)
		if err != nil {
			continue
		}
		for _, pod := range pods.Items {
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				log, err := c.Client.CoreV1().Pods(namespace).
					GetLogs(pod.Name, &corev1.PodLogOptions{Container: container.Name}).DoRaw(ctx)
				write(pod.Name+"-"+container.Name+".log", log, err)
			}
		}
	}
}
