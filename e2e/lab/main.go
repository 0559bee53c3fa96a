// Command lab boots a Kubernetes cluster with real RDMA on a machine that has neither.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fabric-dra/fabric-dra/e2e/lab/internal/cluster"
	"github.com/fabric-dra/fabric-dra/hack/tools"
)

const usage = `The lab is running. Point kubectl and helm at it with:

  eval "$(bin/lab env)"

docs/tutorial.md goes on from there. End it with: make lab-down
`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cache, err := tools.Open(os.Stderr)
	if err != nil {
		return err
	}
	lab := cluster.New(cache)

	var options cluster.Options
	var attached bool
	up := &cobra.Command{
		Use: "up", Short: "Boot the lab and leave it running", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			options.Detach = true
			if err := lab.Up(ctx, options); err != nil {
				return err
			}
			fmt.Print(usage)
			return nil
		},
	}
	once := &cobra.Command{
		Use: "run -- COMMAND...", Short: "Boot the lab, run a command against it, and end it",
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return lab.Run(ctx, options, filepath.Join(cache.Checkout, "e2e-logs"), args)
		},
	}
	for _, cmd := range []*cobra.Command{up, once} {
		cmd.Flags().BoolVar(&options.KVM, "kvm", false, "use KVM instead of software emulation")
		cmd.Flags().BoolVar(&options.Gates, "gates", true,
			"turn on the DRA feature gates that Kubernetes has off by default")
		cmd.Flags().BoolVar(&options.Released, "released", false,
			"also build the released commit into an image, to upgrade from")
		cmd.Flags().BoolVar(&options.Variants, "variants", false,
			"boot a newer kernel, with exclusive RDMA namespaces on node-1 and containerd 1.7 on node-2")
	}
	supervise := &cobra.Command{
		Use: "supervise PLAN", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return lab.Supervise(ctx, args[0], attached) },
	}
	supervise.Flags().BoolVar(&attached, "attached", false, "end when standard input closes")

	root := &cobra.Command{Use: "lab", SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(up, once, supervise, &cobra.Command{
		Use: "env", Short: "Print the shell command that points kubectl and helm at the lab", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			command, err := lab.Env(ctx)
			fmt.Println(command)
			return err
		},
	}, &cobra.Command{
		Use: "down", Short: "End the lab", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return lab.Down(ctx) },
	}, &cobra.Command{
		Use: "gates on|off", Short: "Restart Kubernetes with or without the optional gates",
		ValidArgs: []string{"on", "off"}, Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(_ *cobra.Command, args []string) error { return lab.SetGates(ctx, args[0] == "on") },
	}, &cobra.Command{
		Use: "beside -- CONTROLLER ARGS...", Short: "Run a controller beside the API server; it is given --kubeconfig",
		Args: cobra.MinimumNArgs(1), RunE: func(_ *cobra.Command, args []string) error { return lab.Beside(ctx, args) },
	}, &cobra.Command{
		Use: "exec NODE SCRIPT", Short: "Run a shell script as root on node-1 or node-2", Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			out, err := lab.Exec(ctx, args[0], args[1])
			fmt.Printf("%s", out)
			return err
		},
	})
	return root.Execute()
}
