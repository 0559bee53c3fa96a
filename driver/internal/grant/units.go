package grant

import (
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
)

// ForUnits makes the grant for units of an extended resource: that of a class without a config, but for the
// resource's management nodes.
func ForUnits(resource offer.Resource, ids []string, policy Policy) (Grant, error) {
	adapters, minActive, err := resource.Resolve(ids)
	if err != nil {
		return Grant{}, err
	}
	device := Device{Pool: policy.Pool, Name: "units"}
	for _, a := range adapters {
		device.Adapters = append(device.Adapters, a.Name)
		device.Fake = a.Fake
	}
	if minActive < len(adapters) {
		device.Name = resource.Group.DeviceName()
		device.MinActive = minActive
	}
	request := Request{Name: "units", Devices: []Device{device}, Management: resource.Management, Limits: policy.Limits}
	request.Memlock, request.MemlockAtMost, err = boundMemlock(nil, nil, policy)
	return Grant{Requests: []Request{request}}, err
}
