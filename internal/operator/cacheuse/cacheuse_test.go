package cacheuse

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// follow takes pages, 15 seconds apart, in short. "-" is no answer, "..." a pause of ten minutes, and "|" a
// deployment that comes or goes.
func follow(pages string) Verdict {
	names := strings.NewReplacer("=", " ", ",", "\n", "end", "master_put_end_requests_total", "items", "master_batch_put_end_items_total",
		"lost", "master_batch_put_end_failed_items_total", "revoke", "master_batch_put_revoke_items_total", "full", "master_put_start_alloc_failures_total",
		"used", "master_allocated_bytes", "size", "master_total_capacity_bytes")
	var track Track
	now := time.Unix(1e9, 0)
	for page := range strings.FieldsSeq(pages) {
		now = now.Add(15 * time.Second)
		switch page {
		case "-":
			track.Miss()
		case "|":
			track.ForgetWrites()
		case "...":
			now = now.Add(memory)
		default:
			track.See(Parse("# HELP a b\n"+names.Replace(page)), now)
		}
	}
	return track.Verdict()
}

func TestVerdict(t *testing.T) {
	for pages, want := range map[string]string{
		"end=9":                              "",
		"end=9 end=9":                        NoWrites,
		"none end=1":                         WritesSucceed,
		"none items=64,revoke=1":             WritesSucceed,
		"none items=8,lost=8":                NoWrites,
		"end=1000 end=1000,revoke=3":         WritesFail,
		"none items=24,revoke=8":             SomeWritesFail,
		"none full=2":                        WritesFail,
		"none end=1 end=1 end=1 end=1 end=1": WritesSucceed,
		"none end=1 ... end=1":               NoWrites,
		"none end=99 ... end=99,revoke=1":    WritesFail,
		"none revoke=9 ... revoke=9,end=1":   WritesSucceed,
		"none revoke=9 end=1":                WritesSucceed,
		"none end=1 |":                       NoWrites,
		"none end=1 | end=2 end=2":           NoWrites,
		"none end=1 | end=2 end=3":           WritesSucceed,
		"none end=1 - -":                     WritesSucceed,
		"none end=1 - - -":                   NoAnswer,
		"- - - end=1 end=2":                  WritesSucceed,
	} {
		assert.Equal(t, want, follow(pages).Condition.Reason, pages)
	}
	assert.Contains(t, follow("none full=2").Condition.Message, "no room")
	assert.Contains(t, follow("none revoke=2").Condition.Message, "another transport")
}

// These are the counters of Mooncake v0.3.12.post1 that were not 0.
func TestTheCountersOfARealLeader(t *testing.T) {
	// A key and a batch of two, of 4 MiB each; then the same after the only member was killed.
	assert.Equal(t, Reading{writes{ended: 3, revoked: 3}, 12 << 20, 64 << 20}, Parse(`
master_allocated_bytes 12582912
master_total_capacity_bytes 67108864
master_put_start_requests_total 2
master_put_end_requests_total 1
master_put_revoke_requests_total 1
master_batch_put_start_requests_total 2
master_batch_put_start_items_total 4
master_batch_put_end_requests_total 1
master_batch_put_end_items_total 2
master_batch_put_revoke_requests_total 1
master_batch_put_revoke_items_total 2
`))
	// A key and a batch of two, each larger than the store.
	assert.Equal(t, Reading{writes{refused: 3}, 0, 64 << 20}, Parse(`
master_total_capacity_bytes 67108864
master_put_start_requests_total 1
master_put_start_failures_total 1
master_put_start_alloc_failures_total 3
master_batch_put_start_requests_total 1
master_batch_put_start_failures_total 1
master_batch_put_start_items_total 2
master_batch_put_start_failed_items_total 2
`))
}

func TestBusyStoresSeldomChangeTheirVerdict(t *testing.T) {
	const size = ",size=137438953472"
	first := follow("none end=1,used=13000000000" + size)
	assert.Equal(t, first, follow("none end=500,used=13900000000"+size))
	assert.Equal(t, "13Gi", first.Quantity().String())
	assert.Nil(t, follow("- - -").Quantity())
}

func TestADeploymentGetsOnlyWhatCanBeItsOwn(t *testing.T) {
	for _, c := range []struct {
		pages       string
		deployments int32
		want        metav1.ConditionStatus
	}{
		{"none end=1", 1, metav1.ConditionTrue},
		{"none end=1", 2, metav1.ConditionUnknown},
		{"none end=1,revoke=1", 1, metav1.ConditionFalse},
		{"none end=1,revoke=1", 2, metav1.ConditionUnknown},
		{"none revoke=1", 2, metav1.ConditionFalse},
	} {
		status := v1alpha1.KVCacheBackendStatus{Deployments: c.deployments, Conditions: []metav1.Condition{follow(c.pages).Condition}}
		assert.Equal(t, c.want, OfDeployment(&v1alpha1.KVCacheBackend{Status: status}).Status, "%+v", c)
	}
}
