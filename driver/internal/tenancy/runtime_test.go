package tenancy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhichRuntimesApplyCgroupRules(t *testing.T) {
	for given, want := range map[[3]string]bool{
		{"containerd", "2.2.10+unknown", ""}: true, {"containerd", "v2.1.4", "v0.8.0"}: false, {"containerd", "1.7.24~ds1", ""}: false,
		{"cri-o", "1.34.0", ""}: true, {"cri-o", "1.33.9", ""}: false, {"other", "9.0", ""}: false, {"other", "", "v0.12.5"}: true,
	} {
		s := Runtime{Name: given[0], Version: given[1], NRIVersion: given[2]}
		assert.Equal(t, want, s.appliesCgroupRules(), given)
	}
}
