//go:build crashpoints

package atomicfile

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

var steps atomic.Int64

// step exists for tests. With FABRIC_CRASH=TEXT:N, it kills the process at the Nth step on a path that holds TEXT.
func step(path string) {
	text, n, set := strings.Cut(os.Getenv("FABRIC_CRASH"), ":")
	if set && strings.Contains(path, text) && strconv.FormatInt(steps.Add(1), 10) == n {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
