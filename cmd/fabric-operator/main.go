// Command fabric-operator runs KVCacheBackends and ModelDeployments.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/fabric-dra/fabric-dra/internal/operator"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

func main() {
	// The peak is what the Pod must request. On a large cluster this takes a sixth off it.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	var options operator.Options
	root := &cobra.Command{
		Use:           "fabric-operator",
		Short:         "Run Mooncake stores and inference engines that get the fabric through claims",
		Args:          cobra.NoArgs,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(*cobra.Command, []string) error {
			log.SetLogger(klog.Background())
			server, err := config.GetConfig()
			if err != nil {
				return fmt.Errorf("find the API server: %w; run in a Pod, or set --kubeconfig", err)
			}
			return operator.Run(signals.SetupSignalHandler(), server, options)
		},
	}
	flags := root.Flags()
	flags.AddGoFlag(flag.Lookup(config.KubeconfigFlagName))
	flags.StringVar(&options.BackendNamespace, "namespace", os.Getenv("POD_NAMESPACE"),
		"where backends run, and the Lease is kept (default $POD_NAMESPACE)")
	flags.StringVar(&options.OperatorNamespace, "own-namespace", "",
		"where the operator's own Pod runs, if not in --namespace")
	flags.StringVar(&options.ProbeImage, "probe-image", "", "the image that has fabric-probe")
	flags.StringArrayVar(&options.ProbePullSecrets, "probe-pull-secret", nil,
		"a Secret, in each Pod's own namespace, to pull the probe's image with")
	flags.StringVar(&options.HealthAddress, "health-address", "", "serve /healthz and /readyz here, such as :8081")
	flags.StringVar(&options.Metrics.Address, "metrics-address", "", "serve /metrics here, such as :8080")
	flags.BoolVar(&options.Metrics.TenantNames, "metrics-tenant-names", false,
		"name ModelDeployments and their namespaces in /metrics, to whoever can reach it")
	flags.BoolVar(&options.LeaderElection, "leader-elect", true, "act only while holding the Lease")
	flags.DurationVar(&options.InUseGrace, "in-use-grace", 2*time.Minute,
		"how long a Ready Pod may hold no verbs object before FabricInUse is False")
	flags.DurationVar(&options.CacheInterval, "cache-interval", 15*time.Second,
		"how often each leader's counters are read; 0 for never")
	logFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logFlags)
	flags.AddGoFlag(logFlags.Lookup("v"))

	err := root.Execute()
	klog.Flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fabric-operator:", err)
		os.Exit(1)
	}
}
