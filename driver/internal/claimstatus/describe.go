package claimstatus

import (
	"encoding/json"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
)

// describe returns a claim's entries of status.devices, without times.
func describe(
	record store.Record, facts Facts, inUse func(grant.Device) metav1.Condition,
) (devices []resourceapi.AllocatedDeviceStatus) {
	for _, request := range record.Requests {
		for _, d := range request.Devices {
			status := resourceapi.AllocatedDeviceStatus{
				Driver: v1alpha1.DriverName, Pool: d.Pool, Device: d.Name, ShareID: (*string)(d.ShareID),
			}
			if indexOf(devices, status) < 0 {
				status.Conditions = []metav1.Condition{facts.stateOf(d).health, inUse(d)}
				addData(&status, d, facts.Tenancies[record.UID])
				devices = append(devices, status)
			}
		}
	}
	return devices
}

// deviceState is what a device's holders have in common.
type deviceState struct {
	adapters, ibdevs []string
	health           metav1.Condition
}

// stateOf judges a device once for all holders with the same adapters, as nearly all have.
func (f Facts) stateOf(d grant.Device) deviceState {
	state, judged := f.states[d.Name]
	if !judged || !slices.Equal(state.adapters, d.Adapters) {
		state = deviceState{adapters: d.Adapters, health: f.Of(d.Name, d.Adapters)}
		for _, name := range d.Adapters {
			if a, present := f.Inventory.Find(name); present {
				state.ibdevs = append(state.ibdevs, a.IBDev)
			}
		}
		f.states[d.Name] = state
	}
	return state
}

func addData(status *resourceapi.AllocatedDeviceStatus, d grant.Device, t store.Tenancy) {
	var data v1alpha1.DeviceData
	for _, link := range t.Links {
		if t.Complete && slices.Contains(d.Adapters, link.Adapter) {
			data.Interfaces = append(data.Interfaces, link.Interface)
		}
	}
	if !slices.Contains(d.Adapters, d.Name) {
		data.Adapters = d.Adapters
	}
	if len(data.Interfaces) > 0 {
		first := data.Interfaces[0]
		ips := first.IPs[:min(len(first.IPs), resourceapi.NetworkDeviceDataMaxIPs)]
		status.NetworkData = &resourceapi.NetworkDeviceData{
			InterfaceName: first.Name, HardwareAddress: first.HardwareAddress, IPs: ips,
		}
	} else if len(data.Adapters) == 0 {
		return
	}
	if raw, err := json.Marshal(data); err == nil && len(raw) <= resourceapi.AllocatedDeviceStatusDataMaxLength {
		status.Data = &runtime.RawExtension{Raw: raw}
	}
}

func indexOf(devices []resourceapi.AllocatedDeviceStatus, wanted resourceapi.AllocatedDeviceStatus) int {
	return slices.IndexFunc(devices, func(d resourceapi.AllocatedDeviceStatus) bool {
		return d.Driver == wanted.Driver && d.Pool == wanted.Pool && d.Device == wanted.Device &&
			ptr.Equal(d.ShareID, wanted.ShareID)
	})
}
