// Command kubectl-fabric is the kubectl plugin of fabric-dra.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/fabric-dra/fabric-dra/internal/cli"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A second Ctrl-C does not wait for the cleanup.
	context.AfterFunc(ctx, stop)
	root := command()
	// Under this name, kubectl asks a plugin to complete a line.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	err := root.ExecuteContext(ctx)
	if err == nil {
		return
	}
	status, explained := cli.StatusOf(err)
	if !explained && ctx.Err() != nil {
		status = cli.Interrupted
	} else if !explained {
		printError(err)
	}
	os.Exit(int(status))
}

func printError(err error) {
	for line := range strings.SplitSeq("error: "+err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, cli.Plain(line))
	}
}

// plugin holds what all commands share.
type plugin struct {
	flags  *genericclioptions.ConfigFlags
	output cli.Output
}

func command() *cobra.Command {
	p := &plugin{genericclioptions.NewConfigFlags(true), cli.Output{Out: os.Stdout, Notes: os.Stderr}}
	root := &cobra.Command{
		Use:   "kubectl-fabric",
		Short: "See, prove and debug the RDMA fabric of a cluster",
		Long: "See, prove and debug the RDMA fabric of a cluster.\n\n" +
			"The exit status is 0 if all is well, 1 if a fault was found, 2 if the command could not do its work,\n" +
			"and 3 if neither a fault nor proof was found.",
		Version:       version.String(),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl fabric"},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	p.flags.AddFlags(root.PersistentFlags())
	_ = root.RegisterFlagCompletionFunc("namespace", p.complete((*cli.Client).CompleteNamespace))
	root.AddCommand(p.devices(), p.topology(), p.why(), p.audit(), p.check(), p.doctor(), p.cordon(), p.drain(),
		p.uncordon(), p.migrate(), p.render(), p.version())
	return root
}

// onCluster gives a command the output flags and a client.
func (p *plugin) onCluster(cmd *cobra.Command, run func(context.Context, *cli.Client, []string) error) *cobra.Command {
	cmd.Flags().VarP(&p.output.Format, "output", "o", strings.Join(cli.Formats(), ", "))
	cmd.Flags().BoolVar(&p.output.NoHeaders, "no-headers", false, "print tables without their headings")
	_ = cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions(cli.Formats(), cobra.ShellCompDirectiveNoFileComp))
	if cmd.ValidArgsFunction == nil {
		cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	}
	cmd.RunE = p.connected(run)
	return cmd
}

func (p *plugin) connected(
	run func(context.Context, *cli.Client, []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := cli.Connect(p.flags, p.output)
		if err != nil {
			return err
		}
		return run(cmd.Context(), client, args)
	}
}

func (p *plugin) complete(candidates func(*cli.Client, context.Context, string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
		client, err := cli.Connect(p.flags, p.output)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		names := slices.DeleteFunc(candidates(client, ctx, word), func(name string) bool {
			return !strings.HasPrefix(name, word)
		})
		if len(names) > 0 && strings.HasSuffix(names[0], "/") {
			return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
