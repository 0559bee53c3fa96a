// Package kubelet is a stand-in for the kubelet and the container runtime, for tests that need no kernel.
//
// It registers DRA plugins and prepares claims over their real sockets, and resolves the answers with the
// runtime's CDI library. A Pod that either step refuses never starts, as on a real node. Pods of this project's
// programs run as host processes; nothing of any other Pod runs, and it is reported as ready unless it lacks a
// volume's Secret or a variable's ConfigMap, or asks for a Fault. It has no NRI.
package kubelet

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
)

// Machine describes a node.
type Machine struct {
	Name   string
	Labels map[string]string
	Taints []corev1.Taint
	// Sysfs is the folder that Pods find at the host's /sys.
	Sysfs string
	// Programs is a folder. A Pod whose command names a file in it runs that.
	Programs string
}

// Kubelet serves one Node until its test ends.
type Kubelet struct {
	Machine

	server apiserver.Server
	t      *testing.T
	// root stands for the host's /.
	root    string
	plugins *plugins
	claims  *claims

	mu   sync.Mutex
	pods map[types.UID]*worker
}

// Start makes the Node. The Node and its Pods are deleted when the test ends.
func Start(t *testing.T, server apiserver.Server, machine Machine) *Kubelet {
	t.Helper()
	// t.TempDir is too long for a socket's path.
	root, err := os.MkdirTemp("/tmp", "node-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(root)) })
	k := &Kubelet{Machine: machine, server: server, t: t, root: root, pods: map[types.UID]*worker{}}
	k.plugins = &plugins{dir: k.onHost("/var/lib/kubelet/plugins_registry")}
	k.claims = &claims{client: server.Client, plugins: k.plugins, prepared: map[types.UID]*preparedClaim{}}
	require.NoError(t, os.MkdirAll(k.plugins.dir, 0o750))
	require.NoError(t, os.Symlink(machine.Sysfs, k.onHost("/sys")))
	k.register()

	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() {
		stop()
		running.Wait()
		k.unregister()
	})
	pods := coreinformers.NewFilteredPodInformer(server.Client, metav1.NamespaceAll, 0, nil,
		func(o *metav1.ListOptions) { o.FieldSelector = k.ownPods() })
	_, err = pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { k.observe(ctx, &running, pod.(*corev1.Pod)) },
		UpdateFunc: func(_, pod any) { k.observe(ctx, &running, pod.(*corev1.Pod)) },
		DeleteFunc: func(gone any) {
			if tombstone, ok := gone.(cache.DeletedFinalStateUnknown); ok {
				gone = tombstone.Obj
			}
			k.worker(gone.(*corev1.Pod).UID).terminate()
		},
	})
	require.NoError(t, err)
	running.Go(func() { pods.RunWithContext(ctx) })
	running.Go(func() { k.plugins.run(ctx) })
	return k
}

func (k *Kubelet) onHost(path string) string { return filepath.Join(k.root, path) }

func (k *Kubelet) ownPods() string { return "spec.nodeName=" + k.Name }

func (k *Kubelet) register() {
	room := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("1Ti"),
		corev1.ResourcePods: resource.MustParse("110"),
	}
	labels := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelHostname: k.Name}
	maps.Copy(labels, k.Labels)
	ctx := k.t.Context()
	nodes := k.server.Client.CoreV1().Nodes()
	_, err := nodes.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: k.Name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: k.Taints},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	require.NoError(k.t, err)
	// Admission taints a new Node as not ready.
	require.NoError(k.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := nodes.Get(ctx, k.Name, metav1.GetOptions{})
		if err == nil {
			node.Spec.Taints = k.Taints
			_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		}
		return err
	}))
}

func (k *Kubelet) unregister() {
	ctx := context.Background()
	client := k.server.Client
	assert.NoError(k.t, client.CoreV1().Nodes().Delete(ctx, k.Name, metav1.DeleteOptions{}))
	own := metav1.ListOptions{FieldSelector: k.ownPods()}
	assert.NoError(k.t, client.ResourceV1().ResourceSlices().DeleteCollection(ctx, metav1.DeleteOptions{}, own))
	pods, err := client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, own)
	require.NoError(k.t, err)
	for _, pod := range pods.Items {
		assert.NoError(k.t, k.remove(ctx, &pod))
	}
}

// observe gives a new Pod its worker, and tells it when the Pod is being deleted.
func (k *Kubelet) observe(ctx context.Context, running *sync.WaitGroup, pod *corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	w := k.pods[pod.UID]
	if w == nil {
		wanted, terminate := context.WithCancel(ctx)
		w = &worker{Kubelet: k, pod: pod, terminate: terminate}
		k.pods[pod.UID] = w
		running.Go(func() { w.run(ctx, wanted) })
	}
	if pod.DeletionTimestamp != nil {
		w.terminate()
	}
}

func (k *Kubelet) worker(pod types.UID) *worker {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.pods[pod]
}
