package nri

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/driver/internal/tenancy"
)

func TestARetryCollectsASlowResult(t *testing.T) {
	var as attempts
	key := attemptKey{"pod", "main"}
	release := make(chan struct{})
	refusal := errors.New("no lease")
	runs := 0
	work := func() (tenancy.Delivery, error) {
		<-release
		runs++
		return tenancy.Delivery{}, refusal
	}
	for range 2 {
		_, err := as.await(key, time.Millisecond, work)
		require.ErrorIs(t, err, errSlow)
	}
	close(release)
	for want := range 2 {
		_, err := as.await(key, time.Hour, work)
		require.ErrorIs(t, err, refusal)
		require.Equal(t, want+1, runs)
	}
}
