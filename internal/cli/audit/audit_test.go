package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestWhichResourcesAreRDMA(t *testing.T) {
	for name, want := range map[corev1.ResourceName]bool{
		"rdma/hca_shared": true, "vpc.amazonaws.com/efa": true, "nvidia.com/roce_gdr": true, "example.com/sriovroce": true, "example.com/roceshared": true,
		"example.com/coprocessor": false, "example.com/processing-unit": false, "example.com/default": false, "nvidia.com/gpu": false,
	} {
		assert.Equal(t, want, IsRDMAResource(name), name)
	}
}
