package hook

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// limitAfter runs the grants' hooks on a real process, whose limit starts at 32 KiB soft and 64 KiB hard.
// Raising the hard limit takes a privilege, so that is left to the e2e suite.
func limitAfter(t *testing.T, grants ...Memlock) syscall.Rlimit {
	t.Helper()
	child := exec.CommandContext(t.Context(), "sleep", "60")
	require.NoError(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	require.NoError(t, prlimit(child.Process.Pid, &syscall.Rlimit{Cur: 32 << 10, Max: 64 << 10}, nil))

	hooks := []specs.Hook{{Path: "/other", Args: []string{"other", "--memlock=unlimited"}}, {Path: "/bare"}}
	for _, m := range grants {
		hooks = append(hooks, specs.Hook{Path: "/hook", Args: m.Args()})
	}
	bundle := t.TempDir()
	config, err := json.Marshal(specs.Spec{Hooks: &specs.Hooks{CreateRuntime: hooks}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o600))
	for _, m := range grants {
		require.NoError(t, Run(m.Args()[1:], strings.NewReader(fmt.Sprintf(`{"pid": %d, "bundle": %q}`, child.Process.Pid, bundle))))
	}
	var limit syscall.Rlimit
	require.NoError(t, prlimit(child.Process.Pid, nil, &limit))
	return limit
}

func TestRunSetsTheLimit(t *testing.T) {
	small, large := Memlock{Bytes: 4 << 10}, Memlock{Bytes: 48 << 10}
	assert.Equal(t, syscall.Rlimit{Cur: 4 << 10, Max: 4 << 10}, limitAfter(t, small))
	assert.Equal(t, syscall.Rlimit{Cur: 48 << 10, Max: 48 << 10}, limitAfter(t, small, large))
	assert.Equal(t, syscall.Rlimit{Cur: 48 << 10, Max: 48 << 10}, limitAfter(t, large, small))
	assert.Equal(t, syscall.Rlimit{Cur: 32 << 10, Max: 48 << 10}, limitAfter(t, Memlock{Bytes: 48 << 10, AtMost: true}))
}

func TestLaterHooksChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		grants := make([]Memlock, 1+random.IntN(4))
		for i := range grants {
			grants[i] = Memlock{Bytes: random.Uint64N(10), AtMost: random.IntN(2) == 0}
		}
		first := combine(random.Uint64N(10), grants)
		require.Equal(t, first, combine(first, grants), "%v", grants)
	}
}

func TestArgumentsNeverChange(t *testing.T) {
	for arg, m := range map[string]Memlock{
		"--memlock=unlimited":    {Bytes: Unlimited},
		"--memlock=4096":         {Bytes: 4096},
		"--memlock-at-most=4096": {Bytes: 4096, AtMost: true},
	} {
		assert.Equal(t, []string{"fabric-hook", arg}, m.Args())
		parsed, err := parseArgs([]string{arg})
		require.NoError(t, err)
		assert.Equal(t, m, parsed)
	}
}

func TestRunRefusesBadInput(t *testing.T) {
	for _, c := range [][3]string{
		{"--memlock=1Gi", `{"pid": 1}`, "want one argument"},
		{"--nofile=1", `{"pid": 1}`, "want one argument"},
		{"--memlock=1", ``, "read the container's state"},
		{"--memlock=1", `{}`, "names no process"},
	} {
		assert.ErrorContains(t, Run([]string{c[0]}, strings.NewReader(c[1])), c[2])
	}
}
