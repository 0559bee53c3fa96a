package suite

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fabric-dra/fabric-dra/hack/tools"
)

// addon is another project's real controller, with its CRDs and its webhooks, as a process on the host.
type addon struct {
	name, crds, webhooks string
	// config lacks what both have in common.
	config string
	// line returns its command, less the config.
	line func(certificates string) []string
}

// StartLeaderWorkerSet runs that until the test ends. It is built once, which takes minutes.
func (c *Cluster) StartLeaderWorkerSet(t *testing.T) {
	program, _ := addons(t)
	c.startAddon(t, addon{
		name: "lws", crds: "config/crd/bases", webhooks: "config/webhook/manifests.yaml",
		config: "apiVersion: config.lws.x-k8s.io/v1alpha1\nkind: Configuration\n",
		line:   func(string) []string { return []string{program} },
	})
}

// StartKueue runs that until the test ends, with more of its Configuration. LeaderWorkerSet must run.
func (c *Cluster) StartKueue(t *testing.T, config string) {
	_, program := addons(t)
	c.startAddon(t, addon{
		name: "kueue", crds: "config/components/crd/bases", webhooks: "config/components/webhook/manifests.yaml",
		config: config + `
featureGates: {VisibilityOnDemand: false}
integrations: {frameworks: [pod, deployment, statefulset, leaderworkerset.x-k8s.io/leaderworkerset]}
`,
		// It reads certificates from a fixed path, so it gets an /etc of its own.
		line: func(certificates string) []string {
			const script = `mount -t tmpfs tmpfs /etc && mkdir -p /etc/kueue/metrics && ln -s "$0" /etc/kueue/metrics/certs && exec "$@"`
			return []string{"unshare", "--map-root-user", "--mount", "sh", "-c", script, certificates, program}
		},
	})
}

func addons(t *testing.T) (lws, kueue string) {
	cache, err := tools.Open(os.Stderr)
	require.NoError(t, err)
	lws, kueue, err = cache.Addons(t.Context())
	require.NoError(t, err)
	return lws, kueue
}

func (c *Cluster) startAddon(t *testing.T, a addon) {
	cache, err := tools.Open(os.Stderr)
	require.NoError(t, err)
	source, err := cache.Source(t.Context(), "addons", "sigs.k8s.io/"+a.name)
	require.NoError(t, err)
	log.SetLogger(logr.Discard())
	_, err = envtest.InstallCRDs(c.config, envtest.CRDInstallOptions{
		Paths: []string{filepath.Join(source, a.crds)}, MaxTime: patience(),
	})
	require.NoError(t, err)
	hooks := envtest.WebhookInstallOptions{
		Paths: []string{filepath.Join(source, a.webhooks)}, LocalServingHost: "127.0.0.1",
	}
	require.NoError(t, hooks.PrepWithoutInstalling())
	t.Cleanup(func() { _ = hooks.Cleanup() })

	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf([]byte(a.config), `
leaderElection: {leaderElect: false}
internalCertManagement: {enable: false}
metrics: {bindAddress: "0"}
health: {healthProbeBindAddress: "0"}
webhook: {host: 127.0.0.1, port: %d, certDir: %q}
`, hooks.LocalServingPort, hooks.LocalServingCertDir), 0o600))
	c.runBeside(t, a.name, append(a.line(hooks.LocalServingCertDir), "--config", config))

	api := c.Client.AdmissionregistrationV1()
	mutating, validating := hooks.MutatingWebhooks[0], hooks.ValidatingWebhooks[0]
	mutating.Name, validating.Name = a.name, a.name
	_, err = api.MutatingWebhookConfigurations().Create(t.Context(), mutating, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = api.ValidatingWebhookConfigurations().Create(t.Context(), validating, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, api.MutatingWebhookConfigurations().Delete(context.Background(), a.name,
			metav1.DeleteOptions{}))
		assert.NoError(t, api.ValidatingWebhookConfigurations().Delete(context.Background(), a.name,
			metav1.DeleteOptions{}))
	})
	Await(t, "the webhooks of "+a.name, func(context.Context) error {
		_, err := c.Kubectl(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: a},
  spec: {leaderWorkerTemplate: {workerTemplate: {spec: {containers: [{name: a, image: a}]}}}}}`, "create",
			"--dry-run=server", "--filename=-")
		return err
	})
}

// runBeside runs a controller where the API server can call it. The lab keeps its log with its own.
func (c *Cluster) runBeside(t *testing.T, name string, line []string) {
	if InLab() {
		line = append([]string{os.Getenv("FABRIC_E2E_LAB"), "beside", "--"}, line...)
	}
	output, err := os.Create(filepath.Join(t.TempDir(), name+".log"))
	require.NoError(t, err)
	defer output.Close()
	ctx, stop := context.WithCancel(context.Background())
	cmd := c.command(ctx, line[0], line[1:]...)
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	t.Cleanup(stop)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		stop()
		_ = cmd.Wait()
		if said, _ := os.ReadFile(output.Name()); t.Failed() {
			t.Logf("%s has said:\n%s", name, said[max(0, len(said)-6000):])
		}
	})
}
