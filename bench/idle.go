package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const idleTime = time.Minute

// measureIdle watches a full node whose Pods all use their adapters, and an operator with nothing left to do.
func measureIdle(ctx context.Context, r *rig) ([]figure, error) {
	plugins, err := r.startIdlers(ctx)
	if err != nil {
		return nil, err
	}
	writesBefore, err := r.writes(ctx)
	cpuBefore, cpuErr := cpuOf(plugins)
	if err = errors.Join(err, cpuErr); err != nil {
		return nil, err
	}
	if len(writesBefore) == 0 {
		return nil, errors.New("the API server's metrics show no write, even of the claims")
	}
	select {
	case <-ctx.Done():
	case <-time.After(idleTime):
	}
	cpu, cpuErr := cpuOf(plugins)
	writes, err := r.writes(ctx)
	floorRSS, floorErr := plugins[0].process.memory("VmRSS")
	err = errors.Join(err, cpuErr, floorErr)

	var idleWrites float64
	for kind, count := range writes {
		count -= writesBefore[kind]
		if count > 0 {
			fmt.Fprintf(os.Stderr, "bench: while idle: %.0f of %s\n", count, kind)
			idleWrites += count
		}
	}
	figures := []figure{{name: "idle_api_writes", value: idleWrites, unit: "requests"}, {
		name: "floor_rss_mib", value: floorRSS, unit: "MiB",
	}}
	for i := 1; i < len(plugins) && err == nil; i++ {
		var prefix string
		if slices.Contains(r.others, plugins[i]) {
			prefix = plugins[i].driver + "/"
		}
		rss, rssErr := plugins[i].process.memory("VmRSS")
		anonymous, anonymousErr := plugins[i].process.memory("RssAnon")
		err = errors.Join(rssErr, anonymousErr)
		figures = append(figures,
			figure{name: prefix + "driver_rss_mib", value: rss, unit: "MiB"},
			figure{name: prefix + "driver_anonymous_mib", value: anonymous, unit: "MiB"},
			figure{
				name: prefix + "driver_idle_cpu_percent", value: 100 * float64(cpu[i]-cpuBefore[i]) / float64(idleTime),
				unit: "percent",
			})
	}
	return figures, err
}

func (r *rig) startIdlers(ctx context.Context) ([]*plugin, error) {
	plugins, err := r.startPair(ctx)
	if err != nil {
		return nil, err
	}
	driver := plugins[1]
	if err := errors.Join(r.allocate(ctx, fullNode, slices.Concat(plugins[:1], r.others)...),
		r.startPods(ctx, driver)); err != nil {
		return nil, err
	}
	for _, p := range plugins {
		if err := r.hold(ctx, p, p.claims); err != nil {
			return nil, err
		}
	}
	if _, _, err := r.converge(ctx, r.Server, fewModels, 1); err != nil {
		return nil, err
	}
	return plugins, r.awaitCondition(ctx, driver, v1alpha1.ConditionInUse, fullNode)
}

func cpuOf(plugins []*plugin) ([]time.Duration, error) {
	used := make([]time.Duration, len(plugins))
	return used, inParallel(len(plugins), 1, func(i int) (err error) {
		used[i], err = plugins[i].process.cpu()
		return err
	})
}

// startPods makes a full node's Pods and claims, and plain files in place of their cgroups.
func (r *rig) startPods(ctx context.Context, p *plugin) error {
	adapters, err := os.ReadDir(filepath.Join(p.node.sysfs(), "class", "infiniband"))
	if err != nil {
		return err
	}
	var current []byte
	for _, adapter := range adapters {
		current = fmt.Appendf(current, "%s hca_handle=1 hca_object=12\n", adapter.Name())
	}
	pods := r.Client.CoreV1().Pods(namespace)
	p.claims = make([]*resourceapi.ResourceClaim, fullNode)
	return inParallel(fullNode, 8, func(i int) error {
		pod, err := pods.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(p.node.name, "-", i)},
			Spec: corev1.PodSpec{
				NodeName: p.node.name, Containers: []corev1.Container{{Name: "main", Image: "none"}},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		id := fmt.Sprintf("%064x", i)
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", ContainerID: "containerd://" + id}}
		_, statusErr := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		p.claims[i], err = r.newClaim(ctx, p, i, pod.Name, pod.UID)
		cgroup := filepath.Join(p.node.sysfs(), "fs", "cgroup", "kubepods", "burstable", "pod"+string(pod.UID))
		return errors.Join(statusErr, err, os.MkdirAll(filepath.Join(cgroup, id), 0o700),
			os.WriteFile(filepath.Join(cgroup, "rdma.current"), current, 0o600),
			os.WriteFile(filepath.Join(cgroup, id, "rdma.current"), current, 0o600))
	})
}

func (r *rig) writes(ctx context.Context) (map[string]float64, error) {
	metrics, err := r.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	return countWrites(metrics)
}

// countWrites sums an API server's requests that are not reads, whoever sent them and however they ended, Leases aside.
func countWrites(metrics []byte) (map[string]float64, error) {
	writes := map[string]float64{}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(metrics))
	for _, series := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if labels["resource"] != "leases" && !slices.Contains([]string{"GET", "LIST", "WATCH"}, labels["verb"]) {
			writes[labels["verb"]+" "+labels["resource"]] += series.GetCounter().GetValue()
		}
	}
	return writes, err
}
