package suite

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
)

// patience is generous, since the lab's nodes are emulated.
func patience() time.Duration {
	given, _ := time.ParseDuration(os.Getenv("FABRIC_E2E_PATIENCE"))
	return max(given, 5*time.Minute)
}

// errHopeless ends an Await early.
var errHopeless = errors.New("that will not change")

// Await fails the test unless check passes in time. It also works in a cleanup.
func Await(t *testing.T, what string, check func(context.Context) error) {
	t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(context.Background(), 500*time.Millisecond, patience(), true, func(ctx context.Context) (bool, error) {
		if err := check(ctx); ctx.Err() == nil {
			last = err
			return last == nil || errors.Is(last, errHopeless), nil
		}
		return false, nil
	})
	require.NoError(t, errors.Join(last, err), "waiting for %s", what)
}
