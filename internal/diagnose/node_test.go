package diagnose

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/internal/hook"
)

func TestWhyAContainerDoesNotRun(t *testing.T) {
	marked := func(r hook.Refusal, err error) string { return fmt.Sprintf("%q", "runtime: "+r.Mark(err).Error()) }
	words := errors.New("any words")
	waiting := func(message string) string {
		return "state: {waiting: {reason: CreateContainerError, message: " + message + "}}"
	}
	const backOff = "state: {waiting: {reason: CrashLoopBackOff, message: back-off 20s}}, "
	for _, c := range []struct {
		name, status string
		reason       Reason
		cause        Cause
		says         string
	}{
		{"main", waiting(marked(hook.GrantRefused, words)), PrepareFailed, Fabric, "grant: any words$"},
		{"main", waiting(marked(hook.GrantRefused, hook.GrantPending.Mark(words))), Waiting, Fabric, "grant: any words$"},
		{"main", waiting("another plugin says no"), NotRunning, Unknown, "another plugin says no"},
		{"fabric-probe", backOff + "lastState: {terminated: {exitCode: 128, reason: StartError, message: " + marked(hook.MemlockRefused, words) + "}}",
			MemlockTooLow, Fabric, "any words"},
		{"fabric-probe", "state: {running: {}}, lastState: {terminated: {exitCode: 137}}", ProbeFailed, Fabric, "status 137"},
		{"main", backOff + "lastState: {terminated: {exitCode: 0, reason: Completed}}", NotRunning, Unknown, "status 0"},
		{"main", "state: {terminated: {exitCode: 1, message: " + marked(hook.GrantRefused, words) + "}}", NotRunning, Unknown, "status 1"},
		{"main", "state: {running: {}}, lastState: {terminated: {exitCode: 1}}", "", "", ""},
		{"main", "state: {waiting: {reason: ContainerCreating}}", "", "", ""},
	} {
		v := Pod{Pod: parse[corev1.Pod](t, "status: {phase: Running, containerStatuses: [{name: "+c.name+", "+c.status+"}]}")}.Fault()
		if c.reason == "" {
			assert.Nil(t, v, c.status)
			continue
		}
		require.NotNil(t, v, c.status)
		assert.Equal(t, []any{c.reason, c.cause}, []any{v.Reason, v.Cause}, c.status)
		assert.Regexp(t, c.says, v.Message)
	}
}

func TestReasonsKeepTheNamesThatAreDocumented(t *testing.T) {
	for reason, want := range map[Reason][2]string{
		ClaimMissing: {"ClaimMissing", "ClaimRefused"}, PrepareFailed: {"PrepareFailed", "GrantRefused"},
		AllTaken: {"AllTaken", "NoDeviceFree"}, PortDown: {"PortDown", "NoDeviceFree"}, CannotAlign: {"NoDeviceMatches", "CannotAlign"},
		WrongZone: {"Unschedulable", "WrongZone"}, PortConflict: {"Unschedulable", "PortConflict"}, ProbeFailed: {"NotRunning", "ProbeFailed"},
	} {
		assert.Equal(t, want, [2]string{string(reason.InWhy()), reason.InCondition(false)})
	}
	assert.Equal(t, "PortDown", PortDown.InCondition(true))
}
