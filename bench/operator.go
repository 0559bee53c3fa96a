package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

const (
	fewModels, manyModels = 100, 1000

	modelSpec = `
model: {name: org/model}
engine: {type: vLLM, image: engine}
kvCache: {remote: {address: "store:50051", protocol: RDMA}}
roles: [{name: engine, replicas: %d, fabric: {access: Required}}]`
)

// measureOperator takes the large run between two small ones, each on an API server of its own.
func measureOperator(ctx context.Context, r *rig) ([]figure, error) {
	var seconds, cpu, mib [3]float64
	for i, count := range []int{fewModels, manyModels, fewModels} {
		mark := len(r.cleanups)
		server, err := r.startCluster(ctx, usualGates)
		if err != nil {
			return nil, err
		}
		operator, took, err := r.converge(ctx, server, count, 1)
		if err != nil {
			return nil, err
		}
		used, cpuErr := operator.cpu()
		seconds[i] = took.Seconds()
		cpu[i] = used.Seconds()
		mib[i], err = operator.memory("VmHWM")
		if err = errors.Join(err, cpuErr, r.unwind(mark)); err != nil {
			return nil, err
		}
	}
	return []figure{
		between("operator_10x_time", seconds), between("operator_10x_rss", mib),
		{name: "operator_1000_seconds", value: seconds[1], unit: "s"},
		{name: "operator_1000_cpu_seconds", value: cpu[1], unit: "s"},
		{name: "operator_100_rss_mib", value: (mib[0] + mib[2]) / 2, unit: "MiB"},
		{name: "operator_1000_rss_mib", value: mib[1], unit: "MiB"},
	}, nil
}

// between holds a run against the mean of those before and after it.
func between(name string, runs [3]float64) figure {
	return figure{name, 2 * runs[1] / (runs[0] + runs[2]), "ratio", [2]float64{
		runs[1] / max(runs[0], runs[2]), runs[1] / min(runs[0], runs[2]),
	}}
}

// converge stores deployments and then starts the operator. The time runs from the first that is
// applied to the last, since the operator's start would flatter a ratio.
func (r *rig) converge(
	ctx context.Context, server apiserver.Server, count int, replicas int32,
) (process, time.Duration, error) {
	var spec v1alpha1.ModelDeploymentSpec
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, modelSpec, replicas), &spec); err != nil {
		return 0, 0, err
	}
	models, err := modelClient(server)
	if err != nil {
		return 0, 0, err
	}
	err = await(ctx, "the CRDs", 100*time.Millisecond, func(ctx context.Context) (bool, error) {
		return models.List(ctx, new(v1alpha1.ModelDeploymentList)) == nil, nil
	})
	if err != nil {
		return 0, 0, err
	}
	err = inParallel(count, 8, func(i int) error {
		return models.Create(ctx, &v1alpha1.ModelDeployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("model-", i)}, Spec: *spec.DeepCopy(),
		})
	})
	if err != nil {
		return 0, 0, err
	}

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	changes, err := models.Watch(ctx, new(v1alpha1.ModelDeploymentList))
	if err != nil {
		return 0, 0, err
	}
	defer changes.Stop()
	operator, err := r.startOperator(ctx, server)
	if err != nil {
		return 0, 0, err
	}
	took, err := awaitApplied(changes, count)
	// An operator that has ended would be idle too.
	r.later(operator.alive)
	return operator, took, err
}

func modelClient(server apiserver.Server) (client.WithWatch, error) {
	kinds := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(kinds); err != nil {
		return nil, err
	}
	return client.NewWithWatch(server.Config, client.Options{Scheme: kinds})
}

func (r *rig) startOperator(ctx context.Context, server apiserver.Server) (process, error) {
	return r.start(tools.Command(context.WithoutCancel(ctx), filepath.Join(r.bin, "fabric-operator"),
		"--kubeconfig", server.Kubeconfig, "--namespace", namespace, "--probe-image=probe"))
}

func awaitApplied(changes watch.Interface, count int) (time.Duration, error) {
	var first time.Time
	applied := sets.New[string]()
	for change := range changes.ResultChan() {
		md, isModel := change.Object.(*v1alpha1.ModelDeployment)
		if !isModel {
			break
		}
		accepted := meta.FindStatusCondition(md.Status.Conditions, v1alpha1.ConditionAccepted)
		if accepted == nil {
			continue
		}
		if accepted.Status != metav1.ConditionTrue {
			return 0, fmt.Errorf("ModelDeployment %s is refused: %s", md.Name, accepted.Message)
		}
		if first.IsZero() {
			first = time.Now()
		}
		if applied.Insert(md.Name).Len() == count {
			return time.Since(first), nil
		}
	}
	return 0, fmt.Errorf("the watch has ended with %d of %d ModelDeployments applied", applied.Len(), count)
}
