// Package hook is the OCI createRuntime hook that sets a container's memlock limit, which CDI
// has no field for, that completes its rdma.max, and that stops a container whose grant NRI has not completed.
// It runs at every container start, so it uses the standard library only.
//
// Running containers keep the arguments that they were made with, so these never change meaning.
package hook

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Name is the hook's file name and first argument.
const Name = "fabric-hook"

// Unlimited is RLIM_INFINITY.
const Unlimited uint64 = math.MaxUint64

const (
	exactFlag  = "--memlock"
	atMostFlag = "--memlock-at-most"
	unlimited  = "unlimited"
)

// Memlock is what one grant asks of the limit.
type Memlock struct {
	Bytes uint64
	// AtMost keeps the runtime's own limit where that is lower.
	AtMost bool
}

// Args returns the hook's command line for m.
func (m Memlock) Args() []string {
	flag := exactFlag
	if m.AtMost {
		flag = atMostFlag
	}
	return []string{Name, flag + "=" + formatBytes(m.Bytes)}
}

func formatBytes(n uint64) string {
	if n == Unlimited {
		return unlimited
	}
	return strconv.FormatUint(n, 10)
}

func parseArgs(args []string) (Memlock, error) {
	const usage = "want one argument, " + exactFlag + "=BYTES|" + unlimited + " or " + atMostFlag + "=BYTES"
	if len(args) != 1 {
		return Memlock{}, errors.New(usage)
	}
	flag, value, _ := strings.Cut(args[0], "=")
	bytes, err := strconv.ParseUint(value, 10, 64)
	if value == unlimited {
		bytes, err = Unlimited, nil
	}
	if err != nil || flag != exactFlag && flag != atMostFlag {
		return Memlock{}, fmt.Errorf("%s, not %q", usage, args[0])
	}
	return Memlock{Bytes: bytes, AtMost: flag == atMostFlag}, nil
}

// combine returns the largest limit that any grant gives. Applying it to its own result changes
// nothing, so a container's hooks agree whichever runs first.
func combine(current uint64, grants []Memlock) uint64 {
	var largest uint64
	for _, m := range grants {
		if m.AtMost {
			m.Bytes = min(m.Bytes, current)
		}
		largest = max(largest, m.Bytes)
	}
	return largest
}
