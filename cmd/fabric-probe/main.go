// Command fabric-probe tells, inside a container, whether its RDMA grant can be used.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fabric-dra/fabric-dra/internal/probe"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	options := probe.DefaultOptions()
	var terminationLog string
	status := 0
	check := &cobra.Command{
		Use:   "check",
		Short: "Open each granted adapter, move bytes through it, and print a JSON report",
		Long: "Open each granted adapter, move bytes through it, and print a JSON report.\n" +
			"The exit status is 0 if the grant is usable or cannot be tried, 1 if it fails, " +
			"and 2 for a wrong command line.",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if options.Timeout <= 0 || options.MinAdapters < 0 {
				return errors.New("--timeout must be above 0, and --min-adapters not below")
			}
			report := probe.Check(ctx, options)
			if !report.Usable && !report.Reason.Inconclusive() {
				status = 1
			}
			if err := probe.Print(report, os.Stdout, terminationLog); err != nil {
				fmt.Fprintln(os.Stderr, "fabric-probe:", err)
			}
			return nil
		},
	}
	flags := check.Flags()
	flags.DurationVar(&options.Timeout, "timeout", options.Timeout, "give up after this long")
	flags.TextVar(&options.MinMemlock, "min-memlock", options.MinMemlock,
		"the `quantity` of memory that the workload must be able to lock")
	flags.IntVar(&options.MinAdapters, "min-adapters", 0,
		"how many adapters must be usable (default all, or a group's minActive)")
	flags.BoolVar(&options.RequireAddress, "require-address", false,
		"on RoCE, demand an address in this network namespace, as rdma_cm does")
	flags.StringVar(&terminationLog, "termination-log", "/dev/termination-log",
		"also write the report to this file, if it exists")

	root := &cobra.Command{
		Use: "fabric-probe", Short: "Check an RDMA grant from inside a container", SilenceUsage: true,
		SilenceErrors: true,
	}
	root.Version = version.String()
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(check, send(ctx), receive(ctx))
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "fabric-probe:", err)
		status = 2
	}
	stop()
	os.Exit(status)
}

func send(ctx context.Context) *cobra.Command {
	options := probe.DefaultOptions()
	var seconds int
	cmd := &cobra.Command{
		Use:   "send IP:PORT",
		Short: "Measure from each granted adapter to `fabric-probe receive`, and print a line of JSON for each",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			peer, err := netip.ParseAddrPort(args[0])
			if err != nil {
				return fmt.Errorf("%q is not the receiver's IP:PORT: %w", args[0], err)
			}
			return probe.Send(ctx, options, peer, seconds, os.Stdout)
		},
	}
	cmd.Flags().IntVar(&seconds, "seconds", 4, "how long to measure each bandwidth")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", options.Timeout,
		"how long to wait for the receiver, and for each transfer")
	return cmd
}

func receive(ctx context.Context) *cobra.Command {
	return &cobra.Command{
		Use:   "receive [IP]:PORT",
		Short: "Be the other side of `fabric-probe send`, on this TCP port and the next",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return probe.Receive(ctx, probe.DefaultOptions(), args[0])
		},
	}
}
