package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fabric-dra/fabric-dra/internal/cli"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

const selectorUsage = "only nodes with these labels"

func (p *plugin) devices() *cobra.Command {
	var options cli.DevicesOptions
	cmd := p.onCluster(&cobra.Command{
		Use:               "devices [NODE...]",
		Short:             "List adapters and groups, and who holds them",
		ValidArgsFunction: p.complete((*cli.Client).CompleteNode),
	}, func(ctx context.Context, c *cli.Client, nodes []string) error {
		options.Nodes = nodes
		return c.Devices(ctx, options)
	})
	cmd.Flags().StringVarP(&options.Selector, "selector", "l", "", selectorUsage)
	cmd.Flags().BoolVar(&options.Inactive, "inactive", false, "only what takes no new claim")
	cmd.Flags().BoolVar(&options.Summary, "summary", false, "one line for each node")
	return cmd
}

func (p *plugin) topology() *cobra.Command {
	return p.onCluster(&cobra.Command{
		Use:               "topology NODE",
		Short:             "Show a node's adapters and GPUs by NUMA node and PCIe root",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: p.complete((*cli.Client).CompleteNode),
	}, func(ctx context.Context, c *cli.Client, args []string) error { return c.Topology(ctx, args[0]) })
}

func (p *plugin) why() *cobra.Command {
	return p.onCluster(&cobra.Command{
		Use:               "why pod/NAME | modeldeployment/NAME | kvcachebackend/NAME",
		Short:             "Say whether a workload uses the fabric, and if not, why and what to do",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: p.complete((*cli.Client).CompleteObject),
	}, func(ctx context.Context, c *cli.Client, args []string) error { return c.Why(ctx, args) })
}

func (p *plugin) audit() *cobra.Command {
	var options cli.AuditOptions
	cmd := p.onCluster(&cobra.Command{
		Use:   "audit",
		Short: "List the Pods that reach for RDMA without a claim; needs no driver",
	}, func(ctx context.Context, c *cli.Client, _ []string) error { return c.Audit(ctx, options) })
	cmd.Flags().BoolVar(&options.All, "all", false, "also list node agents with no sign of RDMA but their privileges")
	cmd.Flags().StringSliceVar(&options.Resources, "resources", nil,
		"extended resources that stand for adapters, though their names do not say so")
	cmd.Flags().BoolP("all-namespaces", "A", true, "the default, unless --namespace is given")
	return cmd
}

func (p *plugin) check() *cobra.Command {
	var options cli.CheckOptions
	cmd := p.onCluster(&cobra.Command{
		Use:   "check",
		Short: "Move bytes between nodes with unprivileged Pods, and print bandwidth and latency",
	}, func(ctx context.Context, c *cli.Client, _ []string) error { return c.Check(ctx, options) })
	flags := cmd.Flags()
	flags.StringSliceVar(&options.Nodes, "nodes", nil, "the nodes to check (default all that offer the class)")
	flags.StringVarP(&options.Selector, "selector", "l", "", selectorUsage)
	flags.StringVar(&options.Class, "class", "",
		"the DeviceClass to claim (default node-rdma, or node-efa where there is only EFA)")
	flags.StringVar(&options.Image, "image", "", "an image with fabric-probe and perftest (default the driver's)")
	flags.StringSliceVar(&options.PullSecrets, "image-pull-secret", nil, "a Secret in the namespace to pull it with")
	flags.BoolVar(&options.HostNetwork, "host-network", false,
		"for iWARP, and RoCE stacks that refuse the host's address to a Pod")
	flags.IntVar(&options.Seconds, "seconds", 4, "how long to measure each bandwidth")
	flags.DurationVar(&options.Timeout, "timeout", 5*time.Minute, "how long a Pod may take to start")
	flags.IntVar(&options.Parallel, "parallel", 64, "how many pairs run at once")
	flags.Float64Var(&options.Percent, "min-percent", 70,
		"below this share of the link's rate, or of what like rails reach, a rail is slow")
	flags.Float64Var(&options.Gbps, "min-gbps", 0, "below this, a rail is slow too")
	_ = cmd.RegisterFlagCompletionFunc("nodes", p.complete((*cli.Client).CompleteNode))
	_ = cmd.RegisterFlagCompletionFunc("class", p.complete((*cli.Client).CompleteClass))
	return cmd
}

func (p *plugin) doctor() *cobra.Command {
	return p.onCluster(&cobra.Command{
		Use:   "doctor",
		Short: "Check the cluster's prerequisites; changes nothing",
	}, func(ctx context.Context, c *cli.Client, _ []string) error { return c.Doctor(ctx) })
}

func (p *plugin) version() *cobra.Command {
	cmd := p.onCluster(&cobra.Command{
		Use:   "version",
		Short: "Print the version of this program, and of the cluster's driver and operator",
	}, func(ctx context.Context, c *cli.Client, _ []string) error { return c.Version(ctx) })
	alone := cmd.Flags().Bool("client", false, "do not ask the cluster")
	withCluster := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *alone {
			return p.output.ClientVersion()
		}
		return withCluster(cmd, args)
	}
	return cmd
}

func (p *plugin) render() *cobra.Command {
	var options cli.RenderOptions
	cmd := &cobra.Command{
		Use:   "render -f FILE...",
		Short: "Print what the operator would create, or the refusal that admission would give; needs no cluster",
		RunE: func(cmd *cobra.Command, more []string) error {
			// Reading standard input cannot be cancelled.
			context.AfterFunc(cmd.Context(), func() { os.Exit(int(cli.Interrupted)) })
			options.Files = append(options.Files, more...)
			options.Namespace = cmp.Or(*p.flags.Namespace, "default")
			return cli.Render(options, os.Stdin, os.Stdout, os.Stderr)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&options.Files, "filename", "f", nil,
		"a file of KVCacheBackends, ModelDeployments and Namespaces, or - for standard input")
	flags.StringVarP(&options.Format, "output", "o", "yaml", "yaml or json")
	flags.StringVar(&options.Operator.BackendNamespace, "operator-namespace", "kube-system",
		"the namespace that backends run in")
	flags.StringVar(&options.Operator.ProbeImage, "probe-image", version.Image(), "the image that has fabric-probe")
	return cmd
}
