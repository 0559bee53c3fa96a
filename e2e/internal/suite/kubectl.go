package suite

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Kubectl runs the real kubectl, and returns all that it printed.
func (c *Cluster) Kubectl(stdin string, args ...string) (string, error) {
	cmd := c.command(context.Background(), c.kubectl, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return string(out), err
}

// MustKubectl is Kubectl, which must succeed. It tries again if a busy API server has not even
// taken the connection. It also works in a cleanup.
func (c *Cluster) MustKubectl(t *testing.T, args ...string) (out string) {
	t.Helper()
	Await(t, fmt.Sprint("kubectl ", args), func(context.Context) (err error) {
		out, err = c.Kubectl("", args...)
		if err != nil && !strings.Contains(out, "TLS handshake timeout") {
			err = fmt.Errorf("%w, and %w", err, errHopeless)
		}
		return err
	})
	return out
}

// TryApply runs `kubectl apply` on a manifest, in which STAND-IN and NAMESPACE are filled in.
func (ns *Namespace) TryApply(manifest string, flags ...string) error {
	manifest = strings.NewReplacer("STAND-IN", ns.StandIn, "NAMESPACE", ns.Name).Replace(manifest)
	_, err := ns.Kubectl(manifest, append([]string{"apply", "--namespace", ns.Name, "--filename=-"}, flags...)...)
	return err
}

// MustApply retries, since an API server takes up to half a minute to learn a new kind.
func (ns *Namespace) MustApply(manifest string) {
	ns.t.Helper()
	Await(ns.t, "kubectl apply", func(context.Context) error { return ns.TryApply(manifest) })
}

// DeleteLater deletes objects such as "kvb/pool" when the test ends, and does not wait for them to go.
func (ns *Namespace) DeleteLater(objects ...string) {
	ns.t.Cleanup(func() {
		if ns.t.Failed() {
			ns.saveState(ns.t, ns.Name, DriverNamespace)
		}
		ns.Delete(objects...)
	})
}

// Delete is DeleteLater, now.
func (ns *Namespace) Delete(objects ...string) {
	ns.t.Helper()
	_, err := ns.Kubectl("",
		append([]string{"delete", "--namespace", ns.Name, "--ignore-not-found", "--wait=false"}, objects...)...)
	require.NoError(ns.t, err)
}
