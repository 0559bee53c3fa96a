package deviceplugin

import (
	"context"
	"fmt"

	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/fabric-dra/fabric-dra/driver/internal/store"
)

// Ledger is the kubelet's own account of all device plugins.
type Ledger struct {
	// Held has an entry for each container and resource, but for init containers that run to their end.
	Held []store.Units
	// Allocatable has the healthy units of each resource.
	Allocatable map[string][]string
}

// ReadLedger asks the kubelet's PodResources API.
func ReadLedger(ctx context.Context, socket string) (Ledger, error) {
	conn, err := dial(socket)
	if err != nil {
		return Ledger{}, err
	}
	defer conn.Close()
	client := podresourcesapi.NewPodResourcesListerClient(conn)
	list, err := client.List(ctx, new(podresourcesapi.ListPodResourcesRequest))
	if err != nil {
		return Ledger{}, fmt.Errorf("ask the kubelet who holds what: %w", err)
	}
	allocatable, err := client.GetAllocatableResources(ctx, new(podresourcesapi.AllocatableResourcesRequest))
	if err != nil {
		return Ledger{}, fmt.Errorf("ask the kubelet what it can allocate: %w", err)
	}
	ledger := Ledger{Allocatable: idsByResource(allocatable.GetDevices())}
	for _, pod := range list.GetPodResources() {
		for _, container := range pod.GetContainers() {
			for resource, ids := range idsByResource(container.GetDevices()) {
				units := store.UnitsOf(resource, ids)
				units.Pod = store.Pod{Namespace: pod.GetNamespace(), Name: pod.GetName()}
				ledger.Held = append(ledger.Held, units)
			}
		}
	}
	return ledger, nil
}

// idsByResource joins the entries that the kubelet makes for each unit and NUMA node.
func idsByResource(devices []*podresourcesapi.ContainerDevices) map[string][]string {
	ids := map[string][]string{}
	for _, d := range devices {
		if len(d.GetDeviceIds()) > 0 {
			ids[d.GetResourceName()] = append(ids[d.GetResourceName()], d.GetDeviceIds()...)
		}
	}
	return ids
}
