package suite

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

// PluginCommand is `kubectl fabric` in the namespace. It needs kubectl-fabric from BuildPrograms.
func (ns *Namespace) PluginCommand(args ...string) *exec.Cmd {
	return ns.command(ns.t.Context(), ns.kubectl,
		append(append([]string{"fabric"}, args...), "--namespace", ns.Name)...)
}

// Plugin runs `kubectl fabric`, and returns its output and exit status. Its notes go to the test's log.
func (ns *Namespace) Plugin(args ...string) (string, int) {
	ns.t.Helper()
	var out, notes strings.Builder
	cmd := ns.PluginCommand(args...)
	cmd.Stdout, cmd.Stderr = &out, &notes
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(ns.t, err)
	}
	if notes.Len() > 0 {
		ns.t.Log(notes.String())
	}
	return out.String(), cmd.ProcessState.ExitCode()
}

// Items runs `kubectl fabric` for its JSON.
func Items[T any](ns *Namespace, args ...string) (items []T, status int) {
	ns.t.Helper()
	out, status := ns.Plugin(append(args, "--output=json")...)
	var list struct{ Items []T }
	if out != "" {
		require.NoError(ns.t, json.Unmarshal([]byte(out), &list), out)
	}
	return list.Items, status
}

// AwaitVerdict waits until `kubectl fabric why` gives a reason, and returns all that it says.
func (ns *Namespace) AwaitVerdict(object string, reason diagnose.Reason) (said string) {
	ns.t.Helper()
	Await(ns.t, fmt.Sprint("the verdict ", reason, " on ", object), func(context.Context) error {
		verdicts, status := Items[diagnose.Verdict](ns, "why", object)
		if len(verdicts) != 1 || verdicts[0].Reason != reason {
			return fmt.Errorf("it is %+v", verdicts)
		}
		require.Equal(ns.t, reason.Faulty(), status == 1, "the exit status is %d", status)
		require.Equal(ns.t, reason == diagnose.AllWell, status == 0, "the exit status is %d", status)
		said = fmt.Sprintf("%+v", verdicts[0])
		return nil
	})
	ns.t.Log(said)
	return said
}
