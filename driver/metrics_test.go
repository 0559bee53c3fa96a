package driver_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func metricsNameNoTenantByDefault(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	address := freeAddress(t)
	claim, pod := m.heldClaim()
	p := m.start("", "--health-address", address)
	p.mustPrepare(claim)
	page := awaitPage(t, address+"/metrics", http.StatusOK, `fabric_dra_claims{use="unknown"} 1`)
	for _, name := range []string{pod.Namespace, `"` + pod.Name + `"`, `"` + claim.Name + `"`, string(claim.UID)} {
		assert.NotContains(t, page, name)
	}
	count := fmt.Sprintf(`fabric_dra_adapter_pods{adapter=%q} 1`, first)
	assert.Contains(t, page, count)

	p.stop()
	address = freeAddress(t)
	m.start("", "--health-address", address, "--metrics-tenant-names")
	awaitPage(t, address+"/metrics", http.StatusOK, count, fmt.Sprintf(
		`fabric_dra_adapter_holder{adapter=%q,holder_claim=%q,holder_namespace=%q,holder_pod=%q} 1`,
		first, claim.Name, pod.Namespace, pod.Name))
}
