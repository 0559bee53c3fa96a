package suite

import (
	"cmp"
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience is generous, since the lab's nodes are emulated, and cases share them.
func patience() time.Duration {
	given, _ := time.ParseDuration(os.Getenv("FABRIC_E2E_PATIENCE"))
	return cmp.Or(given, 10*time.Minute)
}

// errHopeless ends an Await early.
var errHopeless = errors.New("that will not change")

// Await fails the test unless check passes in time, and then prints what check last saw. It also works in a cleanup.
func Await(t *testing.T, what string, check func(context.Context) error) {
	t.Helper()
	require.NoError(t, poll(patience(), check), "waiting for %s", what)
}

// poll asks less and less often, since asking takes the CPU from what is awaited.
func poll(limit time.Duration, check func(context.Context) error) (last error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	for pause := 50 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		// A check that the deadline has cut off has seen nothing.
		if err := check(ctx); err == nil || errors.Is(err, errHopeless) {
			return err
		} else if ctx.Err() == nil || last == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return errors.Join(last, ctx.Err())
		case <-time.After(pause):
		}
	}
}
