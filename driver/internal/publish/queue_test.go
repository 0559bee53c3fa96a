package publish

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/dynamic-resource-allocation/resourceslice"
)

// Two drivers that both hurried would overwrite each other's slices every second.
func TestOnlyANewDriverHurries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(func() {})
		defer q.ShutDown()
		waited := func(delay time.Duration) time.Duration {
			asked := time.Now()
			q.AddAfter("pool", delay)
			pool, _ := q.Get()
			q.Done(pool)
			return time.Since(asked)
		}
		assert.Equal(t, time.Second, waited(resourceslice.DefaultSyncDelay))
		assert.Equal(t, time.Minute, waited(resourceslice.DefaultMutationCacheTTL), "not a change of a slice")
		time.Sleep(time.Minute)
		assert.Equal(t, resourceslice.DefaultSyncDelay, waited(resourceslice.DefaultSyncDelay))
	})
}
