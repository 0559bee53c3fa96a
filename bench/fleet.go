package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
)

const (
	// podsPerNode each hold one of its eight GPUs, and a place in its group.
	podsPerNode = 5
	// writers is how many requests build the cluster at a time.
	writers = 16
)

// fleet is a cluster of Node objects that have no kubelet, each with the slices of one real driver on dgx-h100.
type fleet struct {
	*rig

	size       int
	ours, gpus []resourceapi.ResourceSlice
}

// startFleet gives the rig another API server until the measurement ends. Its nodes have no slices yet.
func (r *rig) startFleet(ctx context.Context, size int, gates string) (f fleet, err error) {
	before := r.Server
	r.later(func() error { r.Server = before; return nil })
	if r.Server, err = r.startCluster(ctx, gates); err != nil {
		return f, err
	}
	f = fleet{rig: r, size: size}
	if err := f.learnSlices(ctx); err != nil {
		return f, err
	}
	return f, inParallel(size, writers, func(i int) error { return f.addNode(ctx, nodeName(i)) })
}

func nodeName(i int) string { return fmt.Sprintf("node-%04d", i) }

func (f *fleet) learnSlices(ctx context.Context) error {
	mark := len(f.cleanups)
	driver, err := f.startFake(ctx, "dgx-h100")
	if err != nil {
		return err
	}
	f.ours = driver.slices
	f.gpus, err = f.awaitSlices(ctx, driver.node.name, v1alpha1.FakeGPUDriver, func(devices []resourceapi.Device) bool {
		return len(devices) == profileGPUs
	})
	return errors.Join(err, f.unwind(mark), f.withdraw(ctx, "spec.nodeName="+driver.node.name),
		f.Client.CoreV1().Nodes().Delete(ctx, driver.node.name, metav1.DeleteOptions{}))
}

// addNode makes one of the size that feature discovery and a kubelet's list of images give a GPU node.
func (f fleet) addNode(ctx context.Context, name string) error {
	room := corev1.ResourceList{
		"cpu": resource.MustParse("224"), "memory": resource.MustParse("2Ti"), "pods": resource.MustParse("110"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	for i := range 60 {
		node.Labels[fmt.Sprint("feature.node.kubernetes.io/cpu-cpuid.FLAG", i)] = "true"
	}
	for i := range 25 {
		names := []string{
			fmt.Sprintf("registry.example/image-%d@sha256:%064d", i, i), fmt.Sprintf("registry.example/image-%d:v1", i),
		}
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: names, SizeBytes: 1 << 30})
	}
	node, err := f.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	// Admission has tainted it as not ready.
	node.Spec.Taints = nil
	_, err = f.Client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	return err
}

// publish copies one node's slices to every node. As on real machines, no two cards have the same serial number.
func (f fleet) publish(ctx context.Context, templates []resourceapi.ResourceSlice) error {
	return inParallel(f.size, writers, func(i int) error {
		for _, template := range templates {
			slice := &resourceapi.ResourceSlice{
				ObjectMeta: metav1.ObjectMeta{GenerateName: template.GenerateName}, Spec: *template.Spec.DeepCopy(),
			}
			slice.Spec.NodeName = new(nodeName(i))
			slice.Spec.Pool.Name = nodeName(i)
			for _, device := range slice.Spec.Devices {
				serial := resourceapi.DeviceAttribute{StringValue: new(string(uuid.NewUUID()))}
				if _, has := device.Attributes[v1alpha1.AttributeNodeGUID]; has {
					device.Attributes[v1alpha1.AttributeNodeGUID] = serial
				} else if slice.Spec.Driver == v1alpha1.FakeGPUDriver {
					device.Attributes["uuid"] = serial
				}
			}
			if _, err := f.Client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f fleet) withdraw(ctx context.Context, which string) error {
	return f.Client.ResourceV1().ResourceSlices().DeleteCollection(ctx, metav1.DeleteOptions{},
		metav1.ListOptions{FieldSelector: which})
}

// addPod makes a Pod with a claim of its own, as the controller manager would of a template. Without a claim it adds
// none.
func (f fleet) addPod(ctx context.Context, pod *corev1.Pod, claim *resourceapi.ResourceClaim) (*corev1.Pod, error) {
	pod.Namespace = namespace
	if claim != nil {
		claim.Name = pod.Name
		stored, err := f.Client.ResourceV1().ResourceClaims(namespace).Create(ctx, claim, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		*claim = *stored
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "fabric", ResourceClaimName: &claim.Name}}
	}
	return f.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
}

func plainPod(name string) *corev1.Pod {
	main := corev1.Container{Name: "main", Image: "workload"}
	main.Resources.Claims = []corev1.ResourceClaim{{Name: "fabric"}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{main}},
	}
}

func claimOf(devices resourceapi.DeviceClaim) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: *devices.DeepCopy()}}
}

func requesting(classes ...string) (devices resourceapi.DeviceClaim) {
	for i, class := range classes {
		devices.Requests = append(devices.Requests, deviceclass.Request(fmt.Sprint("request-", i), class))
	}
	return devices
}

// occupy makes a Pod run in one of a node's places, as the scheduler and a kubelet would. Its claim
// asks for a GPU and then for a group. Which GPUs are left differs from node to node.
func (f fleet) occupy(ctx context.Context, place int, pod *corev1.Pod, claim *resourceapi.ResourceClaim) error {
	node := place / podsPerNode
	gpu := rand.New(rand.NewPCG(uint64(node), 0)).Perm(profileGPUs)[place%podsPerNode]
	pod.Spec.NodeName = nodeName(node)
	pod, err := f.addPod(ctx, pod, claim)
	if err != nil {
		return err
	}
	requests := claim.Spec.Devices.Requests
	share := uuid.NewUUID()
	claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{
		Resource: "pods", Name: pod.Name, UID: pod.UID,
	}}
	claim.Status.Allocation = new(resourceapi.AllocationResult)
	claim.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{
		{
			Request: requests[0].Name, Driver: v1alpha1.FakeGPUDriver, Pool: nodeName(node),
			Device: fmt.Sprint("gpu-", gpu),
		},
		{
			Request: requests[1].Name, Driver: v1alpha1.DriverName, Pool: nodeName(node), Device: "node-infiniband",
			ShareID: &share,
			ConsumedCapacity: map[resourceapi.QualifiedName]resource.Quantity{
				v1alpha1.CapacityHolders: resource.MustParse("1"),
			},
		},
	}
	if _, err := f.Client.ResourceV1().ResourceClaims(namespace).
		UpdateStatus(ctx, claim, metav1.UpdateOptions{}); err != nil {
		return err
	}
	return f.markRunning(ctx, pod)
}

// markRunning gives the Pod no address, so nobody can try to reach it.
func (f fleet) markRunning(ctx context.Context, pod *corev1.Pod) error {
	pod.Status.Phase = corev1.PodRunning
	for _, kind := range []corev1.PodConditionType{
		corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady,
	} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: kind, Status: corev1.ConditionTrue,
		})
	}
	_, err := f.Client.CoreV1().Pods(namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}
