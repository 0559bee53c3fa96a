package cluster

import (
	"encoding/json"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Hold is how far it is known that somebody has an adapter.
type Hold int

// From the least to the most.
const (
	HoldsNot Hold = iota
	MayHold
	Holds
)

// HoldOfClaim tells whether a claim has an adapter. Of a group, only the claim's status tells the members that it got.
func (s State) HoldOfClaim(claim *resourceapi.ResourceClaim, adapter Published) (hold Hold) {
	for _, result := range Results(claim) {
		if result.Driver != v1alpha1.DriverName || result.Pool != adapter.Pool || ptr.Deref(result.AdminAccess, false) {
			continue
		}
		members := membersOf(claim, result.Device)
		switch {
		case result.Device == adapter.Name || slices.Contains(members, adapter.Name):
			return Holds
		case members == nil && !slices.ContainsFunc(s.Published(), func(p Published) bool {
			isOther := p.IsAdapter() || p.Text(v1alpha1.AttributeLinkType) != adapter.Text(v1alpha1.AttributeLinkType)
			return p.ID() == ID{result.Driver, result.Pool, result.Device} && isOther
		}):
			hold = MayHold
		}
	}
	return hold
}

func membersOf(claim *resourceapi.ResourceClaim, device string) []string {
	for _, status := range claim.Status.Devices {
		var data v1alpha1.DeviceData
		if status.Driver == v1alpha1.DriverName && status.Device == device && status.Data != nil &&
			json.Unmarshal(status.Data.Raw, &data) == nil {
			return data.Adapters
		}
	}
	return nil
}

// HoldOfPod tells whether a Pod on an adapter's node has it through an extended resource.
// Which units a Pod has shows only with the gate ResourceHealthStatus.
func HoldOfPod(pod *corev1.Pod, adapter Published) (hold Hold) {
	for name := range UnitsOf(pod) {
		if !adapter.Serves(name) {
			continue
		}
		ids := unitIDs(pod, name)
		if len(ids) == 0 {
			hold = max(hold, MayHold)
		}
		for _, id := range ids {
			// A number is a unit of the whole group.
			_, err := strconv.Atoi(id)
			if err == nil || slices.Contains([]string{
				adapter.Name, adapter.Text(v1alpha1.AttributeIBDev), adapter.Text(v1alpha1.StandardPCIBusID),
			}, id) {
				return Holds
			}
		}
	}
	return hold
}

func unitIDs(pod *corev1.Pod, resource string) (ids []string) {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for _, status := range container.AllocatedResourcesStatus {
			for _, unit := range status.Resources {
				if string(status.Name) == resource {
					ids = append(ids, string(unit.ResourceID))
				}
			}
		}
	}
	return ids
}
