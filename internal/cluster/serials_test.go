package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/deviceclass"
)

func TestOnlyAWholeNameAsksForASerial(t *testing.T) {
	request := deviceclass.Request("machine", "macvlan.example.com")
	claim := &resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{request}}
	assert.Empty(t, SerialsIn(claim))

	request.Exactly.Selectors = []resourceapi.DeviceSelector{
		{CEL: &resourceapi.CELDeviceSelector{Expression: `device.attributes["dra.net"].mac=="0"`}},
	}
	claim.Constraints = []resourceapi.DeviceConstraint{{MatchAttribute: new(resourceapi.FullyQualifiedName("gpu.example.com/parentUUID"))}}
	assert.Equal(t, []string{"parentUUID", "dra.net/mac"}, SerialsIn(claim))
}
