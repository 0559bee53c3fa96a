package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fabric-dra/fabric-dra/internal/cli"
)

func (p *plugin) cordon() *cobra.Command {
	return p.onAdapter("cordon", "Keep new claims off an adapter and the groups that need it", time.Minute,
		(*cli.Client).Cordon)
}

func (p *plugin) drain() *cobra.Command {
	return p.onAdapter("drain", "Cordon an adapter, and evict the Pods that hold it", 10*time.Minute,
		(*cli.Client).Drain)
}

func (p *plugin) uncordon() *cobra.Command {
	return p.onAdapter("uncordon", "Let new claims have an adapter again", time.Minute, (*cli.Client).Uncordon)
}

func (p *plugin) onAdapter(
	name, short string, timeout time.Duration, run func(*cli.Client, context.Context, cli.CordonOptions) error,
) *cobra.Command {
	var options cli.CordonOptions
	cmd := &cobra.Command{
		Use:   name + " NODE ADAPTER",
		Short: short,
		Long:  short + ".\n\nADAPTER is the kernel's name, such as mlx5_0, or the driver's, such as pci-0000-1a-00-0.",
		Args:  cobra.ExactArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
			return p.complete(func(c *cli.Client, ctx context.Context, word string) []string {
				if len(args) == 0 {
					return c.CompleteNode(ctx, word)
				}
				return c.CompleteAdapter(ctx, args[0])
			})(cmd, args, word)
		},
		RunE: p.connected(func(ctx context.Context, c *cli.Client, args []string) error {
			options.Node, options.Adapter = args[0], args[1]
			return run(c, ctx, options)
		}),
	}
	if name != "uncordon" {
		cmd.Flags().StringVar(&options.Reason, "reason", "", "what it is for; the adapter's holders can read it too")
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", timeout, "how long to wait")
	return cmd
}

func (p *plugin) migrate() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use: "migrate [-f FILE]",
		Short: "Print the chart values and the steps that replace the RDMA shared and EFA device plugins; " +
			"changes nothing",
		Args: cobra.NoArgs,
		RunE: p.connected(func(ctx context.Context, c *cli.Client, _ []string) error {
			// Reading standard input cannot be cancelled.
			context.AfterFunc(ctx, func() { os.Exit(int(cli.Interrupted)) })
			return c.Migrate(ctx, files, os.Stdin)
		}),
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil,
		"the shared plugin's config.json or ConfigMap, or - for standard input (default the one that the cluster's "+
			"plugin mounts)")
	return cmd
}
